"""`run_backtest`: one strategy instance over one symbol's bars, in the caller's process."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from livebot.backtest.account import BacktestSettings, is_isolated
from livebot.backtest.replay import replay
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.book.book import Direction
from livebot.book.market import OiProvider
from livebot.book.pools import PoolHistory
from livebot.book.symbols import canonical_symbol
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.data.detail import matching_detail
from livebot.risk.limits import RiskLimits
from livebot.strategy.base import Strategy
from ports.execution import MarginMode
from ports.market import TIMEFRAME_MS, AuxKind, Bar, PoolPoint, canonical_timeframe
from ports.pools import PoolSource
from ports.terms import MarketTerms

Values = Mapping[int, float | None] | Iterable[tuple[int, float]]  # by time

_DEFAULT = BacktestSettings()


def run_backtest(
    strategy: Strategy,
    bars: Iterable[Bar],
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
    symbols: Mapping[str, Iterable[Bar] | Mapping[str, Any]] | None = None,
    pools: Mapping[PoolSource, Iterable[PoolPoint]] | None = None,
    leverage: int | None = None,
    margin_mode: MarginMode = "cross",
    resting_rungs: int | None = None,
    terms: MarketTerms = MarketTerms(),  # noqa: B008 - it is frozen
    detail: Iterable[Bar] | None = None,
) -> BacktestResult:
    """Play a strategy over bars, oldest first. With a `direction`, the live runner's rules and `limits` apply.

    `symbols` has the `required_symbols`: for each its bars, or a dict of `bars` and the other data arguments.
    `pools` has the points of each declaration in `required_pools`.
    """
    timeframe = canonical_timeframe(resolution)
    data = _symbol_data(timeframe, bars, funding, aux, timeframes, timeframe_aux, volume_24h)
    for name, given in (symbols or {}).items():
        other = given if isinstance(given, Mapping) else {"bars": given}
        data.others[canonical_symbol(name)] = _symbol_data(timeframe, **other)
    for source, points in (pools or {}).items():
        data.pools.setdefault(source.key, PoolHistory()).update(points)
    finer = None
    if detail is not None:
        finer = matching_detail(_candles(detail, "detail"), data.bars, TIMEFRAME_MS[timeframe])
        if not (len(finer) and direction):
            raise ValueError("detail needs a direction, and finer bars that add up to those of `bars`.")
    costs, isolated = (initial_balance, maker_rate, taker_rate, slippage, apply_funding_cost), is_isolated(margin_mode)
    settings = BacktestSettings(*costs, limits or RiskLimits(), leverage, isolated, resting_rungs)
    spec = RunnerSpec(symbol, direction, timeframe, params or {}, config or {}, oi_provider=oi_provider)
    return replay([(strategy, spec)], {symbol: replace(data, terms=terms, detail=finer)}, settings)


def _symbol_data(
    timeframe: str,
    bars: Iterable[Bar],
    funding: Values = (),
    aux: Mapping[AuxKind, Values] | None = None,
    timeframes: Mapping[str, Iterable[Bar]] | None = None,
    timeframe_aux: Mapping[str, Mapping[AuxKind, Values]] | None = None,
    volume_24h: Values = (),
) -> SymbolData:
    all_aux = {canonical_timeframe(name): _aux(kinds) for name, kinds in (timeframe_aux or {}).items()}
    return SymbolData(
        _candles(bars, "bars"),
        funding=_series(funding),
        timeframes={canonical_timeframe(name): _candles(other, name) for name, other in (timeframes or {}).items()},
        aux=all_aux | ({timeframe: _aux(aux)} if aux else {}),
        volume_24h=_series(volume_24h),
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
