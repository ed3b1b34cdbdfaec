"""What an operator can have a bot do from the dashboard or Telegram."""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from livebot.book.book import Direction
from livebot.web.status_cache import StatusCache

Action = Literal["pause", "finish", "resume", "close", "flatten"]


class Command(Struct, frozen=True, forbid_unknown_fields=True):
    action: Action
    # No default: a request that loses its symbol must not flatten the whole bot.
    symbol: Annotated[str, Meta(min_length=1)] | None
    direction: Direction | None = None
    position: str = ""  # the id of the one to close


class Controls(Protocol):
    statuses: StatusCache

    def consequences(self, command: Command) -> list[str]: ...

    async def act(self, command: Command) -> tuple[bool, str]: ...
