"""A ccxt exchange that words requests, signs them and parses replies, but never sends, waits or rounds.

All that livebot needs of ccxt's internals is here, and `tests/exchange/test_ccxt_internals.py` pins each part.

A call is a coroutine of ccxt's, such as `exchange.fetch_positions()`. `word` gives the request that it would send.
`carry_out` runs it to its end on replies that the caller supplies.
"""

import copy
import math
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn

import orjson

from ports.exchange.connection.ccxt_import import exchange_class
from ports.exchange.connection.messages import Json, Request
from ports.execution import ReadFailed

Ccxt = Any
Call = Any  # a coroutine of ccxt's
Fetch = Callable[[Request], Awaitable[Json]]

CCXT_LIMIT = "requests"  # the limit that a request counts toward until a profile says otherwise
CCXT_COST_SCALE = 100  # ccxt's costs are fractions

_fetch: ContextVar[Fetch] = ContextVar("fetch")


class CcxtError(ValueError):
    """ccxt could not word a call or parse a reply. Its own error classes prove nothing about an order."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}"[:200])


class _Worded(BaseException):  # ccxt catches `Exception` around some requests
    def __init__(self, request: Request) -> None:
        self.request = request


class _Overrides:
    markets: dict[str, Json]
    milliseconds: Callable[[], int]
    prepare_request: Callable[[Request], Request]
    calculate_rate_limiter_cost: Callable[..., float]

    async def fetch2(self, path: str, api: list[str], method: str, params: Json, config: Json) -> Json:
        """ccxt throttles, signs and retries in here. livebot signs only after any wait for budget."""
        cost = math.ceil(self.calculate_rate_limiter_cost(api, method, path, params, config) * CCXT_COST_SCALE)
        if isinstance(params, dict):  # ccxt would send the word "None"
            params = {name: value for name, value in params.items() if value is not None}
        return await _fetch.get()(
            self.prepare_request(Request("/".join(api), method, path, params, {CCXT_LIMIT: cost}))
        )

    def seconds(self) -> int:
        return self.milliseconds() // 1000

    async def load_markets(self, reload: bool = False, params: Json = None) -> Json:
        """Markets come only through `learn_market`, so no call makes a hidden request for them."""
        return self.markets

    def price_to_precision(self, symbol: str, number: Json) -> str | None:
        """An order already fits the rules. One that does not is for the venue to refuse, not for ccxt to change."""
        return None if number is None else f"{Decimal(str(number)).normalize():f}"

    amount_to_precision = price_to_precision


def new_exchange(
    ccxt_id: str,
    *,
    streams: bool,
    demo: bool,
    options: Mapping[str, Json],
    now: Callable[[], int],
    prepare: Callable[[Request], Request],
) -> Ccxt:
    exchange = copy.copy(_template(ccxt_id, streams, demo))  # building one takes 10 ms
    exchange.options = exchange.deep_extend(exchange.options, dict(options))
    exchange.urls = copy.deepcopy(exchange.urls)
    exchange.markets, exchange.markets_by_id, exchange.symbols = {}, {}, []
    exchange.milliseconds, exchange.prepare_request = now, prepare
    return exchange


def describe(ccxt_id: str) -> Ccxt:
    """A shared exchange, only for what it says of the venue."""
    return _template(ccxt_id, False, False)


@cache
def _template(ccxt_id: str, streams: bool, demo: bool) -> Ccxt:
    exchange = type(ccxt_id, (_Overrides, exchange_class(ccxt_id, streams=streams)), {})()
    if demo:
        switch = (
            exchange.enable_demo_trading
            if exchange.urls.keys() & {"demo", "demotrading"}
            else exchange.set_sandbox_mode
        )
        try:
            switch(True)
        except Exception as error:
            raise CcxtError(error) from None
    return exchange


def sign(exchange: Ccxt, request: Request) -> tuple[str, dict[str, str], str | None]:
    """The address, headers and body."""
    signed = exchange.sign(request.path, request.api.split("/"), request.method, request.params)
    return signed["url"], exchange.headers | (signed["headers"] or {}), signed["body"]


def error_in(
    exchange: Ccxt, request: Request, status: int, headers: Mapping[str, str], reply: Json
) -> Exception | None:
    """The error that ccxt sees in a reply. Good enough for a public read, and never for an order."""
    text, parsed = (reply, None) if isinstance(reply, str) else (orjson.dumps(reply).decode(), reply)
    try:
        exchange.handle_errors(status, "", request.path, request.method, headers, text, parsed, {}, None)
    except Exception as error:
        return error
    return None


def word(call: Call) -> Request:
    """The first request of a call, which goes no further. Raises `CcxtError`."""
    token = _fetch.set(_stop)
    try:
        call.send(None)
    except _Worded as worded:
        return worded.request
    except Exception as error:
        raise CcxtError(error) from None
    finally:
        call.close()
        _fetch.reset(token)
    raise CcxtError(RuntimeError("the call waits for something before its first request"))


async def _stop(request: Request) -> NoReturn:
    raise _Worded(request)


async def carry_out(call: Call, fetch: Fetch) -> Json:
    """Raises `CcxtError`, or a `ReadFailed` of `fetch`."""
    token = _fetch.set(fetch)
    try:
        return await call
    except ReadFailed:
        raise
    except Exception as error:
        raise CcxtError(error) from None
    finally:
        _fetch.reset(token)


async def answer(call: Call, *replies: Json) -> Json:
    """What a call makes of these replies to its requests."""
    waiting = list(replies)

    async def fetch(_: Request) -> Json:
        return waiting.pop(0)

    return await carry_out(call, fetch)


def parse(parser: Callable[..., Json], *arguments: Json) -> Json:
    """Call one of an exchange's `parse_*` methods. Raises `CcxtError`."""
    try:
        return parser(*arguments)
    except Exception as error:
        raise CcxtError(error) from None


def learn_market(exchange: Ccxt, market: Json) -> None:
    """Add one market, where ccxt's `set_markets` would rebuild them all. A delisted one so stays known."""
    if market["symbol"] not in exchange.markets:
        exchange.symbols.append(market["symbol"])
    exchange.markets[market["symbol"]] = market
    exchange.markets_by_id[market["id"]] = [market]


def ccxt_market(exchange: Ccxt, market_id: str) -> Json:
    """ccxt refuses a contract that it does not know, but only the venue can say that nothing is left of one."""
    if market_id not in exchange.markets_by_id:
        kind = {"type": "swap", "swap": True, "contract": True, "linear": True, "inverse": False, "spot": False}
        named = {"id": market_id, "symbol": market_id, "contractSize": 1, "info": {}}
        learn_market(exchange, exchange.safe_market_structure(kind | named))
    return exchange.markets_by_id[market_id][0]


def fee_rates(exchange: Ccxt, market_id: str) -> tuple[float, float] | None:
    """The maker's and the taker's. The venue's general rates are left out, since they are often those of spot."""
    market = ccxt_market(exchange, market_id)
    maker, taker = market.get("maker"), market.get("taker")
    return None if maker is None or taker is None else (float(maker), float(taker))


def venue_id(exchange: Ccxt, symbol: str) -> str:
    """For a contract that ccxt does not know, its parsers give the id in place of a symbol."""
    if not isinstance(symbol, str):
        raise TypeError("no symbol")
    return str(exchange.markets[symbol]["id"]) if symbol in exchange.markets else symbol
