"""What the control socket takes."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from livebot.book.book import Direction


class _Request(Struct, frozen=True, tag_field="command", tag=str.lower, forbid_unknown_fields=True, kw_only=True):
    symbol: str | None = None
    direction: Direction | None = None


class Status(_Request, frozen=True):
    pass


class CheckHealth(_Request, frozen=True, tag="health"):
    pass


class Pause(_Request, frozen=True):
    finish: bool = False


class Close(_Request, frozen=True):
    position: str


class Resume(_Request, frozen=True):
    pass


class Flatten(_Request, frozen=True):
    pass


class Teardown(_Request, frozen=True):
    pass


class Reload(_Request, frozen=True):
    reset_state: bool = False


class Adopt(_Request, frozen=True):
    stop: Annotated[float, Meta(gt=0)]


class Send(_Request, frozen=True):
    payload: Any
    id: str | None = None


Request = Status | CheckHealth | Pause | Close | Resume | Flatten | Teardown | Reload | Adopt | Send
