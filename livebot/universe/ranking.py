"""From what is known of each market at one moment to a ranking. It does no I/O.

There are two steps, because a venue gives every market's turnover in one reply, and all else one market at a time:
`shortlist` takes the most traded markets, and `rank` filters and orders those.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import fsum
from operator import mul, sub, truediv

from msgspec import Struct

from livebot.config.universe import UniverseConfig
from ports.durations import DAY_MS, END_OF_TIME
from ports.market import bar_open


class Measures(Struct, gc=False):
    """One market at a refresh. What the config does not ask for stays None."""

    price: float
    volume: float  # turnover a day, in the quote currency
    volatility: float  # a bar's average range, in percent of its close
    open_interest: float | None = None  # in the quote currency
    funding: float | None = None  # the settled rates of a day, added up


def measure(
    high: Sequence[float], low: Sequence[float], close: Sequence[float], volume: Sequence[float], days: int
) -> Measures:
    """From the closed bars of the lookback, of which there is at least one."""
    ranges = map(truediv, map(sub, high, low), close)
    return Measures(close[-1], fsum(map(mul, volume, close)) / days, 100 * fsum(ranges) / len(close))


def daily_funding(rates: Sequence[float], days: int) -> float | None:
    """A sum, so that markets that settle hourly compare with those that settle every eight hours."""
    return fsum(rates) / days if rates else None


def listed_before(config: UniverseConfig, time: int) -> int:
    """A market is old enough if it has a bar that opened before this. Age counts in UTC days."""
    return bar_open(time, DAY_MS) - (config.min_age_days - 1) * DAY_MS


def allowed(config: UniverseConfig, markets: Collection[str], fixed: Sequence[str]) -> list[str]:
    """The markets that are not excluded, in one settlement currency, so that no coin is chosen twice."""
    currencies = Counter(_settle(symbol) for symbol in fixed[:1] or sorted(markets, reverse=True))
    usual = max(currencies, key=currencies.__getitem__, default="")
    settle = config.settle or usual
    return sorted(each for each in markets if _settle(each) == settle and each.partition("/")[0] not in config.exclude)


def best_first(scores: Mapping[str, float]) -> list[str]:
    """Equal scores go by name, so that no order of arrival decides."""
    return sorted(scores, key=lambda symbol: (-scores[symbol], symbol))


def shortlist(config: UniverseConfig, turnover: Mapping[str, float], members: Iterable[str]) -> list[str]:
    """Members are always measured, so that no single wrong ticker can drop one."""
    traded = best_first({symbol: usd for symbol, usd in turnover.items() if usd > 0})
    return list(dict.fromkeys([*traded[: config.candidate_count], *members]))


def rank(config: UniverseConfig, markets: Mapping[str, Measures]) -> list[str]:
    """All that pass the filters, best first."""
    sign = 1 if config.order == "highest" else -1
    scores = {symbol: getattr(each, config.rank_by) for symbol, each in markets.items() if _passes(config, each)}
    return best_first({symbol: sign * score for symbol, score in scores.items() if score is not None})


def spans_of(lists: Iterable[tuple[int, Collection[str]]]) -> dict[str, list[tuple[int, int]]]:
    """From each list and the time that it came into force, the times at which each symbol joined and left."""
    spans: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    members: set[str] = set()
    for time, chosen in lists:
        for symbol in {*chosen} - members:
            spans[symbol].append((time, END_OF_TIME))
        for symbol in members - {*chosen}:
            spans[symbol][-1] = (spans[symbol][-1][0], time)
        members = {*chosen}
    return dict(sorted(spans.items()))


def _passes(config: UniverseConfig, market: Measures) -> bool:
    return (
        (config.min_price or 0) <= market.price <= (config.max_price or market.price)
        and market.volume > 0
        and market.volume >= (config.min_volume_usd or 0)
        and (market.open_interest or 0) >= (config.min_open_interest_usd or 0)
    )


def _settle(symbol: str) -> str:
    return symbol.partition(":")[2]
