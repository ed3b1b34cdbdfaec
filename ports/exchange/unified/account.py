"""Orders, look-ups, positions, fills, funding and settings through ccxt's unified calls."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain
from typing import ClassVar

from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, plain, time_windows
from ports.exchange.connection.ccxt_bridge import Call, ccxt_market, word
from ports.exchange.connection.messages import Action, Json, Request, RequestFailed
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.unified.lists import in_turns, read_page, read_pages
from ports.execution import Cause, FundingPayment, MarginMode, OrderOrigin, OrderReport, OrderRequest, PositionReport

# Where ccxt does not map these it passes them on, and the venue then takes the stop for a market order.
_UNIFIED_TRIGGERS = ("stopLossPrice", "takeProfitPrice")


class UnifiedAccount(AccountApi):
    """A profile gives the parameters of each call, reads each row with `unified.parsing`, and adds the streams."""

    history_window: ClassVar[int]  # the longest range of one request for fills or funding, in milliseconds
    history_page: ClassVar[int]

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self.ccxt = client.ccxt

    def symbol(self, market_id: str) -> str:
        return str(ccxt_market(self.ccxt, market_id)["symbol"])

    # Rows

    @abstractmethod
    def read_order(self, row: Json) -> OrderReport: ...

    @abstractmethod
    def read_position(self, row: Json) -> PositionReport: ...

    @abstractmethod
    def read_trade(self, row: Json) -> Trade | None:
        """None for a row that is no fill."""

    @abstractmethod
    def read_funding(self, row: Json) -> FundingPayment | None:
        """Negative when paid. None for a row that is no funding."""

    # Orders

    def order_params(self, action: Action, order: OrderRequest, *, hedge: bool) -> dict[str, Json]:
        """The `params` of `create_order`, `edit_order` or `cancel_order`: the client id, the leg and any trigger."""
        raise NotImplementedError

    def order_call(self, action: Action, order: OrderRequest, *, hedge: bool) -> Call:
        symbol, params = self.symbol(order.symbol), self.order_params(action, order, hedge=hedge)
        if action == "cancel":
            return self.ccxt.cancel_order(None, symbol, params)
        price = plain(order.price) if order.kind == "limit" and order.price else None
        terms = symbol, "limit" if price else "market", order.side, plain(order.quantity), price
        if action == "amend":
            return self.ccxt.edit_order(None, *terms, params)
        flags: dict[str, Json] = {
            "reduceOnly": order.reduces or None,
            "postOnly": order.post_only or None,
            "timeInForce": "IOC" if order.immediate else None,
        }
        return self.ccxt.create_order(*terms, {name: on for name, on in (flags | params).items() if on is not None})

    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request:
        """Only a call's first request is sent, so ccxt can neither repeat an order nor cancel one to replace it."""
        request = word(self.order_call(action, order, hedge=hedge))
        if action == "place" and any(name in request.params for name in _UNIFIED_TRIGGERS):
            raise ValueError("ccxt does not know this venue's trigger")
        return request

    def report(self, action: Action, order: OrderRequest, reply: Json) -> OrderReport:
        return self.read_order(reply)

    # Reads

    @abstractmethod
    def look_up_calls(self, symbol: str, order: OrderRequest | str) -> Iterable[Call]:
        """Where to look, in turn, for an order by its client id, or for the venue's id of one."""

    @abstractmethod
    def open_order_calls(self, symbols: Collection[str]) -> Iterable[Call]:
        """Together they list every open order on these symbols, conditional ones included."""

    def position_call(self) -> Call:
        return self.ccxt.fetch_positions()

    def trade_call(self, symbol: str, start: int, end: int | None) -> Call:
        return self.ccxt.fetch_my_trades(self.symbol(symbol), start, self.history_page, until(end))

    def funding_call(self, start: int, end: int | None) -> Call:
        return self.ccxt.fetch_funding_history(None, start, self.history_page, until(end))

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        return await self.find(order.symbol, order)

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        report = await self.find(symbol, order_id)
        if report and report.order_id != order_id:
            raise ImpossibleValue("another order than was asked about")
        return await self.origin(report) if report else None

    async def origin(self, report: OrderReport) -> OrderOrigin | None:
        return OrderOrigin(report.request.client_id)

    async def find(self, symbol: str, order: OrderRequest | str) -> OrderReport | None:
        row = await self.find_row(symbol, order)
        return None if row is None else self.read_order(row)

    async def find_row(self, symbol: str, order: OrderRequest | str) -> Json:
        for call in self.look_up_calls(symbol, order):
            try:
                if found := await read_page(self.client, word(call)):
                    return dict(found[0])
            except RequestFailed as error:
                if error.kind is not Cause.NOT_OPEN:
                    raise
        return None

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        requests = [word(call) for call in self.open_order_calls(symbols)]
        found = chain.from_iterable(await asyncio.gather(*(read_pages(self.client, each) for each in requests)))
        return [report async for row in in_turns(found) if (report := self.read_order(row)).status != "done"]

    async def positions(self) -> list[PositionReport]:
        return [self.read_position(row) async for row in in_turns(await self.all_rows(self.position_call()))]

    async def trades(self, symbol: str, since: int) -> list[Trade]:
        found = await self.arrange_trades(symbol, await self._history(partial(self.trade_call, symbol), since))
        return [trade async for row in in_turns(found) if (trade := self.read_trade(row))]

    async def symbols_in(self, call: Callable[[int, int | None], Call], since: int) -> set[str]:
        """Those that the rows of an account-wide history name."""
        return {row["symbol"] for row in await self._history(call, since)}

    async def arrange_trades(self, symbol: str, found: list[Json]) -> list[Json]:
        """Put the raw fills of each millisecond in the order that they happened, and read what parsing them needs."""
        return found

    async def funding(self, since: int) -> list[FundingPayment]:
        found = await self._history(self.funding_call, since)
        return [payment async for row in in_turns(found) if (payment := self.read_funding(row))]

    async def _history(self, call: Callable[[int, int | None], Call], since: int) -> list[Json]:
        windows = time_windows(since, self.client.clock.now(), self.history_window)
        return [row for start, end in windows for row in await self.all_rows(call(start, end))]

    # Settings

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        await self.client.read(word(self.ccxt.set_leverage(leverage, self.symbol(symbol))))

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        await self.client.read(word(self.ccxt.set_margin_mode(margin, self.symbol(symbol))))

    async def all_rows(self, call: Call) -> list[Json]:
        return await read_pages(self.client, word(call))


def until(end: int | None) -> dict[str, Json]:
    return {} if end is None else {"until": end}
