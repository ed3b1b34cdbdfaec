"""Hands what the streams deliver to the runners that it concerns, and watches the daily loss limit on the way."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from livebot.live.account import Account
from livebot.live.reconciler import Reconciler
from livebot.live.rehearsal import rehearse
from livebot.live.roster import Roster
from livebot.live.upkeep import Upkeep
from ports.durations import HOUR_MS
from ports.execution import Fill, OrderReport
from ports.market import Bar, ClosedBar
from ports.records import Event

_FUNDING_WINDOW_MS = 120_000  # funding falls on whole hours


class Router:
    """The bot's `AccountSink` and `MarketSink`."""

    def __init__(self, account: Account, roster: Roster, reconciler: Reconciler, upkeep: Upkeep) -> None:
        self._account, self._roster, self._reconciler, self._upkeep = account, roster, reconciler, upkeep
        self.bar_observers: list[Callable[[str, Bar], None]] = []
        self._newest_bar = 0

    def on_fill(self, fill: Fill) -> None:
        self._reconciler.on_stream_fill(fill)
        runner = self._roster.on_leg(fill.symbol, fill.leg)
        if runner and runner.ledger.fills_from is not None:  # or else the first reading will hold it
            runner.on_fill(fill)
            self.watch_daily_loss()

    def on_order(self, report: OrderReport) -> None:
        if runner := self._roster.behind_order(report.request.symbol, report.request.client_id):
            runner.on_order(report)

    def on_balance(self, asset: str, wallet: Decimal) -> None:
        if asset in self._account.balances:
            self._account.balances[asset] = float(wallet)
            if self._account.port.now() % HOUR_MS < _FUNDING_WINDOW_MS:
                self._upkeep.on_wallet_moved()

    def on_stream_ready(self) -> None:
        self._reconciler.on_stream_ready()

    def on_venue_notice(self, kind: str, message: str) -> None:
        self._account.alarms.once(self._account.alert("venue_notice", message), kind)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        runners = self._roster.of(symbol)
        traded_until = min((runner.ledger.bar.time for runner in runners if runner.ledger.bar), default=None)
        for closed in bars:
            self._account.journal.bar(symbol, closed, warmup=traded_until is None or closed.bar.time <= traded_until)
        for runner in runners:
            runner.on_history(bars)

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._roll_day()
        for runner in self._roster.of(symbol):
            runner.on_bars(bars)
        self.watch_daily_loss()
        self._account.loop.call_soon(self._after_bars, symbol, bars)  # while the strategy thinks

    def _after_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        if bars and bars[-1].bar.time > self._newest_bar:  # once for all symbols
            self._newest_bar = bars[-1].bar.time
            self._account.record_equity()
            rehearse()
        for closed in bars:
            self._account.journal.bar(symbol, closed, warmup=False)
            for observer in self.bar_observers:
                observer(symbol, closed.bar)

    def on_price(self, symbol: str, price: float) -> None:
        now = self._account.port.now()
        for runner in self._roster.of(symbol):
            runner.on_price(price, now)
        self.watch_daily_loss()

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        for runner in self._roster.of(symbol):
            with runner.turn:
                runner.feed_fault = fault
        self._reconciler.hurry()  # which tells a dead feed from an outage

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        account = self._account
        for runner in self._roster.of(symbol):
            account.record(runner.name, [Event("bars_missing", first, {"first": first, "last": last})])
        message = f"The venue cannot supply some bars of {symbol}. The strategy goes on without them."
        account.alarms.once(account.alert("bars_missing", message))

    def watch_daily_loss(self) -> None:
        account, day = self._account, self._account.state.day
        self._roll_day()
        result = day.result(account.totals.unrealised)
        if day.tripped or not account.settings.limits.daily_loss_reached(day.opening_balance, result):
            return
        day.tripped = True
        account.state.halt = reason = "the daily loss limit was reached"
        for runner in self._roster:
            with runner.turn:
                runner.core.halt(reason)
                runner.ledger.flattening = runner.ledger.flattening or "own"
        message = f"Today's result is {result:.2f}, past risk.max_daily_loss_pct. Closing all and halting entries."
        account.alarms.begin(account.alert("daily_loss_limit", message))

    def _roll_day(self) -> None:
        account, now = self._account, self._account.port.now()
        if account.balances and account.state.day.is_over(now):
            account.state.day.restart(now, account.balance, account.totals.unrealised)
            account.saver.touch()
