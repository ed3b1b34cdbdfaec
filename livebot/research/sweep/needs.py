"""The data that many combinations need between them, since a strategy's declarations may follow its parameters."""

from msgspec.structs import replace

from livebot.strategy.calls import StrategyInfo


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
    return replace(
        first, required_symbols=symbols, warmup_bars=warmup, required_timeframes=timeframes, required_series=series
    )


def lacking(loaded: StrategyInfo, needs: StrategyInfo) -> str | None:
    """A search loads what a sample of its space needs, and a rare combination may need more."""
    if missing := _series(needs) - _series(loaded):
        return f"it needs {min(missing)}, which the search did not load. Declare that for all parameters."
    return None


def _series(info: StrategyInfo) -> set[str]:
    series = {f"{timeframe} {name}" for timeframe, names in info.required_series.items() for name in names}
    return series | {f"{timeframe} bars" for timeframe in info.required_timeframes} | info.required_symbols.keys()
