"""The commands that the dashboard and Telegram can give, and the questions that they ask first."""

import asyncio

import msgspec

from livebot.daemon.control.listing import positions_in
from livebot.daemon.control.operator import carry_out, chosen_symbol, describe_position, find_position, halts_on
from livebot.daemon.control.requests import Close, Flatten, Pause, Resume
from livebot.errors import OperationFailed, UserError
from livebot.live.trader import Trader
from livebot.web.commands import Command
from livebot.web.status_cache import StatusCache

ACTION_SECONDS = 60.0


class RemoteControl:
    def __init__(self, trader: Trader) -> None:
        self.statuses = StatusCache(trader)
        self._trader = trader

    def consequences(self, command: Command) -> list[str]:
        """What a resume lifts, or what a close or a flatten closes. Raises `UserError` if it names nothing."""
        trader, symbol, direction = self._trader, chosen_symbol(command.symbol), command.direction
        if command.action == "resume":
            return [*halts_on(trader, symbol, direction)] or ["Nothing is halted."]
        status = trader.status(symbol, direction)
        if command.action == "close":
            lines = [describe_position(*find_position(trader, command.position, symbol, direction))]
        else:
            lines = [" ".join(str(position).split()) for position in positions_in(msgspec.to_builtins(status))]
        if status.outage or not all(runner.reconciled for runner in status.runners):
            return ["The exchange cannot be read, so what it holds is unknown.", *(f"Last seen: {x}" for x in lines)]
        return lines or ["No position is open."]

    async def act(self, command: Command) -> tuple[bool, str]:
        """Returns whether it is done, and the message."""
        try:
            async with asyncio.timeout(ACTION_SECONDS):
                return True, await carry_out(self._trader, _request_for(command))
        except (UserError, OperationFailed) as error:
            return False, str(error)
        except TimeoutError:
            late = f"The {command.action} is NOT done after {ACTION_SECONDS:g} s."
            return False, f"{late} The bot keeps trying; check the exchange."
        finally:
            self.statuses.invalidate()


def _request_for(command: Command) -> Pause | Resume | Close | Flatten:
    symbol, direction = command.symbol, command.direction
    match command.action:
        case "pause" | "finish":
            return Pause(command.action == "finish", symbol=symbol, direction=direction)
        case "resume":
            return Resume(symbol=symbol, direction=direction)
        case "close":
            return Close(command.position, symbol=symbol, direction=direction)
        case "flatten":
            return Flatten(symbol=symbol, direction=direction)
