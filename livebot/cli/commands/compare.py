"""`livebot compare`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, TimerangeOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.config import Config
    from livebot.daemon.captured import Captured
    from livebot.data.dataset import SymbolData
    from livebot.worker.source import Source


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    config: ConfigArgument,
    timerange: TimerangeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as one JSON object.")] = False,
) -> None:
    """Replay the bars that a bot recorded through the backtest, and explain each trade that differs."""
    import asyncio
    from contextlib import closing

    import msgspec

    from livebot.backtest.worker_client import backtest_config, worker_for
    from livebot.config import load_config
    from livebot.daemon.captured import read_captured
    from livebot.data.timerange import TimeRange, show_time
    from livebot.research.compare import comparison, recording, text
    from livebot.strategy.calls import StrategyInfo
    from ports.journal import JOURNAL_FILE
    from ports.market import TIMEFRAME_MS

    bot, span = load_config(config), TimeRange.parse(timerange)
    captured = read_captured(bot.state_dir)
    source = _source_that_ran(bot, captured)
    history_ms = recording.history_span(captured.info if captured else StrategyInfo("unknown", "0"), bot.timeframe)
    record = recording.read_record(bot.state_dir / JOURNAL_FILE, bot.symbols, bot.timeframe, span, history_ms)
    if record.cut_at:
        note = f"Older bars are gone (journal.keep_bars), so the replay starts at {show_time(record.cut_at)} UTC"
        tell("Note", [f"{note}, flat and with a fresh state. The first positions may differ for that reason alone."])
    data = asyncio.run(_ask_exchange(bot, record.data))
    with closing(worker_for(bot, source)) as worker, progress_bar("Backtest") as show:
        result = backtest_config(bot, worker, data, on_progress=show)
    found = comparison.compare(record, result.trades, TIMEFRAME_MS[bot.timeframe])
    if as_json:
        typer.echo(msgspec.json.encode(found))
    else:
        say("\n".join(text.lines_of(found)))


def _source_that_ran(bot: Config, captured: Captured | None) -> Source:
    from livebot.backtest.worker_client import source_of

    current = source_of(bot)
    if captured is None or captured.source == current:
        return current
    tell("Note", ["The strategy or its parameters have changed. The backtest uses those that the bot last ran."])
    return captured.source


async def _ask_exchange(bot: Config, recorded: dict[str, SymbolData]) -> dict[str, SymbolData]:
    """The journal lacks ticks and lot steps, and has funding rates only if the strategy reads them."""
    from livebot.data.dataset import TimeSeries
    from ports.exchange import UnknownSymbol, open_exchange
    from ports.execution import ReadFailed
    from ports.market import TIMEFRAME_MS
    from ports.terms import MarketTerms

    venue, data = bot.exchange, dict(recorded)
    try:
        async with open_exchange(venue.id, **venue.route()) as exchange:
            for symbol, each in recorded.items():
                try:
                    data[symbol] = replace(each, terms=MarketTerms(exchange.rules(symbol)))
                except UnknownSymbol as error:
                    tell("Note", [f"{error} Its orders are not rounded, and its funding may be missing."])
                    continue
                if bot.backtest.use_funding and not each.funding:
                    first, last = (
                        int(each.bars.time[each.warmup]),
                        int(each.bars.time[-1]) + TIMEFRAME_MS[bot.timeframe],
                    )
                    rates = await exchange.data.series("funding", symbol, bot.timeframe, first, last + 1_000)
                    data[symbol] = replace(data[symbol], funding=TimeSeries.of(rates))
    except ReadFailed as error:
        tell("Note", [f"The exchange cannot be read ({error}), so the backtest may lack rounding and funding."])
    return data
