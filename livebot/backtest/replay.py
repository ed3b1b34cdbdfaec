"""Plays runners over recorded data, all on one clock and one balance."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, count, islice, repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from livebot.backtest.account import Account, Terms
from livebot.backtest.data.dataset import Candles, Series, SymbolData, Times
from livebot.backtest.hazards import hazards
from livebot.backtest.player import Player
from livebot.backtest.predictor import Predictor
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import Role, Row, Runner
from livebot.book.averages import NO_AVERAGES, MaValues, MeanAt, Means, mean
from livebot.book.bars import Bars
from livebot.book.series import Points
from livebot.strategy.base import Strategy
from livebot.strategy.declarations import undeclared_series

Progress = Callable[[int, int], None]  # ticks of the clock done, and in all

_BARS_BETWEEN_REPORTS = 16  # so that a slow strategy is not taken to hang
_WINDOWS_AT_ONCE = 16_384  # stays in the processor's cache
_ABSENT: Row = (-1, None, NO_AVERAGES)


class _AllMeans(Means):
    """Works out a period's average for every bar at once, when it is first read."""

    __slots__ = ()

    def __missing__(self, period: int) -> MeanAt:
        closes = np.asarray(self.closes)
        means = np.zeros(len(closes))
        for start in range(period - 1, len(closes), _WINDOWS_AT_ONCE):
            stop = start + _WINDOWS_AT_ONCE
            means[start:stop] = mean(sliding_window_view(closes[start + 1 - period : stop], period).T)
        self[period] = means.data
        return self[period]


def runner_for(strategy: Strategy, role: Role, account: Account) -> Runner:
    return (Predictor if role.direction else Player)(strategy, role, account)


def clock_of(data: Mapping[str, SymbolData]) -> Times:
    """The open time of every bar in the range that any symbol has."""
    first, *others = (each.bars.time[each.warmup :] for each in data.values())
    for times in others:
        if not np.array_equal(first, times):
            first = np.union1d(first, times)
    return first


def replay(
    cast: Sequence[tuple[Strategy, Role]],
    data: Mapping[str, SymbolData],
    terms: Terms,
    progress: Progress | None = None,
) -> BacktestResult:
    """At each tick, every runner's fills come before any runner's `on_bar`."""
    account, clock = Account(terms), clock_of(data)
    means = {symbol: _AllMeans(_in_place(each.bars).close) for symbol, each in data.items()}
    lives, warnings, live_like = [], [], []
    for strategy, role in cast:
        runner = runner_for(strategy, role, account)
        live_like += [runner] if role.direction else []
        lives.append(_life(runner, data[role.symbol], means[role.symbol], clock))
        if (warmup := runner.info.warmup_bars) and warmup >= len(data[role.symbol].bars):
            warnings.append(f"The warm-up of {warmup:,} bars took all of {role.symbol or 'them'}, so none was traded.")
    steps = zip(*lives, strict=True)
    next(steps)

    equity = array("d")
    record, ticks = equity.append, iter(clock.data)
    watched = terms.limits.max_daily_loss_pct is not None
    stride = max(_BARS_BETWEEN_REPORTS // len(cast), 1) if progress else len(clock)
    while len(equity) < len(clock):
        for time in islice(ticks, stride):
            if watched:
                account.begin_bar(time)
            account.open_pnl = open_pnl = sum(next(steps))
            record(account.balance + open_pnl)
            next(steps)
            if watched:
                account.end_bar(time)
        if progress:
            progress(len(equity), len(clock))
    next(steps)

    for runner in live_like:
        warnings += undeclared_series(runner.info, runner.market.series_read, runner.market.timeframe)
    result = BacktestResult(account.trades, account.events, clock.data, equity, terms.initial_balance, account.balance)
    result.warnings += [*dict.fromkeys(warnings), *hazards(result, data, terms)]
    return result


def _life(runner: Runner, data: SymbolData, means: Means, clock: Times) -> Iterator[float]:
    """A step for `init`, two for each tick of the clock, and one after the runner's own last bar for `on_end`."""
    bars = _in_place(data.bars)
    first = min(max(data.warmup, runner.info.warmup_bars or 0), len(bars))
    _load(runner, data, bars, means, first)
    rows: Iterator[Row] = zip(count(first), bars.rows(first, len(bars)), map(MaValues, repeat(means), count(first)))
    if len(bars) - first < len(clock):
        places = np.searchsorted(clock, data.bars.time[first:])
        rows = _with_gaps(rows, np.bincount(places).astype(np.bool_).data)
    return chain(_step(runner.start), runner.play(rows), _step(runner.finish), repeat(0.0))


def _step(action: Callable[[], None]) -> Iterator[float]:
    action()
    yield 0.0


def _with_gaps(rows: Iterator[Row], present: Sequence[int]) -> Iterator[Row]:
    return (next(rows) if here else _ABSENT for here in present)


def _load(runner: Runner, data: SymbolData, bars: Bars, means: Means, first: int) -> None:
    market = runner.market
    market.preload(market.timeframe, bars, means)
    market.index = first - 1
    for timeframe in runner.info.required_timeframes.keys() & data.timeframes.keys() - {market.timeframe}:
        other = _in_place(data.timeframes[timeframe])
        market.preload(timeframe, other, _AllMeans(other.close))
    aux = {name: {kind: _points(series) for kind, series in kinds.items()} for name, kinds in data.aux.items()}
    market.preload_points(aux, _points(data.funding), _points(data.volume_24h))
    runner.ledger.expect_funding(list(data.funding))


def _in_place(candles: Candles) -> Bars:
    return Bars.over(map(np.ascontiguousarray, candles.columns))


def _points(series: Series) -> Points:
    return Points(np.ascontiguousarray(series.time).data, np.ascontiguousarray(series.value).data)
