"""The state that Binance's endpoints share."""

from asyncio import TimerHandle
from functools import partial

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.matching import Engine
from livebot.simulator.faults.injector import Faults
from livebot.simulator.venues.binance.user_stream import UserStream
from livebot.simulator.wire.connections import Hub
from livebot.simulator.wire.messages import Json
from livebot.simulator.wire.rate_limits import Throttle, Window


def _limit(kind: str, interval: str, number: int, window: Window) -> tuple[Json, Window]:
    return {"rateLimitType": kind, "interval": interval, "intervalNum": number, "limit": window.limit}, window


class BinanceVenue(Dialect):
    account_stream: UserStream

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle) -> None:
        super().__init__(engine, faults, hub, throttle)
        window = partial(throttle.window, rolling=self.quirks.rate_windows == "rolling")
        self.weight = window(2400, 60_000)
        self.orders_a_minute = window(1200, 60_000)
        self.orders_in_ten_seconds = window(300, 10_000)
        self.funding_requests = window(500, 300_000)
        self.series_requests = window(1000, 300_000)
        self.limits = [
            _limit("REQUEST_WEIGHT", "MINUTE", 1, self.weight),
            _limit("ORDERS", "MINUTE", 1, self.orders_a_minute),
            _limit("ORDERS", "SECOND", 10, self.orders_in_ten_seconds),
        ]
        self.account_stream = UserStream(self)
        self.countdowns: dict[str, TimerHandle] = {}
