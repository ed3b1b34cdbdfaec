"""A Hyperliquid account: its orders, reads, settings and stream."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial

import orjson

from ports.durations import DAY_MS
from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, Trade
from ports.exchange.adapter.parsing import ImpossibleValue, parsing, rows
from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import MALFORMED, Action, Failure, FailureKind, Json, Request, RequestFailed
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.reconnecting_socket import send_json
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.connection.transport import Socket
from ports.exchange.records import SymbolSettings
from ports.exchange.venues.hyperliquid import orders, parse, rest
from ports.exchange.venues.hyperliquid.action_budget import ActionBudget
from ports.exchange.venues.hyperliquid.fills import FillReader
from ports.exchange.venues.hyperliquid.wallet import Wallet
from ports.execution import (
    Cause,
    FundingPayment,
    KeyRefused,
    Margin,
    MarginMode,
    OrderOrigin,
    OrderReport,
    OrderRequest,
    PositionReport,
    ReadFailed,
    VenueTraits,
)
from ports.rules import ZERO, exact
from ports.shared_reads import Cached

UPKEEP_SECONDS = 300.0
_UPKEEP_RETRY_SECONDS = 20.0
_SIDE_READ_SECONDS = 1.5  # for a read that an order waits on
_CANCEL_PAUSES = (0, 0.25, 0.5, 1)  # before each look-up of a cancelled order, since a server may lag
_FIRING_SECONDS = 2.0  # a trigger fills in the block in which it fires, or not at all
_ORDERS_REMEMBERED = 5_000
_FUNDING_PAGE = 500
_TOPICS = ("orderUpdates", "userFills", "userFundings", "userNonFundingLedgerUpdates")
_READ_THE_BALANCE = BalanceUpdate("", ZERO)  # no event gives it


class HyperliquidAccount(AccountApi):
    """Orders go singly, because one bad price fails a whole batch."""

    traits = VenueTraits(
        conditional_slots=1_000,
        slots_per_symbol=False,
        amends_stops=False,  # a modify places the new stop even if the old one has just filled
        receive_window=rest.EXPIRY_MS / 1000 + 1,
        fill_history_ms=365 * DAY_MS,  # the true bound is the last 10,000 fills
        settings_pace=(5, 15.0),  # a third of the weight
        hex_client_ids=True,
        keeps_stops=False,
    )
    keep_alive_seconds = rest.HEARTBEAT[0]

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self._ccxt = client.ccxt
        self._wallet = Wallet(client)
        self._address = self._wallet.account
        client.seal = self._wallet.seal
        self._actions = ActionBudget(client, self._address)
        self._fills = FillReader(client, self._address)
        self._mids = Cached(partial(rest.info_now, client, "allMids", _SIDE_READ_SECONDS), 0.05)
        self._account_mode = Cached(partial(self._read, "userAbstraction"), 60.0)
        self._market_prices: dict[str, Decimal] = {}  # by coin, for the market order that is about to go
        self._known: dict[str, OrderRequest] = {}  # by client id. The stream does not say what kind an order is
        self._unanswered: set[str] = set()  # the reply, not the stream, has the words of a refusal
        self._fired: dict[str, float] = {}  # when a look-up first showed each as firing
        self._now = asyncio.get_running_loop().time

    # Orders

    async def hold_back(self, action: Action, order: OrderRequest, priority: Priority) -> Failure | None:
        try:
            if not self._wallet.identified:
                async with asyncio.timeout(2 * _SIDE_READ_SECONDS):
                    await self._wallet.ensure_approved()
            if action == "place" and order.kind == "market":
                self._market_prices[order.symbol] = await self._price(order.symbol, fresh=order.reduces)
        except KeyRefused as error:
            return Failure(Cause.ACCOUNT, str(error))
        except (ReadFailed, TimeoutError) as error:
            return Failure(FailureKind.UNAVAILABLE, str(error) or "The API wallet cannot be checked", answered=False)
        if (
            action == "place"
            and _has_passed(order, self.client.prices.get(order.symbol))
            and await self._is_crossed(order)
        ):
            return Failure(Cause.CROSSED, "The mark price has passed the trigger")  # it might fire, but out of reach
        # A market entry earns more actions than its whole trade spends.
        held = self._actions.admit(can_wait=priority is not Priority.URGENT and order.kind != "market")
        if action == "place" and not held:
            self._remember(order)
            self._unanswered.add(order.client_id)
        return held

    async def _price(self, coin: str, *, fresh: bool) -> Decimal:
        """An entry is sent only while the feed is live. An exit reads the price, and else takes the last known."""
        if not fresh and coin in self.client.prices:
            return exact(self.client.prices[coin])
        try:
            with parsing():
                if not 0 < (mid := Decimal((await self._mids.get())[coin])) < Decimal("Infinity"):
                    raise ImpossibleValue(f"{mid} as a price")
                return mid
        except ReadFailed:
            if coin not in self.client.prices:
                raise
            return exact(self.client.prices[coin])

    def request(self, action: Action, order: OrderRequest, *, hedge: bool) -> Request:
        if action == "cancel":
            return self._signed(orders.cancel(self._ccxt, order))
        if hedge:
            raise ValueError("Hyperliquid has no hedge mode")
        return self._signed(orders.place(self._ccxt, order, self._market_prices.get(order.symbol)))

    async def follow_up(self, action: Action, order: OrderRequest, reply: Json | Failure) -> Json | Failure:
        if action == "place":
            self._unanswered.discard(order.client_id)
            if isinstance(reply, Failure) and reply.kind is not FailureKind.UNKNOWN:
                self._known.pop(order.client_id, None)
        if not isinstance(reply, Failure):
            return await self._cancelled(order) if action == "cancel" else reply
        if reply.kind is Cause.ACCOUNT:
            self._wallet.doubt()
        elif reply.limits:
            self._actions.on_spent()
        elif order.immediate and rest.NO_MATCH.search(reply.reason):
            return None
        elif order.conditional and rest.NO_MATCH.search(reply.reason):  # it fired at once
            return Failure(Cause.CROSSED, reply.reason)
        elif rest.BAD_TRIGGER in reply.reason and not await self._is_crossed(order):
            return Failure(Cause.BUSY, reply.reason)
        return reply

    async def _cancelled(self, order: OrderRequest) -> Json | Failure:
        """The reply to a cancel does not say how much had filled."""
        asked = {"user": self._address, "oid": f"0x{order.client_id}"}
        for pause in _CANCEL_PAUSES:
            await asyncio.sleep(pause)
            try:
                reply = await rest.info_now(self.client, "orderStatus", _SIDE_READ_SECONDS, **asked)
                if (found := parse.looked_up(reply, order)) and found.status == "done":
                    return reply
            except (ReadFailed, *MALFORMED):
                break
        return Failure(FailureKind.UNKNOWN, "The exchange took the cancel, but has not shown the order's end")

    async def _is_crossed(self, order: OrderRequest) -> bool:
        """The venue refuses other faults of a trigger in the same words, and a crossed stop closes its position."""
        with suppress(ReadFailed, *MALFORMED):
            asked = {"user": self._address, "coin": order.symbol}
            reply = await rest.info_now(self.client, "activeAssetData", _SIDE_READ_SECONDS, **asked)
            return _has_passed(order, float(reply["markPx"]))
        return False

    def report(self, action: Action, order: OrderRequest, reply: Json) -> OrderReport:
        if action == "cancel" and (found := parse.looked_up(reply, order)):
            return found
        if reply is None:  # an immediate order that found nothing to trade with
            return OrderReport(order, "done", ZERO, "", self.client.clock.now())
        return parse.placed(order, reply, self.client.clock.now())

    def _signed(self, action: Json) -> Request:
        """The wallet adds the nonce and the signature as it leaves."""
        return word(self._ccxt.privatePostExchange({"action": action}))

    def _remember(self, order: OrderRequest) -> None:
        self._known.pop(order.client_id, None)
        self._known[order.client_id] = order
        if len(self._known) > _ORDERS_REMEMBERED:
            del self._known[next(iter(self._known))]

    # Reads

    async def _read(self, kind: str, **params: Json) -> Json:
        return await rest.info(self.client, kind, user=self._address, **params)

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        self._remember(order)
        read = partial(self._read, "orderStatus", oid=f"0x{order.client_id}")
        found = parse.looked_up(await read(), order)
        if found is None or found.status != "firing":
            self._fired.pop(order.client_id, None)
        elif self._now() > self._fired.setdefault(order.client_id, self._now()) + _FIRING_SECONDS:
            # The price has jumped past its bound, and the rest lies on the book, where it protects nothing.
            self._actions.admit(can_wait=False)
            with suppress(RequestFailed):
                await self.client.read(self._signed(orders.cancel(self._ccxt, order)), Priority.URGENT)
            found = parse.looked_up(await read(), order)
        return found

    async def identify(self, symbol: str, order_id: str) -> OrderOrigin | None:
        found = parse.looked_up(await self._read("orderStatus", oid=int(order_id)))
        if found and found.order_id != order_id:
            raise ImpossibleValue("another order than was asked about")
        return OrderOrigin(found.request.client_id) if found else None

    async def open_orders(self, symbols: Collection[str]) -> list[OrderReport]:
        asked_at = self.client.clock.now()
        reports = [parse.listed_order(row, asked_at) for row in rows(await self._read("frontendOpenOrders"))]
        for report in reports:
            if report.request.client_id and report.status == "open":
                self._remember(report.request)
        return reports

    async def positions(self) -> list[PositionReport]:
        await self._wallet.ensure_approved()  # a wrong address would read as a flat account
        return parse.positions(await self._read("clearinghouseState"))

    async def trades(self, symbol: str, since: int) -> list[Trade]:
        return [parse.trade(row, self._address) for row in await self._fills.read(symbol, since)]

    async def funding(self, since: int) -> list[FundingPayment]:
        """Old payments come summed by day. The sum of a day whose hours may have been booked is left out."""
        found = await rest.history(
            self.client, "userFunding", _FUNDING_PAGE, since, Priority.NORMAL, user=self._address
        )
        return [parse.funding(row) for row in found if not row["delta"].get("nSamples") or row["time"] > since + DAY_MS]

    async def margin(self, settle: str) -> Margin:
        await self._wallet.ensure_approved()
        # Every coin settles in one currency, so the same money must not be counted again under another name.
        settle = next((market["settle"] for market in self._ccxt.markets.values() if market["settle"]), settle)
        if (mode := await self._account_mode.get()) in ("unifiedAccount", "portfolioMargin"):
            return parse.unified_margin(await self._read("spotClearinghouseState"), settle)
        if mode not in ("default", "disabled", "dexAbstraction"):
            self._account_mode.outdate()
            raise ImpossibleValue(f"{mode!r} as the account's mode")
        return parse.standard_margin(await self._read("clearinghouseState"), settle)

    async def keep_fresh(self) -> None:
        while True:
            pause = _UPKEEP_RETRY_SECONDS
            with suppress(ReadFailed), parsing():
                await self._wallet.review()
                await self._actions.read()
                pause = UPKEEP_SECONDS
            await asyncio.sleep(pause)

    # Settings. One action sets both the leverage and the margin mode.

    async def settings(self, symbol: str) -> SymbolSettings:
        await self._wallet.ensure_approved()
        leverage = (await self._read("activeAssetData", coin=symbol))["leverage"]
        modes: dict[str, MarginMode] = {"cross": "cross", "isolated": "isolated"}
        return SymbolSettings(False, float(leverage["value"]), modes[leverage["type"]])

    async def set_leverage(self, symbol: str, leverage: int) -> None:
        await self._configure(symbol, leverage, None)

    async def set_margin(self, symbol: str, margin: MarginMode) -> None:
        await self._configure(symbol, None, margin)

    async def _configure(self, coin: str, leverage: int | None, margin: MarginMode | None) -> None:
        with parsing():
            now = await self.settings(coin)
            cross = (margin or now.margin) == "cross"
            action = orders.update_leverage(self._ccxt, coin, leverage or int(now.leverage), cross=cross)
        await self.client.read(self._signed(action))

    # The stream

    async def log_in(self, socket: Socket, url: str) -> None:
        for topic in _TOPICS:
            await send_json(socket, {"method": "subscribe", "subscription": {"type": topic, "user": self._address}})
        # An event that comes before the last answer is let go: the account is read afresh after every login.
        for _ in _TOPICS:
            while (frame := orjson.loads(await socket.recv()))["channel"] != "subscriptionResponse":
                if frame["channel"] == "error":
                    raise ReadFailed(f"Hyperliquid refused a subscription: {frame['data']}")

    async def keep_alive(self, socket: Socket) -> None:
        await socket.send(rest.HEARTBEAT[1])

    def events(self, frame: Json) -> Sequence[AccountEvent]:
        """A subscription begins with old fills, which are left to the read that follows each login."""
        match frame["channel"]:
            case "userFills" if not frame["data"].get("isSnapshot"):
                return [*(parse.trade(row, self._address) for row in rows(frame["data"]["fills"])), _READ_THE_BALANCE]
            case "userFundings" | "userNonFundingLedgerUpdates" if not frame["data"].get("isSnapshot"):
                return [_READ_THE_BALANCE]
            case "orderUpdates":
                return [
                    parse.report(order, update["order"], update["status"], update["statusTimestamp"])
                    for update in rows(frame["data"])
                    if (order := self._known.get(parse.client_id(update["order"])))
                    and not (order.client_id in self._unanswered and update["status"].lower().endswith("rejected"))
                ]
        return ()


def _has_passed(order: OrderRequest, price: float | None) -> bool:
    if not (order.conditional and order.price and price):
        return False
    return price >= order.price if (order.side == "buy") == (order.kind == "stop") else price <= order.price
