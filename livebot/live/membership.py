"""Runners come and go: from the snapshot, the config or a changing list of symbols. Each needs its bars."""

import asyncio
from collections.abc import Sequence

from livebot.book.book import Direction
from livebot.errors import UserError
from livebot.live.account import Account
from livebot.live.control import is_clear
from livebot.live.ledger import Ledger
from livebot.live.reconciler import Reconciler
from livebot.live.roster import Roster
from livebot.live.runner import LiveStrategyRunner
from livebot.live.saved import SavedBot, resume
from livebot.live.upkeep import Upkeep
from livebot.strategy.calls import DEFAULT_WARMUP_BARS
from ports.market import TIMEFRAME_MS, MarketFeed


class Membership:
    def __init__(
        self, account: Account, roster: Roster, reconciler: Reconciler, upkeep: Upkeep, feed: MarketFeed
    ) -> None:
        self._account, self._roster, self._reconciler = account, roster, reconciler
        self._upkeep, self._feed = upkeep, feed
        self._subscribed: set[str] = set()
        self._feeding = False

    async def start_feeding(self) -> None:
        """Symbols with something open go first."""
        self._feeding = True
        for symbol in sorted(self._roster.by_symbol, key=lambda s: not any(r.ledger.busy for r in self._roster.of(s))):
            self._subscribe(symbol)
            await asyncio.sleep(0)  # each reads a file of bars

    def fetch_missing_history(self) -> None:
        """A reloaded strategy may declare more warm-up than is held."""
        for runner in self._roster:
            if self._feeding and runner.conversation.lacks_history:
                runner.conversation.subscribed = False
                self._subscribe(runner.ledger.symbol)

    def release_finished(self) -> None:
        """After a reconciliation: end each flatten that is complete, and let retired runners that are flat go."""
        for runner in self._roster:
            ledger = runner.ledger
            if ledger.flattening == "all" and is_clear(runner, own_only=False) and runner.reading.agrees:
                with runner.turn:
                    ledger.flattening = None  # a position that the operator opens later is theirs
            unfinished = ledger.notices or ledger.unjournaled or runner.conversation.bars
            if runner.retired and not unfinished and is_clear(runner) and runner.reading.agrees:
                self._remove(runner)

    def add_symbol(self, symbol: str) -> None:
        account = self._account
        present = {runner.ledger.direction: runner for runner in self._roster.of(symbol)}
        for direction in account.settings.directions:
            if direction in present:
                self._set_retired(present[direction], False)
            else:
                self._add(Ledger(symbol, direction, halt=account.state.halt))
        self._upkeep.symbol_added(symbol)
        if self._feeding:
            self._subscribe(symbol)

    def retire_symbol(self, symbol: str) -> None:
        """Its runners are exit-only until they are flat, and then go."""
        for runner in self._roster.of(symbol):
            self._set_retired(runner, True)

    def restore(self, saved: SavedBot) -> None:
        account, settings = self._account, self._account.settings
        for ledger in saved.state.runners:
            wanted = ledger.symbol in settings.symbols and ledger.direction in settings.directions
            if not wanted and not ledger.busy and not ledger.unjournaled:
                continue
            _refuse_overlap(ledger, settings.directions)
            resume(ledger, account.loop.time())
            if account.state.timeframe != settings.timeframe:
                ledger.bar = None
            runner = self._add(ledger)
            if ledger.busy and not account.state.stopped_cleanly and account.port.traits.receive_window:
                runner.core.strays_until = account.loop.time() + runner.core.patience
                account.loop.call_later(runner.core.patience + 0.01, self._reconciler.hurry)
            if not wanted:
                self._set_retired(runner, True)
        account.state.timeframe, account.state.stopped_cleanly = settings.timeframe, False
        if saved.damage:
            message = f"{saved.damage}. The bot goes on from the backup, and checks it against the exchange."
            account.alarms.once(account.alert("snapshot_damaged", message))

    def _add(self, ledger: Ledger) -> LiveStrategyRunner:
        runner = LiveStrategyRunner(ledger, self._account, self._reconciler.ask)
        self._roster.by_symbol.setdefault(ledger.symbol, []).append(runner)
        self._account.members[runner] = None
        self._account.saver.touch(ledger)
        self._reconciler.add(runner)
        return runner

    def _set_retired(self, runner: LiveStrategyRunner, retired: bool) -> None:
        if runner.retired != retired:
            with runner.turn:
                runner.retired = retired
                runner.conversation.refusal = reason = "it is no longer among the bot's symbols" if retired else None
                if reason:
                    runner.core.reject_entries(reason)

    def _remove(self, runner: LiveStrategyRunner) -> None:
        account, symbol = self._account, runner.ledger.symbol
        runner.close()
        self._reconciler.remove(runner)
        del account.members[runner]
        account.saver.remove(runner.ledger)
        account.host.forget(runner.name)
        self._roster.of(symbol).remove(runner)
        if not self._roster.of(symbol):
            del self._roster.by_symbol[symbol]
            if symbol in self._subscribed:
                self._subscribed.remove(symbol)
                self._feed.unsubscribe(symbol)

    def _subscribe(self, symbol: str) -> None:
        runners, declared = self._roster.of(symbol), self._account.host.info.warmup_bars
        if not runners or (symbol in self._subscribed and all(r.conversation.subscribed for r in runners)):
            return
        if symbol in self._subscribed:  # a runner has joined, and needs history
            self._feed.unsubscribe(symbol)
        self._subscribed.add(symbol)
        warmup = DEFAULT_WARMUP_BARS if declared is None else declared
        span = warmup * TIMEFRAME_MS[self._account.settings.timeframe]
        starts = []
        for runner in runners:
            runner.conversation.subscribed = True
            if (
                runner.conversation.lacks_history and not runner.conversation.bars
            ):  # such as after `warmup_bars` was raised
                runner.conversation.forget_history()
            held, last = runner.conversation.market.bar, runner.ledger.bar
            starts.append(held.time if held else last.time - span if last else self._account.port.now() - span)
        fresh = not any(runner.ledger.bar for runner in runners)
        self._feed.subscribe(symbol, after=None if fresh else min(starts), warmup=warmup)


def _refuse_overlap(ledger: Ledger, directions: Sequence[Direction]) -> None:
    if ledger.direction not in directions and "net" in (ledger.direction, *directions):
        raise UserError(
            f"{ledger.name} has a position or order open, so directions cannot change to {list(directions)} yet. "
            "Restore the old directions, and flatten or wait until it is flat."
        )
