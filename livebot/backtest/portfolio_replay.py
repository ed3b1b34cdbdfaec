"""Plays a `PortfolioStrategy` over recorded data."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from livebot.backtest.account import BacktestSettings
from livebot.backtest.cross_margin import bounds_of, liquidate_at_worst
from livebot.backtest.membership import SURVIVORSHIP
from livebot.backtest.messages import OnProgress
from livebot.backtest.portfolio import PortfolioBacktest
from livebot.backtest.portfolio_member import PortfolioMember
from livebot.backtest.preload import Recordings, missing_bar_warnings
from livebot.backtest.replay import give_data, prepare_indicators, result_of
from livebot.backtest.result import BacktestResult
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import SymbolData, Times, clock_of
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.symbol_params import SymbolParams

# How a symbol stands at a tick, as bits.
_HAS_BAR, _WARM, _LISTED, _ENDED = 1, 2, 4, 8
_TRADING = _HAS_BAR | _WARM | _LISTED


def replay_portfolio(
    strategy: PortfolioStrategy,
    spec: RunnerSpec,
    data: Mapping[str, SymbolData],
    settings: BacktestSettings,
    progress: OnProgress | None = None,
    symbol_params: SymbolParams | None = None,
) -> BacktestResult:
    """`spec` is every symbol's. At each tick, all fills come before `on_bars`."""
    terms = {symbol: each.terms for symbol, each in data.items()}
    run, clock = PortfolioBacktest(strategy, spec, terms, settings, symbol_params), clock_of(data)
    account, members, recordings = run.account, run.members, Recordings()
    warnings = [SURVIVORSHIP] if any(each.chosen is not None for each in data.values()) else []
    changes: defaultdict[int, list[tuple[PortfolioMember, int]]] = defaultdict(list)  # by tick
    first_tick = len(clock)
    for symbol, member in members.items():
        give_data(member, data[symbol], recordings)
        warnings += missing_bar_warnings(member.market, data[symbol])
        warnings += filter(None, [member.warmup_shortfall(len(data[symbol].bars))])
        standings = _standings(data[symbol], member.market.index + 1, clock)
        for tick in np.flatnonzero(np.diff(standings, prepend=-1)).tolist():
            changes[tick].append((member, standing := int(standings[tick])))
            first_tick = min(first_tick, tick) if standing == _TRADING else first_tick
    if len(members) > 1 and not settings.isolated:
        account.bounds = {symbol: bounds_of(each.bars) for symbol, each in data.items()}
        run.check_margin = lambda time: liquidate_at_worst(
            account, {each.symbol: [members[each.symbol]] for each in account.active}, data, time
        )

    equity, drifts = array("d", repeat(account.balance, first_tick)), []
    if first_tick < len(clock):  # a bot would not even call `init` on too little history
        before_trading = {member: member.market.index for member in members.values()}
        so_far = (each for tick in sorted(changes) if tick <= first_tick for each in changes[tick])
        changes[first_tick] = list(dict(so_far).items())
        _take_standings(run, changes[first_tick], data, int(clock[first_tick]))
        run.start()
        for member, index in before_trading.items():
            member.market.index = index
        drifts = list(prepare_indicators(list(members.values()), len(clock), progress))
        for tick, time in enumerate(clock[first_tick:].tolist(), first_tick):
            if tick in changes:
                _take_standings(run, changes[tick], data, time)
                run.regroup()
            equity.append(run.play(time))
            if progress:
                progress(tick, len(clock))
        run.finish()
    return result_of(account, list(members.values()), data, clock, equity, drifts, warnings)


def _standings(data: SymbolData, first: int, clock: Times) -> NDArray[np.int64]:
    """At each tick. `first` is the index of the first bar that may be traded."""
    times = data.bars.time
    if len(times) <= first:
        return np.zeros(len(clock), np.int64)
    standings: NDArray[np.int64] = (clock >= times[first]) * _WARM + (clock > times[-1]) * _ENDED
    traded = times[data.warmup :]
    standings[slice(None) if len(traded) == len(clock) else np.searchsorted(clock, traded)] += _HAS_BAR
    spans = [(0, len(clock))] if data.chosen is None else [clock.searchsorted([s.start, s.end]) for s in data.chosen]
    for start, end in spans:
        standings[start:end] |= _LISTED
    return standings


def _take_standings(
    run: PortfolioBacktest, changes: list[tuple[PortfolioMember, int]], data: Mapping[str, SymbolData], time: int
) -> None:
    for member, _ in changes:
        member.market.index = data[member.symbol].bars.index_at(time) - 1
    for member, standing in changes:
        member.has_bar, member.is_warm = bool(standing & _HAS_BAR), bool(standing & _WARM)
        if standing & _LISTED and not member.is_listed and not member.is_open:
            member.env.bar_index = -1  # a bot would have made a new runner
        if standing & _ENDED:
            run.delist(member)
        else:
            member.is_listed = bool(standing & _LISTED)
