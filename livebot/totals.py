"""Totals over closed trades, for a backtest and a live bot alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import groupby
from math import fsum
from operator import attrgetter
from typing import Literal

from ports.durations import DAY_MS
from ports.records import Trade

Metrics = dict[str, bool | int | float | None]  # None where a figure has no meaning, such as a win rate without trades
Period = Literal["year", "month", "week"]
Grouping = Period | Literal["day", "symbol", "symbol_and_side", "exit_reason", "tag"]

NO_TAG = "(no tag)"

_CALENDAR = {"year": "%Y", "month": "%Y-%m", "week": "%G-W%V", "day": "%Y-%m-%d"}
_LABELS: dict[Grouping, Callable[[Trade], str]] = {
    "symbol": lambda trade: trade.symbol,
    "symbol_and_side": lambda trade: f"{trade.symbol} {trade.side}",
    "exit_reason": lambda trade: trade.exit_reason,
    "tag": lambda trade: trade.tag or NO_TAG,
}


def totals(trades: Sequence[Trade]) -> Metrics:
    """Wins, losses and streaks count round trips. The other figures count trades."""
    results = [trade.net_pnl for trade in trades]
    gains, losses = [each for each in results if each > 0], [each for each in results if each < 0]
    durations = [trade.exit_time - trade.entry_time for trade in trades]
    trips = [fsum([trade.net_pnl for trade in trip]) for trip in round_trips(trades)]
    wins = sum(result > 0 for result in trips)
    return {
        "net_profit": fsum(results),
        "fees": fsum([trade.commission for trade in trades]),
        "funding": fsum([trade.funding for trade in trades]),
        "trades": len(trades),
        "round_trips": len(trips),
        "wins": wins,
        "losses": sum(result < 0 for result in trips),
        "win_rate_pct": wins / len(trips) * 100 if trips else None,
        "profit_factor": fsum(gains) / abs(fsum(losses)) if losses else None,
        "average_trade": average(results),
        "average_win": average(gains),
        "average_loss": average(losses),
        "longest_win_streak": _longest_streak(result > 0 for result in trips),
        "longest_loss_streak": _longest_streak(result < 0 for result in trips),
        "average_duration_ms": average(durations),
        "longest_duration_ms": max(durations, default=None),
    }


def totals_by(grouping: Grouping, trades: Iterable[Trade]) -> dict[str, Metrics]:
    """In order of name. A trade counts in the UTC day, week, month or year in which it closed."""
    return {name: totals(members) for name, members in sorted(grouped(grouping, trades).items())}


def grouped(grouping: Grouping, trades: Iterable[Trade]) -> dict[str, list[Trade]]:
    label = _LABELS.get(grouping) or (lambda trade: calendar_name(grouping, trade.exit_time // DAY_MS))
    groups = defaultdict(list)
    for trade in trades:
        groups[label(trade)].append(trade)
    return dict(groups)


@lru_cache
def calendar_name(period: str, day: int) -> str:
    """Such as `2026-W05`, for a day counted from 1970."""
    return (date(1970, 1, 1) + timedelta(days=day)).strftime(_CALENDAR[period])


def round_trips(trades: Iterable[Trade]) -> list[list[Trade]]:
    """Trades grouped from flat to flat on one symbol and side, as a ladder's rungs are. In closing order.

    A trip's last trade is the one that ended it.
    """
    trips: list[list[Trade]] = []
    latest: dict[tuple[str, str], list[Trade]] = {}
    for trade in sorted(trades, key=attrgetter("entry_time")):
        trip = latest.get((trade.symbol, trade.side))
        if trip and _held_together(trip[-1], trade):
            trip.insert(len(trip) - (trade.exit_time < trip[-1].exit_time), trade)
        else:
            latest[trade.symbol, trade.side] = trip = [trade]
            trips.append(trip)
    return sorted(trips, key=lambda trip: trip[-1].exit_time)


def average(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def _held_together(earlier: Trade, later: Trade) -> bool:
    """A backtest's times are those of bars, so a rung may open and close at the very time that its ladder ends."""
    return (
        later.entry_time < earlier.exit_time
        or later.entry_time == earlier.entry_time
        or (later.exit_time == earlier.exit_time and later.exit_reason == earlier.exit_reason)
    )


def _longest_streak(members: Iterable[bool]) -> int:
    return max((len(list(run)) for member, run in groupby(members) if member), default=0)
