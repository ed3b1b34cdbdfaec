"""An OKX account. A reply only acknowledges an order, and stops are algo orders, with ids and endpoints apart."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import chain

from msgspec.structs import replace

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.adapter.events import AccountEvent, Trade
from ports.exchange.adapter.parsing import ImpossibleValue, plain, rows
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.ccxt_bridge import Call, word
from ports.exchange.connection.messages import Action, Failure, Json, Request, RequestFailed
from ports.exchange.connection.rest_client import CLOCK_TOLERANCE, RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.records import SymbolSettings
from ports.exchange.unified.account import UnifiedAccount
from ports.exchange.unified.lists import in_turns, read_page, read_pages
from ports.exchange.venues.okx import errors, parse, rest
from ports.exchange.venues.okx.fired_stops import with_children
from ports.exchange.venues.okx.leverages import LeverageReader
from ports.exchange.venues.okx.margin_modes import MarginModes
from ports.exchange.venues.okx.private_stream import PrivateStream
from ports.execution import (
    SHARED_POOL,
    Cause,
    FundingPayment,
    Margin,
    MarginMode,
    OrderOrigin,
    OrderReport,
    OrderRequest,
    PositionReport,
    ReadFailed,
    VenueTraits,
)
from ports.rules import ZERO
from ports.shared_reads import Cached

_SWAPS = {"instType": "SWAP"}
_SPOT_MODE, _FUTURES_MODE = "1", "2"  # the higher modes pool all coins
_HEDGES = {"net_mode": False, "long_short_mode": True}
_RECENT_FILLS_MS = 2 * DAY_MS
_UNFILLED_KEPT_MS = 2 * HOUR_MS


class OkxAccount(UnifiedAccount):
    traits = VenueTraits(
        conditional_slots=100,
        slots_per_symbol=True,
        amends_stops=True,
        receive_window=rest.RECEIVE_WINDOW_MS / 1000 + CLOCK_TOLERANCE,
        fill_history_ms=89 * DAY_MS,
    )
    acknowledges_only = True
    post_only_patience = 0.05  # the stream cannot tell that one rests
    batch_size = 10
    history_window = 365 * DAY_MS  # there is no limit
    history_page = rest.PAGE
    keep_alive_seconds = rest.HEARTBEAT[0]

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self._stream = PrivateStream(client)
        self._modes = MarginModes(lambda message: client.notify("margin_mode", message))
        self._leverages = LeverageReader(client)
        self._config = Cached(self._read_config, 5.0)
        self._survey = Cached(self._survey_modes, 5.0)

    # Orders

    def order_params(self, action: Action, order: OrderRequest, *, hedge: bool) -> dict[str, Json]:
        if action == "cancel":
            return {"clientOrderId": order.client_id, "trigger": order.conditional or None}
        # Without `clientOrderId`, ccxt would add an id and a broker tag of its own.
        params: dict[str, Json] = {"clientOrderId": order.client_id, "marginMode": self._modes.for_order(order.symbol)}
        if hedge:
            params["positionSide"] = order.position_side
        if order.conditional and order.price:
            # Entries too: `triggerPrice` makes an order that, once its price is passed, waits for the way back.
            trigger = "stopLossPrice" if order.kind == "stop" else "takeProfitPrice"
            params |= {"algoClOrdId": order.client_id, trigger: plain(order.price)}
        elif hedge:
            params["reduceOnly"] = None
        return params

    def order_call(self, action: Action, order: OrderRequest, *, hedge: bool) -> Call:
        if action != "amend" or not order.price:
            return super().order_call(action, order, hedge=hedge)
        leg = "Sl" if order.kind == "stop" else "Tp"  # ccxt would leak its own names for these into the request
        params = {"algoClOrdId": order.client_id, f"new{leg}TriggerPx": plain(order.price), f"new{leg}OrdPx": "-1"}
        symbol = self.symbol(order.symbol)
        return self.ccxt.edit_order(None, symbol, "conditional", order.side, plain(order.quantity), None, params)

    def late_refusal(self, report: OrderReport) -> Cause | None:
        return parse.late_refusal(report)

    def batch(self, requests: Sequence[Request]) -> Request:
        items = [item for request in requests for item in rest.items(request)]
        return rest.prepare(replace(requests[0], path=rest.BATCH_PATHS[requests[0].path], params=items))

    def unbatch(self, batch: Request, reply: Json) -> list[Json | Failure]:
        """An order that the reply does not name counts as acknowledged, and so is looked for."""
        name = "algoClOrdId" if "algoClOrdId" in batch.params[0] else "clOrdId"
        verdicts = {item.get(name): errors.verdict(batch, item) for item in rows(reply["data"])}
        return [verdicts.get(item[name]) or item for item in batch.params]

    # Reads

    def read_order(self, row: Json) -> OrderReport:
        return (parse.algo_order if parse.is_algo(row) else parse.plain_order)(self.ccxt, row)

    def read_position(self, row: Json) -> PositionReport:
        return parse.position(self.ccxt, row)

    def read_trade(self, row: Json) -> Trade:
        return parse.listed_fill(self.ccxt, row)

    def read_funding(self, row: Json) -> FundingPayment:
        return parse.funding_payment(row)

    def look_up_calls(self, symbol: str, order: OrderRequest | str) -> Iterator[Call]:
        if isinstance(order, str):
            yield self.ccxt.fetch_order(order, self.symbol(symbol))
        else:
            named = {"clientOrderId": order.client_id, "trigger": order.conditional}
            yield self.ccxt.fetch_order(None, self.symbol(symbol), named)

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        if (row := await self.find_row(order.symbol, order)) is None:
            return None
        if (report := self.read_order(row)).status != "firing":
            return report
        children = [await self.find(order.symbol, child) for child in parse.child_ids(row)]
        if any(child and child.request.client_id != order.client_id for child in children):
            raise ImpossibleValue("another order than was asked about")
        if self.client.clock.now() - report.time > _UNFILLED_KEPT_MS:  # a child that has filled would still be known
            children = [child or replace(report, status="done", filled=ZERO) for child in children]
        return with_children(row, report, children)

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        row = await self.find_row(symbol, order_id)
        if row and row["ordId"] != order_id:
            raise ImpossibleValue("another order than was asked about")
        return parse.origin(row) if row else None

    def open_order_calls(self, symbols: Collection[str]) -> Iterator[Call]:
        symbol = self.symbol(*symbols) if len(symbols) == 1 else None
        yield self.ccxt.fetch_open_orders(symbol, params=_SWAPS)
        for kinds in ("conditional,oco", "trigger"):
            yield self.ccxt.fetch_open_orders(symbol, params=_SWAPS | {"trigger": True, "ordType": kinds})

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        """A stop's child that is on its way to the book is left to a look-up, which has the stop's terms."""
        found = [row for row in await self._open_rows(symbols) if not (row["algoId"] and row["ordType"] == "market")]
        return [report async for row in in_turns(found) if (report := self.read_order(row)).status != "done"]

    def position_call(self) -> Call:
        return self.ccxt.fetch_positions(params=_SWAPS)

    async def positions(self) -> list[PositionReport]:
        found = self._modes.own_positions(await self.all_rows(self.position_call()))
        return [self.read_position(row) async for row in in_turns(found)]

    def trade_call(self, symbol: str, start: int, end: int | None) -> Call:
        return self.ccxt.fetch_my_trades(self.symbol(symbol), start - 1)

    async def trades(self, symbol: str, since: int) -> list[Trade]:
        """The list of the last three days may be read six times as often as ccxt's."""
        found: list[Trade] = []
        if self.client.clock.now() - since < _RECENT_FILLS_MS:
            recent = await self.all_rows(
                self.ccxt.privateGetTradeFills(_SWAPS | {"instId": symbol, "begin": since - 1})
            )
            found = [self.read_trade(row) async for row in in_turns(recent)]
        if max([self.client.clock.now(), *(trade.fill.time for trade in found)]) - since >= _RECENT_FILLS_MS:
            found = await super().trades(symbol, since)
        return [trade for trade in reversed(found) if not 0 < trade.fill.time < since]

    async def traded_symbols(self, since: int) -> set[str]:
        is_recent = self.client.clock.now() - since < _RECENT_FILLS_MS
        fills = self.ccxt.privateGetTradeFills if is_recent else self.ccxt.privateGetTradeFillsHistory
        return {row["instId"] for row in await self.all_rows(fills(_SWAPS | {"begin": since - 1}))}

    async def margin(self, settle: str) -> Margin:
        shared = self._stream.shares_margin = await self._account_mode() != _FUTURES_MODE
        [account] = await read_page(self.client, word(self.ccxt.fetch_balance()))
        if shared:
            free = Decimal(account["adjEq"]) - Decimal(account["imr"] or 0)
            return Margin(SHARED_POOL, parse.shared_balance(account), free)
        coin = {row["ccy"]: row for row in rows(account["details"])}.get(settle)
        if coin is None:  # a coin with nothing in it has no row, so the others must make up the total
            others = sum((Decimal(row["eqUsd"]) for row in account["details"]), ZERO)
            agree("the account's equity", others, Decimal(account["totalEq"]))
            return Margin(settle, ZERO, ZERO)
        return Margin(settle, parse.coin_balance(coin), Decimal(coin["availEq"]))

    # Settings

    async def settings(self, symbol: str) -> SymbolSettings:
        await self._account_mode()
        await self._survey.get()
        mode = self._modes.fix(symbol)
        return SymbolSettings(await self._hedges(), await self._leverages.read(symbol, mode), mode)

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        """ccxt's call refuses more than 125 without asking the venue."""
        params = {"instId": symbol, "lever": str(leverage), "mgnMode": self._modes.of(symbol)}
        each_leg = params["mgnMode"] == "isolated" and await self._hedges()
        for leg in ("long", "short") if each_leg else (None,):
            await self.client.read(word(self.ccxt.privatePostAccountSetLeverage(params | {"posSide": leg})))

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        if margin == "isolated" and await self._account_mode() != _FUTURES_MODE:
            raise RequestFailed(Failure(Cause.INVALID, "only an account in Futures mode has isolated margin"))
        self._modes.choose(symbol, margin)

    # The private streams

    async def log_in(self, socket: Socket, url: str) -> None:
        await self._stream.log_in(socket, url)

    async def keep_alive(self, socket: Socket) -> None:
        await socket.send(rest.HEARTBEAT[1])

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        return self._stream.events(frame)

    async def _open_rows(self, symbols: Collection[str]) -> list[Json]:
        reads = [read_pages(self.client, word(call)) for call in self.open_order_calls(symbols)]
        return list(chain.from_iterable(await asyncio.gather(*reads)))

    async def _survey_modes(self) -> None:
        orders = await self._open_rows(())  # first, so that one which fills meanwhile shows as a position
        self._modes.survey(await self.all_rows(self.position_call()), orders)

    async def _read_config(self) -> Json:
        [config] = await read_page(self.client, word(self.ccxt.fetch_accounts()))
        return config

    async def _hedges(self) -> bool:
        return _HEDGES[(await self._config.get())["posMode"]]

    async def _account_mode(self) -> str:
        if (mode := str((await self._config.get())["acctLv"])) == _SPOT_MODE:
            raise ReadFailed("The OKX account is in Spot mode, which has no perpetuals. Switch it to Futures mode.")
        return mode
