"""`livebot compare`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, TimerangeOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.config import Config
    from livebot.daemon.versions import Handovers, Version
    from livebot.data.dataset import SymbolData
    from ports.records import Trade


def register(app: typer.Typer) -> None:
    app.command()(compare)


def compare(
    config: ConfigArgument,
    timerange: TimerangeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as one JSON object.")] = False,
) -> None:
    """Replay the bars that a bot recorded through the backtest, and explain each trade that differs."""
    import asyncio

    import msgspec

    from livebot.config import load_config
    from livebot.data.timerange import TimeRange, show_time
    from livebot.research.compare import comparison, recording, text
    from ports.journal import JOURNAL_FILE
    from ports.market import TIMEFRAME_MS

    bot, span = load_config(config), TimeRange.parse(timerange)
    versions = _versions_that_ran(bot)
    history_ms = max(recording.history_span(version.strategy.info, bot.timeframe) for version, _ in versions)
    symbols = list(dict.fromkeys([*bot.symbols, *(symbol for _, handovers in versions for symbol in handovers)]))
    record = recording.read_record(bot.state_dir / JOURNAL_FILE, symbols, bot.timeframe, span, history_ms, bot.symbols)
    if record.cut_at:
        note = f"Older bars are gone (journal.keep_bars), so the replay starts at {show_time(record.cut_at)} UTC"
        tell("Note", [f"{note}, flat and with a fresh state. The first positions may differ for that reason alone."])
    data = asyncio.run(_ask_exchange(bot, record.data))
    found = comparison.compare(record, _replay(bot, versions, data), TIMEFRAME_MS[bot.timeframe])
    if as_json:
        typer.echo(msgspec.json.encode(found))
    else:
        say("\n".join(text.lines_of(found)))


def _versions_that_ran(bot: Config) -> list[tuple[Version, Handovers]]:
    from livebot.backtest.worker_client import source_of
    from livebot.daemon.captured import Captured, read_captured
    from livebot.daemon.versions import Version, read_versions
    from livebot.strategy.calls import StrategyInfo

    current = source_of(bot)
    last = read_captured(bot.state_dir) or Captured(current, StrategyInfo("unknown", "0"))
    if last.source != current:
        tell("Note", ["The strategy or its parameters have changed. The backtest uses those that the bot ran."])
    return read_versions(bot.state_dir) or [(Version(last, bot.risk.limits), {})]


def _replay(bot: Config, versions: list[tuple[Version, Handovers]], data: dict[str, SymbolData]) -> list[Trade]:
    """Backtest each version over its own period."""
    from contextlib import closing

    from msgspec.structs import asdict

    from livebot.backtest.worker_client import backtest_config, worker_for
    from livebot.research.compare.periods import periods_of

    starts = [{symbol: (at.time, at.states) for symbol, at in handovers.items()} for _, handovers in versions]
    periods = zip(versions, periods_of(starts, data), strict=True)
    replays = [(version, period) for (version, _), period in periods if period.data]
    if len(replays) > 1:
        tell("Note", [f"The bot ran {len(replays)} versions of its strategy. Each is replayed over its own period."])
    trades: list[Trade] = []
    for version, period in replays:
        balance = bot.backtest.initial_balance + sum(trade.net_pnl for trade in trades)
        as_it_was = {
            "risk": bot.risk.model_copy(update=asdict(version.limits)),
            "backtest": bot.backtest.model_copy(update={"initial_balance": balance}),
        }
        config = bot.model_copy(update=as_it_was)
        with closing(worker_for(config, version.strategy.source)) as worker, progress_bar("Backtest") as show:
            result = backtest_config(config, worker, period.data, states=period.states, on_progress=show)
        trades += period.own(result.trades)
    return trades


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
