"""Third-party feeds: a scored coin pool, an open-interest ranking, and per-coin flows."""

import time
from typing import Annotated, Generic, TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec
from msgspec import Meta, Struct

from ports.http_body import BodyTooLarge, read_body
from ports.retry_after import seconds_asked

_LONGEST_WAIT_SECONDS = 900

T = TypeVar("T")
Figure = Annotated[float, Meta(ge=-1e15, le=1e15)]  # which NaN is not
ByPeriod = dict[str, Figure | None]


class FeedFailed(Exception):
    """The message holds neither the key nor any of the feed's own text."""


class OiRank(Struct, frozen=True):
    symbol: str
    rank: int | None = None
    oi_delta_percent: Figure | None = None
    oi_delta_value: Figure | None = None
    price_delta_percent: Figure | None = None


class OiDelta(Struct, frozen=True):
    oi_delta_value: Figure | None = None
    oi_delta_percent: Figure | None = None


class VenueOi(Struct, frozen=True):
    current_oi: Figure | None = None
    net_long: Figure | None = None
    net_short: Figure | None = None
    delta: dict[str, OiDelta | None] | None = None


class Quant(Struct, frozen=True):
    """Any section may be absent. The keys are the feed's own text."""

    price_change: ByPeriod | None = None  # fractions, where the fields named `percent` are in percent
    netflow: dict[str, dict[str, ByPeriod | None] | None] | None = None  # by kind of trader, then of market
    oi: dict[str, VenueOi | None] | None = None


class _Scored(Struct):
    pair: str
    score: Figure | None = None


class _Pool(Struct):
    coins: list[_Scored] | None


class _Ranking(Struct):
    positions: list[OiRank] | None


class _Envelope(Struct, Generic[T]):
    success: bool | None = None
    code: int | None = None
    data: T | None = None


class CoinFeeds:
    def __init__(self, session: aiohttp.ClientSession, key: str | None, timeout: float = 10) -> None:
        self._session = session
        self._query = {"auth": key} if key else None
        self._timeout = aiohttp.ClientTimeout(total=timeout)
        self._held_until: dict[str, float] = {}  # by host

    async def coin_pool(self, url: str) -> list[str]:
        """The feed's names for its coins, best score first."""
        pool = await self._get(url, _Envelope[_Pool])
        return [
            coin.pair for coin in sorted(pool.coins or (), key=lambda coin: (coin.score is None, -(coin.score or 0)))
        ]

    async def oi_top(self, url: str) -> list[OiRank]:
        ranking = await self._get(url, _Envelope[_Ranking])
        return sorted(ranking.positions or (), key=lambda row: (row.rank is None, row.rank or 0))

    async def quant(self, url: str, coin: str) -> Quant:
        return await self._get(url.replace("{coin}", quote(coin, safe="")), _Envelope[Quant])

    async def _get(self, url: str, shape: type[_Envelope[T]]) -> T:
        host = urlsplit(url).netloc
        if (wait := self._held_until.get(host, 0) - time.monotonic()) > 0:
            raise FeedFailed(f"it has asked to be left alone for another {wait:.0f} s")
        request = self._session.get(url, params=self._query, timeout=self._timeout, allow_redirects=False)
        try:
            async with request as response:
                if response.status in (429, 503) and (asked := seconds_asked(response.headers.get("Retry-After", ""))):
                    self._held_until[host] = time.monotonic() + min(asked, _LONGEST_WAIT_SECONDS)
                if response.status != 200:
                    raise FeedFailed(f"HTTP {response.status}")
                envelope = msgspec.json.decode(await read_body(response), type=shape, strict=False)
        except (aiohttp.ClientError, TimeoutError) as error:
            # aiohttp's own messages may quote the URL, and so the key.
            raise FeedFailed(f"no answer ({type(error).__name__})") from None
        except BodyTooLarge as error:
            raise FeedFailed(f"its answer is {error}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise FeedFailed("its answer is not in the expected format") from None
        if envelope.data is None or not (envelope.code == 0 if envelope.success is None else envelope.success):
            raise FeedFailed("it reports a failure")
        return envelope.data
