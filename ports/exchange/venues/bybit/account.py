"""A Bybit account. A reply only acknowledges an order, and the stream or a look-up gives its result."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

import orjson
from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, EventMissed, Trade
from ports.exchange.adapter.parsing import plain, rows
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.ccxt_bridge import Call, word
from ports.exchange.connection.messages import Action, Failure, Json, Request
from ports.exchange.connection.reconnecting_socket import send_json
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.records import SymbolSettings
from ports.exchange.unified.account import UnifiedAccount, until
from ports.exchange.unified.lists import read_page
from ports.exchange.unified.parsing import funding_payment
from ports.exchange.venues.bybit import parse, rest
from ports.execution import (
    SHARED_POOL,
    Cause,
    FundingPayment,
    Margin,
    MarginMode,
    OrderReport,
    OrderRequest,
    PositionReport,
    ReadFailed,
    VenueTraits,
)
from ports.shared_reads import Cached

_LATE_REFUSALS = {
    "EC_PostOnlyWillTakeLiquidity": Cause.CROSSED,
    "CancelByReduceOnly": Cause.NOTHING_TO_REDUCE,
    "EC_NoImmediateQtyToFill": Cause.BUSY,
    "Rejected": Cause.INVALID,
    "EC_": Cause.INVALID,  # any other of the matching engine's codes
}


class BybitAccount(UnifiedAccount):
    traits = VenueTraits(
        conditional_slots=10,
        slots_per_symbol=True,
        amends_stops=True,
        receive_window=rest.RECEIVE_WINDOW_MS / 1000 + 1,  # a timestamp may be a second ahead
        fill_history_ms=729 * DAY_MS,
        settings_pace=(20, 2.0),
    )
    acknowledges_only = True
    batch_size = 10
    history_window = 7 * DAY_MS
    history_page = 100
    keep_alive_seconds = rest.HEARTBEAT[0]

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self._margin_mode = Cached(self._read_margin_mode, 5.0)
        self._shares_margin = False  # at the last reading
        self._changing_margin = asyncio.Lock()

    def order_params(self, action: Action, order: OrderRequest, *, hedge: bool) -> dict[str, Json]:
        params: dict[str, Json] = {"orderLinkId": order.client_id}  # only `create_order` maps the unified name
        if action != "cancel" and order.conditional and order.price:
            params["triggerPrice"] = plain(order.price)  # `stopLossPrice` would make a stop entry reduce-only
        if action == "place":
            # ccxt's `hedged` would drop `reduceOnly`.
            params["positionIdx"] = (1 if order.position_side == "long" else 2) if hedge else 0
            if order.conditional:
                direction = "ascending" if (order.side == "buy") == (order.kind == "stop") else "descending"
                params |= {"triggerDirection": direction, "triggerBy": "LastPrice", "closeOnTrigger": order.reduces}
        return params

    def late_refusal(self, report: OrderReport) -> Cause | None:
        return next((cause for words, cause in _LATE_REFUSALS.items() if words in report.reason), None)

    def batch(self, requests: Sequence[Request]) -> Request:
        """ccxt's batch calls re-sort their results and hide which item failed."""
        items = [{name: value for name, value in each.params.items() if name != "category"} for each in requests]
        params = {"category": "linear", "request": items}
        return rest.prepare(replace(requests[0], path=f"{requests[0].path}-batch", params=params))

    def unbatch(self, batch: Request, reply: Json) -> list[Json | Failure]:
        items = zip(reply["result"]["list"], reply["retExtInfo"]["list"], strict=True)
        return [rest.error(batch, verdict["code"], verdict["msg"]) or item for item, verdict in items]

    def read_order(self, row: Json) -> OrderReport:
        return parse.order(self.ccxt, row)

    def read_position(self, row: Json) -> PositionReport:
        return parse.position(self.ccxt, row)

    def read_trade(self, row: Json) -> Trade | None:
        return parse.trade(self.ccxt, row, hedge=self.hedged[row["symbol"]]) if parse.is_fill(row) else None

    def read_funding(self, row: Json) -> FundingPayment | None:
        if row["execType"] != "Funding":
            return None
        fee = funding_payment(self.ccxt, row)
        return replace(fee, amount=-fee.amount)

    def look_up_calls(self, symbol: str, order: OrderRequest | str) -> Iterator[Call]:
        named = {"orderId": order} if isinstance(order, str) else {"orderLinkId": order.client_id}
        yield self.ccxt.fetch_open_orders(self.symbol(symbol), params=named)  # with the last 500 finished orders
        yield self.ccxt.fetch_canceled_and_closed_orders(self.symbol(symbol), params=named)

    def open_order_calls(self, symbols: Collection[str]) -> Iterator[Call]:
        yield self.ccxt.fetch_open_orders(self.symbol(*symbols) if len(symbols) == 1 else None, limit=50)

    def trade_call(self, symbol: str, start: int, end: int | None) -> Call:
        params = until(end) | {"execType": None}  # ccxt's "Trade" hides liquidations and ADL
        return self.ccxt.fetch_my_trades(self.symbol(symbol), start, self.history_page, params)

    def funding_call(self, start: int, end: int | None) -> Call:
        params = until(end) | {"size": None, "limit": self.history_page}  # ccxt misnames the page's size
        return self.ccxt.fetch_funding_history(None, start, None, params)

    async def traded_symbols(self, since: int) -> set[str]:
        def executions(start: int, end: int | None) -> Call:
            span = {"startTime": start} if end is None else {"startTime": start, "endTime": end}
            call: Call = self.ccxt.privateGetV5ExecutionList({"category": "linear", **span, "limit": self.history_page})
            return call

        return await self.symbols_in(executions, since)

    async def arrange_trades(self, symbol: str, found: list[Json]) -> list[Json]:
        if symbol not in self.hedged and any(map(parse.is_fill, found)):
            await self._legs(symbol)
        found.reverse()  # Bybit lists the newest first
        return sorted(found, key=lambda row: (int(row["execTime"]), row.get("seq", 0)))

    async def margin(self, settle: str) -> Margin:
        isolated = await self._margin_mode.get() == "isolated"
        [account] = await read_page(self.client, word(self.ccxt.fetch_balance({"coin": settle})))
        self._shares_margin = not isolated
        if isolated:
            return parse.isolated_margin(account, settle)
        return Margin(SHARED_POOL, parse.shared_balance(account), Decimal(account["totalAvailableBalance"]))

    async def settings(self, symbol: str) -> SymbolSettings:
        leverage = max(float(leg["leverage"] or 0) for leg in await self._legs(symbol))
        return SymbolSettings(self.hedged[symbol], leverage, await self._margin_mode.get())

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        async with self._changing_margin:  # it is the whole account's, so one change serves every symbol
            if await self._margin_mode.get() != margin:
                try:
                    await super().set_margin(symbol, margin)
                finally:
                    self._margin_mode.outdate()

    async def log_in(self, socket: Socket, url: str) -> None:
        ccxt, expires = self.client.ccxt, self.client.clock.endpoint() + 10_000
        text = f"GET/realtime{expires}"
        if "PRIVATE KEY" in ccxt.secret:
            signature = ccxt.rsa(text, ccxt.secret, "sha256")
        else:
            signature = ccxt.hmac(text.encode(), ccxt.secret.encode())
        for op, args in ("auth", [ccxt.apiKey, expires, signature]), ("subscribe", ["execution", "order", "wallet"]):
            await send_json(socket, {"op": op, "args": args})
            # An event that comes before the answer is let go: the account is read afresh after every login.
            while (answer := orjson.loads(await socket.recv())).get("op") != op:
                pass
            if not answer["success"]:
                raise ReadFailed(f"Bybit refused the stream's {op}: {answer.get('ret_msg')}")

    async def keep_alive(self, socket: Socket) -> None:
        await socket.send(rest.HEARTBEAT[1])

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        self.client.clock.observe(frame.get("creationTime", 0))
        data = [row for row in rows(frame.get("data", [])) if row.get("category", "linear") == "linear"]
        match frame.get("topic"):
            case "execution":
                return [self._trade_event(row) for row in data if parse.is_fill(row)]
            case "order":
                self.hedged |= {row["symbol"]: row["positionIdx"] != 0 for row in data}
                return [self.read_order(row) for row in data]
            case "wallet":
                return [wallet for account in data for wallet in self._wallets(account)]
        return ()

    def _wallets(self, account: Json) -> list[BalanceUpdate]:
        if self._shares_margin and account.get("totalWalletBalance"):
            return [BalanceUpdate(SHARED_POOL, parse.shared_balance(account))]
        return [BalanceUpdate(coin["coin"], Decimal(coin["walletBalance"])) for coin in account["coin"]]

    def _trade_event(self, row: Json) -> Trade | EventMissed:
        if row["execType"] == "Trade" and (value := row.get("execValue")):
            agree("a fill's value", Decimal(row["execQty"]) * Decimal(row["execPrice"]), Decimal(value))
        hedge = self.hedged.get(row["symbol"])  # if it is not known, a read of the fills finds it
        return EventMissed() if hedge is None else parse.trade(self.ccxt, row, hedge=hedge)

    async def _legs(self, symbol: str) -> list[Json]:
        """Asked for one symbol, the list has flat legs too, and so shows the position mode."""
        legs = await read_page(self.client, word(self.ccxt.fetch_positions([self.symbol(symbol)])))
        self.hedged[symbol] = legs[0]["positionIdx"] != 0
        return legs

    async def _read_margin_mode(self) -> MarginMode:
        reply = await self.client.read(word(self.ccxt.privateGetV5AccountInfo()))
        return "isolated" if reply["result"]["marginMode"] == "ISOLATED_MARGIN" else "cross"
