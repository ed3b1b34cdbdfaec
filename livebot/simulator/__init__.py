"""A stand-in for each venue, which speaks its protocol, fills orders and fails on demand."""

from livebot.simulator.bars import bar_path
from livebot.simulator.clock import loop_clock
from livebot.simulator.driver import Simulator
from livebot.simulator.engine.collateral import Collateral
from livebot.simulator.engine.instrument import Bracket, Instrument
from livebot.simulator.engine.records import Fill, Order, OrderEvent, Position
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.chaos import Chaos
from livebot.simulator.faults.scripts import Mishap
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues import VENUES
from livebot.simulator.wire.messages import Reply

__all__ = [
    "VENUES",
    "Bracket",
    "Chaos",
    "Collateral",
    "Fill",
    "Instrument",
    "Mishap",
    "Order",
    "OrderEvent",
    "Position",
    "Quirks",
    "Refused",
    "Reply",
    "Simulator",
    "bar_path",
    "loop_clock",
]
