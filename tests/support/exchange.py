"""The real port and feed on a simulator: over loopback sockets, or on its in-memory network in virtual time."""

import asyncio
import re
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from decimal import Decimal
from itertools import count

import orjson

from livebot.simulator import Instrument, Simulator, loop_clock
from ports.exchange import Credentials, open_exchange
from ports.execution import OrderRequest

BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"
_numbers = count(1)


def drill_ether(venue):
    """A contract whose smallest order is 0.003. Elsewhere the smallest value makes it so, and OKX has none."""
    return Instrument.of("ETHUSDT", min_quantity="0.003") if venue == "okx" else "ETHUSDT"


def keys_of(sim):
    return Credentials(sim.api_key, sim.api_secret, sim.api_passphrase)


def open_on(sim, *, transport=None, wall_clock=None, **options):
    """`async with open_on(sim) as exchange`, with the simulator's keys, network and (unskewed) clock."""
    return open_exchange(
        sim.venue,
        keys_of(sim),
        base_url="http://simulator.invalid",
        transport=transport or sim.network,
        wall_clock=wall_clock or sim.clock.seconds,
        **options,
    )


def order(kind, quantity, price=None, *, side="long", reduces=None, symbol=ETH, **flags):
    """Stops and take-profits are exits, and the rest entries, unless `reduces` says otherwise."""
    reduces = kind in ("stop", "take_profit") if reduces is None else reduces
    level = None if price is None else Decimal(str(price))
    return OrderRequest(f"{next(_numbers):032x}", symbol, kind, side, reduces, Decimal(str(quantity)), level, **flags)


def smallest_drill(sim):
    """In ETH at 2,500. One step less is worth no more than the venue's least order."""
    return Decimal("0.005" if sim.venue == "hyperliquid" else "0.003")


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110 - the conditions are on the simulator, which signals nothing
            await asyncio.sleep(0.005)


@asynccontextmanager
async def running(work):
    """Run it in the background, and fail if it does."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Rewritten:
    """A simulator's network on which some of the venue's words are replaced."""

    def __init__(self, network, replacements):
        self._network = network
        self._replacements = replacements

    async def request(self, *request):
        status, headers, text = await self._network.request(*request)
        return status, headers, self._rewrite(text)

    async def connect(self, url):
        socket = await self._network.connect(url)
        receive = socket.recv

        async def rewritten():
            return self._rewrite(await receive())

        socket.recv = rewritten
        return socket

    def _rewrite(self, text):
        for old, new in self._replacements.items():
            text = text.replace(old, new)
        return text


class Tap:
    """The simulator's network. It notes what passes and, once `quoting`, fails with all of that in its errors."""

    def __init__(self, network):
        self.urls, self.frames, self.signatures = [], [], set()
        self.quoting = None
        self._network = network

    async def request(self, method, url, headers, body):
        self.urls.append(url)
        self.signatures |= {headers.get("X-BAPI-SIGN"), f"{url}{body or ''}".partition("signature=")[2]} - {None, ""}
        self.signatures |= {headers.get("OK-ACCESS-SIGN")} - {None}
        self.signatures |= set(re.findall(r'"[rs]":"(0x[0-9a-f]{56,})"', body or ""))
        said = f"{url} {body} {list(headers.values())}"
        if self.quoting == "error":
            raise ConnectionResetError(said)
        if self.quoting == "reply":
            return 200, {}, orjson.dumps({"code": -1022, "msg": said, "retCode": 10004, "retMsg": said})
        return await self._network.request(method, url, headers, body)

    async def connect(self, url):
        self.urls.append(url)
        if self.quoting:
            raise ConnectionRefusedError(url)
        socket = await self._network.connect(url)
        send = socket.send
        socket.send = lambda text, **_: self.frames.append(orjson.loads(text)) or send(text)
        return socket


class Heard:
    """An `AccountSink` and a `MarketSink` that keep all they are given."""

    def __init__(self):
        self.fills, self.orders, self.notices, self.faults, self.gaps = [], [], [], [], []
        self.balances, self.history, self.prices = {}, {}, {}
        self.deliveries = defaultdict(list)
        self.connects = 0

    def on_fill(self, fill):
        self.fills.append(fill)

    def on_order(self, report):
        self.orders.append(report)

    def on_balance(self, asset, wallet):
        self.balances[asset] = wallet

    def on_stream_ready(self):
        self.connects += 1

    def on_venue_notice(self, kind, message):
        self.notices.append((kind, message))

    def on_history(self, symbol, bars):
        assert symbol not in self.history
        self.history[symbol] = list(bars)

    def on_bars(self, symbol, bars):
        assert symbol in self.history
        self.deliveries[symbol].append(list(bars))

    def on_price(self, symbol, price):
        self.prices[symbol] = price

    def on_feed_fault(self, symbol, fault):
        self.faults.append((symbol, fault))

    def on_gap(self, symbol, first, last):
        self.gaps.append((symbol, first, last))

    def closed(self, symbol=ETH):
        return [closed for delivery in self.deliveries[symbol] for closed in delivery]

    def closes(self, symbol=ETH):
        return [closed.bar.close for closed in self.closed(symbol)]


@asynccontextmanager
async def opened(venue, *, sockets=False, symbols=("ETHUSDT", "BTCUSDT"), **settings):
    """A simulator and an exchange that is open on it. Without `sockets`, the clock starts 20 s into a bar."""
    async with AsyncExitStack() as stack:
        if sockets:
            sim = Simulator(venue, symbols, **{"head_start": 3600} | settings)
            url = await stack.enter_async_context(sim.serve())
            opening = open_exchange(venue, keys_of(sim), base_url=url)
        else:
            sim = Simulator(venue, symbols, **{"wall": loop_clock(1_798_848_020.0)} | settings)
            opening = open_on(sim)
        yield sim, await stack.enter_async_context(opening)


@asynccontextmanager
async def trading(venue, **settings):
    """A simulator, a running port whose streams are up, and what that has heard."""
    heard = Heard()
    async with opened(venue, **settings) as (sim, exchange), running(exchange.port.run(heard)):
        await exchange.port.prepare(ETH, hedge=settings.get("hedge", False), leverage=None, margin=None)
        await until(lambda: heard.connects)
        await exchange.port.positions()  # by when the order socket is up too
        yield sim, exchange.port, heard
