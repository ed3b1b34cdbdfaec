"""The table from a request's name to its handler, and the operation under which faults match the request."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.wire.messages import Json, Reply

Handler = Callable[[Any, Params], object]  # takes its own venue's class first
EndpointTerms = TypeVar("EndpointTerms")


class Call(Struct):
    """A request that has been read but not yet executed."""

    name: str
    params: Json
    operations: Operations
    run: Callable[[], Reply]
    fail: Callable[[Refused], Reply]


class Route(NamedTuple, Generic[EndpointTerms]):
    handler: Handler
    operation: str | Callable[[Params], Operations]
    batch: bool  # scripted refusals match each item, not the request
    terms: EndpointTerms  # the venue's own facts about an endpoint, such as its rate limit

    def operations(self, params: Params) -> Operations:
        return [(self.operation, params.symbol)] if isinstance(self.operation, str) else self.operation(params)


class Router(Generic[EndpointTerms]):
    """A decorator that serves a handler under names such as "GET /fapi/v1/order" or, on a socket, "order.status"."""

    def __init__(
        self, terms: Callable[..., EndpointTerms], not_found: tuple[int, str], **not_found_terms: object
    ) -> None:
        def refuse(venue: object, params: Params) -> object:
            raise ApiError(*not_found, 404)

        self.routes: dict[str, Route[EndpointTerms]] = {}
        self.not_found = Route(refuse, "unknown", False, terms(**not_found_terms))
        self._terms = terms

    def __call__(
        self, *names: str, operation: str | Callable[[Params], Operations], batch: bool = False, **terms: object
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.routes |= dict.fromkeys(names, Route(handler, operation, batch, self._terms(**terms)))
            return handler

        return register

    def find(self, name: str) -> Route[EndpointTerms]:
        return self.routes.get(name, self.not_found)
