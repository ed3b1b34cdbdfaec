"""The data that many combinations need between them, since a strategy's declarations may follow its parameters."""

from livebot.strategy.calls import StrategyInfo


def lacking(loaded: StrategyInfo, needs: StrategyInfo) -> str | None:
    """A search loads what a sample of its space needs, and a rare combination may need more."""
    if missing := _series(needs) - _series(loaded):
        return f"it needs {min(missing)}, which the search did not load. Declare that for all parameters."
    return None


def _series(info: StrategyInfo) -> set[str]:
    series = {f"{timeframe} {name}" for timeframe, names in info.required_series.items() for name in names}
    series |= {pool.key for pool in info.required_pools.values()}
    return series | {f"{timeframe} bars" for timeframe in info.required_timeframes} | info.required_symbols.keys()
