"""Hands what the streams deliver to the runners that it concerns."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from livebot.live.account import Account
from livebot.live.loss_limit import LossLimit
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

    def __init__(
        self, account: Account, roster: Roster, reconciler: Reconciler, upkeep: Upkeep, loss_limit: LossLimit
    ) -> None:
        self._loss_limit = loss_limit
        self._account, self._roster, self._reconciler, self._upkeep = account, roster, reconciler, upkeep
        self.bar_observers: list[Callable[[str, Bar], None]] = []
        self._newest_bar = 0

    def on_fill(self, fill: Fill) -> None:
        self._reconciler.on_stream_fill(fill)
        runner = self._roster.on_leg(fill.symbol, fill.leg)
        if runner and runner.ledger.fills_from is not None:  # or else the first reading will hold it
            runner.on_fill(fill)
            self._loss_limit.look()

    def on_order(self, report: OrderReport) -> None:
        if runner := self._roster.behind_order(report.request.symbol, report.request.client_id):
            runner.on_order(report)

    def on_balance(self, pool: str, balance: Decimal) -> None:
        account = self._account
        if pool in account.balances:
            account.balances[pool] = float(balance)
            if account.loss_unjudged:
                self._loss_limit.look()
        if account.port.now() % HOUR_MS < _FUNDING_WINDOW_MS:
            self._upkeep.on_funding_due()
        elif pool not in account.balances:
            self._upkeep.on_wallet_moved()

    def on_stream_ready(self) -> None:
        self._reconciler.on_stream_ready()

    def on_venue_notice(self, kind: str, message: str) -> None:
        alert_kind = "runner_failed" if kind == "livebot_fault" else "venue_notice"
        self._account.alarms.once(self._account.alert(alert_kind, message), kind)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        runners = self._roster.of(symbol)
        self._account.roll_day()
        traded_until = min((runner.ledger.bar.time for runner in runners if runner.ledger.bar), default=None)
        for closed in bars:
            self._account.journal.bar(symbol, closed, warmup=traded_until is None or closed.bar.time <= traded_until)
        for runner in runners:
            runner.on_history(bars)
        self._loss_limit.look()

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._account.roll_day()
        for runner in self._roster.of(symbol):
            runner.on_bars(bars)
        self._loss_limit.look()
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
        self._account.roll_day()
        now = self._account.port.now()
        for runner in self._roster.of(symbol):
            runner.on_price(price, now)
        self._loss_limit.look()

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
