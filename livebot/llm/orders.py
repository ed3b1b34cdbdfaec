"""What the coordinator asks of a runner, and how the positions that result are marked."""

import re
import time

from msgspec import Struct

from livebot.book.commands import Positive
from ports.execution import Side

DROPPED_EVENT = "llm_order_dropped"

_SLACK = 1e-9  # floats must not drop an entry that lands exactly on its limit


class Enter(Struct, frozen=True, tag="enter", tag_field="do"):
    side: Side
    size_usd: Positive
    stop_loss: Positive
    take_profit: Positive
    worst_price: Positive  # past this price, the reward-to-risk ratio is below the limit
    tag: str
    judged_at: int  # by the venue's clock
    expires: float  # by the host's, in seconds, since a strategy can read no other between bars

    def outdated(self, price: float | None) -> str | None:
        """Why it may no longer be sent."""
        if time.time() > self.expires:
            return "the order grew stale before it could be sent"
        sign = 1 if self.side == "long" else -1
        if price and (sign * (price - self.stop_loss) <= 0 or sign * (price - self.worst_price) > price * _SLACK):
            return f"the price has moved to {price:.10g}, where the entry no longer meets the limits"
        return None


class Withdraw(Struct, frozen=True, tag="withdraw", tag_field="do"):
    """Takes back an entry that its runner has yet to send."""

    tag: str


class Exit(Struct, frozen=True, tag="exit", tag_field="do"):
    """It names its positions, so however late it comes it cannot close a later one."""

    position_ids: list[str]


ExecutorCommand = Enter | Withdraw | Exit


def position_tag(cycle_time: int, leverage: int) -> str:
    """The tag is saved with the position, so its leverage outlasts a restart."""
    return f"llm {cycle_time} {leverage}x"


def leverage_of(tag: str | None) -> int | None:
    found = re.fullmatch(r"llm \d+ ([1-9]\d*)x", tag or "")
    return int(found[1]) if found else None


def opened_in(tag: str | None, cycle_time: int) -> bool:
    return (tag or "").startswith(f"llm {cycle_time} ")
