"""A Bybit account. A reply only acknowledges an order, and the stream or a look-up gives its result."""

import asyncio
from collections.abc import Collection, Sequence
from decimal import Decimal

import orjson
from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.cached import Cached
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, EventMissed, Trade
from ports.exchange.adapter.parsing import ImpossibleValue, plain, rows, time_windows
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.messages import Action, Failure, Json, Request
from ports.exchange.connection.reconnecting_socket import send_json
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.records import Bracket, SymbolSettings
from ports.exchange.venues.bybit import parse, rest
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

_PATHS = {"place": "order/create", "amend": "order/amend", "cancel": "order/cancel"}
_MARGIN_MODES = {"cross": "REGULAR_MARGIN", "isolated": "ISOLATED_MARGIN"}
_LATE_REFUSALS = {
    "EC_PostOnlyWillTakeLiquidity": Cause.CROSSED,
    "CancelByReduceOnly": Cause.NOTHING_TO_REDUCE,
    "EC_NoImmediateQtyToFill": Cause.BUSY,
    "Rejected": Cause.INVALID,
    "EC_": Cause.INVALID,  # any other of the matching engine's codes
}
_WINDOW = 7 * DAY_MS


class BybitAccount(AccountApi):
    traits = VenueTraits(
        conditional_slots=10,
        slots_per_symbol=True,
        amends_stops=True,
        receive_window=rest.RECEIVE_WINDOW_MS / 1000 + 1,  # a timestamp may be a second ahead
        fill_history_ms=729 * DAY_MS,
    )
    acknowledges_only = True
    batch_size = 10
    keep_alive_seconds = rest.HEARTBEAT[0]

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self._margin_mode = Cached(self._read_margin_mode, 5.0)
        self._shares_margin = False  # at the last reading
        self._changing_margin = asyncio.Lock()

    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request:
        params: dict[str, Json] = {"symbol": order.symbol, "orderLinkId": order.client_id}
        if action != "cancel":
            params["qty"] = plain(order.quantity)
            if order.price is not None:
                params["triggerPrice" if order.conditional else "price"] = plain(order.price)
        if action == "place":
            params |= {
                "side": order.side.title(),
                "orderType": "Limit" if order.kind == "limit" else "Market",
                "positionIdx": (1 if order.position_side == "long" else 2) if hedge else 0,
                "reduceOnly": order.reduces,
            }
            if order.kind == "limit":
                params["timeInForce"] = "PostOnly" if order.post_only else "GTC"
            elif order.conditional:
                direction = parse.RISING if (order.side == "buy") == (order.kind == "stop") else parse.FALLING
                params |= {"triggerDirection": direction, "triggerBy": "LastPrice", "closeOnTrigger": order.reduces}
        return replace(rest.private("POST", _PATHS[action], **params), batchable=True)

    def late_refusal(self, report: OrderReport) -> Cause | None:
        return next((cause for words, cause in _LATE_REFUSALS.items() if words in report.reason), None)

    def batch(self, requests: Sequence[Request]) -> Request:
        items = [{name: value for name, value in each.params.items() if name != "category"} for each in requests]
        path = f"{requests[0].path.removeprefix('v5/')}-batch"
        return replace(rest.private("POST", path, request=items), cost={"address": 1, path: len(items)})

    def unbatch(self, batch: Request, reply: Json) -> list[Json | Failure]:
        items = zip(reply["result"]["list"], reply["retExtInfo"]["list"], strict=True)
        return [rest.error(batch, verdict["code"], verdict["msg"]) or item for item, verdict in items]

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        row = await self._find(symbol=order.symbol, orderLinkId=order.client_id)
        return parse.order(row) if row else None

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        row = await self._find(symbol=symbol, orderId=order_id)
        if row and row["orderId"] != order_id:
            raise ImpossibleValue("another order than was asked about")
        return OrderOrigin(row["orderLinkId"]) if row else None

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        scope = {"symbol": next(iter(symbols))} if len(symbols) == 1 else {"settleCoin": "USDT"}
        reports = map(parse.order, await self._pages("order/realtime", limit=50, **scope))
        return [report for report in reports if report.status != "done"]

    async def positions(self) -> list[PositionReport]:
        return [parse.position(row) for row in await self._pages("position/list", settleCoin="USDT", limit=200)]

    async def trades(self, symbol: str, since: int) -> list[Trade]:
        executions = [row for row in await self._executions(since, symbol=symbol) if parse.is_fill(row)]
        if executions and symbol not in self.hedged:
            await self._legs(symbol)
        return [parse.trade(row, hedge=self.hedged[symbol]) for row in executions]

    async def funding(self, since: int) -> list[FundingPayment]:
        return [
            FundingPayment(row["execId"], row["symbol"], -Decimal(row["execFee"]), int(row["execTime"]))
            for row in await self._executions(since, execType="Funding")
            if row["execType"] == "Funding"
        ]

    async def margin(self, settle: str) -> Margin:
        isolated = await self._margin_mode.get() == "isolated"
        request = rest.private("GET", "account/wallet-balance", None, accountType="UNIFIED", coin=settle)
        [account] = await rest.read_list(self.client, request)
        self._shares_margin = not isolated
        if isolated:
            return parse.isolated_margin(account, settle)
        return Margin(SHARED_POOL, parse.shared_balance(account), Decimal(account["totalAvailableBalance"]))

    async def brackets(self, symbol: str) -> list[Bracket]:
        tiers = await rest.read_list(self.client, rest.public("risk-limit", symbol=symbol))
        return [Bracket(int(float(tier["maxLeverage"])), float(tier["riskLimitValue"])) for tier in tiers]

    async def settings(self, symbol: str) -> SymbolSettings:
        leverage = max(float(leg["leverage"] or 0) for leg in await self._legs(symbol))
        return SymbolSettings(self.hedged[symbol], leverage, await self._margin_mode.get())

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        both = str(leverage)
        await self.client.read(
            rest.private("POST", "position/set-leverage", symbol=symbol, buyLeverage=both, sellLeverage=both)
        )

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        async with self._changing_margin:  # it is the whole account's, so one change serves every symbol
            if await self._margin_mode.get() != margin:
                request = rest.private("POST", "account/set-margin-mode", None, setMarginMode=_MARGIN_MODES[margin])
                try:
                    await self.client.read(request)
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
                return [parse.order(row) for row in data]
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
        hedge = self.hedged.get(row["symbol"])
        return EventMissed() if hedge is None else parse.trade(row, hedge=hedge)  # a read of the fills finds the mode

    async def _legs(self, symbol: str) -> list[Json]:
        """Asked for one symbol, the list has flat legs too, and so shows the position mode."""
        legs = await rest.read_list(self.client, rest.private("GET", "position/list", symbol=symbol))
        self.hedged[symbol] = legs[0]["positionIdx"] != 0
        return legs

    async def _read_margin_mode(self) -> MarginMode:
        reply = await self.client.read(rest.private("GET", "account/info", None))
        return "isolated" if reply["result"]["marginMode"] == _MARGIN_MODES["isolated"] else "cross"

    async def _find(self, **params: Json) -> Json:
        for path in "order/realtime", "order/history":  # the first forgets all but the last 500 finished orders
            if found := await rest.read_list(self.client, rest.private("GET", path, **params)):
                return found[0]
        return None

    async def _executions(self, since: int, **params: Json) -> list[Json]:
        found: list[Json] = []
        for start, end in time_windows(since, self.client.clock.now(), _WINDOW):
            found += reversed(await self._pages("execution/list", startTime=start, endTime=end, limit=100, **params))
        return sorted(found, key=lambda row: (int(row["execTime"]), row.get("seq", 0)))

    async def _pages(self, path: str, **params: Json) -> list[Json]:
        return await rest.read_pages(self.client, rest.private("GET", path, **params))
