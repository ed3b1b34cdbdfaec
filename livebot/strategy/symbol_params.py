"""Parameters that differ by symbol. Declarations may follow parameters, and one feed serves all of a bot's runners."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from livebot.strategy.base import BaseStrategy
from livebot.strategy.binding import admit
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.faults import InvalidConfig

Params = Mapping[str, Any]
SymbolParams = Mapping[str, Params]


def params_of(symbol: str, params: Params, symbol_params: SymbolParams) -> Params:
    return {**params, **symbol_params[symbol]} if symbol in symbol_params else params


def admit_all(
    make_strategy: Callable[[], BaseStrategy], params: Params, symbol_params: SymbolParams, timeframe: str
) -> StrategyInfo:
    """Check each symbol's parameters. Returns the market data that the runners declare between them."""
    info = admit(make_strategy(), params, timeframe)
    pools = {"": info.required_pools}
    for symbol in symbol_params:
        field = f"strategy.symbol_params.{symbol}"
        try:
            own = admit(make_strategy(), params_of(symbol, params, symbol_params), timeframe)
        except InvalidConfig as refusal:
            raise InvalidConfig(str(refusal).replace("strategy.params", field)) from None
        for member in ("capabilities", "timeframes_at_close"):
            if getattr(own, member) != getattr(info, member):
                raise InvalidConfig(f"{field}: these values change {member}, which must be the same on every symbol")
        info, pools[symbol] = both(info, own), own.required_pools
    return replace(info, symbol_pools=pools) if symbol_params and info.required_pools else info


def both(first: StrategyInfo, second: StrategyInfo) -> StrategyInfo:
    timeframes, series = dict(first.required_timeframes), dict(first.required_series)
    for timeframe, count in second.required_timeframes.items():
        timeframes[timeframe] = max(count, timeframes.get(timeframe, 0))
    for timeframe, names in second.required_series.items():
        series[timeframe] = tuple(dict.fromkeys(series.get(timeframe, ()) + names))
    warmup = max(first.warmup_bars or 0, second.warmup_bars or 0) or first.warmup_bars
    symbols = dict(first.required_symbols)
    for symbol, count in second.required_symbols.items():
        symbols[symbol] = max(count, symbols.get(symbol, 0))
    pools = dict(first.required_pools)
    for name, pool in second.required_pools.items():
        if pool not in pools.values():
            pools[f"{name} #{len(pools) + 1}" if name in pools else name] = pool
    return replace(
        first,
        required_pools=pools,
        required_symbols=symbols,
        warmup_bars=warmup,
        required_timeframes=timeframes,
        required_series=series,
    )
