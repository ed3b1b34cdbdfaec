"""Reads whose reply holds a list. One of the wrong shape fails, and never reads as empty."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from ports.exchange.adapter.parsing import rows
from ports.exchange.connection.messages import Json, Request
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.execution import ReadFailed

T = TypeVar("T")

_ROWS_IN_A_TURN = 10  # about a millisecond of ccxt's parsing


async def read_page(client: RestClient, request: Request, priority: Priority = Priority.NORMAL) -> list[Json]:
    return rows(client.venue.rows(request, await client.read(request, priority)))


async def read_pages(client: RestClient, request: Request, priority: Priority = Priority.NORMAL) -> list[Json]:
    found: list[Json] = []
    asked = []
    while True:
        asked.append(request.params)
        reply = await client.read(request, priority)
        found += (page := rows(client.venue.rows(request, reply)))
        if not (page and (following := client.venue.next_page(request, reply))):
            return found
        if following.params in asked:
            raise ReadFailed(f"{client.venue.name} repeats a page without end")
        request = following


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Give way to other tasks every few items, so that parsing a long list holds up no stop."""
    for number, item in enumerate(items, 1):
        yield item
        if not number % _ROWS_IN_A_TURN:
            await asyncio.sleep(0)
