"""Enforces the daily loss limit. What the streams say only raises a suspicion; fresh reads decide."""

import asyncio
import contextlib

from livebot.live.context import BotContext
from livebot.live.reconcile.account_poller import AccountPoller
from livebot.live.reconcile.reconciler import Reconciler
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.runner import LiveStrategyRunner
from livebot.live.tasks import all_of
from ports.execution import ReadFailed
from ports.records import Event
from ports.waiting import move_on_after

HALT_REASON = "the daily loss limit was reached"

_BETWEEN_CHECKS = 1.0
_LONGEST_PAUSE = 8.0
# After this long without confirmation, the limit is judged on what the streams have shown.
_LONGEST_CONFIRMATION = 15.0


class LossLimit:
    def __init__(
        self, bot: BotContext, registry: RunnerRegistry, reconciler: Reconciler, poller: AccountPoller
    ) -> None:
        self._bot, self._registry, self._reconciler, self._poller = bot, registry, reconciler, poller
        self._due = asyncio.Event()
        self._confirmed = asyncio.Event()
        self._confirmed.set()
        self._price_fault = "no price has come yet"
        self._pause = _BETWEEN_CHECKS

    def look(self) -> None:
        """After each price and fill, so it costs the same for any number of runners."""
        self._bot.roll_day()
        self._resume_if_due()
        if self._confirmed.is_set() and self._seems_reached():
            self._confirmed.clear()
            self._due.set()
            self._hold_entries("the daily loss limit may have been reached")
        elif self._bot.loss_unjudged:
            self._due.set()

    def review(self) -> None:
        """Hold entries back for as long as the limit cannot be judged."""
        self.look()
        if self._confirmed.is_set():
            why = self._why_unjudged()
            self._hold_entries(why and f"the daily loss limit cannot be judged: {why}")
            if why:
                self._due.set()

    async def settled(self) -> None:
        await self._confirmed.wait()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            if self._confirmed.is_set():
                with contextlib.suppress(ReadFailed):
                    await self._read_prices([runner for runner in self._holders() if not runner.view.price_is_current])
            else:
                await self._confirm()
            self.review()
            if self._confirmed.is_set():
                self._pause = _BETWEEN_CHECKS
                await asyncio.sleep(_BETWEEN_CHECKS)
            elif self._why_unjudged():
                await self._back_off()

    async def _back_off(self) -> None:
        """Readings that settle nothing must not use up the rate budget that the missing fills or bars need."""
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        await asyncio.sleep(pause)

    @property
    def _applies(self) -> bool:
        return self._bot.settings.limits.max_daily_loss_pct is not None and not self._bot.account.day.tripped

    def _seems_reached(self, doubtful_loss: float = 0.0) -> bool:
        bot, day = self._bot, self._bot.account.day
        if not self._applies or not bot.balances:
            return False
        day.opening_balance = bot.balance - day.realised
        return day.loss_reached(bot.settings.limits.max_daily_loss_pct, bot.exposure.unrealised + doubtful_loss)

    def _holders(self) -> list[LiveStrategyRunner]:
        return [runner for runner in self._registry if runner.view.holds_position]

    def _why_unjudged(self) -> str | None:
        bot = self._bot
        if not self._applies:
            return None
        if bot.balance_fault:
            return bot.balance_fault
        if bot.account.day.base <= 0:
            return f"the venue values the account's margin at {bot.balance:.2f}"
        for runner in self._holders():
            if not runner.view.price_is_current:
                return f"{runner.symbol} has no current price ({self._price_fault})"
        return self._why_day_unknown()

    def _why_day_unknown(self) -> str | None:
        for runner in self._registry:
            if runner.view.awaits_midnight_price:
                return f"{runner.symbol}'s price at midnight is not known yet"
        return None

    async def _confirm(self) -> None:
        async with move_on_after(_LONGEST_CONFIRMATION):
            while not await self._read_afresh():
                await self._back_off()
        priced = all(runner.view.price_is_current for runner in self._holders())
        doubtful_loss = sum(runner.view.doubtful_loss for runner in self._registry)
        if self._seems_reached(doubtful_loss) and priced and not self._why_day_unknown():
            self._trip()
        self._confirmed.set()

    async def _read_afresh(self) -> bool:
        """A stop may have closed a position unheard, and one frame may have given a wrong price or balance."""
        await self._reconciler.next_round()
        try:
            await all_of([self._poller.read_balance(), self._read_prices(self._holders())])
        except ReadFailed:
            return False
        return all(runner.view.book_is_confirmed for runner in self._registry)

    async def _read_prices(self, runners: list[LiveStrategyRunner]) -> None:
        port, symbols = self._bot.port, list(dict.fromkeys(runner.symbol for runner in runners))

        async def read(symbol: str) -> None:
            price = await port.last_price(symbol)
            for runner in self._registry.of(symbol):
                runner.on_price(price, port.now())

        try:
            await all_of(map(read, symbols))
        except ReadFailed as failure:
            self._price_fault = str(failure)
            raise

    def _hold_entries(self, why: str | None) -> None:
        bot, before = self._bot, self._bot.loss_unjudged
        bot.loss_unjudged = why
        if (why is None) != (before is None):
            bot.sync_all()

    def _trip(self) -> None:
        bot = self._bot
        day, resumes = bot.account.day, bot.settings.limits.resume_next_day
        day.tripped, day.tripped_earlier = True, False
        # An earlier halt keeps its own reason, so that midnight does not lift it.
        bot.account.halt = bot.account.halt or HALT_REASON
        for runner in self._registry:
            runner.control.halt(runner.view.halt or HALT_REASON, close="own")
        result = f"Today's result is {bot.day_result:.2f}, past risk.max_daily_loss_pct of {bot.account.day.base:.2f}."
        until = " until midnight UTC" if resumes else ""
        bot.alarms.begin(bot.alert("daily_loss_limit", f"{result} Closing all and halting entries{until}."))

    def _resume_if_due(self) -> None:
        bot, day = self._bot, self._bot.account.day
        if not (day.tripped and day.tripped_earlier and bot.settings.limits.resume_next_day) or self._holders():
            return
        day.tripped = day.tripped_earlier = False
        if bot.account.halt == HALT_REASON:
            bot.account.halt = None
        for runner in self._registry:
            if runner.view.halt == HALT_REASON:
                runner.control.resume()
        bot.alarms.rearm("daily_loss_limit")
        bot.record("", [Event("daily_loss_limit_lifted", bot.port.now(), None)])
        bot.snapshot.touch()
