"""Writes a backtest's report. All text reaches the page as packed data, and the page shows it as text only."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from livebot.backtest.buy_and_hold import buy_and_hold
from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import TextTable, group_table, period_table, summary_rows
from livebot.backtest.worker_client import request_for
from livebot.config import Config
from livebot.data.dataset import SymbolData
from livebot.data.notes import data_notes, named
from livebot.data.timerange import show_time
from livebot.strategy.calls import StrategyInfo
from livebot.totals import Period
from livebot.web.report.document import write_page
from livebot.web.report.markets import DEFAULT_AVERAGES, drawn_timeframe, market_of
from livebot.web.report.packing import Column, pack_column, pack_json
from livebot.web.report.verdict import verdict_of
from ports.market import TIMEFRAME_MS
from ports.records import Trade


def write_report(
    path: Path,
    result: BacktestResult,
    data: Mapping[str, SymbolData],
    info: StrategyInfo,
    config: Config,
    parameters: Mapping[str, str],
) -> None:
    timeframe, settings = config.timeframe, request_for(config, {}).settings
    shown = info.backtest_chart_indicators.get(timeframe, (*DEFAULT_AVERAGES, *("funding",) * settings.use_funding))
    drawn = drawn_timeframe(data, timeframe)
    notes = [*result.warnings, *data_notes(data)]
    if drawn != timeframe:
        notes.append(
            f"The candles are drawn as {drawn} bars to keep this file small. Report on fewer to see {timeframe}."
        )
    span = f"{show_time(result.times[0])} to {show_time(result.times[-1])} UTC"
    text = {
        "title": config.name,
        "about": [info.name, f"version {info.version}", named(data), timeframe, span],
        "verdict": verdict_of(result, data, settings, parameters, notes),
        "breakdowns": _breakdowns(result.trades),
        "periods": {period: period_table(result, period) for period in get_args(Period)},
        "summary": summary_rows(result.metrics),
        "columns": info.backtest_columns,
        "shown": shown,
        "trades": result.trades,
        "excursions": result.excursions,
        "step": TIMEFRAME_MS[timeframe],
    }
    content = {
        "text": pack_json(text),
        "curves": pack_curves(result, data),
        "markets": [market_of(symbol, each, timeframe, drawn, shown) for symbol, each in data.items()],
    }
    write_page(path, "report/report.html", "report/report.js", content)


def _breakdowns(trades: list[Trade]) -> dict[str, TextTable]:
    if not trades:
        return {}
    by_tag = {"By tag": group_table(trades, "tag")} if any(trade.tag for trade in trades) else {}
    return {
        "By symbol and side": group_table(trades, "symbol_and_side"),
        "By exit reason": group_table(trades, "exit_reason"),
        **by_tag,
    }


def pack_curves(result: BacktestResult, data: Mapping[str, SymbolData]) -> dict[str, Column]:
    equity = np.append(result.equity[:-1], result.final_balance)  # after the costs of the last exits
    worst = equity if result.worst_equity is None else np.minimum(result.worst_equity, equity)
    earlier_peaks = np.maximum.accumulate(np.append(result.initial_balance, equity[:-1]))
    return {
        "time": pack_column(result.times, 0),
        "equity": pack_column(equity, 2),
        "held": pack_column(buy_and_hold(data, result.times) * result.initial_balance, 2),
        "drawdown": pack_column((worst / earlier_peaks - 1).clip(max=0) * 100, 2),
    }
