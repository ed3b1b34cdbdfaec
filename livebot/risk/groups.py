"""Entry groups: entries on several symbols that only make sense together, such as the two legs of a hedge."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from livebot.book.commands import Command, NewEntry, OpenPosition
from livebot.risk.exposure import RunnerExposure

UNWOUND = "group_unwound"  # the exit reason, the event and the alert


class GroupLeg(NamedTuple):
    exposure: RunnerExposure
    entry: NewEntry
    refusal_of: Callable[[NewEntry], str | None]


def group_refusal(legs: Iterable[GroupLeg]) -> str | None:
    """Why the group may not go ahead. Each leg is judged as if those before it were open."""
    before: list[tuple[RunnerExposure, float]] = []
    try:
        for exposure, entry, refusal_of in legs:
            if reason := refusal_of(entry):
                return refused_with(exposure.symbol, reason)
            before.append((exposure, exposure.usd))
            exposure.update(exposure.usd + (entry.size_usd if isinstance(entry, OpenPosition) else entry.amount_usd))
        return None
    finally:
        for exposure, usd in before:
            exposure.update(usd)


def refused_with(symbol: str, reason: str) -> str:
    return f"its group's entry on {symbol} was refused: {reason}"


def leading_entry(commands: list[Command]) -> NewEntry | None:
    """The entry among one symbol's commands in a batch, where it always comes first."""
    return commands[0] if commands and isinstance(commands[0], NewEntry) else None
