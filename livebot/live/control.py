"""The operator's commands. Each takes effect at once, and is on disk when it returns if the disk allows."""

import asyncio
from collections.abc import Sequence
from typing import Any

from livebot.book.book import stop_is_crossed
from livebot.book.commands import Level
from livebot.errors import OperationFailed, UserError
from livebot.live.account import Account
from livebot.live.ledger import Notice
from livebot.live.orders import State
from livebot.live.reconciler import Reconciler
from livebot.live.roster import Roster
from livebot.live.runner import LiveStrategyRunner
from livebot.strategy.calls import ExternalCommand, TeardownBegan

BY_OPERATOR = "by the operator"  # how the reason for a halt ends if it is no fault

_COMMAND_IDS_KEPT = 64
_MOST_NOTICES = 1_000
_LOOK_AGAIN_SECONDS = 0.1


class Control:
    def __init__(self, account: Account, roster: Roster, reconciler: Reconciler) -> None:
        self._account, self._roster, self._reconciler = account, roster, reconciler
        self.torn_down = False

    async def pause(self, symbol: str | None = None) -> None:
        self._halt(symbol, f"paused {BY_OPERATOR}")
        await self._save()

    async def resume(self, symbol: str | None = None) -> None:
        account, state = self._account, self._account.state
        runners = self._roster.select(symbol)
        if state.day.tripped:  # or the same loss would trip it again
            state.day.tripped, state.day.forgiven = False, account.day_result
            account.alarms.rearm("daily_loss_limit")
        state.tearing_down = False
        if symbol is None:
            state.halt = None
        for runner in runners:
            with runner.turn:
                runner.ledger.halt, runner.ledger.flattening, runner.ledger.tearing_down = None, None, False
        await self._save()

    async def flatten(self, symbol: str | None = None) -> None:
        """Returns when a fresh reading finds nothing held, and nothing of the bot's resting."""
        runners = self._halt(symbol, f"flattened {BY_OPERATOR}")
        for runner in runners:
            self._reconciler.take_over(runner)
            _flatten(runner)
        await self._account.saver.flush()
        await self._reconciler.next_round()
        await self._until_clear(runners, own_only=False)
        await self._save("The exchange shows no position and no order, but the halt")

    async def teardown(self, symbol: str | None = None) -> None:
        """Returns once the strategy has wound down and the exchange agrees."""
        runners = self._halt(symbol, f"torn down {BY_OPERATOR}")
        self._account.state.tearing_down |= symbol is None
        for runner in runners:
            with runner.turn:
                if not runner.ledger.tearing_down:
                    runner.ledger.tearing_down = True
                    runner.ledger.tell(Notice(runner.core.market_time, TeardownBegan()))
        await self._save()
        await self._until_clear(runners, own_only=True)
        if symbol is None:
            self._account.state.tearing_down = False
            await self._save()
            self.torn_down = True

    async def adopt(self, symbol: str, stop: float) -> None:
        """Make a position that the bot did not open its own, under this stop."""
        runners = self._roster.select(symbol)
        await self._reconciler.next_round()
        found = [(runner, lot) for runner in runners for lot in runner.ledger.lots.values() if lot.foreign]
        if not found:
            raise UserError(f"{symbol} has no position that this bot lacks a record of.")
        fitting = [
            (runner, lot)
            for runner, lot in found
            if runner.ledger.direction in (lot.side, "net")
            and not stop_is_crossed(lot.side, stop, runner.price or lot.entry_price)
        ]
        if not fitting or not 0 < stop < float("inf"):
            runner, lot = found[0]
            raise UserError(
                f"The {lot.side} position on {symbol} cannot be adopted by {runner.name} with a stop at {stop:g} while "
                f"the price is {runner.price or lot.entry_price:g}. A long's stop lies below it, a short's above."
            )
        for runner, lot in fitting:
            self._reconciler.take_over(runner)
            with runner.turn:
                lot.foreign = False
                runner.on_adopted(lot)
                lot.set_stop(Level(stop), runner.ledger.open_lots())
                runner.core.effects.event("position_adopted", runner.core.market_time, id=lot.id, stop=stop)
        await self._save()
        await self._reconciler.next_round()

    async def send(
        self, command: Any, symbol: str | None = None, *, direction: str | None = None, command_id: str | None = None
    ) -> None:
        runners = self._roster.select(symbol, direction)
        if any(len(runner.ledger.notices) >= _MOST_NOTICES for runner in runners):
            raise UserError("The strategy has too many commands waiting. Send this one later.")
        for runner in runners:
            ledger = runner.ledger
            if command_id is None or command_id not in ledger.command_ids:
                with runner.turn:
                    ledger.tell(Notice(runner.core.market_time, ExternalCommand(command)))
                    if command_id is not None:
                        ledger.command_ids = [*ledger.command_ids, command_id][-_COMMAND_IDS_KEPT:]
        await self._save()

    def _halt(self, symbol: str | None, reason: str) -> list[LiveStrategyRunner]:
        runners = self._roster.select(symbol)
        if symbol is None:
            self._account.state.halt = reason
        for runner in runners:
            with runner.turn:
                runner.core.halt(reason)
        return runners

    async def _save(self, done: str = "That has taken effect, but") -> None:
        if not await self._account.saver.flush():
            raise OperationFailed(f"{done} would not survive a restart: {self._account.saver.fault}.")

    async def _until_clear(self, runners: Sequence[LiveStrategyRunner], *, own_only: bool) -> None:
        while True:
            if not all(runner.ledger.halt for runner in runners):
                raise UserError("The bot was resumed before it was flat, and trades on.")
            for runner in () if own_only else runners:
                if runner.ledger.lots and not runner.ledger.flattening:  # it has come to light since
                    _flatten(runner)
            if all(is_clear(runner, own_only=own_only) for runner in runners):
                await self._reconciler.next_round()
                if all(is_clear(runner, own_only=own_only) and runner.reading.agrees for runner in runners):
                    return
                await asyncio.sleep(1)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)


def _flatten(runner: LiveStrategyRunner) -> None:
    with runner.turn:
        runner.ledger.flattening = "all"


def is_clear(runner: LiveStrategyRunner, *, own_only: bool = True) -> bool:
    ledger = runner.ledger
    lots = bool(ledger.own_lots() if own_only else ledger.lots)
    orders = any(order.state is not State.ABSENT for order in ledger.orders.values())
    return runner.core.reconciled and not lots and not orders and not runner.core.strangers
