"""Metrics as text, for the terminal and the report."""

from collections.abc import Callable, Mapping, Sequence

from livebot.backtest.result import BacktestResult
from livebot.totals import Grouping, Metrics, Period, grouped, totals
from ports.records import Trade

TextTable = tuple[list[str], list[list[str]]]  # headers and rows


def _duration(milliseconds: float) -> str:
    hours, minutes = divmod(round(milliseconds / 60_000), 60)
    days, hours = divmod(hours, 24)
    return f"{days}d {hours}h" if days else f"{hours}h {minutes}m" if hours else f"{minutes}m"


_money, _count, _ratio, _percent = "{:z,.2f}".format, "{:,.0f}".format, "{:z.2f}".format, "{:z.2f}%".format

# The label in a list, the header of a column, and the format.
_FIGURES: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "net_profit": ("Net profit", "Net profit", _money),
    "return_pct": ("Return", "Return", _percent),
    "buy_and_hold_pct": ("Buy and hold", "Hold", _percent),
    "final_balance": ("Final balance", "Balance", _money),
    "fees": ("Fees", "Fees", _money),
    "funding": ("Funding received", "Funding", _money),
    "trades": ("Trades", "Trades", _count),
    "round_trips": ("Round trips", "Trips", _count),
    "win_rate_pct": ("Win rate", "Win rate", "{:.1f}%".format),
    "profit_factor": ("Profit factor", "PF", _ratio),
    "average_trade": ("Average trade", "Average", _money),
    "average_win": ("Average win", "Avg win", _money),
    "average_loss": ("Average loss", "Avg loss", _money),
    "max_drawdown": ("Deepest drawdown", "Drawdown", _money),
    "max_drawdown_pct": ("Deepest drawdown in percent", "Drawdown", _percent),
    "sharpe": ("Sharpe ratio", "Sharpe", _ratio),
    "sortino": ("Sortino ratio", "Sortino", _ratio),
    "calmar": ("Calmar ratio", "Calmar", _ratio),
    "exposure_pct": ("Time in the market", "Exposure", "{:.1f}%".format),
    "under_water_pct": ("Time under water", "Under water", "{:.1f}%".format),
    "longest_under_water_ms": ("Longest time under water", "Longest under", _duration),
    "average_mae_pct": ("Average adverse excursion (MAE)", "MAE", _percent),
    "max_mae_pct": ("Largest adverse excursion", "Max MAE", _percent),
    "average_mfe_pct": ("Average favourable excursion (MFE)", "MFE", _percent),
    "max_mfe_pct": ("Largest favourable excursion", "Max MFE", _percent),
    "longest_win_streak": ("Longest winning streak", "Win run", _count),
    "longest_loss_streak": ("Longest losing streak", "Loss run", _count),
    "average_duration_ms": ("Average duration", "Duration", _duration),
    "longest_duration_ms": ("Longest duration", "Longest", _duration),
}
_OF_TRADES = ("trades", "round_trips", "net_profit", "fees", "funding", "win_rate_pct", "profit_factor")
_OF_EQUITY = ("return_pct", "max_drawdown_pct", "sharpe")
_OF_RHYTHM = ("longest_win_streak", "longest_loss_streak", "average_duration_ms")
_TITLES: dict[Grouping, str] = {"symbol_and_side": "Symbol", "exit_reason": "Exit reason", "tag": "Tag"}
_MOST_GROUPS = 20  # a strategy may put a price into each reason or tag


def label(key: str) -> str:
    return _FIGURES[key][0]


def header(key: str) -> str:
    return _FIGURES[key][1]


def figure(metrics: Metrics, key: str) -> str:
    value = metrics.get(key)
    return "-" if value is None else _FIGURES[key][2](value)


def summary_rows(metrics: Metrics) -> list[tuple[str, str]]:
    return [(label(key), figure(metrics, key)) for key in _FIGURES]


def period_table(result: BacktestResult, period: Period) -> TextTable:
    return _table(period.title(), result.metrics_by(period), _OF_TRADES + _OF_EQUITY + _OF_RHYTHM)


def group_table(trades: Sequence[Trade], grouping: Grouping) -> TextTable:
    """Past `_MOST_GROUPS` reasons or tags, those with the fewest trades share one row."""
    groups = grouped(grouping, trades)
    largest = sorted(groups, key=lambda name: -len(groups[name]))
    rest = largest[_MOST_GROUPS - 1 :] if grouping != "symbol_and_side" and len(groups) > _MOST_GROUPS else []
    others = [trade for name in rest for trade in groups.pop(name)]
    rows = {name: totals(groups[name]) for name in sorted(groups)}
    if others:
        rows[f"({len(rest):,} others)"] = totals(others)
    return _table(_TITLES[grouping], rows, _OF_TRADES + _OF_RHYTHM)


def group_tables(trades: Sequence[Trade]) -> list[TextTable]:
    """By symbol and side, exit reason and tag. One that would have a single row is left out."""
    tables = (group_table(trades, grouping) for grouping in _TITLES)
    return [(headers, rows) for headers, rows in tables if len(rows) > 1]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def _table(title: str, rows: Mapping[str, Metrics], keys: Sequence[str]) -> TextTable:
    return [title, *map(header, keys)], [[name, *(figure(each, key) for key in keys)] for name, each in rows.items()]
