"""`livebot sweep`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from livebot.cli.options import ConfigArgument, DataOption, DetailOption, FundingOption, TimerangeOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.config import Config
    from livebot.research.sweep.run import Outcome


def register(app: typer.Typer) -> None:
    app.command()(sweep)


def sweep(
    config: ConfigArgument,
    data: DataOption,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUES", help="Values to try: 2,3,5 or FIRST:LAST:STEP.")
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Try only N combinations, picked by Optuna.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed repeats a search. [default: 0]")] = None,
    walk_forward: Annotated[
        int | None, typer.Option(metavar="N", help="Tune on N rolling windows, and join their out-of-sample results.")
    ] = None,
    funding: FundingOption = None,
    timerange: TimerangeOption = None,
    detail: DetailOption = None,
    rank_by: Annotated[str | None, typer.Option(metavar="METRIC", help="[default: net_profit]")] = None,
    out_of_sample: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", min=1, max=99, help="The last part of the data or window. [default: 30]"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many results to print.")] = 20,
    jobs: Annotated[int | None, typer.Option(min=1, help="Local processes. [default: one for each core]")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every result as one JSON object.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report, with a heat map.")] = None,
) -> None:
    """Tune parameters over a grid or by a search, and test the best on data that they were not tuned on."""
    from contextlib import closing

    import msgspec

    from livebot.config import load_config
    from livebot.config.overrides import parse_grid
    from livebot.data.load import load_for
    from livebot.data.notes import data_notes
    from livebot.data.timerange import TimeRange
    from livebot.errors import UserError
    from livebot.research.sweep.cluster import ClusterPool
    from livebot.research.sweep.local import LocalPool
    from livebot.research.sweep.output import as_document
    from livebot.research.sweep.run import SweepRun

    bot, span = load_config(config), TimeRange.parse(timerange)
    if report and (report.is_dir() or not report.parent.is_dir()):
        raise UserError(f"--report: {report} cannot be written. Name a file in a folder that exists.")
    options = {"trials": trials, "seed": seed, "walk_forward": walk_forward, "rank_by": rank_by}
    bot = _with_options(bot, grid=bot.sweep.grid | parse_grid(param), out_of_sample_pct=out_of_sample, **options)
    run = SweepRun(bot)
    with progress_bar("Checking") as show:
        markets = run.prepare(
            lambda needs: load_for(bot, data, funding=funding, timerange=span, info=needs, detail=detail), show
        )
    tell("Note", data_notes(markets))
    pool = ClusterPool(scheduler) if scheduler else LocalPool(jobs)
    with closing(pool), progress_bar("Sweep", logged=True) as show:
        outcome = run.run(pool, markets, show)

    if as_json:
        typer.echo(msgspec.json.encode(as_document(outcome)))
    else:
        _print_tables(outcome, top)
    tell("Warning", outcome.warnings)
    if report:
        from livebot.research.sweep.report import write_report

        write_report(report, outcome, markets, bot)
        tell("Report", [str(report)])


def _with_options(bot: Config, **options: Any) -> Config:
    from pydantic import ValidationError

    from livebot.config.sweep import SweepConfig
    from livebot.errors import UserError

    given = {name: value for name, value in options.items() if value is not None}
    try:
        return bot.model_copy(update={"sweep": SweepConfig.model_validate(dict(bot.sweep) | given)})
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).removesuffix("_pct").replace("_", "-")
        raise UserError(f"--{option}: {first['input']!r}{first['msg'].removeprefix('Input')}.") from None


def _print_tables(outcome: Outcome, top: int) -> None:
    from livebot.backtest.tables import aligned, summary_rows
    from livebot.data.timerange import show_time
    from livebot.research.sweep.output import headline, ranking_table, ranking_warnings, window_table

    headers, rows = window_table(outcome) if outcome.stitched else ranking_table(outcome, top)
    say(headline(outcome))
    say(aligned([headers, *rows]))
    if result := outcome.stitched:
        say(f"\nOut of sample, stitched: {show_time(result.times[0])} to {show_time(result.times[-1])} UTC")
        say(aligned(summary_rows(result.metrics)))
    else:
        tell("Warning", ranking_warnings(outcome, top))
