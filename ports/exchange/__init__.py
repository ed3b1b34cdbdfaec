"""Real exchanges: one general port and feed, and a thin package per venue that holds only that venue's facts.

Each layer uses only those after it: `account`, `market_data`, `adapter`, `connection`. A profile in `venues`
builds on `unified`, the general venue on ccxt, which plugs into `adapter`.
Importing this loads neither ccxt nor aiohttp. `open_exchange` does.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from ports.exchange.connection.hold_file import HoldFile
from ports.exchange.connection.private_key import standard_pem
from ports.exchange.records import Credentials, Needs, UnknownSymbol, UnsupportedVenue, UnusableSecret

if TYPE_CHECKING:
    from ports.exchange.adapter.api import Venue
    from ports.exchange.connection.transport import Transport
    from ports.exchange.exchange import Exchange

__all__ = [
    "SUPPORTED",
    "Credentials",
    "Exchange",
    "Needs",
    "UnknownSymbol",
    "UnsupportedVenue",
    "UnusableSecret",
    "find_venue",
    "needs_passphrase",
    "open_exchange",
    "unavailable_series",
    "usable_secret",
]

_PACKAGES = {"binanceusdm": "ports.exchange.venues.binance", "bybit": "ports.exchange.venues.bybit"}
SUPPORTED = tuple(_PACKAGES)


def find_venue(venue_id: str) -> "Venue":
    if venue_id not in _PACKAGES:
        raise UnsupportedVenue(f"{venue_id!r} is not a supported exchange. Use one of {', '.join(SUPPORTED)}.")
    venue: Venue = import_module(_PACKAGES[venue_id]).VENUE
    return venue


def __getattr__(name: str) -> object:
    if name == "Exchange":  # on demand, since reading a config needs only the names above
        return import_module("ports.exchange.exchange").Exchange
    raise AttributeError(name)


def needs_passphrase(venue_id: str) -> bool:
    return find_venue(venue_id).needs_passphrase


def usable_secret(venue_id: str, secret: str) -> str:
    """The API secret in the form that signs. Raises `UnusableSecret` for a private key that cannot."""
    if "-----" not in secret:
        return secret
    venue = find_venue(venue_id)
    return standard_pem(secret, venue.name, venue.private_keys)


def unavailable_series(venue_id: str, needs: Needs, timeframe: str | None = None) -> list[str]:
    """A reason for each series that the venue does not publish, bars of `timeframe` included. Needs no network."""
    return find_venue(venue_id).unavailable(needs, timeframe)


@asynccontextmanager
async def open_exchange(
    venue_id: str,
    credentials: Credentials | None = None,
    *,
    demo: bool = False,
    base_url: str | None = None,
    hold_file: Path | None = None,
    transport: "Transport | None" = None,
    wall_clock: Callable[[], float] = time.time,
) -> AsyncIterator["Exchange"]:
    """Read the venue's clock and markets, or raise `ReadFailed`. Without credentials, only public data is open.

    With `base_url`, only each address's path is kept. `hold_file` carries a wait that the venue has ordered
    across a restart. A `transport` that is passed in is left open.
    """
    from ports.exchange.connection.rest_client import RestClient
    from ports.exchange.exchange import Exchange

    venue = find_venue(venue_id)
    async with AsyncExitStack() as stack:
        writer = None  # a transport that is passed in may run in virtual time, where threads have no place
        if transport is None:
            from ports.exchange.connection.network import Network

            transport = await stack.enter_async_context(Network())
            writer = ThreadPoolExecutor(1, "hold")
            stack.push_async_callback(asyncio.to_thread, writer.shutdown)
        hold = HoldFile(hold_file, writer) if hold_file else None
        client = RestClient(venue, credentials, transport, wall_clock, hold, demo=demo, base_url=base_url)
        yield await stack.enter_async_context(Exchange(venue, client))
