"""The calls that wait for the worker, most urgent first."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from livebot.strategy.calls import (
    BarClosed,
    Call,
    Failure,
    OrderFilled,
    Reply,
    Started,
    StrategyBootstrap,
    StrategyEvent,
)


class Priority(IntEnum):
    FILL = 0  # its callback may set the position's first stop
    BEFORE_FILL = 1  # a call that holds up its own runner's fill callback
    NOTICE = 2
    BAR = 3


def priority_of(event: StrategyEvent) -> Priority:
    if isinstance(event, BarClosed | Started):
        return Priority.BAR
    return Priority.FILL if isinstance(event, OrderFilled) else Priority.NOTICE


@dataclass(slots=True, eq=False)
class PendingCall:
    call: Call
    make_bootstrap: Callable[[], StrategyBootstrap]
    answer: asyncio.Future[Reply | Failure]
    priority: Priority
    bootstrap: StrategyBootstrap | None = None  # kept in case the call is put back, as it is costly to make
    bootstrapping: bool = False  # the worker has yet to make its instance
    forgotten: bool = False  # the instance that answers it is not to be used again
    worker_died: bool = False  # a worker has died while it ran this call

    def resolve(self, outcome: Reply | Failure) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)


class CallQueue:
    """First in, first out within each priority."""

    def __init__(self) -> None:
        self._lanes: list[deque[PendingCall]] = [deque() for _ in Priority]

    def __bool__(self) -> bool:
        return any(self._lanes)

    def add(self, pending: PendingCall) -> None:
        self._lanes[pending.priority].append(pending)

    def put_back(self, calls: deque[PendingCall]) -> None:
        """Move calls that were taken, and not answered, back to the front."""
        while calls:
            pending = calls.pop()
            self._lanes[pending.priority].appendleft(pending)

    def hurry(self, pending: PendingCall) -> None:
        lane, pending.priority = self._lanes[pending.priority], Priority.BEFORE_FILL
        if pending in lane:  # or else it is with the worker, and may be put back
            lane.remove(pending)
            self.add(pending)

    def most_urgent(self) -> deque[PendingCall]:
        """The first lane that holds a call, for the caller to take from."""
        return next(filter(None, self._lanes))
