"""`livebot backtest`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, DataOption, DetailOption, FundingOption, ParamOption, TimerangeOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.backtest.result import BacktestResult


class By(StrEnum):
    year = "year"
    month = "month"
    week = "week"


def register(app: typer.Typer) -> None:
    app.command()(backtest)


def backtest(
    config: ConfigArgument,
    data: DataOption,
    funding: FundingOption = None,
    timerange: TimerangeOption = None,
    detail: DetailOption = None,
    param: ParamOption = None,
    by: Annotated[list[By] | None, typer.Option(help="Print only these tables of periods.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print metrics, trades and warnings as JSON.")] = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report that works offline.")] = None,
    events: Annotated[Path | None, typer.Option(help="Write the events, one JSON object a line.")] = None,
) -> None:
    """Run a config over recorded candles: all its symbols and directions, on one balance."""
    import msgspec

    from livebot.backtest.worker_client import backtest_config, source_of, worker_for
    from livebot.config import load_config
    from livebot.config.overrides import parse_params
    from livebot.data.timerange import TimeRange
    from livebot.errors import UserError

    bot, span = load_config(config), TimeRange.parse(timerange)
    for option, file in (("--report", report), ("--events", events)):
        if file and (file.is_dir() or not file.parent.is_dir()):
            raise UserError(f"{option}: {file} cannot be written. Name a file in a folder that exists.")
    source = source_of(bot)
    source = msgspec.structs.replace(source, params=source.params | parse_params(param))
    with worker_for(bot, source) as worker:
        from livebot.data.load import load_for  # slow to import, so the worker starts meanwhile
        from livebot.data.notes import data_notes

        info = worker.describe(bot.timeframe)
        parameters = worker.run("livebot.backtest.parameters:read", returns=dict[str, str]) if report else {}
        markets = load_for(bot, data, funding=funding, timerange=span, info=info, detail=detail)
        tell("Note", data_notes(markets))
        with progress_bar("Backtest") as show:
            result = backtest_config(bot, worker, dict(markets) if report else markets, on_progress=show)

    if as_json:
        measured = zip(result.trades, result.excursions.mae_pct, result.excursions.mfe_pct, strict=True)
        trades = [msgspec.to_builtins(trade) | {"mae_pct": mae, "mfe_pct": mfe} for trade, mae, mfe in measured]
        typer.echo(msgspec.json.encode({"metrics": result.metrics, "trades": trades, "warnings": result.warnings}))
    else:
        _print_tables(f"{info.name} {info.version}, {bot.timeframe}", result, by or list(By))
    tell("Warning", result.warnings)
    if events:
        events.write_bytes(msgspec.json.Encoder().encode_lines(result.events))
    if report:
        from livebot.web.report.page import write_report

        write_report(report, result, markets, info, bot, parameters)
        tell("Report", [str(report)])


def _print_tables(title: str, result: BacktestResult, periods: list[By]) -> None:
    from livebot.backtest.tables import aligned, group_tables, period_table, summary_rows
    from livebot.data.timerange import show_time

    # The finest comes first, so that the totals are left on the screen.
    tables = [period_table(result, period.value) for period in reversed(By) if period in periods]
    for headers, rows in tables + group_tables(result.trades):
        say(aligned([headers, *rows]) + "\n")
    say(f"{title}: {len(result.times):,} bars, {show_time(result.times[0])} to {show_time(result.times[-1])} UTC")
    say(aligned(summary_rows(result.metrics)))
