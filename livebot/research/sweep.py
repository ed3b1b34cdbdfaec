"""Backtests a grid of parameters, each on the earlier part of the data and then, afresh, on the rest."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import product
from math import inf, prod
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from livebot.backtest.job import BacktestRequest, DescribeReply, MetricsReply
from livebot.backtest.replay import OnProgress, clock_of
from livebot.config.overrides import MOST_COMBINATIONS
from livebot.data.dataset import SymbolData
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.worker.jobs import JobWorker
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source
from ports.durations import END_OF_TIME

Params = dict[str, Any]
Data = Mapping[str, SymbolData]


class Trial(Struct, omit_defaults=True):
    """One combination, with its two results or the reason that it has none."""

    params: Params
    in_sample: MetricsReply | None = None
    out_of_sample: MetricsReply | None = None
    error: str | None = None


class Sweep(Struct, frozen=True):
    """What all trials share. `request.params` are those that the grid leaves alone."""

    source: Source
    sandbox: Sandbox
    request: BacktestRequest

    def request_for(self, params: Params) -> BacktestRequest:
        return replace(self.request, params=self.request.params | params)

    def screen(self, grid: Sequence[Params]) -> tuple[list[Params], list[Trial], StrategyInfo]:
        """The combinations that the strategy takes, those that it refuses, and all the data that the first need."""
        taken, refused, needs = [], [], StrategyInfo("", "")
        with JobWorker(self.source, self.sandbox) as worker:
            for params in grid:
                request = self.request_for(params)
                answer = worker.run("livebot.backtest.job:describe", request, returns=DescribeReply).answer
                if isinstance(answer, str):
                    refused.append(Trial(params, error=answer))
                else:
                    taken.append(params)
                    needs = _both(needs, answer)
        if not taken:
            raise UserError(str(refused[0].error))
        return taken, refused, needs

    def trials(
        self, grid: Iterable[Params], data: Data, split: int, on_progress: OnProgress | None = None
    ) -> Iterator[Trial]:
        """Run combinations one after another in one confined worker."""
        in_sample, out_of_sample = TimeRange(0, split), TimeRange(split, END_OF_TIME)
        with JobWorker(self.source, self.sandbox, data) as worker:

            def score(params: Params, window: TimeRange) -> MetricsReply:
                request = replace(self.request_for(params), window=window)
                return worker.run("livebot.backtest.job:score", request, returns=MetricsReply, on_progress=on_progress)

            for params in grid:
                try:
                    yield Trial(params, score(params, in_sample), score(params, out_of_sample))
                except UserError as error:
                    yield Trial(params, error=str(error))


def combinations(grid: Mapping[str, Sequence[Any]]) -> list[Params]:
    if not grid:
        raise UserError('Nothing to sweep. Give --param NAME=1,2,3, or "sweep": {"grid": {"NAME": [1, 2, 3]}}.')
    if (size := prod(map(len, grid.values()))) > MOST_COMBINATIONS:
        raise UserError(
            f"The grid has {_count(size)} combinations, and may have {MOST_COMBINATIONS:,}. Try fewer values."
        )
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _count(size: int) -> str:
    """Python refuses to write out a number of thousands of digits."""
    return f"{size:,}" if size < 10**18 else "over a billion billion"


def split_time(data: Data, out_of_sample_pct: float) -> int:
    """The open of the first bar that is out of sample."""
    if not 0 < out_of_sample_pct < 100:
        raise UserError(f"--out-of-sample: {out_of_sample_pct} is not a percentage from 1 to 99.")
    clock = clock_of(data)
    first = round(len(clock) * (1 - out_of_sample_pct / 100))
    if not 0 < first < len(clock):
        raise UserError(f"{len(clock)} bars cannot be split {out_of_sample_pct:g}% out of sample. Give more data.")
    return int(clock[first])


def run_locally(
    sweep: Sweep, grid: Sequence[Params], data: Data, split: int, jobs: int, on_done: Callable[[int], None]
) -> list[Trial]:
    """Each thread only waits for its worker process, so the workers use `jobs` cores."""
    waiting, abandoned = iter(grid), threading.Event()
    trials: list[Trial] = []

    def leave_if_abandoned(*_: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt

    def work() -> None:
        for trial in sweep.trials(waiting, data, split, leave_if_abandoned):
            trials.append(trial)
            on_done(len(trials))
            leave_if_abandoned()

    with ThreadPoolExecutor(jobs) as threads:
        try:
            working = {threads.submit(work) for _ in range(min(jobs, len(grid)))}
            while working:
                # Polars' signal handler restarts an endless wait, which would leave Ctrl-C unheard.
                finished, working = wait(working, timeout=0.1)
                for thread in finished:
                    thread.result()
        finally:
            abandoned.set()
    order = {id(params): index for index, params in enumerate(grid)}
    return sorted(trials, key=lambda trial: order[id(trial.params)])


def ranked(trials: Iterable[Trial], metric: str) -> list[Trial]:
    """Best first, by the in-sample result alone. Those without a trade follow, and then those that failed."""

    def merit(trial: Trial) -> tuple[bool, bool, float]:
        if trial.in_sample is None:
            return False, False, -inf
        metrics = trial.in_sample.metrics
        value = metrics.get(metric)
        if value is None:  # a profit factor has no value where nothing was lost
            value = inf if metric == "profit_factor" and metrics.get("wins") else -inf
        elif metric == "max_drawdown_pct":
            value = -value
        return True, bool(metrics.get("trades")), value

    return sorted(trials, key=merit, reverse=True)


def _both(first: StrategyInfo, second: StrategyInfo) -> StrategyInfo:
    timeframes, series = dict(first.required_timeframes), dict(first.required_series)
    for timeframe, count in second.required_timeframes.items():
        timeframes[timeframe] = max(count, timeframes.get(timeframe, 0))
    for timeframe, names in second.required_series.items():
        series[timeframe] = tuple(dict.fromkeys(series.get(timeframe, ()) + names))
    warmup = max(first.warmup_bars or 0, second.warmup_bars or 0)
    return replace(second, warmup_bars=warmup, required_timeframes=timeframes, required_series=series)


def idle_parameters(trials: Sequence[Trial]) -> Iterator[str]:
    """Those whose values made no difference. A misspelt one shows only so, where parameters are untyped."""
    scored = [trial for trial in trials if not trial.error]
    outcomes = [repr((trial.in_sample, trial.out_of_sample)) for trial in scored]
    for name in scored[0].params if scored else ():
        others = [repr(trial.params | {name: None}) for trial in scored]
        if len(scored) > len(set(others)) == len(set(zip(others, outcomes, strict=True))):
            yield name
