"""The state that Hyperliquid's endpoints share."""

from math import inf
from typing import Literal

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import Fill, OrderEvent, Payment
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.injector import Faults
from livebot.simulator.venues.hyperliquid import shapes
from livebot.simulator.venues.hyperliquid.wallets import AGENT_KEY, OWNER, ActionBudget, Wallets
from livebot.simulator.wire.connections import Hub
from livebot.simulator.wire.rate_limits import Throttle


class HyperliquidVenue(Dialect):
    api_key = OWNER
    api_secret = AGENT_KEY
    wallet_signs = True
    hedges = False
    currency = "USDC"
    account_stream: "UserStream"

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle) -> None:
        super().__init__(engine, faults, hub, throttle)
        self.account_stream = UserStream(self)
        self.testnet = False
        self.abstraction: Literal["default", "disabled", "unifiedAccount", "portfolioMargin"] = "default"
        self.upgrading = False  # only post-only orders are taken
        self.referrer: str | None = None
        self.wallets = Wallets(self.clock.wall())
        self.budget = ActionBudget()
        self.weight = throttle.window(1_200, 60_000)
        self.handshakes = throttle.window(30, 60_000)
        self.messages = throttle.window(2_000, 60_000)
        throttle.tolerance = inf  # the venue names no wait, and bans nobody

    def asset(self, index: int) -> Market:
        markets = list(self.engine.markets.values())
        if index >= len(markets):
            raise Refused("unknown_symbol")
        return markets[index]

    def market_named(self, coin: object) -> Market | None:
        return next((market for market in self.engine.markets.values() if shapes.coin(market.symbol) == coin), None)

    def is_account(self, user: object) -> bool:
        return isinstance(user, str) and user.lower() == self.wallets.account

    def shows(self, fill: Fill) -> bool:
        return fill.order.origin != "delisting" or self.quirks.settlement_fill_shown


class UserStream:
    """The account's events. Each topic is named as the subscription that carries it."""

    def __init__(self, venue: HyperliquidVenue) -> None:
        self._venue = venue

    def on_order(self, event: OrderEvent) -> None:
        venue, order = self._venue, event.order
        if event.fill:
            venue.budget.volume += event.fill.price * event.fill.quantity
            if venue.shows(event.fill):
                fills = [shapes.fill_row(event.fill, venue.wallets.account)]
                self._push("userFills", "fill", order.symbol, {"user": venue.wallets.account, "fills": fills})
                self._push("userEvents", "fill_copy", order.symbol, {"fills": fills})
        elif event.kind == "ended" and order.origin == "client" and order.ended_by in ("venue", "reduce_only"):
            cancelled = {"coin": shapes.coin(order.symbol), "oid": shapes.ids(order)["oid"]}
            self._push("userEvents", "fill_copy", order.symbol, {"nonUserCancel": [cancelled]})
        taking = not order.waiting and venue.engine.markets[order.symbol].crosses(order)
        if event.kind == "accepted" and taking and not venue.quirks.new_event_before_trade:
            return
        if event.kind in ("accepted", "triggered", "ended"):  # nothing marks a part fill, or an order that is cut
            self._push("orderUpdates", "order", order.symbol, [shapes.order_state(order, venue.quirks, full=False)])

    def on_funding(self, market: Market, payment: Payment) -> None:
        row = {"time": payment.time} | shapes.funding_row(payment)
        self._push("userFundings", "account", market.symbol, {"user": self._venue.wallets.account, "fundings": [row]})
        self._push("userEvents", "account", market.symbol, {"funding": row})

    def on_transfer(self, payment: Payment) -> None:
        data = {"user": self._venue.wallets.account, "nonFundingLedgerUpdates": [shapes.transfer_row(payment)]}
        self._push("userNonFundingLedgerUpdates", "account", "", data)

    def _push(self, topic: str, kind: str, symbol: str, data: object) -> None:
        self._venue.publish(topic, kind, symbol, {"channel": "user" if topic == "userEvents" else topic, "data": data})
