"""`livebot download`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livebot.cli.options import ConfigArgument, DetailOption
from livebot.cli.terminal import progress_bar, say, tell

if TYPE_CHECKING:
    from livebot.config import Config
    from livebot.data.download import Fetched
    from livebot.data.timerange import TimeRange
    from livebot.strategy.calls import StrategyInfo
    from ports.terms import MarketTerms


def register(app: typer.Typer) -> None:
    app.command()(download)


def download(
    config: ConfigArgument,
    data: Annotated[
        Path | None, typer.Option(help="The folder to fill. Default: data/VENUE beside the config.")
    ] = None,
    timerange: Annotated[
        str | None, typer.Option(help="UTC days, as in 20260101-20260201. Default: the last 90 days.")
    ] = None,
    detail: DetailOption = None,
) -> None:
    """Fetch the candles, funding, other series and market rules for a backtest. Run it again to resume or append."""
    import asyncio
    import shlex

    from livebot.backtest.tables import aligned
    from livebot.config import load_config
    from livebot.data.detail import finer_timeframe
    from livebot.data.timerange import TimeRange
    from livebot.errors import OperationFailed, UserError
    from ports.exchange import UnknownSymbol
    from ports.execution import ReadFailed
    from ports.locks import LockHeld, lock_file

    bot, span = load_config(config), TimeRange.parse(timerange)
    detail = finer_timeframe(detail, bot.timeframe)
    info = _declarations(bot)
    folder = data or config.parent / "data" / bot.exchange.venue
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with lock_file(folder / ".lock", str(folder), "another `livebot download`"):
            files, notes = asyncio.run(_fetch(bot, info, folder, span, detail))
    except UnknownSymbol as error:
        raise UserError(f"{config}: symbols: {error}") from None
    except LockHeld as error:
        raise UserError(f"{error}.") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"--data: {folder} is not a folder that can be written: {error.strerror}.") from None
    except (ReadFailed, OSError) as error:
        raise OperationFailed(f"The download stopped: {str(error).rstrip('.')}. Run it again to resume.") from None
    rows = ([file.name, f"{file.added:,}", f"{file.total:,}", file.span] for file in files)
    say(aligned([["File", "New rows", "All rows", "UTC"], *rows]))
    tell("Note", (f"{note}." for file in files for note in file.notes))
    tell("Note", notes)
    ranged = ["--timerange", timerange] if timerange else []
    ranged += ["--detail", detail] if detail else []
    say("\nNext: " + shlex.join(["livebot", "backtest", str(config), "--data", str(folder), *ranged]))


def _declarations(bot: Config) -> StrategyInfo:
    from livebot.backtest.worker_client import source_of
    from livebot.config.needs import needs_of
    from livebot.config.pools import rpc_address
    from livebot.worker.jobs import describe
    from livebot.worker.sandbox import Sandbox

    info = describe(source_of(bot), bot.timeframe, Sandbox.of(bot))
    needs_of(bot, info)  # refuses what the venue does not publish
    for name, source in info.required_pools.items():
        rpc_address(name, source)
    if any(name.startswith("liq") for names in info.required_series.values() for name in names):
        tell("Note", ["Exchanges keep no history of liquidations. Add files of your own for them."])
    return info


async def _fetch(
    bot: Config, info: StrategyInfo, folder: Path, span: TimeRange, detail: str | None
) -> tuple[list[Fetched], list[str]]:
    from functools import partial

    from msgspec.structs import replace

    from livebot.data.candidates import UniverseDownload
    from livebot.data.download import Download, one_for_each_file, read_terms, series_needed
    from livebot.data.load import ranker_for
    from livebot.data.notes import named
    from livebot.data.terms import NO_TIERS, save_terms
    from livebot.errors import UserError
    from livebot.universe.ranking import allowed
    from ports.exchange import open_exchange
    from ports.market import TIMEFRAME_MS

    venue = bot.exchange
    notes: list[str] = []
    async with open_exchange(venue.id, **venue.route(), hold_file=folder / ".hold") as exchange:
        symbols = [exchange.resolve(symbol) for symbol in bot.symbols]
        needed = partial(series_needed, timeframe=bot.timeframe, info=info, detail=detail, ranged=bool(span.start))
        # The newest bar sets the market's clock, which at a simulator runs ahead of the time that it reports.
        await exchange.data.newest_rows((symbols or exchange.symbols())[0], bot.timeframe, 1)
        if span.start >= exchange.now():
            raise UserError("--timerange starts in the future.")
        now, ranked, wants = exchange.now(), [], []
        if universe := bot.universe:
            plan = UniverseDownload(bot, universe, list(needed(exchange.symbols()[:1])))
            markets = allowed(universe, exchange.symbols(), symbols)
            with progress_bar("Ranking") as show:
                ranked = await Download(exchange.data, folder, venue.venue, span, now).run(
                    plan.of_markets(markets), show
                )
            candidates = [each for each in ranker_for(bot, universe, folder, span).candidates() if each in markets]
            symbols, wants = list(dict.fromkeys([*symbols, *candidates])), list(plan.of_candidates(candidates))
            notes.append(
                f"{len(candidates)} of {len(markets)} markets were candidates. Delisted ones cannot be fetched."
            )
        wants = one_for_each_file([*needed(symbols), *wants])
        with progress_bar("Download") as show:
            fetched = await Download(exchange.data, folder, venue.venue, span, now).run(wants, show)
        files = {file.name: file for file in ranked}
        for file in fetched:
            files[file.name] = replace(file, added=file.added + (files[file.name].added if file.name in files else 0))
        terms = {symbol: await read_terms(exchange, symbol, notes) for symbol in symbols}
    if not all(each.tiers for each in terms.values()):
        await _add_private_tiers(bot, folder, terms, notes)
    lacking = [symbol for symbol, each in terms.items() if not save_terms(folder, symbol, venue.venue, each).tiers]
    if lacking:
        notes.append(f"There are no margin tiers for {named(lacking)}, so in a backtest {NO_TIERS}.")
    for name, source in info.required_pools.items():
        with progress_bar("Pool") as show:
            lead = info.history_limit * TIMEFRAME_MS[bot.timeframe]
            files[name] = await Download(exchange.data, folder, venue.venue, span, now).pool(name, source, lead, show)
    return list(files.values()), list(dict.fromkeys(notes))


async def _add_private_tiers(bot: Config, folder: Path, terms: dict[str, MarketTerms], notes: list[str]) -> None:
    """The key is used for nothing else, so a key that is missing or refused costs only the tiers."""
    from livebot.config.secrets import read_secret
    from livebot.daemon.connection import require_credentials
    from livebot.data.download import read_terms
    from livebot.errors import UserError
    from ports.exchange import open_exchange, why_not_live
    from ports.execution import ReadFailed

    venue = bot.exchange
    if why_not_live(venue.id):
        return
    try:
        if not read_secret("LIVEBOT_API_KEY"):
            notes.append(
                "The venue may give its margin tiers only to a key. Set LIVEBOT_API_KEY and LIVEBOT_API_SECRET."
            )
            return
        keys = require_credentials(bot, "Reading the margin tiers")
        async with open_exchange(venue.id, keys, **venue.route(), hold_file=folder / ".hold") as exchange:
            terms |= {symbol: await read_terms(exchange, symbol, notes) for symbol in terms}
    except (UserError, ReadFailed) as error:
        notes.append(f"The margin tiers could not be read: {str(error).rstrip('.')}.")
