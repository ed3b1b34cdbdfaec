"""One combination's backtests, and the order of merit among combinations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from livebot.backtest.messages import BacktestRequest, DescribeReply, MetricsReply, OnProgress
from livebot.data.dataset import SymbolData
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.research.sweep.needs import lacking
from livebot.research.sweep.space import Params
from livebot.strategy.calls import StrategyInfo
from livebot.worker.jobs import JobWorker
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source

Data = Mapping[str, SymbolData]


class Task(NamedTuple):
    params: Params
    in_sample: TimeRange
    out_of_sample: TimeRange | None = None


class Trial(Struct, omit_defaults=True):
    """One combination, with its results or the reason that it has none."""

    params: Params
    in_sample: MetricsReply | None = None
    out_of_sample: MetricsReply | None = None
    error: str | None = None

    @property
    def results(self) -> list[MetricsReply]:
        return [part for part in (self.in_sample, self.out_of_sample) if part]

    @property
    def liquidated(self) -> bool:
        return any(part.metrics.get("liquidated") for part in self.results)


class Pool(Protocol):
    """Where trials run."""

    def load(self, sweep: "Sweep", data: Data) -> None: ...

    def run(self, tasks: Sequence[Task]) -> Iterator[Trial]:
        """In the order of the tasks."""


class Sweep(Struct, frozen=True):
    """What all trials share. `request.params` are those that the sweep leaves alone."""

    source: Source
    sandbox: Sandbox
    request: BacktestRequest
    loaded: StrategyInfo | None = None  # the needs that the data was loaded for

    def worker(self, data: Data | None = None) -> JobWorker:
        return JobWorker(self.source, self.sandbox, data)

    def describe(self, worker: JobWorker, combinations: Sequence[Params]) -> list[StrategyInfo | str]:
        """What the strategy needs with each, or why it refuses it."""
        requests = list(map(self.request_for, combinations))
        return worker.run("livebot.backtest.job:describe", requests, returns=DescribeReply).answers

    def run(self, worker: JobWorker, task: Task, on_progress: OnProgress | None = None) -> Trial:
        def score(window: TimeRange) -> MetricsReply:
            request = replace(self.request_for(task.params), window=window)
            return worker.run("livebot.backtest.job:score", request, returns=MetricsReply, on_progress=on_progress)

        try:
            [needs] = self.describe(worker, [task.params])
            if error := needs if isinstance(needs, str) else self.loaded and lacking(self.loaded, needs):
                return Trial(task.params, error=error)
            return Trial(task.params, score(task.in_sample), score(task.out_of_sample) if task.out_of_sample else None)
        except UserError as failure:
            return Trial(task.params, error=str(failure))

    def request_for(self, params: Params) -> BacktestRequest:
        return replace(self.request, params=self.request.params | params)


def merit(trial: Trial, metric: str) -> float:
    """In sample only. Higher is better. A run that failed, never traded or was liquidated has none."""
    metrics = trial.in_sample.metrics if trial.in_sample else {}
    if metrics.get("liquidated") or not metrics.get("trades"):
        return -inf
    if (value := metrics.get(metric)) is None:  # these ratios have no value where nothing was lost
        unbeaten = {"profit_factor": "average_loss", "calmar": "max_drawdown"}
        return inf if metric in unbeaten and not metrics.get(unbeaten[metric]) and metrics.get("wins") else -inf
    return -value if metric == "max_drawdown_pct" else value


def ranked(trials: Iterable[Trial], metric: str) -> list[Trial]:
    """Best first. Those that never traded follow, then those that were liquidated, and then those that failed."""

    def place(trial: Trial) -> tuple[bool, bool, bool, float]:
        traded = bool(trial.in_sample and trial.in_sample.metrics.get("trades"))
        return not trial.error, not trial.liquidated, traded, merit(trial, metric)

    return sorted(trials, key=place, reverse=True)


def idle_parameters(windows: Iterable[Sequence[Trial]]) -> Iterator[str]:
    """Those whose values made no difference. A misspelt one shows only so, where parameters are untyped."""
    scored = [(number, trial) for number, trials in enumerate(windows) for trial in trials if not trial.error]
    outcomes = [repr(trial.results) for _, trial in scored]
    for name in scored[0][1].params if scored else ():
        others = [repr((number, trial.params | {name: None})) for number, trial in scored]
        # A search holds few pairs that differ in one parameter alone, and a few prove nothing.
        groups = len(set(others))
        if groups <= len(scored) * 0.75 and groups == len(set(zip(others, outcomes, strict=True))):
            yield name
