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

from ports.exchange.connection.ccxt_import import exchange_ids
from ports.exchange.connection.hold_file import HoldFile
from ports.exchange.connection.private_key import standard_pem
from ports.exchange.connection.proxy import Proxy
from ports.exchange.records import Credentials, Needs, UnknownSymbol, UnsupportedVenue, UnusableSecret

if TYPE_CHECKING:
    from ports.exchange.adapter.api import Venue
    from ports.exchange.connection.network import Network
    from ports.exchange.connection.transport import Transport, TransportTap
    from ports.exchange.exchange import Exchange

__all__ = [
    "SUPPORTED",
    "Credentials",
    "Exchange",
    "Needs",
    "Proxy",
    "UnknownSymbol",
    "UnsupportedVenue",
    "UnusableSecret",
    "find_venue",
    "has_demo",
    "needs_passphrase",
    "open_exchange",
    "signs_with_wallet",
    "unavailable_series",
    "usable_secret",
    "why_not_live",
]

_PACKAGES = {
    "binanceusdm": "ports.exchange.venues.binance",
    "bybit": "ports.exchange.venues.bybit",
    "okx": "ports.exchange.venues.okx",
    "hyperliquid": "ports.exchange.venues.hyperliquid",
}
SUPPORTED = tuple(_PACKAGES)  # for live trading


def find_venue(venue_id: str) -> "Venue":
    """Raises `UnsupportedVenue`. For a venue that has no profile, this loads ccxt."""
    if venue_id not in _PACKAGES:
        from ports.exchange.venues.without_profile import venue_without_profile

        if found := venue_id in exchange_ids() and venue_without_profile(venue_id):
            return found
        others = "or, outside live mode, another ccxt venue that has perpetuals"
        raise UnsupportedVenue(f"{venue_id!r} is not supported. Use one of {', '.join(SUPPORTED)} {others}.")
    venue: Venue = import_module(_PACKAGES[venue_id]).VENUE
    return venue


def why_not_live(venue_id: str) -> str | None:
    if venue_id in SUPPORTED:
        return None
    return f"{venue_id} serves downloads, backtests and paper mode only. To trade, use one of {', '.join(SUPPORTED)}."


def has_demo(venue_id: str) -> bool:
    from ports.exchange.connection.ccxt_bridge import describe

    urls = describe(venue_id).urls
    return any(urls.get(name) for name in ("demo", "demotrading", "test"))


def __getattr__(name: str) -> object:
    if name == "Exchange":  # on demand, since reading a config needs only the names above
        return import_module("ports.exchange.exchange").Exchange
    raise AttributeError(name)


def needs_passphrase(venue_id: str) -> bool:
    return find_venue(venue_id).needs_passphrase


def signs_with_wallet(venue_id: str) -> bool:
    return find_venue(venue_id).wallet_key is not None


def usable_secret(venue_id: str, secret: str) -> str:
    """The API secret in the form that signs. Raises `UnusableSecret` for a private key that cannot."""
    venue = find_venue(venue_id)
    if venue.wallet_key:
        return venue.wallet_key(secret)
    return standard_pem(secret, venue.name, venue.private_keys) if "-----" in secret else secret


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
    proxy: Proxy | None = None,
    hold_file: Path | None = None,
    transport: "Transport | None" = None,
    tap: "TransportTap | None" = None,
    wall_clock: Callable[[], float] = time.time,
) -> AsyncIterator["Exchange"]:
    """Read the venue's clock and markets, or raise `ReadFailed`. Without credentials, only public data is open.

    With `base_url`, only each address's path is kept. `hold_file` carries a wait that the venue has ordered
    across a restart. A `transport` that is passed in is left open.
    """
    from ports.exchange.connection.rest_client import RestClient
    from ports.exchange.exchange import Exchange

    venue = find_venue(venue_id)
    if credentials and (reason := why_not_live(venue_id)):
        raise UnsupportedVenue(reason)
    async with AsyncExitStack() as stack:
        writer = None  # a transport that is passed in may run in virtual time, where threads have no place
        if transport is None:
            transport = await stack.enter_async_context(_network(proxy))
            writer = ThreadPoolExecutor(1, "hold")
            stack.push_async_callback(asyncio.to_thread, writer.shutdown)
        transport = tap(transport) if tap else transport
        hold = HoldFile(hold_file, writer) if hold_file else None
        client = RestClient(venue, credentials, transport, wall_clock, hold, demo=demo, base_url=base_url)
        yield await stack.enter_async_context(Exchange(venue, client))


def _network(proxy: Proxy | None) -> "Network":
    if proxy:
        from ports.exchange.connection.proxied_network import ProxiedNetwork

        return ProxiedNetwork(proxy)
    from ports.exchange.connection.network import Network

    return Network()
