"""A comparison as a person reads it."""

from collections.abc import Iterator

from livebot.backtest.tables import aligned
from livebot.data.timerange import show_time
from livebot.research.compare.comparison import Comparison
from livebot.research.compare.differences import Difference
from livebot.research.compare.positions import ComparedPosition


def lines_of(comparison: Comparison) -> Iterator[str]:
    for difference in comparison.differences:
        yield from _difference(difference)
    yield f"{len(comparison.differences):,} of {comparison.positions:,} positions differ.\n"
    causes = ([f"  {cause}", _money(amount)] for cause, amount in comparison.causes.items() if round(amount, 2))
    yield aligned([["Backtest", _money(comparison.backtest_net_pnl)], *causes, ["Bot", _money(comparison.bot_net_pnl)]])


def _difference(difference: Difference) -> Iterator[str]:
    either = difference.bot or difference.backtest
    assert either
    causes = [f"{cause} {_money(amount)}" for cause, amount in difference.causes.items() if round(amount, 2)]
    yield f"{either.symbol} {either.side}: {'; '.join(difference.remarks + causes)}"
    yield f"  backtest  {_position(difference.backtest)}"
    yield f"  bot       {_position(difference.bot)}\n"


def _position(position: ComparedPosition | None) -> str:
    if position is None:
        return "none"
    entry = f"{_minute(position.entry_time)} at {position.entry_price:.8g}"
    if position.exit_time is None:
        return f"{entry}, still open"
    left = f"{_minute(position.exit_time)} at {position.exit_price:.8g} ({position.exit_reason})"
    return f"{entry} -> {left}, net {_money(position.net_pnl)}"


def _minute(time: int) -> str:
    return show_time(time - time % 60_000)


def _money(amount: float) -> str:
    return f"{amount:+z,.2f}"
