"""The paper account as a `LiveExecutionPort`. Like a venue, it has a change on disk before anyone hears of it."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
import structlog

from livebot.paper.account import PaperAccount, Rates
from livebot.paper.margin import free_margin, liquidation_price
from ports.durations import DAY_MS, HOUR_MS
from ports.execution import (
    SHARED_POOL,
    AccountSink,
    Cause,
    Deferred,
    Fill,
    FundingPayment,
    Margin,
    MarginMode,
    OrderOrigin,
    OrderReport,
    OrderRequest,
    Outcome,
    PositionReport,
    ReadFailed,
    Rejected,
    Side,
    VenueTraits,
)
from ports.market import Bar
from ports.market_guard import report_own_fault
from ports.rules import MarketRules, exact
from ports.snapshots import write_atomically

if TYPE_CHECKING:
    from ports.exchange.exchange import Exchange

log = structlog.get_logger()

T = TypeVar("T")

_FEED_PATIENCE_MS = 300_000
_PRICE_LIFE_SECONDS = 10.0
_REQUEST_SECONDS = 10.0
_RATES_SECONDS = 3.0
_STAMP_LAG_MS = 1_000  # of a settlement, after its hour


class PaperPort:
    traits = VenueTraits(
        conditional_slots=1_000_000,
        slots_per_symbol=True,
        amends_stops=False,
        receive_window=0.0,
        fill_history_ms=3650 * DAY_MS,
        needs_stop_first=False,
        keeps_stops=True,
        limit_exits_block_stops=False,
    )

    def __init__(self, account: PaperAccount, path: Path, exchange: "Exchange", timeframe: str) -> None:
        self.funding_observers: list[Callable[[FundingPayment], None]] = []
        self._account, self._path, self._exchange, self._timeframe = account, path, exchange, timeframe
        self.now, self._clock = exchange.now, asyncio.get_running_loop().time
        self._sink: AccountSink | None = None
        self._published = 0  # of the account's changes
        self._writing: asyncio.Task[None] | None = None
        self._catching_up: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unchecked = set(account.state.markets)  # for bars that closed while the bot was down
        self._tiers_read: set[str] = set()
        self._priced_at: dict[str, float] = {}

    def rules(self, symbol: str) -> MarketRules:
        return self._exchange.rules(symbol)

    async def prepare(self, symbol: str, *, hedge: bool, leverage: int | None, margin: MarginMode | None) -> str | None:
        market = self._account.market(symbol)
        market.leverage, market.isolated = leverage, margin == "isolated"
        if symbol not in self._tiers_read:
            try:
                async with asyncio.timeout(_RATES_SECONDS):
                    market.tiers = tuple(await self._exchange.margin_tiers(symbol))
                self._tiers_read.add(symbol)
            except (ReadFailed, TimeoutError) as failure:  # the saved ones, or the fallback rate, stand meanwhile
                log.warning("margin_tiers_unread", symbol=symbol, reason=str(failure) or "no answer")
        return None

    def leverage(self, symbol: str) -> float | None:
        return self._account.market(symbol).margin_rules.leverage

    async def run(self, sink: AccountSink) -> None:
        self._sink = sink
        sink.on_stream_ready()
        await self._exchange.keep_fresh()

    def rebuild_stream(self) -> None:
        """A paper account has no stream."""

    # Orders

    async def place(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        return await self._request(self._account.place, order, needs_price=True)

    async def cancel(self, order: OrderRequest) -> Outcome:
        return await self._request(self._account.cancel, order, needs_price=False)

    async def amend(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        return Rejected(Cause.INVALID, "paper orders are replaced, not amended")

    async def _request(self, act: Callable[[OrderRequest], Outcome], order: OrderRequest, needs_price: bool) -> Outcome:
        symbol = order.symbol
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                await self._catch_up(symbol)
                if needs_price and not self._has_price(symbol):
                    price = await self._exchange.data.last_price(symbol)
                    if not self._has_price(symbol):
                        self.trade_at(symbol, price)
                        await self.publish()
        except (ReadFailed, TimeoutError) as failure:
            return Deferred(1.0, f"the market cannot be read: {str(failure) or 'no answer'}")
        outcome = act(order)
        # As in a backtest, the strategy learns of a crossed price before it hears of its other orders' fills.
        if not (isinstance(outcome, Rejected) and outcome.cause is Cause.CROSSED):
            await self.publish()
        return outcome

    # Reads

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        return await self._read([order.symbol], lambda: self._account.find(order))

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        fills = self._account.market(symbol).fills
        return next(
            (OrderOrigin(fill.client_id or "", fill.forced) for fill in fills if fill.order_id == order_id), None
        )

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        return await self._read(symbols, self._account.open_orders)

    async def positions(self) -> list[PositionReport]:
        markets = self._account.state.markets
        return await self._read(
            markets, lambda: [self._report(symbol, side) for symbol, market in markets.items() for side in market.legs]
        )

    def _report(self, symbol: str, side: Side) -> PositionReport:
        leg, liquidation = self._account.market(symbol).legs[side], liquidation_price(self._account.state, symbol, side)
        quantity = leg.quantity if side == "long" else -leg.quantity
        return PositionReport(symbol, side, quantity, leg.cost / leg.quantity, leg.changed_at, liquidation)

    async def fills(self, symbol: str, since: int) -> list[Fill]:
        return await self._read([symbol], lambda: [f for f in self._account.market(symbol).fills if f.time >= since])

    async def funding(self, since: int) -> list[FundingPayment]:
        markets = self._account.state.markets
        return await self._read(markets, lambda: [p for d in markets.values() for p in d.payments if p.time >= since])

    async def margin(self, settle: str) -> Margin:
        state = self._account.state
        return await self._read(
            state.markets, lambda: Margin(SHARED_POOL, state.wallet, exact(max(free_margin(state), 0.0)))
        )

    async def last_price(self, symbol: str) -> float:
        """The price at which a paper order would trade now."""
        known = self._account.market(symbol).price if self._has_price(symbol) else None
        return float(known) if known else await self._exchange.data.last_price(symbol)

    async def _read(self, symbols: Collection[str], answer: Callable[[], T]) -> T:
        for symbol in list(symbols):
            await self._catch_up(symbol)
        result = answer()
        await self.publish()
        return result

    # The market

    def trade_at(self, symbol: str, price: float) -> None:
        self._priced_at[symbol] = self._clock()
        self._account.trade_at(symbol, price)

    def _has_price(self, symbol: str) -> bool:
        recent = symbol in self._priced_at and self._clock() < self._priced_at[symbol] + _PRICE_LIFE_SECONDS
        # A delisted symbol gets no newer price.
        final = self.rules(symbol).closed_because and self._account.market(symbol).price
        return recent or self._account.is_pinned(symbol) or bool(final)

    async def play_unattended(self, symbol: str, bars: Sequence[Bar], rates: Rates | None) -> None:
        """Fill from bars as a venue would have while the bot was away: nothing answers the fills in between."""
        if not self._account.is_pinned(symbol):
            for bar in bars:
                for _ in self._account.play(symbol, bar, rates):
                    pass
        await self.publish()

    async def funding_rates(self, symbol: str, bar_time: int) -> Rates | None:
        """Those not yet charged, up to a bar's close. None leaves them for a later bar."""
        market, until = self._account.market(symbol), bar_time + self._account.bar_ms
        new_hour = until // HOUR_MS > market.funded_until // HOUR_MS  # funding is settled on the hour
        if not (self._account.costs.use_funding and market.active and new_hour):
            return []
        try:
            async with asyncio.timeout(_RATES_SECONDS):
                start = market.funded_until + 1
                return await self._exchange.data.series(
                    "funding", symbol, self._timeframe, start, until + _STAMP_LAG_MS
                )
        except (ReadFailed, TimeoutError) as failure:
            log.warning("funding_unread", symbol=symbol, reason=str(failure) or "no answer")
            return None

    async def _catch_up(self, symbol: str) -> None:
        """Fill from the bars that the feed has missed, so that reads and requests see the true account."""
        if symbol in self._unchecked and self._account.is_ahead(symbol):
            await self._exchange.data.find_market_time(symbol)
            self._account.recover(symbol)
        if self._is_behind(symbol):
            async with self._catching_up[symbol]:
                if self._is_behind(symbol):
                    start = self._account.market(symbol).walked_until
                    if bars := await self._exchange.data.candles(symbol, self._timeframe, start, self.now()):
                        await self.play_unattended(symbol, bars, await self.funding_rates(symbol, bars[-1].time))
        self._unchecked.discard(symbol)

    def _is_behind(self, symbol: str) -> bool:
        account = self._account
        market, patience = account.market(symbol), 0 if symbol in self._unchecked else _FEED_PATIENCE_MS
        overdue = market.active and self.now() >= market.walked_until + account.bar_ms + patience
        return overdue and not account.is_pinned(symbol) and not self.rules(symbol).closed_because

    # The disk and the trader

    async def publish(self) -> None:
        """Return once the changes so far are saved and reported. All who wait at one time share a write."""
        wanted = self._account.changes
        while self._published < wanted:
            self._writing = self._writing or asyncio.create_task(self._write())
            await asyncio.shield(self._writing)

    async def _write(self) -> None:
        account = self._account
        news, account.news, changes, wallet = account.news, [], account.changes, account.state.wallet
        try:
            await asyncio.to_thread(write_atomically, self._path, msgspec.json.encode(account.state))
        except OSError as error:
            self.notify("paper_unsaved", f"The paper account cannot be saved, so a restart would set it back: {error}")
        self._published, self._writing = changes, None
        if self._sink:
            try:
                self._tell(self._sink, news, wallet)
            except Exception as error:
                report_own_fault(self.notify, "handling an event of the paper account", error)
                self._sink.on_stream_ready()  # as after a reconnect, the account is read again

    def notify(self, kind: str, message: str) -> None:
        if self._sink:
            self._sink.on_venue_notice(kind, message)

    def _tell(self, sink: AccountSink, news: Sequence[Fill | OrderReport | FundingPayment], wallet: Decimal) -> None:
        for item in news:
            if isinstance(item, OrderReport):
                sink.on_order(item)
                continue
            sink.on_balance(SHARED_POOL, wallet)
            if isinstance(item, Fill):
                sink.on_fill(item)
            else:
                for observer in self.funding_observers:
                    observer(item)
