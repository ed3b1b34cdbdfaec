"""The table of endpoints, which each module of handlers adds to, and the conventions that they share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.paging import page_below
from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Router
from livebot.simulator.venues.okx.contracts import engine_symbol
from livebot.simulator.venues.okx.errors import malformed
from livebot.simulator.wire.messages import Json

Item = TypeVar("Item")
ITEMS = "items"  # stands for a body that is an array


class OkxParams(Params):
    def __init__(self, values: Json) -> None:
        super().__init__(values, malformed)

    @property
    def symbol(self) -> str | None:
        return engine_symbol(self.values.get("instId"))


class EndpointTerms(NamedTuple):
    limit: int  # requests, or orders, in two seconds
    per_instrument: bool = False
    private: bool = True
    expires: bool = False  # it is listed as heeding the `expTime` header


class Verdicts(NamedTuple):
    """The orders of a request: the ids of each, and the error that it met, if any."""

    items: list[tuple[Json, ApiError | None]]
    algo: bool


route = Router(EndpointTerms, (404, "Not Found"), limit=1_000, private=False)


def limit_of(params: Params, most: int = 100) -> int:
    """A limit that is too high is lowered silently."""
    return min(params.integer("limit", 100) or 100, most)


def page(params: Params, items: Iterable[Item], key: Callable[[Item], int], most: int = 100) -> list[Item]:
    """Newest first. `after` asks for older items and `before` for newer ones, and both leave out their own."""
    before = params.integer("before", 0)
    newer = (item for item in items if key(item) > before)
    return page_below(params.optional_integer("after"), newer, key, limit_of(params, most))[0]


def swaps_asked_for(params: Params, *, required: bool = False) -> bool:
    kinds = {"SWAP": True} | dict.fromkeys(("SPOT", "MARGIN", "FUTURES", "OPTION"), False)
    return params.choice("instType", kinds, None if required else "SWAP")
