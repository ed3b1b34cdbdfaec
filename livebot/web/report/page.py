"""Writes the report. All text reaches the page as packed data, and the page shows it as text only."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import get_args

import msgspec

from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import period_table, summary_rows
from livebot.data.dataset import SymbolData
from livebot.data.timerange import show_time
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.totals import Period
from livebot.web.report.markets import DEFAULT_AVERAGES, drawn_timeframe, market_of
from livebot.web.report.packing import pack_column, pack_json
from ports.market import TIMEFRAME_MS

_SCRIPTS = ("chart.js", "unpack.js", "trades.js", "report.js")


def write_report(
    path: Path,
    result: BacktestResult,
    data: Mapping[str, SymbolData],
    info: StrategyInfo,
    *,
    title: str,
    timeframe: str,
    use_funding: bool = True,
) -> None:
    shown = info.backtest_chart_indicators.get(timeframe, (*DEFAULT_AVERAGES, *("funding",) * use_funding))
    drawn = drawn_timeframe(data, timeframe)
    notes = [*result.warnings, *(note for each in data.values() for note in each.notes)]
    if drawn != timeframe:
        notes.append(
            f"The candles are drawn as {drawn} bars to keep this file small. Report on fewer to see {timeframe}."
        )
    span = f"{show_time(result.times[0])} to {show_time(result.times[-1])} UTC"
    text = {
        "title": title,
        "subtitle": f"{info.name} {info.version} · {timeframe} · {span}",
        "notes": list(dict.fromkeys(notes)),
        "summary": summary_rows(result.metrics),
        "periods": {period: period_table(result, period) for period in get_args(Period)},
        "columns": info.backtest_columns,
        "shown": shown,
        "trades": result.trades,
        "step": TIMEFRAME_MS[timeframe],
        "initialBalance": result.initial_balance,
    }
    content = {
        "text": pack_json(text),
        "equity": {"time": pack_column(result.times, 0), "values": pack_column(result.equity, 2)},
        "markets": [market_of(symbol, each, timeframe, drawn, shown) for symbol, each in data.items()],
    }
    try:
        path.write_text(_page(msgspec.json.encode(content).decode().replace("<", r"\u003c")), "utf-8")
    except OSError as error:
        raise UserError(f"Cannot write the report {path}: {error.strerror}.") from None


def _page(data: str) -> str:
    def asset(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    def permit(source: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

    style, script = asset("report.css"), "\n".join(map(asset, _SCRIPTS))
    policy = f"default-src 'none'; script-src {permit(script)}; style-src {permit(style)}; img-src data:"
    return Template(asset("report.html")).substitute(policy=policy, style=style, script=script, data=data)
