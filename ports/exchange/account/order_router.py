"""Takes an order request to the venue once: by the order socket if it is sound, otherwise by REST, in batches."""

import asyncio
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from ports.exchange.account.order_socket import OrderSocket
from ports.exchange.adapter.api import AccountApi
from ports.exchange.connection.messages import MALFORMED, Failure, FailureKind, Json, Request
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import ORDER_TIMEOUT


class _Queued(Struct):
    request: Request
    priority: Priority
    reply: asyncio.Future[Json]

    def lane(self) -> tuple[Priority, str]:
        return self.priority, self.request.path

    def answer(self, reply: Json | Failure) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class OrderRouter:
    def __init__(self, api: AccountApi) -> None:
        self.socket = OrderSocket(api)
        self._api = api
        self._client = api.client
        self._loop = asyncio.get_running_loop()
        self._queue: list[_Queued] = []
        self._posting: dict[asyncio.Task[None], None] = {}

    async def send(self, request: Request, priority: Priority) -> Json | Failure:
        budget = self._client.budget
        if request.socket_method and self.socket.usable:
            if wait := budget.take(request.cost, priority):
                return _no_budget(wait)
            try:
                return await self.socket.call(request)
            except ConnectionRefusedError:
                budget.refund(request.cost)
        if request.batchable:
            if not self._queue:
                self._loop.call_soon(self._flush)
            queued = _Queued(request, priority, self._loop.create_future())
            self._queue.append(queued)
            return await queued.reply
        if wait := budget.take(request.cost, priority):
            return _no_budget(wait)
        return await self._client.send(request, ORDER_TIMEOUT)

    async def close(self) -> None:
        for task in self._posting:
            task.cancel()
        await asyncio.gather(*self._posting, return_exceptions=True)

    def _flush(self) -> None:
        queue = sorted((queued for queued in self._queue if not queued.reply.done()), key=_Queued.lane)
        self._queue = []
        for _, group in groupby(queue, _Queued.lane):
            lane, start = list(group), 0
            while start < len(lane):
                start += self._launch(lane[start : start + self._api.batch_size])

    def _launch(self, items: Sequence[_Queued]) -> int:
        """Send the longest run of these that the budget admits, or defer the first. Returns how many that settles."""
        for size in range(len(items), 0, -1):
            request = self._api.batch([item.request for item in items[:size]]) if size > 1 else items[0].request
            if not (wait := self._client.budget.take(request.cost, items[0].priority)):
                task = self._loop.create_task(self._post(request, items[:size]))
                self._posting[task] = None
                task.add_done_callback(self._posting.pop)
                return size
        items[0].answer(_no_budget(wait))
        return 1

    async def _post(self, request: Request, items: Sequence[_Queued]) -> None:
        try:
            reply = await self._client.send(request, ORDER_TIMEOUT)
            if len(items) == 1 or isinstance(reply, Failure):
                replies = [reply] * len(items)
            else:
                replies = self._api.unbatch(request, reply)
                replies = [self._client.handle_failure(each) if isinstance(each, Failure) else each for each in replies]
            for item, each in list(zip(items, replies, strict=True)):
                item.answer(each)
        except MALFORMED:
            pass
        finally:
            for item in items:
                item.answer(Failure(FailureKind.UNKNOWN, "The batch got no reply that could be read"))


def _no_budget(wait: float) -> Failure:
    return Failure(FailureKind.RATE_LIMIT, "The rate budget is used up", wait, answered=False)
