"""What a strategy declares, and whether what it reads agrees with that."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, get_args, get_type_hints

import msgspec

from livebot.book.symbols import canonical_symbol
from livebot.strategy.base import BaseStrategy
from livebot.strategy.calls import SeriesName, StrategyInfo
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from ports.market import canonical_timeframe

_ON_ANY_TIMEFRAME = ("funding", "volume_24h")
_COUNTS_BARS = ("required_timeframes", "required_symbols")
_MOST_BARS = 1_000_000
_TYPES = get_type_hints(StrategyInfo)
_EXAMPLES = {
    "name": '"Dip"',
    "capabilities": 'Capabilities(sides=("long",), order_kinds=("limit",))',
    "warmup_bars": "200",
    "required_timeframes": '{"4h": 120}',
    "timeframes_at_close": '("4h",)',
    "required_symbols": '{"BTC/USDT:USDT": 200}',
    "required_series": f'("oi",) or {{"1h": ("oi",)}}, from {", ".join(get_args(SeriesName))}',
    "required_pools": '{"dex": PoolPrice(chain="eip155:8453", pool="0x…", asset="0x…", timeframe="1h", window=120)}',
    "allowed_resolutions": '("5m", "1h")',
    "backtest_columns": '[{"key": "rsi", "label": "RSI"}]',
    "backtest_chart_indicators": '{"1h": ("sma_50", "volume")}',
}


def describe(strategy: BaseStrategy, timeframe: str) -> StrategyInfo:
    """What a bound instance declares, for a bot on the given timeframe."""
    declared = {member: getattr(strategy, member) for member in _EXAMPLES}
    name = declared["name"] = strategy.name or type(strategy).__name__
    if not isinstance(series := declared["required_series"], Mapping):
        declared["required_series"] = {timeframe: series} if series else {}
    elif None in series:  # the function style's key for the bot's own timeframe
        named = {key: names for key, names in series.items() if key}
        declared["required_series"] = named | {timeframe: [*series[None], *named.get(timeframe, ())]}
    for member, value in declared.items():
        try:
            declared[member] = _converted(member, value)
        except (TypeError, ValueError) as error:
            problem = "is a method. Put @property above it, or" if callable(value) else f"is wrong ({error}). Instead,"
            raise InvalidConfig(f"{name}: {member} {problem} write it like {member} = {_EXAMPLES[member]}") from None
    if undeclared := {*declared["timeframes_at_close"]} - {*declared["required_timeframes"]}:
        raise InvalidConfig(f"{name}: timeframes_at_close has {min(undeclared)}, so required_timeframes must too")
    return StrategyInfo(version=str(strategy.version), portfolio=isinstance(strategy, PortfolioStrategy), **declared)


def require_one_direction(info: StrategyInfo, directions: Collection[str]) -> None:
    if info.portfolio and len(directions) > 1:
        raise InvalidConfig(
            f'directions: {info.name} is a portfolio, which has one env for each symbol. Use ["net"] for both sides'
        )


def undeclared_series(info: StrategyInfo, read: Iterable[tuple[str, str | None]], main: str) -> Iterator[str]:
    """A sentence for each series that was read, and that a bot would not fetch."""
    declared, main = info.required_series, canonical_timeframe(main)
    for name, timeframe in sorted({(name, canonical_timeframe(resolution or main)) for name, resolution in read}):
        if name in declared.get(timeframe, ()):
            continue
        if name in _ON_ANY_TIMEFRAME and any(name in names for names in declared.values()):
            continue
        example = f'("{name}",)' if timeframe == main else f'{{"{timeframe}": ("{name}",)}}'
        problem = f"It reads {name} on {timeframe}, which a bot fetches only when it is declared."
        yield f"{problem} Add it, as in required_series = {example}."


def _converted(member: str, value: Any) -> Any:
    plain = msgspec.to_builtins(dict(value) if isinstance(value, Mapping) else value)
    value = msgspec.convert(plain, _TYPES[member])
    counts = [value or 0] if member == "warmup_bars" else value.values() if member in _COUNTS_BARS else ()
    if not all(0 <= count <= _MOST_BARS for count in counts):
        raise ValueError(f"a count of bars is from 0 to {_MOST_BARS:,}")
    if member == "required_symbols":
        return dict(sorted((canonical_symbol(symbol), bars) for symbol, bars in value.items()))
    if isinstance(value, dict) and member != "required_pools":
        return {canonical_timeframe(timeframe): each for timeframe, each in value.items()}
    return tuple(map(canonical_timeframe, value)) if member in ("allowed_resolutions", "timeframes_at_close") else value
