"""`run_backtest`: one strategy instance over recorded bars, in the caller's process."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from livebot.backtest.account import BacktestSettings, is_isolated
from livebot.backtest.portfolio_replay import replay_portfolio
from livebot.backtest.replay import replay
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.book.book import Direction
from livebot.book.market import OiProvider
from livebot.book.pools import PoolHistory
from livebot.book.symbols import canonical_symbol, spelling_of
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.data.detail import matching_detail
from livebot.risk.limits import RiskLimits
from livebot.strategy.base import Strategy
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from ports.execution import MarginMode
from ports.market import TIMEFRAME_MS, AuxKind, Bar, PoolPoint, canonical_timeframe
from ports.pools import PoolSource
from ports.terms import MarketTerms

Values = Mapping[int, float | None] | Iterable[tuple[int, float]]  # by time
Given = Iterable[Bar] | Mapping[str, Any]  # a symbol's bars, or a dict of `bars` and the other data arguments

_DEFAULT = BacktestSettings()
_DETAIL_NEEDS = "detail needs a direction, and finer bars that add up to those of `bars`."


def run_backtest(
    strategy: Strategy | PortfolioStrategy,
    bars: Iterable[Bar] | Mapping[str, Given],
    resolution: str = "1m",
    direction: Direction | None = None,
    *,
    initial_balance: float = _DEFAULT.initial_balance,
    maker_rate: float = _DEFAULT.maker_rate,
    taker_rate: float = _DEFAULT.taker_rate,
    slippage: float = 0.0,
    params: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    funding: Values = (),
    apply_funding_cost: bool = True,
    aux: Mapping[AuxKind, Values] | None = None,
    timeframes: Mapping[str, Iterable[Bar]] | None = None,
    timeframe_aux: Mapping[str, Mapping[AuxKind, Values]] | None = None,
    volume_24h: Values = (),
    oi_provider: OiProvider | None = None,
    limits: RiskLimits | None = None,
    symbol: str = "",
    symbols: Mapping[str, Given] | None = None,
    pools: Mapping[PoolSource, Iterable[PoolPoint]] | None = None,
    leverage: int | None = None,
    margin_mode: MarginMode = "cross",
    resting_rungs: int | None = None,
    terms: MarketTerms = MarketTerms(),  # noqa: B008 - it is frozen
    detail: Iterable[Bar] | None = None,
) -> BacktestResult:
    """Play a strategy over bars, oldest first. With a `direction`, the live runner's rules and `limits` apply.

    `symbols` has the `required_symbols`. For a portfolio, `bars` has each traded symbol's data in the same way.
    `pools` has the points of each declaration in `required_pools`.
    """
    timeframe = canonical_timeframe(resolution)
    costs, isolated = (initial_balance, maker_rate, taker_rate, slippage, apply_funding_cost), is_isolated(margin_mode)
    settings = BacktestSettings(*costs, limits or RiskLimits(), leverage, isolated, resting_rungs)
    others = {canonical_symbol(name): _data_of(timeframe, given) for name, given in (symbols or {}).items()}
    histories: dict[str, PoolHistory] = {}
    for source, points in (pools or {}).items():
        histories.setdefault(source.key, PoolHistory()).update(points)
    if isinstance(strategy, PortfolioStrategy):
        own = (funding, aux, timeframes, timeframe_aux, volume_24h, oi_provider, symbol, detail)
        if not (isinstance(bars, Mapping) and bars) or any(own):
            raise ValueError(
                'A portfolio takes its data by symbol, as in {"BTC/USDT:USDT": {"bars": bars, "funding": rates}}.'
            )
        traded = {spelling_of(name): _data_of(timeframe, given, terms) for name, given in bars.items()}
        if len(traded) < len(bars):
            raise ValueError("bars names one symbol twice, in different spellings.")
        spec = RunnerSpec("", direction or "net", timeframe, params or {}, config or {})
        read = traded | others
        return replay_portfolio(
            strategy,
            spec,
            {name: replace(each, others=read, pools=histories) for name, each in traded.items()},
            settings,
        )
    if isinstance(bars, Mapping):
        raise TypeError("Only a PortfolioStrategy takes bars by symbol.")
    data = _symbol_data(timeframe, bars, funding, aux, timeframes, timeframe_aux, volume_24h, terms, detail)
    if data.detail and not direction:
        raise ValueError(_DETAIL_NEEDS)
    spec = RunnerSpec(symbol, direction, timeframe, params or {}, config or {}, oi_provider=oi_provider)
    return replay([(strategy, spec)], {symbol: replace(data, others=others, pools=histories)}, settings)


def _data_of(timeframe: str, given: Given, terms: MarketTerms | None = None) -> SymbolData:
    arguments: dict[str, Any] = {"terms": terms, **(given if isinstance(given, Mapping) else {"bars": given})}
    return _symbol_data(timeframe, **arguments)


def _symbol_data(
    timeframe: str,
    bars: Iterable[Bar],
    funding: Values = (),
    aux: Mapping[AuxKind, Values] | None = None,
    timeframes: Mapping[str, Iterable[Bar]] | None = None,
    timeframe_aux: Mapping[str, Mapping[AuxKind, Values]] | None = None,
    volume_24h: Values = (),
    terms: MarketTerms | None = None,
    detail: Iterable[Bar] | None = None,
) -> SymbolData:
    candles, finer = _candles(bars, "bars"), None
    if detail is not None and not len(
        finer := matching_detail(_candles(detail, "detail"), candles, TIMEFRAME_MS[timeframe])
    ):
        raise ValueError(_DETAIL_NEEDS)
    all_aux = {canonical_timeframe(name): _aux(kinds) for name, kinds in (timeframe_aux or {}).items()}
    return SymbolData(
        candles,
        funding=_series(funding),
        timeframes={canonical_timeframe(name): _candles(other, name) for name, other in (timeframes or {}).items()},
        aux=all_aux | ({timeframe: _aux(aux)} if aux else {}),
        volume_24h=_series(volume_24h),
        terms=terms or MarketTerms(),
        detail=finer,
    )


def _candles(bars: Iterable[Bar], name: str) -> Candles:
    bars = bars if isinstance(bars, Candles) else Candles.of(bars)
    sane = (bars.low > 0) & (bars.low <= bars.high) & np.isfinite(bars.high)
    for price in (bars.open, bars.close):
        sane &= (price > 0) & np.isfinite(price)
    if not sane.all():
        raise ValueError(f"{name}[{sane.argmin()}] needs finite prices above 0, and a low that is not above its high.")
    rising = bars.time[1:] > bars.time[:-1]
    if not rising.all():
        raise ValueError(f"{name}[{rising.argmin() + 1}] is not later than the bar before it. Sort the bars by time.")
    return bars


def _series(values: Values) -> TimeSeries:
    return TimeSeries.of((time, value) for time, value in dict(values).items() if value is not None)


def _aux(kinds: Mapping[AuxKind, Values]) -> dict[AuxKind, TimeSeries]:
    if unknown := kinds.keys() - get_args(AuxKind):
        raise ValueError(f"{min(unknown)!r} is not an auxiliary series. Use {', '.join(get_args(AuxKind))}.")
    return {kind: _series(values) for kind, values in kinds.items()}
