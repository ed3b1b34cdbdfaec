"""A Binance account. Stops and take-profits live on a separate algo service, and fire as new plain orders."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, EventMissed, StreamExpired, Trade, VenueNotice
from ports.exchange.adapter.parsing import ImpossibleValue, flag, plain, rows
from ports.exchange.connection.ccxt_bridge import Call, word
from ports.exchange.connection.messages import Action, Failure, Json, Request, Usage
from ports.exchange.connection.rate_budget import Cost, Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.signing import frame_signer
from ports.exchange.connection.transport import Socket
from ports.exchange.records import SymbolSettings
from ports.exchange.unified.account import UnifiedAccount
from ports.exchange.unified.lists import in_turns
from ports.exchange.unified.parsing import funding_payment
from ports.exchange.venues.binance import fill_events, parse, rest
from ports.execution import (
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

_ORDER_COST = {"orders_10s": 1, "orders_1m": 1}
_CANCEL_COST = {"weight": 1}
_REMEMBERED_IDS = 2_000


class BinanceAccount(UnifiedAccount):
    traits = VenueTraits(
        conditional_slots=200,
        slots_per_symbol=False,
        amends_stops=False,
        receive_window=rest.RECEIVE_WINDOW_MS / 1000 + 1,  # a timestamp may be a second ahead
        fill_history_ms=89 * DAY_MS,
    )
    batch_size = 5
    history_window = 7 * DAY_MS
    history_page = rest.PAGE
    fee_assets = ("BNB",)
    dollar_assets = (parse.CREDITS, "USDT", "USDC")
    keep_alive_seconds = 900.0  # a listen key lasts an hour
    order_socket_cost: ClassVar[Cost] = {"weight": 5}

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        # Recent orders that trade at market, now or when they fire: whether each is conditional, by client id.
        self._takers: OrderedDict[str, bool] = OrderedDict()
        self._account_config = Cached(lambda: self._read(self.ccxt.fapiPrivateGetAccountConfig()), 5.0)
        self._symbol_configs = Cached(self._read_symbol_configs, 5.0)

    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request:
        """Worded here, in a tenth of ccxt's time. `test_wording.py` compares the two."""
        algo = order.conditional
        path = "algoOrder" if algo else "order"
        # How the socket and a batch want other characters signed is not documented.
        is_ascii = order.symbol.isascii()
        socket_method = f"{path}.{action}" if is_ascii else ""
        if action == "cancel":
            return Request("fapiPrivate", "DELETE", path, _named(order), _CANCEL_COST, socket_method)
        params = {"symbol": order.symbol, "side": order.side.upper(), "quantity": plain(order.quantity)}
        if hedge:
            params["positionSide"] = order.position_side.upper()
        elif order.reduces:
            params["reduceOnly"] = "true"
        if order.kind != "limit":
            self._remember(order)
        if order.price is None:
            params |= {"type": "MARKET", "newClientOrderId": order.client_id, "newOrderRespType": "RESULT"}
        elif algo:
            params |= {"algoType": "CONDITIONAL", "type": f"{order.kind.upper()}_MARKET"}
            params |= {"triggerPrice": plain(order.price), "clientAlgoId": order.client_id}
        else:
            params |= {"type": "LIMIT", "price": plain(order.price), "newClientOrderId": order.client_id}
            params["timeInForce"] = "GTX" if order.post_only else "IOC" if order.immediate else "GTC"
            if order.immediate:
                params["newOrderRespType"] = "RESULT"
        return Request("fapiPrivate", "POST", path, params, _ORDER_COST, socket_method, is_ascii and not algo)

    def report(self, action: Action, order: OrderRequest, reply: Json) -> OrderReport:
        if order.conditional and action == "cancel":
            # The reply has only the ids, but an order that has begun to fire cannot be cancelled.
            return OrderReport(
                replace(order, client_id=reply["clientAlgoId"]), "done", ZERO, "", self.client.clock.now()
            )
        return self.read_order(reply)

    def batch(self, requests: Sequence[Request]) -> Request:
        params = {"batchOrders": [request.params for request in requests]}
        cost = {"weight": 5, "orders_10s": 5, "orders_1m": len(requests)}
        return Request("fapiPrivate", "POST", "batchOrders", params, cost)

    def unbatch(self, batch: Request, reply: Json) -> list[Json | Failure]:
        # A refused item has no id, so it is known only by its place. That is trusted if the others are in theirs.
        for sent, item in zip(batch.params["batchOrders"], rows(reply), strict=True):
            if not rest.is_error(item) and item["clientOrderId"] != sent["newClientOrderId"]:
                raise ImpossibleValue("a batch's results in another order")
        now = self.client.clock.endpoint()
        return [rest.error(400, item, now) if rest.is_error(item) else item for item in rows(reply)]

    @cached_property
    def _sign(self) -> Callable[[bytes], str]:
        return frame_signer(self.client.ccxt)

    def socket_frame(self, request: Request, number: int) -> Json:
        params = request.params | {"apiKey": self.client.ccxt.apiKey, "timestamp": self.client.clock.endpoint()}
        query = "&".join([f"{name}={params[name]}" for name in sorted(params)])
        params["signature"] = self._sign(query.encode())
        return {"id": str(number), "method": request.socket_method, "params": params}

    def socket_reply(self, frame: Json) -> tuple[int, Json | Failure, Sequence[Usage]]:
        usage = rest.listed_usage(frame.get("rateLimits"))
        if frame["status"] == 200:
            return int(frame["id"]), frame["result"], usage
        error, now = frame["error"], self.client.clock.endpoint()
        retry_at = (error.get("data") or {}).get("retryAfter")
        retry_after = str((retry_at - now) // 1000 + 1) if retry_at else ""
        return int(frame["id"] or 0), rest.error(frame["status"], error, now, retry_after), usage

    def read_order(self, row: Json) -> OrderReport:
        return parse.order(self.ccxt, row)

    def read_position(self, row: Json) -> PositionReport:
        return parse.position(self.ccxt, row)

    def read_trade(self, row: Json) -> Trade:
        return parse.trade(self.ccxt, row)

    def read_funding(self, row: Json) -> FundingPayment:
        payment = funding_payment(self.ccxt, row)
        return replace(payment, id=f"{payment.id}:{payment.symbol}")

    def look_up_calls(self, symbol: str, order: OrderRequest | str) -> Iterator[Call]:
        if isinstance(order, str):
            yield self.ccxt.fetch_order(order, self.symbol(symbol))
        else:
            params = {"clientOrderId": order.client_id, "trigger": order.conditional}
            yield self.ccxt.fetch_order(None, self.symbol(symbol), params)

    def open_order_calls(self, symbols: Collection[str]) -> Iterator[Call]:
        scopes = [*map(self.symbol, symbols)] if len(symbols) < rest.ALL_SYMBOLS_WEIGHT else [None]
        return (
            self.ccxt.fetch_open_orders(each, params={"trigger": algo}) for algo in (False, True) for each in scopes
        )

    def position_call(self) -> Call:
        return self.ccxt.fapiPrivateV3GetPositionRisk()  # `fetch_positions` first reads every symbol's leverage tiers

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        report = await super().look_up(order)
        if report and order.conditional and report.order_id and not (report.status == "done" and report.filled):
            # Only the order that it fired knows for sure how much has filled.
            fired = await self.find(order.symbol, report.order_id)
            done = fired is not None and fired.status == "done"
            return replace(report, status="done" if done else "firing", filled=(fired or report).filled)
        return report

    async def origin(self, report: OrderReport) -> OrderOrigin | None:
        request = report.request
        if self._may_be_misnamed(request):
            call = self.ccxt.fetch_orders(self.symbol(request.symbol), None, rest.PAGE, {"trigger": True})
            algos = [self.read_order(row) async for row in in_turns(await self.all_rows(call))]
            for algo in algos:
                if algo.order_id == report.order_id:
                    return OrderOrigin(algo.request.client_id)
            if any(algo.status == "firing" and not algo.order_id for algo in algos):
                return None
        return OrderOrigin(request.client_id, parse.forced(request.client_id))

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        reports = await super().open_orders(symbols)
        for report in reports:
            if report.request.conditional:
                self._remember(report.request)
        return [report for report in reports if report.request.conditional or not self._was_fired(report.request)]

    async def margin(self, settle: str) -> Margin:
        multi_assets = flag((await self._account_config.get())["multiAssetsMargin"])
        return parse.margin(await self._read(self.ccxt.fetch_balance()), settle, multi_assets=multi_assets)

    async def traded_symbols(self, since: int) -> set[str]:
        """Fills are listed by symbol only, but each one's fee or profit is in the account's income."""

        def income(start: int, end: int | None) -> Call:
            span = {"startTime": start} if end is None else {"startTime": start, "endTime": end}
            call: Call = self.ccxt.fapiPrivateGetIncome(span | {"limit": self.history_page})
            return call

        return await self.symbols_in(income, since - since % 1_000)  # income may be dated to the second

    async def settings(self, symbol: str) -> SymbolSettings:
        hedge = flag((await self._account_config.get())["dualSidePosition"])
        leverage, margin = (await self._symbol_configs.get())[symbol]
        return SymbolSettings(hedge, leverage, margin)

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        call = self.ccxt.fapiPrivatePostLeverage({"symbol": symbol, "leverage": leverage})  # `set_leverage` ends at 125
        await self._change(self._read(call))

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        await self._change(super().set_margin(symbol, margin))

    async def stream_url(self, url: str) -> str:
        # Every process on the account shares this key, so it is never deleted.
        key = (await self.client.read(word(self.ccxt.fapiPrivatePostListenKey()), Priority.URGENT))["listenKey"]
        if not (isinstance(key, str) and key):
            raise ReadFailed("Binance gave no listen key")
        self.client.stream_keys.append(key)
        return f"{url}?listenKey={key}"  # `{url}/{key}` opens too, but stays silent

    async def keep_alive(self, socket: Socket) -> None:
        await self.client.read(word(self.ccxt.fapiPrivatePutListenKey()), Priority.URGENT)

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        self.client.clock.observe(int(frame.get("E", 0)))
        match frame.get("e"):
            case "ORDER_TRADE_UPDATE":
                return self._order_events(frame["o"])
            case "ALGO_UPDATE":
                report = fill_events.algo_event(frame["o"], frame["T"])
                self._remember(report.request)
                return (report,)
            case "ACCOUNT_UPDATE":
                return [BalanceUpdate(row["a"], Decimal(row["wb"])) for row in frame["a"].get("B", ())]
            case "ACCOUNT_CONFIG_UPDATE":
                self._symbol_configs.outdate()
                if "ai" in frame:  # Multi-Assets Mode was switched, and with it what counts as margin
                    self._account_config.outdate()
                    return (EventMissed(),)
            case "MARGIN_CALL":
                symbols = ", ".join(row["s"] for row in frame.get("p", ()))
                return (
                    VenueNotice("margin_call", f"Binance warns that these positions are near liquidation: {symbols}"),
                )
            case "listenKeyExpired":
                return (StreamExpired(),)
        return ()

    def _order_events(self, o: Json) -> list[AccountEvent]:
        report = fill_events.order_event(o)
        events: list[AccountEvent] = []
        if o["x"] in ("TRADE", "CALCULATED") and Decimal(o["l"]):
            events.append(fill_events.trade_event(o, None if self._may_be_misnamed(report.request) else o["c"]))
        # The algo service reports on its own orders, and a second account of one would look like another order.
        if o.get("st") != "ALGO_CONDITION" and not self._was_fired(report.request):
            events.append(report)
        return events

    def _may_be_misnamed(self, order: OrderRequest) -> bool:
        """That a fired stop passes on its client id is not documented, so a strange market order may be one."""
        return order.kind == "market" and order.client_id not in self._takers and not parse.forced(order.client_id)

    def _was_fired(self, order: OrderRequest) -> bool:
        return self._takers.get(order.client_id, False)

    def _remember(self, order: OrderRequest) -> None:
        self._takers[order.client_id] = order.conditional
        self._takers.move_to_end(order.client_id)
        if len(self._takers) > _REMEMBERED_IDS:
            self._takers.popitem(last=False)

    async def _read_symbol_configs(self) -> dict[str, tuple[float, MarginMode]]:
        return {
            row["symbol"]: (float(row["leverage"]), "isolated" if row["marginType"].upper() == "ISOLATED" else "cross")
            for row in await self.all_rows(self.ccxt.fapiPrivateGetSymbolConfig())
        }

    async def _change(self, change: Awaitable[None]) -> None:
        try:
            await change
        finally:
            self._symbol_configs.outdate()

    async def _read(self, call: Call) -> Json:
        return await self.client.read(word(call))


def _named(order: OrderRequest) -> dict[str, Json]:
    if order.conditional:
        return {"clientAlgoId": order.client_id}
    return {"symbol": order.symbol, "origClientOrderId": order.client_id}
