"""A venue's fixed facts: its hosts and rate limits, the series that it publishes, and how it reports a failure."""

from collections.abc import Callable, Collection, Mapping, Sequence

import orjson
from msgspec import Struct

from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Failure, Hosts, Json, Request, Usage
from ports.exchange.connection.rate_budget import Limit
from ports.exchange.connection.signing import key_and_secret
from ports.exchange.records import Credentials, Needs
from ports.market import TIMEFRAME_MS, canonical_timeframe


class Series(Struct, frozen=True):
    """A series that the venue publishes at fixed periods."""

    timeframes: Collection[str]
    page: int  # points
    history_ms: int | None = None  # None if it reaches back to the listing
    history_points: int | None = None  # where it keeps a number of points, whatever their period


class VenueProfile(Struct, frozen=True, kw_only=True):
    ccxt_id: str
    name: str
    hosts: Callable[[Ccxt], Hosts]  # from ccxt's `urls`, which are the demo's if that was asked for
    streams: bool = True  # whether `hosts` needs ccxt.pro
    ccxt_options: Mapping[str, Json] = {}
    ccxt_keys: Callable[[Credentials], Mapping[str, Json]] = key_and_secret
    # Where a wallet signs, this checks its key, and `Credentials.key` is the account's address.
    wallet_key: Callable[[str], str] | None = None
    needs_passphrase: bool = False
    private_keys: tuple[str, ...]  # the kinds that it takes in place of an HMAC secret
    limits: Mapping[str, Limit]
    ban_seconds: tuple[float, float]  # the shortest and the longest
    timeframes: Collection[str] = tuple(TIMEFRAME_MS)
    series: Mapping[str, Series]  # those of "oi" and "lsr" that it publishes
    liquidations: bool = True  # whether it streams them
    # Gives each request of ccxt's its cost and corrects it. Raising keeps it from being sent.
    prepare: Callable[[Request], Request]
    headers: Callable[[Request, int], Mapping[str, str]] = lambda request, now: {}  # unsigned, added as it leaves
    rows: Callable[[Request, Json], Json]  # the list in a reply
    next_page: Callable[[Request, Json], Request | None] = lambda request, reply: None
    # From a request, its reply's status, lower-case headers and JSON (or else its text), and the venue's time.
    # It proves a refusal by a list of known codes. All else that is not success is `FailureKind.UNKNOWN`.
    failure: Callable[[Request, int, Mapping[str, str], Json, int], Failure | None]
    usage: Callable[[Request, Mapping[str, str]], Sequence[Usage]]
    read_frame: Callable[[str | bytes], Json] = orjson.loads

    def unavailable(self, needs: Needs, timeframe: str | None) -> list[str]:
        wanted = [("candles", each) for each in filter(None, (timeframe, *needs.timeframes))]
        wanted += [(name, each) for each, names in needs.series.items() for name in names]
        return [reason for name, each in dict.fromkeys(wanted) if (reason := self.lacks(name, each))]

    def lacks(self, name: str, timeframe: str) -> str | None:
        """Why a series cannot be had. Candles and liquidations come at any of `timeframes`."""
        offered = self.series[name].timeframes if name in self.series else self.timeframes
        unpublished = (
            name not in self.series if name in ("oi", "lsr") else name.startswith("liq") and not self.liquidations
        )
        if unpublished or not offered:
            return f"livebot has no {name!r} series from {self.name}."
        if canonical_timeframe(timeframe) in offered:
            return None
        return f"{self.name} has no {name!r} series at {timeframe}. Use one of {', '.join(offered)}."
