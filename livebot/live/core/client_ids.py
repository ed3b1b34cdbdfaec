"""Client ids, from which ownership of an order is read even when the snapshot has no record of it.

`lb`, then the bot (6), the state folder's epoch (6), the direction, the role, this process (7) and a count. The
order's symbol completes the runner's name.

Where a venue's ids are 128 bits, the same facts are packed into 32 hex digits: a mark (3), the bot (6), the epoch (8),
the direction and the role (1 each), and a count (13) that each process starts at random.
"""

import hashlib
import random
import re
import string
from itertools import count
from typing import NamedTuple

from livebot.book.book import Direction
from livebot.live.core.orders import Role

_ROLES: dict[str, Role] = {"e": "entry", "s": "stop", "t": "take_profit", "c": "close", "l": "limit_exit"}
_DIRECTIONS: dict[str, Direction] = {"l": "long", "s": "short", "n": "net"}
_FORM = re.compile(r"lb([0-9a-f]{6})([0-9a-z]{6})([lsn])([estcl])([0-9a-z]{8,16})")
_HEX_FORM = re.compile(r"1b0([0-9a-f]{6})([0-9a-f]{8})([0-9a-f])([0-9a-f])([0-9a-f]{13})")
_HEX_COUNTS = 16**13
_BASE_36 = string.digits + string.ascii_lowercase

DRILL_MARK, HEX_DRILL_MARK = "drill", "d1211"  # with which the ids of `livebot drill` begin


class Origin(NamedTuple):
    """What an id made by any livebot says of its order."""

    bot: str
    epoch: str
    direction: Direction
    role: Role
    suffix: str


def random_token(chance: random.Random, length: int) -> str:
    return "".join(chance.choices(string.ascii_lowercase + string.digits, k=length))


def origin_of(client_id: str) -> Origin | None:
    if packed := _HEX_FORM.fullmatch(client_id):
        return _unpacked(*packed.groups())
    match = _FORM.fullmatch(client_id)
    return Origin(match[1], match[2], _DIRECTIONS[match[3]], _ROLES[match[4]], match[5]) if match else None


def _unpacked(bot: str, epoch: str, direction: str, role: str, suffix: str) -> Origin | None:
    """A direction and a role go by their places in the tables above, so a new one belongs at the end."""
    try:
        named = list(_DIRECTIONS.values())[int(direction, 16)], list(_ROLES.values())[int(role, 16)]
    except IndexError:
        return None
    letters = "".join(_BASE_36[int(epoch, 16) // 36**place % 36] for place in reversed(range(6)))
    return Origin(bot, letters, *named, suffix)


class ClientIds:
    def __init__(self, bot_name: str, epoch: str, chance: random.Random, *, packed: bool = False) -> None:
        self.bot = hashlib.sha256(bot_name.encode()).hexdigest()[:6]
        self.epoch = epoch
        # Stops go out before the disk is written, so a saved count could repeat after a crash.
        self._process = random_token(chance, 7)
        self._count = count(chance.randrange(_HEX_COUNTS) if packed else 0)
        self._packed = packed

    def new(self, direction: Direction, role: Role) -> str:
        if self._packed:
            places = f"{list(_DIRECTIONS.values()).index(direction):x}{list(_ROLES.values()).index(role):x}"
            return f"1b0{self.bot}{int(self.epoch, 36):08x}{places}{next(self._count) % _HEX_COUNTS:013x}"
        return f"lb{self.bot}{self.epoch}{direction[0]}{role[0]}{self._process}{next(self._count):x}"

    def own(self, client_id: str) -> Origin | None:
        origin = origin_of(client_id)
        return origin if origin and origin.bot == self.bot and origin.epoch == self.epoch else None


def is_drills(client_id: str | None) -> bool:
    return client_id is not None and client_id.startswith((DRILL_MARK, HEX_DRILL_MARK))
