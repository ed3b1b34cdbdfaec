"""An entry that has passed the limits, and how the positions that result are marked."""

import re
import time

from msgspec import Struct

from livebot.book.commands import Level, OpenPosition, Positive
from ports.execution import Side

_SLACK = 1e-9  # floats must not drop an entry that lands exactly on its limit


class Enter(Struct, frozen=True):
    side: Side
    size_usd: Positive
    stop_loss: Positive
    take_profit: Positive
    worst_price: Positive  # past this price, the reward-to-risk ratio is below the limit
    tag: str
    expires: float  # by the host's wall clock, in seconds

    def command(self, position_id: str) -> OpenPosition:
        levels = Level(self.stop_loss), Level(self.take_profit)
        return OpenPosition(position_id, self.side, self.size_usd, *levels, self.tag)

    def outdated(self, price: float | None) -> str | None:
        """Why it may no longer be sent."""
        if time.time() > self.expires:
            return "the order grew stale before it could be sent"
        sign = 1 if self.side == "long" else -1
        if price and (sign * (price - self.stop_loss) <= 0 or sign * (price - self.worst_price) > price * _SLACK):
            return f"the price has moved to {price:.10g}, where the entry no longer meets the limits"
        return None


def position_tag(cycle_time: int, leverage: int) -> str:
    """The tag is saved with the position, so its leverage outlasts a restart."""
    return f"llm {cycle_time} {leverage}x"


def leverage_of(tag: str | None) -> int | None:
    found = re.fullmatch(r"llm \d+ ([1-9]\d*)x", tag or "")
    return int(found[1]) if found else None


def opened_in(tag: str | None, cycle_time: int) -> bool:
    return (tag or "").startswith(f"llm {cycle_time} ")
