"""Hands what the streams deliver to the runners that it concerns."""

from collections.abc import Callable, Sequence
from decimal import Decimal

from livebot.live.context import BotContext
from livebot.live.monitor.loss_limit import LossLimit
from livebot.live.reconcile.account_poller import AccountPoller
from livebot.live.reconcile.reconciler import Reconciler
from livebot.live.registry import RunnerRegistry
from ports.durations import HOUR_MS
from ports.execution import Fill, OrderReport
from ports.market import Bar, ClosedBar
from ports.records import Event

_FUNDING_WINDOW_MS = 120_000  # funding falls on whole hours


class EventRouter:
    """The bot's `AccountSink` and `MarketSink`."""

    def __init__(
        self, bot: BotContext, registry: RunnerRegistry, reconciler: Reconciler, poller: AccountPoller, limit: LossLimit
    ) -> None:
        self._loss_limit = limit
        self._bot, self._registry, self._reconciler, self._poller = bot, registry, reconciler, poller
        self.bar_observers: list[Callable[[str, Bar], None]] = []
        self.forming_ranges: dict[str, tuple[float, float]] = {}
        self._newest_bar = 0

    def on_fill(self, fill: Fill) -> None:
        self._reconciler.on_stream_fill(fill)
        if runner := self._registry.on_leg(fill.symbol, fill.leg):
            runner.on_fill(fill)
            self._loss_limit.look()

    def on_order(self, report: OrderReport) -> None:
        if runner := self._registry.behind_order(report.request.symbol, report.request.client_id):
            runner.on_order(report)

    def on_balance(self, pool: str, balance: Decimal) -> None:
        bot = self._bot
        if pool in bot.balances:
            bot.balances[pool] = float(balance)
            if bot.loss_unjudged:
                self._loss_limit.look()
        if bot.port.now() % HOUR_MS < _FUNDING_WINDOW_MS:
            self._poller.on_funding_due()
        elif pool not in bot.balances:
            self._poller.on_wallet_moved()

    def on_stream_ready(self) -> None:
        self._reconciler.on_stream_ready()

    def on_venue_notice(self, kind: str, message: str) -> None:
        alert_kind = "runner_failed" if kind == "livebot_fault" else "venue_notice"
        self._bot.alarms.once(self._bot.alert(alert_kind, message), kind)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        runners = self._registry.of(symbol)
        self._bot.roll_day()
        traded_from = min(filter(None, (runner.view.first_traded_time for runner in runners)), default=None)
        for closed in bars:  # a kill may have kept the last traded ones from the journal
            self._bot.journal.bar(symbol, closed, warmup=traded_from is None or closed.bar.time < traded_from)
        for runner in runners:
            runner.on_history(bars)
        self._loss_limit.look()

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._bot.roll_day()
        for runner in self._registry.of(symbol):
            runner.on_bars(bars)
        self._loss_limit.look()
        self.forming_ranges.pop(symbol, None)
        if bars and bars[-1].bar.time > self._newest_bar:  # once for all symbols
            self._newest_bar = bars[-1].bar.time
            self._bot.record_equity()
        for closed in bars:
            self._bot.journal.bar(symbol, closed, warmup=False)
            for observer in self.bar_observers:
                observer(symbol, closed.bar)

    def on_price(self, symbol: str, price: float) -> None:
        self._bot.roll_day()
        now = self._bot.port.now()
        for runner in self._registry.of(symbol):
            runner.on_price(price, now)
        self._loss_limit.look()
        low, high = self.forming_ranges.get(symbol, (price, price))
        self.forming_ranges[symbol] = min(low, price), max(high, price)

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        for runner in self._registry.of(symbol):
            runner.on_feed_fault(fault)
        self._reconciler.hurry()  # if the account can be read, the fault is the feed's and not an outage

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        bot = self._bot
        for runner in self._registry.of(symbol):
            bot.record(runner.name, [Event("bars_missing", first, {"first": first, "last": last})])
        message = f"The venue cannot supply some bars of {symbol}. The strategy goes on without them."
        bot.alarms.once(bot.alert("bars_missing", message))
