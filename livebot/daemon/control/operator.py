"""Carries out an operator's commands on a running trader."""

import json
from collections.abc import Iterator
from typing import assert_never

from livebot.book.symbols import canonical_symbol
from livebot.daemon.control.requests import Adopt, Close, Flatten, Pause, Resume, Send, Teardown
from livebot.errors import OperationFailed, UserError
from livebot.live.status import PositionStatus, RunnerStatus
from livebot.live.trader import Trader
from livebot.redaction import mask_known
from ports.waiting import poll_until

CANCEL_SECONDS = 10.0
_LOOK_AGAIN_SECONDS = 0.1

Instruction = Pause | Close | Resume | Flatten | Teardown | Adopt | Send


def chosen_symbol(written: str | None) -> str | None:
    try:
        return None if written is None else canonical_symbol(written)
    except ValueError as error:
        raise UserError(f"--symbol: {error}") from None


def subject_of(symbol: str | None, direction: str | None) -> str:
    if direction:
        return f"{symbol} {direction}" if symbol else f"Each {direction} runner"
    return symbol or "The bot"


async def carry_out(trader: Trader, instruction: Instruction) -> str:
    """Returns the message for the operator, once the command has taken effect."""
    symbol, direction = chosen_symbol(instruction.symbol), instruction.direction
    subject = subject_of(symbol, direction)
    match instruction:
        case Pause():
            await (trader.finish if instruction.finish else trader.pause)(symbol, direction)
            await _confirm_cancels(trader, symbol, direction)
            if any(runner.finishing for runner in trader.runner_statuses(symbol, direction)):
                return f"{subject} is finishing: open positions and their ladders run their course, and then it pauses."
            return f"{subject} is paused: no entries until `livebot resume`. Stops and exits keep working."
        case Close():
            runner, held = find_position(trader, instruction.position, symbol, direction)
            await trader.close_position(held.id, runner.symbol, runner.direction)
            return f"{describe_position(runner, held)} is closed, and the exchange agrees."
        case Resume():
            lifted = [f"Lifted: {halt}" for halt in halts_on(trader, symbol, direction)]
            await trader.resume(symbol, direction)
            return "\n".join([*lifted, f"{subject} may enter again."])
        case Flatten():
            try:
                await trader.flatten(symbol, direction)
            except OperationFailed as error:
                if any(runner.positions or runner.orders for runner in trader.runner_statuses(symbol, direction)):
                    raise
                return f"{subject} is flat. {error}"  # a disk that refuses the halt does not undo that
            return f"{subject} is flat, and the exchange agrees. No entries until `livebot resume`."
        case Teardown():
            await trader.teardown(symbol, direction)
            message = f"{subject} is torn down: the exchange shows no position and no order of it."
            return "\n".join([message, *_foreign_positions(trader, symbol, direction)])
        case Adopt():
            symbol = symbol or _symbol_to_adopt(trader)
            await trader.adopt(symbol, instruction.stop)
            return f"The position on {symbol} is now the bot's, with its stop at {instruction.stop:.12g}."
        case Send():
            if mask_known(text := json.dumps([instruction.payload, instruction.id])) != text:
                raise UserError("The command holds one of the bot's secrets, which must not be saved. Leave it out.")
            await trader.send(instruction.payload, symbol, direction=direction, command_id=instruction.id)
            return "The command is saved, and goes to the strategy."
        case _:
            assert_never(instruction)


def find_position(
    trader: Trader, position_id: str, symbol: str | None, direction: str | None
) -> tuple[RunnerStatus, PositionStatus]:
    """Each runner numbers its own positions, so an id may need its symbol and direction."""
    runners = trader.runner_statuses(symbol, direction)
    found = [(runner, held) for runner in runners for held in runner.positions if held.id == position_id]
    if not found:
        raise UserError(f"No position {position_id} is open. `status` lists those that are.")
    if len(found) > 1:
        names = ", ".join(runner.runner for runner, _ in found)
        raise UserError(f"Several runners have a position {position_id}: {names}. Name the symbol and direction.")
    if found[0][1].foreign:
        raise UserError(f"Position {position_id} is not this bot's. Use `adopt` first, or `flatten`.")
    return found[0]


def describe_position(runner: RunnerStatus, held: PositionStatus) -> str:
    return f"Position {held.id} ({runner.symbol} {held.side} {held.quantity:.12g})"


def halts_on(trader: Trader, symbol: str | None, direction: str | None) -> Iterator[str]:
    """What a `resume` of these runners lifts."""
    names_by_halt: dict[str, list[str]] = {}
    for runner in trader.runner_statuses(symbol, direction):
        if not runner.retired and (halt := "told to finish" if runner.finishing else runner.halt):
            names_by_halt.setdefault(halt, []).append(runner.runner)
    for halt, (first, *others) in names_by_halt.items():
        yield f"{first} and {len(others)} more: {halt}." if others else f"{first}: {halt}."
    if trader.summary().loss_limit_reached:
        yield "The daily loss limit. The bot may then lose as much again today."


async def _confirm_cancels(trader: Trader, symbol: str | None, direction: str | None) -> None:
    """A pause has not done its job while an entry can still fill."""

    def entries_left() -> int:
        halted = (runner for runner in trader.runner_statuses(symbol, direction) if runner.halt)
        return sum(order.role == "entry" for runner in halted for order in runner.orders)

    await poll_until(lambda: not entries_left(), CANCEL_SECONDS, every=_LOOK_AGAIN_SECONDS)
    if left := entries_left():
        raise OperationFailed(
            f"{subject_of(symbol, direction)} sends no new entry, but {left} may STILL rest on the exchange and fill: "
            f"{trader.summary().outage or 'no cancel is confirmed'}. The bot keeps trying to cancel."
        )


def _foreign_positions(trader: Trader, symbol: str | None, direction: str | None) -> Iterator[str]:
    for runner in trader.runner_statuses(symbol, direction):
        for held in runner.positions:
            if held.foreign:
                position = f"{runner.symbol} {held.side} {held.quantity:.12g}"
                yield f"A foreign position REMAINS: {position}. `livebot flatten` closes it."


def _symbol_to_adopt(trader: Trader) -> str:
    symbols = {runner.symbol for runner in trader.runner_statuses() if any(held.foreign for held in runner.positions)}
    if not symbols:
        raise UserError("Every position is already the bot's own, so there is nothing to adopt.")
    if len(symbols) > 1:
        raise UserError(f"--symbol: name the position to adopt, one of {', '.join(sorted(symbols))}.")
    return symbols.pop()
