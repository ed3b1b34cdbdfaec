"""Runners come and go: from the snapshot, the config or a changing list of symbols. Each needs its bars."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from livebot.book.book import Direction
from livebot.errors import UserError
from livebot.live.context import BotContext
from livebot.live.core.ledger import Ledger
from livebot.live.reconcile.account_poller import AccountPoller
from livebot.live.reconcile.reconciler import Reconciler
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.runner import LiveStrategyRunner
from livebot.live.snapshot.schema import SavedBot, resume
from livebot.live.status import Universe
from ports.market import TIMEFRAME_MS, MarketFeed
from ports.records import Event

_FIRST_SAVE_SECONDS = 3.0
# Under a minute, so that a file lacks one bar at most, which the snapshot has.
_SAVE_EVERY_SECONDS = 50.0
_BETWEEN_BAR_FILES = 0.03


class SymbolManager:
    def __init__(
        self, bot: BotContext, registry: RunnerRegistry, reconciler: Reconciler, poller: AccountPoller, feed: MarketFeed
    ) -> None:
        self._bot, self._registry, self._reconciler = bot, registry, reconciler
        self._poller, self._feed = poller, feed
        self._feeding = False
        self.fixed: list[str] = []  # the config's symbols
        self.chosen = list(bot.settings.chosen or ())  # the universe's
        self.awaits_universe = bot.settings.chosen is not None and not self.chosen  # its first refresh has yet to end

    @property
    def universe(self) -> Universe | None:
        saved = self._bot.account.universe
        return replace(saved, symbols=self.chosen) if saved and self._bot.settings.chosen is not None else None

    async def start_feeding(self) -> None:
        """Symbols with something open go first."""
        self._feeding = True
        for runner in sorted(self._registry, key=lambda runner: not runner.view.busy):
            self._subscribe(runner.symbol)
            await asyncio.sleep(0)  # each reads a file of bars

    def fetch_missing_history(self) -> None:
        """A reloaded strategy may declare more warm-up than is held."""
        for runner in self._registry:
            if self._feeding and runner.history.is_short:
                self._subscribe(runner.symbol, afresh=True)

    async def save_bars(self, pause: float = 0.0) -> None:
        for runner in self._registry:
            await runner.history.save()
            await asyncio.sleep(pause)

    async def keep_saving_bars(self) -> None:
        await asyncio.sleep(_FIRST_SAVE_SECONDS)
        while True:
            due = self._bot.loop.time() + _SAVE_EVERY_SECONDS
            await self.save_bars(_BETWEEN_BAR_FILES)
            await asyncio.sleep(due - self._bot.loop.time())

    def release_finished(self) -> None:
        """After a reconciliation: end each flatten that is complete, and let retired runners that are flat go."""
        for runner in self._registry:
            if runner.view.halt and runner.view.is_flat(foreign_too=True):
                runner.control.end_flatten()
            if runner.view.may_be_removed and not self._keeps_pause(runner.view.halt):
                self._remove(runner)

    def add_symbol(self, symbol: str) -> None:
        if symbol not in self.fixed:
            self.fixed.append(symbol)
        self._open(symbol)

    def retire_symbol(self, symbol: str) -> None:
        """Its runners are exit-only until they are flat, and then go."""
        self.fixed = [each for each in self.fixed if each != symbol]
        self._retire_unless_wanted(symbol)

    def choose(self, universe: Universe) -> None:
        """Follow a new list. During a teardown, no symbol joins."""
        bot, before = self._bot, self.chosen
        bot.account.universe = universe
        self.chosen = [symbol for symbol in universe.symbols if symbol in before or not bot.account.tearing_down]
        added = [symbol for symbol in self.chosen if symbol not in before]
        removed = [symbol for symbol in before if symbol not in self.chosen]
        for symbol in added:
            self._open(symbol)
        for symbol in removed:
            self._retire_unless_wanted(symbol)
        bot.snapshot.touch()
        change = {"symbols": self.chosen, "added": added, "removed": removed, "notes": universe.notes}
        bot.record("", [Event("universe", bot.port.now(), change)])
        if universe.notes:
            message = f"The universe was chosen from part of its candidates. {' '.join(universe.notes[:3])}"
            bot.alarms.once(bot.alert("universe_incomplete", message))

    def set_universe_fault(self, fault: str | None) -> None:
        self.awaits_universe = False
        if fault:
            self._bot.alarms.begin(self._bot.alert("universe_failed", fault))
        else:
            self._bot.alarms.end("universe_failed")

    def _keeps_pause(self, halt: str | None) -> bool:
        """A symbol that was paused by itself keeps its runners, or it would come back from a refresh unpaused."""
        return self._bot.settings.chosen is not None and halt is not None and self._bot.account.halt is None

    def _open(self, symbol: str) -> None:
        bot = self._bot
        present = {runner.direction: runner for runner in self._registry.of(symbol)}
        for direction in bot.settings.directions:
            if direction in present:
                present[direction].control.set_retired(False)
            else:
                self._add(Ledger(symbol, direction, halt=bot.account.halt))
        self._poller.symbol_added(symbol)
        if self._feeding:
            self._subscribe(symbol)

    def _retire_unless_wanted(self, symbol: str) -> None:
        if symbol not in self.fixed and symbol not in self.chosen:
            for runner in self._registry.of(symbol):
                runner.control.set_retired(True)

    def restore(self, saved: SavedBot) -> None:
        bot, settings = self._bot, self._bot.settings
        symbols = {*settings.symbols, *self.chosen}
        for ledger in saved.state.runners:
            wanted = ledger.symbol in symbols and ledger.direction in settings.directions
            paused = ledger.direction in settings.directions and self._keeps_pause(ledger.halt)
            if not (wanted or paused or ledger.busy or ledger.unjournaled):
                continue
            _refuse_overlap(ledger, settings.directions, portfolio=bot.host.info.portfolio)
            resume(ledger, bot.loop.time())
            if bot.account.timeframe != settings.timeframe:
                ledger.bar = None
            runner = self._add(ledger)
            if ledger.busy and not bot.account.stopped_cleanly and bot.port.traits.receive_window:
                runner.reconciliation.expect_stray_exits()
            if not wanted:
                runner.control.set_retired(True)
        bot.account.timeframe, bot.account.stopped_cleanly = settings.timeframe, False
        if saved.damage:
            message = f"{saved.damage}. The bot goes on from the backup, and checks it against the exchange."
            bot.alarms.once(bot.alert("snapshot_damaged", message))
        for symbol in settings.symbols:
            self.add_symbol(symbol)
        for symbol in self.chosen:
            self._open(symbol)

    def _add(self, ledger: Ledger) -> LiveStrategyRunner:
        runner = LiveStrategyRunner(ledger, self._bot, self._reconciler)
        self._registry.by_symbol.setdefault(ledger.symbol, []).append(runner)
        self._bot.runners[runner] = None
        self._bot.snapshot.touch(ledger)
        self._bot.note_change(ledger.symbol)
        self._reconciler.hurry()
        return runner

    def _remove(self, runner: LiveStrategyRunner) -> None:
        bot, symbol = self._bot, runner.symbol
        runner.close()
        del bot.runners[runner]
        bot.snapshot.remove(runner.name)
        bot.host.forget(runner.name)
        self._registry.of(symbol).remove(runner)
        if not self._registry.of(symbol):
            del self._registry.by_symbol[symbol]
            self._feed.unsubscribe(symbol)
        bot.note_change(symbol)

    def _subscribe(self, symbol: str, *, afresh: bool = False) -> None:
        runners, warmup = self._registry.of(symbol), self._bot.host.info.bars_to_load
        if not runners or (not afresh and all(runner.history.subscribed for runner in runners)):
            return
        starts = [runner.history.subscribe(warmup) for runner in runners]
        known = [start for start in starts if start is not None]
        if known and len(known) < len(starts):  # a runner has joined one that is running
            known.append(self._bot.port.now() - warmup * TIMEFRAME_MS[self._bot.settings.timeframe])
        self._feed.unsubscribe(symbol)
        self._feed.subscribe(symbol, after=min(known, default=None), warmup=warmup)


def _refuse_overlap(ledger: Ledger, directions: Sequence[Direction], *, portfolio: bool) -> None:
    if ledger.direction not in directions and (portfolio or "net" in (ledger.direction, *directions)):
        raise UserError(
            f"{ledger.name} has a position or order open, so directions cannot change to {list(directions)} yet. "
            "Restore the old directions, and flatten or wait until it is flat."
        )
