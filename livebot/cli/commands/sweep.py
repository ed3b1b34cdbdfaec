"""`livebot sweep`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, DataOption, FundingOption, TimerangeOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.research.sweep import Trial


def register(app: typer.Typer) -> None:
    app.command()(sweep)


def sweep(
    config: ConfigArgument,
    data: DataOption,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUES", help="Values to try: 2,3,5 or FIRST:LAST:STEP.")
    ] = None,
    funding: FundingOption = None,
    timerange: TimerangeOption = None,
    rank_by: Annotated[str | None, typer.Option(metavar="METRIC", help="[default: net_profit]")] = None,
    out_of_sample: Annotated[
        float | None, typer.Option(metavar="PERCENT", min=1, max=99, help="The last part of the data. [default: 30]")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many results to print.")] = 20,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes. [default: one for each core]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every result as one JSON object.")] = False,
) -> None:
    """Backtest a grid of parameters, and rank it with an out-of-sample result beside each."""
    from typing import get_args

    import msgspec

    from livebot.backtest.worker_client import request_for, source_of
    from livebot.config import load_config
    from livebot.config.overrides import parse_grid
    from livebot.config.sweep import RankBy
    from livebot.data.load import load_for
    from livebot.data.timerange import TimeRange, show_time
    from livebot.errors import UserError
    from livebot.research.cluster import run_on_cluster
    from livebot.research.sweep import Sweep, combinations, idle_parameters, ranked, run_locally, split_time
    from livebot.worker.sandbox import Sandbox

    bot, span = load_config(config), TimeRange.parse(timerange)
    metric = rank_by or bot.sweep.rank_by
    if metric not in get_args(RankBy):
        raise UserError(f"--rank-by: {metric!r} is not one of {', '.join(get_args(RankBy))}.")
    source = source_of(bot)
    search = Sweep(source, Sandbox.of(bot), request_for(bot, source.params))
    grid, refused, needs = search.screen(combinations(bot.sweep.grid | parse_grid(param)))
    markets = load_for(bot, data, funding=funding, timerange=span, info=needs)
    tell("Note", (note for market in markets.values() for note in market.notes))
    split = split_time(markets, out_of_sample or bot.sweep.out_of_sample_pct)
    with progress_bar("Sweep") as show:
        if scheduler:
            trials = run_on_cluster(search, grid, markets, split, scheduler, lambda done: show(done, len(grid)))
        else:
            trials = run_locally(search, grid, markets, split, jobs or _cores(), lambda done: show(done, len(grid)))

    trials = ranked(trials + refused, metric)
    failed = [trial for trial in trials if trial.error]
    if len(failed) == len(trials):
        raise UserError(f"No combination ran to its end. With {_settings(failed[0])}: {failed[0].error}")
    if as_json:
        typer.echo(msgspec.json.encode({"rank_by": metric, "out_of_sample_from": split, "results": trials}))
    else:
        say(f"{len(trials) - len(failed):,} combinations by {metric}. OOS: out of sample, from {show_time(split)} UTC.")
        _print_ranking([trial for trial in trials[:top] if not trial.error], metric)
    tell("Warning", [f"{name} changed no result. Does the strategy read it?" for name in idle_parameters(trials)])
    if failed:
        tell("Warning", [f"{len(failed):,} have no result. With {_settings(failed[0])}: {failed[0].error}"])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _settings(trial: Trial) -> str:
    return ", ".join(f"{name}={value}" for name, value in trial.params.items())


def _print_ranking(trials: list[Trial], metric: str) -> None:
    from livebot.backtest.tables import aligned, figure, header

    keys = list(dict.fromkeys((metric, "net_profit", "trades", "max_drawdown_pct", "sharpe")))
    rows = [["Rank", *trials[0].params, *map(header, keys), *(f"OOS {header(key).lower()}" for key in keys)]]
    warnings = []
    for rank, trial in enumerate(trials, 1):
        parts = [part for part in (trial.in_sample, trial.out_of_sample) if part]
        figures = [figure(part.metrics, key) for part in parts for key in keys]
        rows.append([str(rank), *map(str, trial.params.values()), *figures])
        warnings += [f"rank {rank}: {warning}" for part in parts for warning in part.warnings][:1]
    say(aligned(rows))
    tell("Warning", warnings)
