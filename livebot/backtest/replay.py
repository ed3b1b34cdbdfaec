"""Plays runners over recorded data, all on one clock and one balance."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, groupby, islice, repeat
from operator import attrgetter
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from livebot.backtest.account import BacktestAccount, BacktestSettings
from livebot.backtest.adverse_moves import worst_equity
from livebot.backtest.buy_and_hold import buy_and_hold_pct
from livebot.backtest.cross_margin import bounds_of, liquidate_at_worst
from livebot.backtest.excursions import excursions
from livebot.backtest.indicator_audit import PROBES, Drift, audit_indicators, warnings_of
from livebot.backtest.live_rules import LiveRulesRunner
from livebot.backtest.membership import ABSENT, SURVIVORSHIP, Membership
from livebot.backtest.messages import OnProgress
from livebot.backtest.player import PlainPlayer
from livebot.backtest.preload import Recordings, missing_bar_warnings
from livebot.backtest.result import BacktestResult
from livebot.backtest.result_warnings import result_warnings
from livebot.backtest.runner import BacktestRunner, BarRow, RunnerSpec
from livebot.data.dataset import SymbolData, Times, clock_of
from livebot.data.timerange import show_time
from livebot.strategy.base import Strategy
from livebot.strategy.declarations import undeclared_series

T = TypeVar("T")

_BARS_BETWEEN_REPORTS = 16  # so that a slow strategy is not taken to hang


def runner_for(strategy: Strategy, spec: RunnerSpec, account: BacktestAccount) -> BacktestRunner:
    return (LiveRulesRunner if spec.direction else PlainPlayer)(strategy, spec, account)


def replay(
    strategies: Sequence[tuple[Strategy, RunnerSpec]],
    data: Mapping[str, SymbolData],
    settings: BacktestSettings,
    progress: OnProgress | None = None,
    make_strategy: Callable[[], Strategy] | None = None,
) -> BacktestResult:
    """At each tick, every runner's fills come before any runner's `on_bar`. Symbols go by name."""
    account, clock = BacktestAccount(settings), clock_of(data)
    recordings = Recordings()
    has_universe = any(each.chosen is not None for each in data.values())
    in_step = len(strategies) > 1 or len(data) > 1 or has_universe or settings.limits.max_daily_loss_pct is not None
    runs: list[Iterator[float]] = []
    equity = array("d")
    warnings = [SURVIVORSHIP] if has_universe else []
    runners, started = [], []
    if len(strategies) > 1 and not settings.isolated:
        account.bounds = {symbol: bounds_of(each.bars) for symbol, each in data.items()}
    for strategy, spec in sorted(strategies, key=lambda each: each[1].symbol):
        runners.append(runner := runner_for(strategy, replace(spec, terms=data[spec.symbol].terms), account))
        rows = _load_data(runner, data[spec.symbol], recordings, clock)
        warnings += missing_bar_warnings(runner.market, data[spec.symbol])
        bars = (
            runner.play(rows)
            if in_step
            else runner.play(_reporting(rows, len(clock), _BARS_BETWEEN_REPORTS, progress), alone=True)
        )
        steps = chain(_step(runner.start), bars, _step(runner.finish), repeat(0.0))
        if (spans := data[spec.symbol].chosen) is not None and isinstance(runner, LiveRulesRunner):
            steps = chain(Membership(runner, spans, clock, make_strategy).play(rows), repeat(0.0))
        shortfall = runner.warmup_shortfall(len(data[spec.symbol].bars))
        warnings += [shortfall] if shortfall else []
        started += [] if shortfall else [runner]
        # A bot does not even call `init`, whose orders would trade on too little history.
        runs.append(repeat(0.0) if shortfall and spec.direction else steps)
    for run in runs:
        next(run)
    drifts = list(prepare_indicators(started, len(clock), progress))
    by_symbol = {symbol: list(own) for symbol, own in groupby(runners, attrgetter("symbol"))}
    if in_step:
        times = _reporting(iter(clock.data), len(clock), max(_BARS_BETWEEN_REPORTS // len(runs), 1), progress)
        equity.extend(_in_step(runs, account, times, partial(liquidate_at_worst, account, by_symbol, data)))
    else:
        next(runs[0])
        equity = runners[0].equity_log.curve(data[runners[0].symbol].bars.close, len(clock))
    return result_of(account, runners, data, clock, equity, drifts, warnings)


def result_of(
    account: BacktestAccount,
    runners: Sequence[BacktestRunner],
    data: Mapping[str, SymbolData],
    clock: Times,
    equity: Sequence[float],
    drifts: Iterable[Drift],
    warnings: list[str],
) -> BacktestResult:
    """Sum up a run that has ended. The runners go by symbol."""
    settings, live_like = account.settings, [runner for runner in runners if runner.env.direction]
    read = {each for runner in runners for each in runner.market.indicators_read}
    warnings += warnings_of(drift for drift in drifts if (drift.name, drift.timeframe) in read)
    for runner in live_like:
        warnings += undeclared_series(runner.info, runner.market.series_read, runner.market.timeframe)
    result = account.result(clock.data, equity)
    by_symbol = groupby(runners, attrgetter("symbol"))
    worst = worst_equity(clock, equity, [(data[name].bars, [each.adverse for each in own]) for name, own in by_symbol])
    if live_like:
        result.worst_equity = worst.clip(min=0, out=worst).data
    elif (worst <= 0).any():
        when = show_time(int(clock[(worst <= 0).argmax()]))
        warnings.append(f"The account would have been liquidated by {when}. Give a direction to apply margin.")
    result.buy_and_hold_pct = buy_and_hold_pct(data, clock)
    result.excursions = excursions(result.trades, data, settings.slippage)
    result.warnings += [*dict.fromkeys(warnings), *result_warnings(result.events, settings)]
    return result


def prepare_indicators(runners: Sequence[BacktestRunner], ticks: int, progress: OnProgress | None) -> Iterator[Drift]:
    """After `init`, which may load what the hook needs."""
    on_call = partial(progress, 0, ticks) if progress else lambda: None
    audited = {runner.symbol for runner in runners}
    for runner in runners:
        market = runner.market
        market.calculate_ahead()
        only_read = [symbol for symbol in market.others if symbol not in audited]
        audited.update(only_read)
        for view in (market, *map(market.of, only_read)):
            yield from audit_indicators(view, runner.info, PROBES // len(runners), on_call)


def _reporting(items: Iterator[T], total: int, stride: int, progress: OnProgress | None) -> Iterator[T]:
    """The same items, with a report of progress between each `stride` of them."""

    def pieces(report: OnProgress) -> Iterator[Iterator[T]]:
        for done in range(0, total, stride):
            report(done, total)
            yield islice(items, stride)

    return chain.from_iterable(pieces(progress)) if progress else items


def _in_step(
    runs: Sequence[Iterator[float]], account: BacktestAccount, times: Iterable[int], check_margin: Callable[[int], None]
) -> Iterator[float]:
    """The equity at each tick of several runs, under the account's margin and daily loss limit."""
    steps = zip(*runs, strict=True)
    watched = account.settings.limits.max_daily_loss_pct is not None
    for time in times:
        if watched:
            account.begin_bar(time)
        open_pnl = sum(next(steps))
        if account.bounds and account.balance + open_pnl <= 2 * account.at_risk:
            check_margin(time)
        account.open_pnl = 0.0 if account.wiped_out else open_pnl
        yield account.balance + account.open_pnl
        next(steps)
        if watched:
            account.end_bar(time)
    next(steps)  # `on_end`


def _step(action: Callable[[], None]) -> Iterator[float]:
    action()
    yield 0.0


def give_data(runner: BacktestRunner, data: SymbolData, recordings: Recordings) -> None:
    """Its market then stands before the first bar that it trades."""
    first = min(max(data.warmup, runner.info.warmup_bars or 0), len(data.bars))
    recordings.preload(runner.market, data)
    runner.market.index = first - 1
    runner.expect_funding(list(data.funding))
    if isinstance(runner, LiveRulesRunner):
        runner.use_detail(data.detail)


def _load_data(runner: BacktestRunner, data: SymbolData, recordings: Recordings, clock: Times) -> Iterator[BarRow]:
    """Give a runner its data. Returns a row for each tick of the clock, up to its own last bar."""
    give_data(runner, data, recordings)
    bars, first = recordings[data.bars], runner.market.index + 1
    rows = zip(count(first), bars.rows(first, len(bars)), bars.averages_from(first))
    return _on_the_clock(rows, data.bars.time[first:], clock)


def _on_the_clock(rows: Iterator[BarRow], times: Times, clock: Times) -> Iterator[BarRow]:
    late = len(clock) - len(times)
    if np.array_equal(times, clock[late:]):
        return chain(repeat(ABSENT, late), rows) if len(times) else rows
    present = np.bincount(np.searchsorted(clock, times)).astype(np.bool_)
    return (next(rows) if here else ABSENT for here in present.data)
