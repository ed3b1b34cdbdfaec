"""The operator's commands. Each takes effect at once, and is on disk when it returns if the disk allows."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from livebot.errors import OperationFailed, UserError
from livebot.live.context import BotContext
from livebot.live.monitor.health import BY_OPERATOR
from livebot.live.reconcile.reconciler import Reconciler
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.runner import LiveStrategyRunner
from ports.waiting import poll_until

_PAUSED = f"paused {BY_OPERATOR}"
_MOST_CALLBACKS = 1_000
_LOOK_AGAIN_SECONDS = 0.1


class OperatorControl:
    def __init__(self, bot: BotContext, registry: RunnerRegistry, reconciler: Reconciler) -> None:
        self._bot, self._registry, self._reconciler = bot, registry, reconciler
        self.torn_down = False

    async def pause(self, symbol: str | None = None, direction: str | None = None) -> None:
        self._halt(symbol, direction, _PAUSED)
        await self._save()

    async def finish(self, symbol: str | None = None, direction: str | None = None) -> None:
        """Pause each runner once its positions have ended, and a flat one at once."""
        for runner in self._registry.select(symbol, direction):
            runner.control.finish(_PAUSED)
        if symbol is direction is None:
            self._bot.account.halt = self._bot.account.halt or _PAUSED
        await self._save()

    async def resume(self, symbol: str | None = None, direction: str | None = None) -> None:
        bot, account = self._bot, self._bot.account
        runners = self._registry.select(symbol, direction)
        if account.day.tripped:  # or the same loss would trip it again
            account.day.tripped, account.day.forgiven = False, bot.day_result
            bot.alarms.rearm("daily_loss_limit")
        account.tearing_down = False
        if symbol is direction is None:
            account.halt = None
        for runner in runners:
            runner.control.resume()
        await self._save()

    async def close(self, position_id: str, symbol: str, direction: str) -> None:
        """Close one of a runner's own positions at market. Returns once the exchange agrees that it is gone."""
        (runner,) = self._registry.select(symbol, direction)
        runner.control.close(position_id)
        await self._bot.snapshot.flush()
        await poll_until(lambda: not runner.view.has_position(position_id), every=_LOOK_AGAIN_SECONDS)
        await self._reconciler.next_round()

    async def flatten(self, symbol: str | None = None, direction: str | None = None) -> None:
        """Returns when a fresh reading finds nothing held, and nothing of the bot's resting."""
        runners = self._halt(symbol, direction, f"flattened {BY_OPERATOR}", close="all")
        for runner in runners:
            self._reconciler.take_over(runner)
        await self._bot.snapshot.flush()
        await self._reconciler.next_round()
        await self._until_flat(runners, foreign_too=True)
        await self._save("The exchange shows no position and no order, but the halt")

    async def teardown(self, symbol: str | None = None, direction: str | None = None) -> None:
        """Returns once the strategy has wound down and the exchange agrees."""
        runners = self._halt(symbol, direction, f"torn down {BY_OPERATOR}")
        self._bot.account.tearing_down |= symbol is direction is None
        for runner in runners:
            runner.control.tear_down()
        await self._save()
        await self._until_flat(runners, foreign_too=False)
        if symbol is direction is None:
            self._bot.account.tearing_down = False
            await self._save()
            self.torn_down = True

    async def adopt(self, symbol: str, stop: float) -> None:
        """Make a position that the bot did not open its own, under this stop."""
        runners = self._registry.select(symbol)
        await self._reconciler.next_round()
        statuses = [runner.view.status() for runner in runners]
        foreign = [(status, position) for status in statuses for position in status.positions if position.foreign]
        if not foreign:
            raise UserError(f"{symbol} has no position that this bot lacks a record of.")
        if not (adopters := [runner for runner in runners if runner.control.adopt(stop)]):
            status, held = foreign[0]
            raise UserError(
                f"The {held.side} position on {symbol} cannot be adopted by {status.runner} with a stop at {stop:g} "
                f"while the price is {status.price or held.entry_price:g}. A long's stop lies below, a short's above."
            )
        for runner in adopters:
            self._reconciler.take_over(runner)
        await self._save()
        await self._reconciler.next_round()

    async def send(
        self, command: Any, symbol: str | None = None, *, direction: str | None = None, command_id: str | None = None
    ) -> None:
        runners = self._registry.select(symbol, direction)
        if self._bot.host.info.portfolio:  # which hears it once, from the first runner's queue
            runners = sorted(runners, key=lambda runner: runner.name)[:1]
        if any(runner.view.callbacks_waiting >= _MOST_CALLBACKS for runner in runners):
            raise UserError("The strategy has too many commands waiting. Send this one later.")
        for runner in runners:
            runner.control.send(command, command_id)
        await self._save()

    def _halt(
        self, symbol: str | None, direction: str | None, reason: str, *, close: Literal["all"] | None = None
    ) -> list[LiveStrategyRunner]:
        runners = self._registry.select(symbol, direction)
        if symbol is direction is None:
            self._bot.account.halt = reason
        for runner in runners:
            runner.control.halt(reason, close=close)
        return runners

    async def _save(self, done: str = "That has taken effect, but") -> None:
        if not await self._bot.snapshot.flush():
            raise OperationFailed(f"{done} would not survive a restart: {self._bot.snapshot.fault}.")

    async def _until_flat(self, runners: Sequence[LiveStrategyRunner], *, foreign_too: bool) -> None:
        while True:
            if not all(runner.view.halt for runner in runners):
                raise UserError("The bot was resumed before it was flat, and trades on.")
            for runner in runners if foreign_too else ():
                runner.control.keep_flattening()
            if all(runner.view.is_flat(foreign_too=foreign_too) for runner in runners):
                await self._reconciler.next_round()
                if all(runner.view.is_flat(foreign_too=foreign_too) for runner in runners):
                    return
                await asyncio.sleep(1)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
