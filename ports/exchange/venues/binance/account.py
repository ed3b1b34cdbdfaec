"""A Binance account. Stops and take-profits live on a separate algo service, and fire as new plain orders."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.cached import Cached
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, EventMissed, StreamExpired, Trade, VenueNotice
from ports.exchange.adapter.parsing import ImpossibleValue, flag, plain, rows, time_windows
from ports.exchange.connection.messages import Action, Failure, Json, Request, RequestFailed, Usage
from ports.exchange.connection.rate_budget import Cost, Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.signing import frame_signer
from ports.exchange.connection.transport import Socket
from ports.exchange.records import Bracket, SymbolSettings
from ports.exchange.venues.binance import parse, rest
from ports.execution import (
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

_ORDER_COST = {"orders_10s": 1, "orders_1m": 1}
_CANCEL_COST = {"weight": 1}
_PAGE = 1_000
_WINDOW = 7 * DAY_MS
_ALL_SYMBOLS_WEIGHT = 40
_REMEMBERED_IDS = 2_000


class BinanceAccount(AccountApi):
    traits = VenueTraits(
        conditional_slots=200,
        slots_per_symbol=False,
        amends_stops=False,
        receive_window=rest.RECEIVE_WINDOW_MS / 1000 + 1,  # a timestamp may be a second ahead
        fill_history_ms=89 * DAY_MS,
    )
    batch_size = 5
    fee_assets = ("BNB",)
    dollar_assets = (parse.CREDITS, "USDT", "USDC")
    keep_alive_seconds = 900.0  # a listen key lasts an hour
    order_socket_cost: ClassVar[Cost] = {"weight": 5}

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        # Recent orders that trade at market, now or when they fire: whether each is conditional, by client id.
        self._takers: OrderedDict[str, bool] = OrderedDict()
        self._account_config = Cached(lambda: self._get("accountConfig", 5), 5.0)
        self._symbol_configs = Cached(self._read_symbol_configs, 5.0)

    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request:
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
        return Request("fapiPrivate", "POST", path, params, _ORDER_COST, socket_method, is_ascii and not algo)

    def report(self, action: Action, order: OrderRequest, reply: Json) -> OrderReport:
        if not order.conditional:
            return parse.order(reply)
        if action == "cancel":  # the reply has only the ids, but an order that has begun to fire cannot be cancelled
            return OrderReport(
                replace(order, client_id=reply["clientAlgoId"]), "done", ZERO, "", self.client.clock.now()
            )
        return parse.algo(reply)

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

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        row = await self._find("algoOrder" if order.conditional else "order", **_named(order))
        if row is None:
            return None
        report = parse.algo(row) if order.conditional else parse.order(row)
        if order.conditional and report.order_id and not (report.status == "done" and report.filled):
            # Only the order that it fired knows for sure how much has filled.
            row = await self._find("order", symbol=order.symbol, orderId=report.order_id)
            fired = parse.order(row) if row else None
            done = fired is not None and fired.status == "done"
            return replace(report, status="done" if done else "firing", filled=(fired or report).filled)
        return report

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        row = await self._find("order", symbol=symbol, orderId=order_id)
        if row is None:
            return None
        if str(row["orderId"]) != order_id:
            raise ImpossibleValue("another order than was asked about")
        request = parse.order(row).request
        if self._may_be_misnamed(request):
            algos = [parse.algo(row) for row in rows(await self._get("allAlgoOrders", 5, symbol=symbol, limit=_PAGE))]
            for algo in algos:
                if algo.order_id == order_id:
                    return OrderOrigin(algo.request.client_id)
            if any(algo.status == "firing" and not algo.order_id for algo in algos):
                return None
        return OrderOrigin(request.client_id, parse.forced(request.client_id))

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        scopes: Collection[str | None] = symbols if len(symbols) < _ALL_SYMBOLS_WEIGHT else [None]

        async def read(path: str) -> list[Json]:
            pages = await asyncio.gather(
                *(self._get(path, 1 if symbol else _ALL_SYMBOLS_WEIGHT, symbol=symbol) for symbol in scopes)
            )
            return [row for page in pages for row in rows(page)]

        plain_rows, algo_rows = await asyncio.gather(read("openOrders"), read("openAlgoOrders"))
        algos = [parse.algo(row) for row in algo_rows]
        for algo in algos:
            self._remember(algo.request)
        return [report for report in map(parse.order, plain_rows) if not self._was_fired(report.request)] + algos

    async def positions(self) -> list[PositionReport]:
        return [parse.position(row) for row in rows(await self._get("positionRisk", 5, api="fapiPrivateV3"))]

    async def trades(self, symbol: str, since: int) -> list[Trade]:
        found: list[Json] = []
        for start, end in time_windows(since, self.client.clock.now(), _WINDOW):
            page = rows(await self._get("userTrades", 5, symbol=symbol, startTime=start, endTime=end, limit=_PAGE))
            found += page
            if len(page) == _PAGE:
                while len(page) == _PAGE:  # by id, the pages run on to the present
                    last = page[-1]["id"]
                    page = rows(await self._get("userTrades", 5, symbol=symbol, fromId=last, limit=_PAGE))
                    if len(page) == _PAGE and page[-1]["id"] <= last:
                        raise ImpossibleValue("the same page of fills again")
                    found += page
                break
        return [parse.trade(row) for row in found]

    async def funding(self, since: int) -> list[FundingPayment]:
        found: list[Json] = []
        for start, end in time_windows(since, self.client.clock.now(), _WINDOW):
            while True:
                params = {"incomeType": "FUNDING_FEE", "startTime": start, "endTime": end, "limit": _PAGE}
                found += (page := rows(await self._get("income", 30, **params)))
                if len(page) < _PAGE:
                    break
                if page[-1]["time"] < start:
                    raise ImpossibleValue("the same page of funding again")
                start = max(page[-1]["time"], start + 1)  # many symbols settle in the same millisecond
        return [
            FundingPayment(f"{row['tranId']}:{row['symbol']}", row["symbol"], Decimal(row["income"]), row["time"])
            for row in found
        ]

    async def margin(self, settle: str) -> Margin:
        multi_assets = flag((await self._account_config.get())["multiAssetsMargin"])
        return parse.margin(await self._get("account", 5, api="fapiPrivateV3"), settle, multi_assets=multi_assets)

    async def brackets(self, symbol: str) -> list[Bracket]:
        reply = await self._get("leverageBracket", symbol=symbol)
        tiers = (reply[0] if isinstance(reply, list) else reply)["brackets"]  # documented as either
        return [Bracket(int(tier["initialLeverage"]), float(tier["notionalCap"])) for tier in tiers]

    async def settings(self, symbol: str) -> SymbolSettings:
        hedge = flag((await self._account_config.get())["dualSidePosition"])
        leverage, margin = (await self._symbol_configs.get())[symbol]
        return SymbolSettings(hedge, leverage, margin)

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        await self._change("leverage", symbol=symbol, leverage=leverage)

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        await self._change("marginType", symbol=symbol, marginType="CROSSED" if margin == "cross" else "ISOLATED")

    async def stream_url(self, url: str) -> str:
        # Every process on the account shares this key, so it is never deleted.
        key = (await self.client.read(rest.private("POST", "listenKey"), Priority.URGENT))["listenKey"]
        if not (isinstance(key, str) and key):
            raise ReadFailed("Binance gave no listen key")
        self.client.stream_keys.append(key)
        return f"{url}?listenKey={key}"  # `{url}/{key}` opens too, but stays silent

    async def keep_alive(self, socket: Socket) -> None:
        await self.client.read(rest.private("PUT", "listenKey"), Priority.URGENT)

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        self.client.clock.observe(int(frame.get("E", 0)))
        match frame.get("e"):
            case "ORDER_TRADE_UPDATE":
                return self._order_events(frame["o"])
            case "ALGO_UPDATE":
                report = parse.algo_event(frame["o"], frame["T"])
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
        report = parse.order_event(o)
        events: list[AccountEvent] = []
        if o["x"] in ("TRADE", "CALCULATED") and Decimal(o["l"]):
            events.append(parse.trade_event(o, None if self._may_be_misnamed(report.request) else o["c"]))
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
            for row in rows(await self._get("symbolConfig", 5))
        }

    async def _change(self, path: str, **params: Json) -> None:
        try:
            await self.client.read(rest.private("POST", path, **params))
        finally:
            self._symbol_configs.outdate()

    async def _find(self, path: str, **params: Json) -> Json:
        try:
            return await self._get(path, **params)
        except RequestFailed as error:
            if error.kind is Cause.NOT_OPEN:
                return None
            raise

    async def _get(self, path: str, weight: int = 1, /, **params: Json) -> Json:
        return await self.client.read(rest.private("GET", path, weight, **params))


def _named(order: OrderRequest) -> dict[str, Json]:
    if order.conditional:
        return {"clientAlgoId": order.client_id}
    return {"symbol": order.symbol, "origClientOrderId": order.client_id}
