"""What the coordinator asks of a runner, and how the positions that result are marked."""

import re

from msgspec import Struct

from livebot.book.commands import Positive
from ports.execution import Side

DROPPED_EVENT = "llm_order_dropped"


class Enter(Struct, frozen=True, tag="enter", tag_field="do"):
    side: Side
    size_usd: Positive
    stop_loss: Positive
    take_profit: Positive
    worst_price: Positive  # beyond it, the entry no longer has its reward to risk
    tag: str
    judged_at: int  # by the venue's clock
    expires: float  # by the host's, in seconds, since a strategy can read no other between bars


class Exit(Struct, frozen=True, tag="exit", tag_field="do"):
    """It names its positions, so however late it comes it cannot close a later one."""

    position_ids: list[str]


def position_tag(cycle_time: int, leverage: int) -> str:
    """The tag is saved with the position, so its leverage outlasts a restart."""
    return f"llm {cycle_time} {leverage}x"


def leverage_of(tag: str | None) -> int | None:
    found = re.fullmatch(r"llm \d+ ([1-9]\d*)x", tag or "")
    return int(found[1]) if found else None


def opened_in(tag: str | None, cycle_time: int) -> bool:
    return (tag or "").startswith(f"llm {cycle_time} ")
