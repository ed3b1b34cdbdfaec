"""The state that OKX's endpoints share."""

import hmac
from base64 import b64encode
from collections.abc import Callable
from math import inf

from livebot.simulator.clock import DelayLine
from livebot.simulator.dialect.base import Dialect
from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.injector import Faults
from livebot.simulator.venues.okx.filing import OrderFile
from livebot.simulator.venues.okx.order_rows import OrderRows
from livebot.simulator.venues.okx.private_stream import PrivateStream
from livebot.simulator.wire.connections import Hub
from livebot.simulator.wire.messages import API_SECRET
from livebot.simulator.wire.rate_limits import Throttle, Window

SIGNATURE_LIFE_MS = 30_000
SPOT_MODE, FUTURES_MODE, MULTI_CURRENCY_MODE, PORTFOLIO_MODE = "1234"


def signature(text: str) -> str:
    return b64encode(hmac.digest(API_SECRET.encode(), text.encode(), "sha256")).decode()


class OkxVenue(Dialect):
    account_stream: PrivateStream

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle) -> None:
        super().__init__(engine, faults, hub, throttle)
        throttle.tolerance = inf  # OKX names no wait, and documents no ban
        self.file = OrderFile(engine)
        self.rows = OrderRows(engine, self.file)
        self.account_stream = PrivateStream(self, self.file, self.rows)
        self.after_acknowledging = DelayLine(self.clock, self.quirks.ack_lead_seconds).put
        self.handshakes = throttle.window(3, 1_000)
        self.account_mode = MULTI_CURRENCY_MODE if engine.account.pooled else FUTURES_MODE
        self.demo_key: bool | None = None  # whether the key is the demo's; None lets it into both
        self.idle_leverage: dict[str, int] = {}  # by symbol, that of the margin mode which is not in use
        self.countdowns: dict[str, Callable[[], None]] = {}  # by tag, what stops each
        self._windows: dict[tuple[str, str | None], Window] = {}

    def market_of(self, params: Params) -> Market:
        params.text("instId")
        return self.engine.market(params.symbol or "")

    def markets_of(self, params: Params) -> list[Market]:
        return [self.market_of(params)] if "instId" in params else list(self.engine.markets.values())

    def charge(self, name: str, symbol: str | None, limit: int) -> None:
        """Count a request or an order against a limit for two seconds."""
        if (name, symbol) not in self._windows:
            self._windows[name, symbol] = self.throttle.window(limit, 2_000)
        window, now = self._windows[name, symbol], self.clock.wall()
        if window.full_until(1, now):
            self.throttle.refusals += 1
            raise Refused("order_rate_limit" if name == "orders" else "rate_limit")
        window.spend(1, now)

    def leverage(self, market: Market, *, isolated: bool) -> int:
        in_use = isolated == market.isolated
        return market.leverage if in_use else self.idle_leverage.get(market.symbol, market.leverage)

    def use_margin_mode(self, market: Market, *, isolated: bool) -> bool:
        """OKX keeps a position for each margin mode. The engine has room for one, so it turns only while idle."""
        if isolated != market.isolated and not (market.orders or market.has_position):
            leverage = self.leverage(market, isolated=isolated)
            self.idle_leverage[market.symbol], market.leverage = market.leverage, leverage
            market.isolated = isolated
        return isolated == market.isolated
