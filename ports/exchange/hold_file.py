"""Keeps a wait that the venue has ordered across a restart, since one request inside it can earn a ban."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec


class _Hold(msgspec.Struct):
    version: Literal[1, 2]  # 1 was also written on a proxy's word
    since: float  # by the host's clock
    seconds: float


def save_hold(path: Path, seconds: float, now: float) -> None:
    with suppress(OSError):  # a full disk must not stop the wait from being honoured now
        path.write_bytes(msgspec.json.encode(_Hold(2, now, seconds)))


def remaining_hold(path: Path, now: float, bans: tuple[float, float]) -> float:
    """A wait that the venue cannot be shown to have ordered is dropped. If it did, its next reply says so again."""
    try:
        hold = msgspec.json.decode(path.read_bytes(), type=_Hold)
    except (OSError, msgspec.DecodeError):
        return 0.0
    shortest, longest = bans
    if hold.seconds > (shortest if hold.version == 1 else longest):
        return 0.0
    return max(hold.seconds - max(now - hold.since, 0.0), 0.0)
