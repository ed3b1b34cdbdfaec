"""Carries out an operator's commands on a running trader."""

import asyncio
import json
from typing import assert_never

from livebot.book.symbols import canonical_symbol
from livebot.daemon.control.requests import Adopt, Flatten, Pause, Resume, Send, Teardown
from livebot.errors import OperationFailed, UserError
from livebot.live.trader import Trader
from livebot.redaction import mask_known
from livebot.web.status_cache import StatusCache

ACTION_SECONDS = 60.0

_ACTIONS: dict[str, type[Pause | Resume | Flatten]] = {"pause": Pause, "resume": Resume, "flatten": Flatten}

Instruction = Pause | Resume | Flatten | Teardown | Adopt | Send


def chosen_symbol(written: str | None) -> str | None:
    try:
        return None if written is None else canonical_symbol(written)
    except ValueError as error:
        raise UserError(f"--symbol: {error}") from None


async def carry_out(trader: Trader, instruction: Instruction) -> str:
    """Returns the message for the operator, once the command has taken effect."""
    symbol = chosen_symbol(instruction.symbol)
    subject = symbol or "The bot"
    match instruction:
        case Pause():
            await trader.pause(symbol)
            return f"{subject} is paused: no entries until `livebot resume`. Stops and exits keep working."
        case Resume():
            await trader.resume(symbol)
            return f"{subject} may enter again."
        case Flatten():
            try:
                await trader.flatten(symbol)
            except OperationFailed as error:
                if any(runner.positions or runner.orders for runner in trader.runner_statuses(symbol)):
                    raise
                return f"{subject} is flat. {error}"  # a disk that refuses the halt does not undo that
            return f"{subject} is flat, and the exchange agrees. No entries until `livebot resume`."
        case Teardown():
            await trader.teardown(symbol)
            return f"{subject} is torn down: the exchange shows no position and no order of it."
        case Adopt():
            symbol = symbol or _symbol_to_adopt(trader)
            await trader.adopt(symbol, instruction.stop)
            return f"The position on {symbol} is now the bot's, with its stop at {instruction.stop:.12g}."
        case Send():
            if mask_known(text := json.dumps([instruction.payload, instruction.id])) != text:
                raise UserError("The command holds one of the bot's secrets, which must not be saved. Leave it out.")
            await trader.send(instruction.payload, symbol, direction=instruction.direction, command_id=instruction.id)
            return "The command is saved, and goes to the strategy."
        case _:
            assert_never(instruction)


async def remote_action(trader: Trader, statuses: StatusCache, action: str, symbol: str | None) -> tuple[bool, str]:
    """A pause, resume or flatten from the dashboard or Telegram. Returns whether it is done, and the message."""
    try:
        async with asyncio.timeout(ACTION_SECONDS):
            return True, await carry_out(trader, _ACTIONS[action](symbol=symbol))
    except (UserError, OperationFailed) as error:
        return False, str(error)
    except TimeoutError:
        return False, f"The {action} is NOT done after {ACTION_SECONDS:g} s. The bot keeps trying; check the exchange."
    finally:
        statuses.invalidate()


def _symbol_to_adopt(trader: Trader) -> str:
    symbols = {runner.symbol for runner in trader.runner_statuses() if any(held.foreign for held in runner.positions)}
    if not symbols:
        raise UserError("Every position is already the bot's own, so there is nothing to adopt.")
    if len(symbols) > 1:
        raise UserError(f"--symbol: name the position to adopt, one of {', '.join(sorted(symbols))}.")
    return symbols.pop()
