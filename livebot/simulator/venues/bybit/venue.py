"""The state that Bybit's endpoints share."""

from livebot.simulator.clock import DelayLine
from livebot.simulator.dialect.base import Dialect
from livebot.simulator.engine.matching import Engine
from livebot.simulator.faults.injector import Faults
from livebot.simulator.venues.bybit.private_stream import PrivateStream
from livebot.simulator.wire.connections import Hub
from livebot.simulator.wire.rate_limits import Throttle


class BybitVenue(Dialect):
    account_stream: PrivateStream

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle) -> None:
        super().__init__(engine, faults, hub, throttle)
        self.account_stream = PrivateStream(self)
        self.after_acknowledging = DelayLine(self.clock, self.quirks.ack_lead_seconds).put
        self.requests = throttle.window(600, 5_000)
        self.handshakes = throttle.window(500, 300_000)
