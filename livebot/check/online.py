"""The checks that read the exchange. They change nothing there."""

from collections.abc import AsyncIterator, Callable, Iterator

from livebot.check.findings import Finding
from livebot.check.review import StrategyCheck
from livebot.config import Config
from livebot.config.pools import open_pool, pool_error
from livebot.config.universe import UniverseConfig
from livebot.daemon.connection import key_names, read_credentials, unlisted
from livebot.errors import OperationFailed, UserError
from livebot.universe.venue import VenueRanker
from ports.exchange import open_exchange
from ports.exchange.exchange import Exchange
from ports.execution import KeyRefused, ReadFailed
from ports.pools import PoolSource, PoolUnreadable
from ports.rules import MarketRules, exact


async def check_online(config: Config, strategy: StrategyCheck, report: Callable[[Finding], None]) -> None:
    """Rehearse at today's price, then hold the config and the sizes against the markets and the account."""
    venue = config.exchange
    try:
        async with open_exchange(venue.id, read_credentials(config), **venue.route()) as exchange:
            if unknown := unlisted(exchange, config.symbols):
                raise UserError("\n".join(f"{config.file}: symbols: {reason}" for reason in unknown.values()))
            if unknown := unlisted(exchange, list(strategy.required_symbols)):
                raise UserError("\n".join(f"required_symbols: {reason}" for reason in unknown.values()))
            if config.universe:
                chosen = await _todays_universe(config, config.universe, exchange, report)
                config = config.model_copy(update={"symbols": list(dict.fromkeys([*config.symbols, *chosen]))})
            prices = {symbol: ticker.last for symbol, ticker in (await exchange.data.tickers()).items() if ticker.last}
            first = [prices[symbol] for symbol in config.symbols[:1] if symbol in prices]
            for finding in strategy.rehearse(*first):
                report(finding)
            report(Finding("ok", f"{venue.venue} answers, and lists every symbol."))
            for symbol in config.symbols:
                for finding in _market(config, exchange.rules(symbol), prices.get(symbol), strategy.smallest_entry_usd):
                    report(finding)
                async for finding in _history(exchange, symbol, config.timeframe, strategy.warmup_bars):
                    report(finding)
            for name, source in strategy.required_pools.items():
                report(await _pool(name, source))
            if config.mode == "live":
                async for finding in _account(config, exchange):
                    report(finding)
    except KeyRefused as error:
        raise UserError(f"{venue.venue} refuses {key_names(config)}: {error}") from None
    except ReadFailed as error:
        raise OperationFailed(f"{venue.venue} cannot be read: {error}") from None


async def _todays_universe(
    config: Config, universe: UniverseConfig, exchange: Exchange, report: Callable[[Finding], None]
) -> list[str]:
    ranking = await VenueRanker(universe, config.timeframe, exchange).rank(config.symbols, ())
    if chosen := ranking.symbols[: universe.top]:
        report(Finding("ok", f"Today the universe would be {', '.join(chosen)}."))
    else:
        report(Finding("error", "universe: no market passes its filters today. Loosen them."))
    for symbol, reason in ranking.unread.items():
        report(Finding("warning", f"universe: {symbol} cannot be ranked: {reason}."))
    for coin in sorted({*universe.exclude} - {symbol.partition("/")[0] for symbol in exchange.symbols()}):
        report(Finding("warning", f"universe.exclude: {config.exchange.venue} lists no {coin}. Check its spelling."))
    for reason in unlisted(exchange, list(config.strategy.symbol_params)).values():
        report(Finding("warning", f"strategy.symbol_params: {reason}"))
    return chosen


async def _pool(name: str, source: PoolSource) -> Finding:
    """Reads both ends of the window, since an ordinary node has only the newer one."""
    try:
        async with open_pool(name, source) as reader:
            window = source.window_at(await reader.head_time())
            oldest, newest = [page for end in (window[:1], window[-1:]) async for page in reader.pages(end)]
    except PoolUnreadable as failure:
        raise pool_error(name, source, failure) from None
    if not oldest or not newest:
        return Finding("warning", f"Pool series {name!r} is incomplete, because the pool is younger than its window.")
    return Finding("ok", f"Pool series {name!r} reads {newest[0].value:.8g}, in token {newest[0].quote}.")


async def _history(exchange: Exchange, symbol: str, timeframe: str, warmup: int) -> AsyncIterator[Finding]:
    if warmup and (bars := len(await exchange.data.last_candles(symbol, timeframe, warmup))) < warmup:
        shortfall = f"{symbol} has {bars:,} {timeframe} bars, and warmup_bars is {warmup:,}"
        yield Finding("warning", f"{shortfall}. The strategy will not be called there until it has them all.")


def _market(config: Config, rules: MarketRules, price: float | None, entry_usd: float | None) -> Iterator[Finding]:
    if rules.closed_because or not price:
        yield Finding("error", f"symbols: {rules.symbol} takes no new positions: {rules.closed_because or 'no price'}.")
        return
    least = float(rules.smallest(exact(price))) * price
    minimum = f"{rules.symbol} takes no order under {least:,.2f} USD at today's price"
    if entry_usd is not None and entry_usd < least:
        yield Finding("error", f"{minimum}, and the strategy asked for {entry_usd:,.2f}. Raise its size.")
    if (cap := config.risk.max_position_usd) is not None and cap < least:
        yield Finding("error", f"risk.max_position_usd: {minimum}. Raise it.")


async def _account(config: Config, exchange: Exchange) -> AsyncIterator[Finding]:
    port = exchange.port
    for asset in sorted({exchange.rules(symbol).settle for symbol in config.symbols} or {"USDT"}):
        margin = await port.margin(asset)
        free = f"{margin.available:,.2f} {margin.currency} is free, of {margin.balance:,.2f} in margin"
        yield Finding("ok" if margin.available > 0 else "warning", f"The key works, and {free}.")
    for position in await port.positions():
        if position.symbol in config.symbols:
            problem = f"The account holds {position.quantity:+f} on {position.symbol}."
            yield Finding("warning", f"{problem} If this bot did not open it, it blocks entries until `livebot adopt`.")
    for symbol in config.symbols:
        settings = await port.settings(symbol)
        if len(config.directions) > 1 and not settings.hedge:
            yield Finding(
                "error", f"directions: long and short on {symbol} need an account in hedge mode. Set it there."
            )
        if config.margin_mode not in (None, settings.margin):
            yield Finding("ok", f"`run` will change {symbol} from {settings.margin} to {config.margin_mode} margin.")
        if config.leverage not in (None, settings.leverage):
            most = max((tier.max_leverage for tier in await exchange.margin_tiers(symbol)), default=None)
            if most and config.leverage and config.leverage > most:
                yield Finding("error", f"leverage: {symbol} allows {most:g} at most. Lower it.")
            else:
                yield Finding("ok", f"`run` will change {symbol} from {settings.leverage:g}x to {config.leverage}x.")
