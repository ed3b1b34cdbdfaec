"""Makes the market view that a strategy's declarations call for."""

from functools import partial

from livebot.book.indicators import IndicatorHook
from livebot.book.market import MarketView, OiProvider
from livebot.book.symbols import spelling_of
from livebot.strategy.base import BaseStrategy, overrides
from livebot.strategy.calls import StrategyInfo


def market_for(
    info: StrategyInfo,
    symbol: str,
    timeframe: str,
    strategy: BaseStrategy | None = None,
    *,
    unlimited: bool = False,
    oi_provider: OiProvider | None = None,
) -> MarketView:
    """Without the `strategy`, it only keeps history. If `unlimited`, reads reach further back than a bot's would."""
    limit = None if unlimited else info.history_limit
    hook = indicator_hook(strategy, info) if strategy else None
    view = partial(
        MarketView, timeframe, info.required_timeframes, limit, indicators=hook, at_close=info.timeframes_at_close
    )
    others = [view(symbol=other) for other in info.required_symbols if other != spelling_of(symbol)]
    return view(oi_provider, symbol=symbol, others=others, pools=info.pools_of(symbol))


def indicator_hook(strategy: BaseStrategy, info: StrategyInfo) -> IndicatorHook | None:
    if not overrides(strategy, "indicators"):
        return None
    from livebot.strategy.columns import calculate

    window = max([info.history_limit, *info.required_timeframes.values()])
    return IndicatorHook(partial(calculate, strategy.indicators), window)
