"""Writes a sweep's report. All text reaches the page as packed data, and the page shows it as text only."""

from pathlib import Path
from typing import Any

from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import figure, label, summary_rows
from livebot.config.model import Config
from livebot.data.timerange import TimeRange, show_time
from livebot.research.sweep.output import headline, ranking_table, ranking_warnings, window_table
from livebot.research.sweep.run import Outcome, Tuned
from livebot.research.sweep.space import is_numeric
from livebot.research.sweep.trials import Data, Trial
from livebot.totals import Metrics
from livebot.web.report.document import write_page
from livebot.web.report.packing import pack_json
from livebot.web.report.page import pack_curves
from livebot.web.report.verdict import Card, tone_of
from ports.market import TIMEFRAME_MS

_ROWS = 100
# The figures that the heat map can show, each with the value above which it is drawn as good.
_PAR = {
    "net_profit": 0,
    "return_pct": 0,
    "sharpe": 0,
    "sortino": 0,
    "calmar": 0,
    "profit_factor": 1,
    "win_rate_pct": 50,
}
_PAR |= {"max_drawdown_pct": 0, "trades": 0}


def write_report(path: Path, outcome: Outcome, data: Data, config: Config) -> None:
    result, keys = outcome.stitched, list(dict.fromkeys((outcome.metric, *_PAR)))
    notes = [*outcome.warnings, *([] if result else ranking_warnings(outcome, 1))]
    text = {
        "title": config.name,
        "about": [", ".join(data), config.timeframe, headline(outcome)],
        "verdict": (_stitched_verdict(outcome, result) if result else _split_verdict(outcome))
        | {"notes": [*notes, *(note for each in data.values() for note in each.notes)]},
        "table": window_table(outcome) if result else ranking_table(outcome, _ROWS),
        "summary": summary_rows(result.metrics) if result else [],
        "step": TIMEFRAME_MS[config.timeframe],
        "figures": [{"label": label(key), "par": _PAR[key], "lowIsGood": key == "max_drawdown_pct"} for key in keys],
    } | _heat_map(outcome, keys)
    content = {"text": pack_json(text), "curves": pack_curves(result, data) if result else None}
    write_page(path, "sweep/sweep.html", "sweep/sweep.js", content, ("report/report.css", "sweep/sweep.css"))


def _split_verdict(outcome: Outcome) -> dict[str, Any]:
    [tuned] = outcome.windows
    best = tuned.trials[0]
    before, after = (part.metrics for part in best.results)
    cards = [
        _card("Best, in sample", before, "return_pct", f"Buy and hold: {figure(before, 'buy_and_hold_pct')}"),
        _card("Out of sample", after, "return_pct", f"Buy and hold: {figure(after, 'buy_and_hold_pct')}"),
        _card("Drawdown out of sample", after, "max_drawdown_pct", f"In sample: {figure(before, 'max_drawdown_pct')}"),
        _card("Trades out of sample", after, "trades", f"In sample: {figure(before, 'trades')}"),
    ]
    setup = [("Tuned on", _show_span(tuned.window.in_sample)), ("Ranked by", label(outcome.metric))]
    if liquidated := sum(trial.liquidated for trial in tuned.trials):
        setup.append(("Liquidated", f"{liquidated:,} of {len(tuned.trials):,}"))
    return {
        "alarms": _alarms("Even the best combination", best.liquidated, before),
        "cards": cards,
        "setup": setup,
        "parameters": _parameters(best),
    }


def _stitched_verdict(outcome: Outcome, result: BacktestResult) -> dict[str, Any]:
    metrics = result.metrics
    won = sum(tuned.traded.final_balance > tuned.traded.initial_balance for tuned in outcome.windows if tuned.traded)
    cards = [
        _card("Return out of sample", metrics, "return_pct", f"{figure(metrics, 'net_profit')} net"),
        _card("Buy and hold", metrics, "buy_and_hold_pct", "Over the same time"),
        _card("Deepest drawdown", metrics, "max_drawdown_pct", figure(metrics, "max_drawdown")),
        _card("Trades", metrics, "trades", f"{won} of {len(outcome.windows)} windows made a profit"),
    ]
    span = f"{show_time(result.times[0])} to {show_time(result.times[-1])} UTC"
    setup = [("Out of sample", span), ("Starting balance", f"{result.initial_balance:,.2f}")]
    return {
        "alarms": _alarms("Out of sample, the strategy", result.liquidated, metrics),
        "cards": cards,
        "setup": [*setup, ("Ranked by", label(outcome.metric))],
        "parameters": [*_parameters(outcome.windows[-1].trials[0]), ("Chosen in", "the last window")],
    }


def _heat_map(outcome: Outcome, keys: list[str]) -> dict[str, Any]:
    """Only values that were tried are on an axis. A view's runs are in order of rank."""
    tried = [trial.params for tuned in outcome.windows for trial in tuned.trials]
    axes, places = [], {}
    for name, values in outcome.space.axes.items():
        used, numeric = {repr(params[name]) for params in tried}, is_numeric(values)
        shown = [value for value in (sorted(values) if numeric else values) if repr(value) in used]
        places[name] = {repr(value): place for place, value in enumerate(shown)}
        axes.append({"name": name, "labels": list(map(str, shown)), "numeric": numeric})

    def view(title: str, tuned: Tuned, part: int) -> dict[str, Any]:
        runs = [
            {
                "point": [places[name][repr(value)] for name, value in trial.params.items()],
                "values": [trial.results[part].metrics.get(key) for key in keys],
                "texts": [figure(trial.results[part].metrics, key) for key in keys],
                "liquidated": trial.liquidated,
            }
            for trial in tuned.trials
            if not trial.error
        ]
        return {"name": title, "runs": runs}

    if outcome.stitched:
        views = [view(f"Window {number}, in sample", tuned, 0) for number, tuned in enumerate(outcome.windows, 1)]
    else:
        views = [view("In sample", outcome.windows[0], 0), view("Out of sample", outcome.windows[0], 1)]
    return {"axes": axes, "views": views}


def _card(title: str, metrics: Metrics, key: str, detail: str) -> Card:
    tone = tone_of(metrics.get(key)) if key == "return_pct" else ""
    return Card(title, figure(metrics, key), detail, tone)


def _alarms(subject: str, liquidated: bool, metrics: Metrics) -> list[str]:
    if liquidated:
        return [f"{subject} was liquidated."]
    return [] if metrics.get("trades") else [f"{subject} made no trade."]


def _parameters(trial: Trial) -> list[tuple[str, str]]:
    return [(name, str(value)) for name, value in trial.params.items()]


def _show_span(span: TimeRange) -> str:
    return f"{show_time(span.start)} until {show_time(span.end)} UTC"
