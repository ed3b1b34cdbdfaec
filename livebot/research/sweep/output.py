"""A sweep's outcome as tables of text, and as JSON."""

from collections.abc import Sequence
from typing import Any

from livebot.backtest.tables import TextTable, figure, header
from livebot.data.timerange import TimeRange, show_time
from livebot.research.sweep.run import Outcome, Tuned
from livebot.research.sweep.trials import Trial
from livebot.totals import Metrics

_COLUMNS = ("net_profit", "trades", "max_drawdown_pct", "sharpe")
_LIQUIDATED = "liquidated"


def headline(outcome: Outcome) -> str:
    first = outcome.windows[0]
    if outcome.stitched:
        tuned = f"{len(outcome.windows)} windows, each tuned on {len(first.trials):,} combinations by {outcome.metric}"
        return f"{tuned}. OOS: out of sample."
    scored, start = sum(not trial.error for trial in first.trials), show_time(first.window.out_of_sample.start)
    return f"{scored:,} combinations by {outcome.metric}. OOS: out of sample, from {start} UTC."


def ranking_table(outcome: Outcome, top: int) -> TextTable:
    keys = list(dict.fromkeys((outcome.metric, *_COLUMNS)))
    rows = [
        [str(rank), *map(str, trial.params.values()), *_figures([part.metrics for part in trial.results], keys)]
        for rank, trial in enumerate(_best(outcome, top), 1)
    ]
    return ["Rank", *outcome.space.axes, *map(header, keys), *map(_oos, keys), ""], rows


def ranking_warnings(outcome: Outcome, top: int) -> list[str]:
    """The first of each of the best combinations."""
    warnings = ([each for part in trial.results for each in part.warnings] for trial in _best(outcome, top))
    return [f"rank {rank}: {each[0]}" for rank, each in enumerate(warnings, 1) if each]


def window_table(outcome: Outcome) -> TextTable:
    keys = list(dict.fromkeys((outcome.metric, "return_pct", "trades", "max_drawdown_pct")))
    rows = []
    for number, tuned in enumerate(outcome.windows, 1):
        best, window = tuned.trials[0], tuned.window
        starts = show_time(window.in_sample.start), show_time(window.out_of_sample.start)
        tested = _figures([tuned.traded.metrics if tuned.traded else {}], keys)
        rows.append(
            [str(number), *starts, *map(str, best.params.values()), figure(best.results[0].metrics, keys[0]), *tested]
        )
    return ["Window", "Tuned from", "OOS from", *outcome.space.axes, header(keys[0]), *map(_oos, keys), ""], rows


def as_document(outcome: Outcome) -> dict[str, Any]:
    found: dict[str, Any]
    if result := outcome.stitched:
        found = {"windows": list(map(_window, outcome.windows)), "metrics": result.metrics, "trades": result.trades}
    else:
        [tuned] = outcome.windows
        found = {"out_of_sample_from": tuned.window.out_of_sample.start, "results": tuned.trials}
    return {"rank_by": outcome.metric, **found, "warnings": outcome.warnings}


def _window(tuned: Tuned) -> dict[str, Any]:
    def part(span: TimeRange, metrics: Metrics | None) -> dict[str, Any]:
        return {"start": span.start, "end": span.end, "metrics": metrics}

    best = tuned.trials[0]
    return {
        "params": best.params,
        "in_sample": part(tuned.window.in_sample, best.results[0].metrics),
        "out_of_sample": part(tuned.window.out_of_sample, tuned.traded.metrics if tuned.traded else None),
        "results": tuned.trials,
    }


def _best(outcome: Outcome, top: int) -> list[Trial]:
    return [trial for trial in outcome.windows[0].trials[:top] if not trial.error]


def _figures(parts: Sequence[Metrics], keys: Sequence[str]) -> list[str]:
    remark = _LIQUIDATED if any(metrics.get("liquidated") for metrics in parts) else ""
    return [*(figure(metrics, key) for metrics in parts for key in keys), remark]


def _oos(key: str) -> str:
    return f"OOS {header(key).lower()}"
