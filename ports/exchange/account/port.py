"""The `LiveExecutionPort` for every venue."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TypeVar

import structlog
from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.account.fees import Fees
from ports.exchange.account.order_executor import OrderExecutor
from ports.exchange.account.stream import AccountStream
from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, Trade, VenueNotice
from ports.exchange.adapter.parsing import ImpossibleValue, parsing
from ports.exchange.adapter.validation import (
    valid_answer,
    valid_fill,
    valid_funding,
    valid_margin,
    valid_position,
    valid_report,
)
from ports.exchange.connection.ccxt_bridge import CcxtError
from ports.exchange.connection.messages import FailureKind, RequestFailed
from ports.exchange.market_data.markets import Markets
from ports.exchange.market_data.public_data import PublicData
from ports.exchange.records import SymbolSettings
from ports.execution import (
    AccountSink,
    Cause,
    Fill,
    FundingPayment,
    KeyRefused,
    Margin,
    MarginMode,
    OrderOrigin,
    OrderReport,
    OrderRequest,
    Outcome,
    PositionReport,
    ReadFailed,
    Rejected,
    VenueTraits,
)
from ports.rules import ZERO, MarketRules

Dated = TypeVar("Dated", Fill, FundingPayment, OrderReport, PositionReport)

_NO_VERDICT = (
    FailureKind.UNKNOWN,
    FailureKind.UNAVAILABLE,
    FailureKind.RATE_LIMIT,
    FailureKind.BLOCKED,
    FailureKind.CLOCK,
)

log = structlog.get_logger()


class ExchangePort:
    """See `LiveExecutionPort` for what each method promises."""

    _sink: AccountSink  # while it runs

    def __init__(
        self, api: AccountApi, markets: Markets, data: PublicData, keep_fresh: Callable[[], Awaitable[None]]
    ) -> None:
        self._api = api
        self._client = api.client
        self._clock = api.client.clock
        self.now = self._clock.now
        self._markets = markets
        self._data = data
        self._keep_fresh = keep_fresh
        self._fees = Fees(api, markets, data)
        self._streams = [
            AccountStream(api, url, markets, self._deliver, lambda: self._sink.on_stream_ready(), self._connected)
            for url in api.client.hosts.account_streams
        ]
        self._leverages: dict[str, float] = {}
        self._orders = OrderExecutor(api, markets, self._connected)

    @property
    def traits(self) -> VenueTraits:
        return self._api.traits

    def rules(self, symbol: str) -> MarketRules:
        return self._markets[symbol].rules

    async def settings(self, symbol: str) -> SymbolSettings:
        """As they stand. Changes nothing."""
        market_id = self._markets[symbol].id
        with self._reading():
            settings = await self._api.settings(market_id)
        self._api.hedged[market_id] = settings.hedge
        self._leverages[symbol] = settings.leverage
        return settings

    def is_hedged(self, symbol: str) -> bool | None:
        return self._api.hedged.get(self._markets[symbol].id)

    def leverage(self, symbol: str) -> float | None:
        return self._leverages.get(symbol)

    async def prepare(self, symbol: str, *, hedge: bool, leverage: int | None, margin: MarginMode | None) -> str | None:
        market_id = self._markets[symbol].id
        (self._orders.must_hedge.add if hedge else self._orders.must_hedge.discard)(market_id)
        try:
            actual = await self.settings(symbol)
        except ReadFailed as error:
            if not (closed := self.rules(symbol).closed_because):
                raise
            return f"{symbol} has no settings to read ({error}), and {closed}."
        refusals = {}
        if margin not in (None, actual.margin):
            refusals["margin_mode"] = await _refusal(self._api.set_margin(market_id, margin))
        if leverage not in (None, actual.leverage):
            refusals["leverage"] = await _refusal(self._api.set_leverage(market_id, leverage))
        if refusals:
            actual = await self.settings(symbol)
        compared = {
            "position mode": ("hedge" if hedge else None, "hedge" if actual.hedge else "one-way"),
            "margin_mode": (margin, actual.margin),
            "leverage": (leverage and f"{leverage:g}", f"{actual.leverage:g}"),
        }
        differences = [
            f"{name} should be {wanted} but is {found}{refusals.get(name, '')}"
            for name, (wanted, found) in compared.items()
            if wanted not in (None, found)
        ]
        return f"On {symbol}, {'; '.join(differences)}." if differences else None

    async def place(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        return await self._orders.submit("place", order, can_wait=can_wait)

    async def amend(self, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        if not self.traits.amends_stops:
            return Rejected(Cause.INVALID, f"{self._client.venue.name} cannot amend a stop")
        return await self._orders.submit("amend", order, can_wait=can_wait)

    async def cancel(self, order: OrderRequest) -> Outcome:
        return await self._orders.submit("cancel", order)

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        order = self._markets.to_venue(order)
        with self._reading(order.symbol):
            if report := await self._api.look_up(order):
                await self._check_times([valid_answer(order, report)])
                return self._report(report)
        return None

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        market_id = self._markets[symbol].id
        with self._reading(market_id):
            return await self._api.identify(market_id, order_id)
        return None

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        # Naming a contract that the venue has dropped would fail the read for all the others.
        market_ids = sorted(market.id for symbol in symbols if not (market := self._markets[symbol]).departed)
        with self._reading():
            reports = [valid_report(report) for report in await self._api.open_orders(market_ids)]
        await self._check_times(reports)
        return [self._report(report) for report in reports]

    async def positions(self) -> list[PositionReport]:
        with parsing():
            # Pages that shift while they are read can give one position twice.
            positions = {(each.symbol, each.leg): valid_position(each) for each in await self._api.positions()}.values()
        await self._check_times(positions)
        for position in positions:
            self._api.hedged[position.symbol] = position.leg is not None
        return [self._bounded(self._markets.position(position)) for position in positions if position.quantity]

    async def fills(self, symbol: str, since: int) -> list[Fill]:
        market_id = self._markets[symbol].id

        async def read(start: int) -> list[Fill]:
            trades: list[Trade] = []
            with self._reading(market_id):
                trades = await self._api.trades(market_id, start)
            for trade in trades:
                if valid_fill(trade.fill, self._markets.contract_size(market_id)).symbol != market_id:
                    raise ImpossibleValue("a fill on another symbol")
            return list({(trade.fill.trade_id, trade.fill.leg): self._fees.fill(trade) for trade in trades}.values())

        return await self._history(read, since)

    async def traded_symbols(self, since: int) -> set[str] | None:
        """Two readings are joined, since one that is wrongly empty would hide every symbol's fills."""
        since = max(since, self.now() - self.traits.fill_history_ms)
        with parsing():
            first, second = [await self._api.traded_symbols(since) for _ in range(2)]
        return None if first is None or second is None else {self._markets.unit(each)[0] for each in first | second}

    async def funding(self, since: int) -> list[FundingPayment]:
        async def read(start: int) -> list[FundingPayment]:
            payments = {payment.id: valid_funding(payment) for payment in await self._api.funding(start)}
            return [replace(payment, symbol=self._markets.unit(payment.symbol)[0]) for payment in payments.values()]

        return await self._history(read, since)

    async def margin(self, settle: str) -> Margin:
        with parsing():
            margin = valid_margin(await self._api.margin(settle))
        return replace(margin, available=max(margin.available, ZERO))

    async def last_price(self, symbol: str) -> float:
        return await self._data.last_price(symbol)

    async def run(self, sink: AccountSink) -> None:
        self._sink = sink
        self._client.notify = sink.on_venue_notice
        self._client.check_host_clock(again=True)
        async with asyncio.TaskGroup() as tasks:
            for stream in self._streams:
                tasks.create_task(stream.run())
            if self._client.hosts.order_socket:
                tasks.create_task(self._orders.router.socket.run())
            tasks.create_task(self._fees.keep_fresh())
            tasks.create_task(self._api.keep_fresh())
            await self._keep_fresh()

    def rebuild_stream(self) -> None:
        for stream in self._streams:
            stream.drop()

    async def close(self) -> None:
        await self._orders.router.close()

    def _connected(self) -> bool:
        return all(stream.connected and stream.socket for stream in self._streams)

    @contextmanager
    def _reading(self, market_id: str | None = None) -> Iterator[None]:
        """A refused symbol has the market list read again. If it has left the list, the venue has nothing of it."""
        try:
            with parsing():
                yield
        except RequestFailed as error:
            if error.kind is not FailureKind.STALE_RULES:
                raise
            if not (market_id and self._markets[market_id].departed):
                self._markets.refresh_soon()
                raise

    def _deliver(self, event: AccountEvent) -> None:
        match event:
            case Trade():
                self._sink.on_fill(self._bounded(self._fees.fill(event)))
            case OrderReport():
                if event.reason:
                    log.warning("order_ended", client_id=event.request.client_id, reason=event.reason)
                self._orders.on_report(event)
                self._sink.on_order(self._report(event))
            case BalanceUpdate():
                self._sink.on_balance(event.asset, event.balance)
            case VenueNotice():
                self._sink.on_venue_notice(event.kind, event.message)

    def _report(self, report: OrderReport) -> OrderReport:
        return self._bounded(self._markets.report(report))

    async def _check_times(self, records: Iterable[Dated]) -> None:
        await self._data.check_time(max((record.time for record in records), default=0))

    def _bounded(self, record: Dated) -> Dated:
        time = self._clock.bounded(record.time)
        return record if time == record.time else replace(record, time=time)

    async def _history(self, read: Callable[[int], Awaitable[list[Dated]]], since: int) -> list[Dated]:
        """Venues give history in windows of days, and the last is cut by `now`, which must not be far behind."""
        for _ in range(2):
            began = self.now()
            with parsing():
                records = sorted(await read(max(since, began - self.traits.fill_history_ms)), key=attrgetter("time"))
            await self._data.check_time(max(since, records[-1].time if records else 0))
            records = [self._bounded(record) for record in records]
            if max(since, self.now()) > self._clock.endpoint() + DAY_MS:  # a fast simulator: a bar shows how far it is
                await self._data.find_market_time()
            if self.now() < began + DAY_MS:
                break
        return records


async def _refusal(change: Awaitable[None]) -> str:
    """The venue's reason for refusing a setting. If it gave no verdict this raises, so that the caller tries again."""
    try:
        await change
    except KeyRefused as error:  # the key has just read the settings, so it lacks only the right to change them
        return f" (the exchange refused the change: {error})"
    except CcxtError as error:
        return f" (the change cannot be asked for: {error})"
    except RequestFailed as error:
        if error.kind in _NO_VERDICT and not error.unlisted_code:
            raise
        if error.kind is not FailureKind.UNCHANGED:
            return f" (the exchange refused the change: {error})"
    return ""
