"""Client ids, from which ownership of an order is read even when the snapshot has no record of it.

`lb`, then the bot (6), the state folder's epoch (6), the direction, the role, this process (7) and a count. The
order's symbol completes the runner's name.
"""

import hashlib
import random
import re
import string
from itertools import count
from typing import NamedTuple

from livebot.book.book import Direction
from livebot.live.core.orders import Role

_ROLES: dict[str, Role] = {"e": "entry", "s": "stop", "t": "take_profit", "c": "close"}
_DIRECTIONS: dict[str, Direction] = {"l": "long", "s": "short", "n": "net"}
_FORM = re.compile(r"lb([0-9a-f]{6})([0-9a-z]{6})([lsn])([estc])([0-9a-z]{8,16})")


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
    match = _FORM.fullmatch(client_id)
    return Origin(match[1], match[2], _DIRECTIONS[match[3]], _ROLES[match[4]], match[5]) if match else None


class ClientIds:
    def __init__(self, bot_name: str, epoch: str, chance: random.Random) -> None:
        self.bot = hashlib.sha256(bot_name.encode()).hexdigest()[:6]
        self.epoch = epoch
        # Stops go out before the disk is written, so a saved count could repeat after a crash.
        self._process = random_token(chance, 7)
        self._count = count()

    def new(self, direction: Direction, role: Role) -> str:
        return f"lb{self.bot}{self.epoch}{direction[0]}{role[0]}{self._process}{next(self._count):x}"

    def own(self, client_id: str) -> Origin | None:
        origin = origin_of(client_id)
        return origin if origin and origin.bot == self.bot and origin.epoch == self.epoch else None
