"""A sweep from start to end. Whatever can be refused is refused before the first backtest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from livebot.backtest.messages import OnProgress
from livebot.backtest.result import BacktestResult
from livebot.backtest.worker_client import request_for, source_of
from livebot.config.model import Config
from livebot.config.overrides import MOST_COMBINATIONS
from livebot.errors import UserError
from livebot.research.sweep.search import GridSearch, OptunaSearch, Search
from livebot.research.sweep.space import Space, show_params
from livebot.research.sweep.stitching import stitched, trade_forward
from livebot.research.sweep.trials import Data, Pool, Sweep, Task, Trial, idle_parameters, merit, ranked
from livebot.research.sweep.windows import Window, one_split, rolling_windows
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.symbol_params import both
from livebot.worker.sandbox import Sandbox
from ports.market import TIMEFRAME_MS

_SAMPLED = 400  # combinations of a search whose needs are loaded
_ASKED_AT_ONCE = 50  # each request imports the strategy anew, which costs more than its answers


class Tuned(Struct):
    window: Window
    trials: list[Trial]  # best first
    traded: BacktestResult | None = None  # the best, out of sample, when walking forward


@dataclass
class Outcome:
    metric: str
    space: Space
    windows: list[Tuned]
    stitched: BacktestResult | None = None  # when walking forward
    warnings: list[str] = field(default_factory=list)


class SweepRun:
    """`config.sweep` says what to try, and how."""

    def __init__(self, config: Config) -> None:
        self._config, self._settings = config, config.sweep
        self._space = Space(config.sweep.grid)
        self._windows: list[Window] = []
        count = self._settings.walk_forward or 1
        self._total = min(self._settings.trials or self._space.size, self._space.size) * count
        if self._total > MOST_COMBINATIONS:
            size = (
                f"{self._settings.trials:,} trials"
                if self._searching
                else f"{self._space.describe_size()} combinations"
            )
            each = f" in each of {count} windows" * (count > 1)
            fix = "Try fewer." if self._searching else "Try fewer values, or search them with --trials 200."
            raise UserError(f"The sweep has {size}{each}, and may have {MOST_COMBINATIONS:,} in all. {fix}")
        self._searches = [self._new_search() for _ in range(count)]
        source = source_of(config)
        self._sweep = Sweep(source, Sandbox.of(config), request_for(config, source.params))

    @property
    def _searching(self) -> bool:
        return self._settings.trials is not None and self._settings.trials < self._space.size

    def prepare(self, load: Callable[[StrategyInfo], Data], on_progress: OnProgress) -> Data:
        """Load what the combinations need. The first one's needs are tried first, as a large grid is slow to ask."""
        needs = self._needs(on_progress)
        first = most = next(needs)
        data = self._split(load(first), first)
        for info in needs:
            most = both(most, info)
        self._sweep = replace(self._sweep, loaded=most)
        return data if most == first else self._split(load(most), most)

    def run(self, pool: Pool, data: Data, on_progress: OnProgress) -> Outcome:
        pool.load(self._sweep, data)
        metric = self._settings.rank_by
        found = self._tune(pool, on_progress)
        windows = [Tuned(window, ranked(trials, metric)) for window, trials in zip(self._windows, found, strict=True)]
        for number, tuned in enumerate(windows, 1):
            if (best := tuned.trials[0]).error:
                where = f" in window {number}" * bool(self._settings.walk_forward)
                raise UserError(f"No combination ran to its end{where}. With {show_params(best.params)}: {best.error}")
        outcome = Outcome(metric, self._space, windows, warnings=list(_warnings(found)))
        if self._settings.walk_forward:
            self._walk_forward(outcome, data)
        return outcome

    def _new_search(self) -> Search:
        settings = self._settings
        if settings.trials and self._searching:
            return OptunaSearch(self._space, settings.trials, settings.seed, settings.batch_size)
        return GridSearch(self._space)

    def _needs(self, on_progress: OnProgress) -> Iterator[StrategyInfo]:
        """Of each combination that the strategy takes. There is at least one."""
        candidates = list(self._space.sample(_SAMPLED) if self._searching else self._space.combinations())
        refusals = []
        with self._sweep.worker() as worker:
            for done in range(0, len(candidates), _ASKED_AT_ONCE):
                on_progress(done, len(candidates))
                answers = self._sweep.describe(worker, candidates[done : done + _ASKED_AT_ONCE])
                refusals += [answer for answer in answers if isinstance(answer, str)]
                yield from (answer for answer in answers if not isinstance(answer, str))
        if len(refusals) == len(candidates):
            raise UserError(refusals[0])

    def _split(self, data: Data, needs: StrategyInfo) -> Data:
        count, share = self._settings.walk_forward, self._settings.out_of_sample_pct
        if count:
            bar_ms = TIMEFRAME_MS[self._config.timeframe]
            self._windows = rolling_windows(data, count, share, needs.warmup_bars or 0, bar_ms)
        else:
            self._windows = [one_split(data, share)]
        return data

    def _tune(self, pool: Pool, on_progress: OnProgress) -> list[list[Trial]]:
        """The windows' searches go in step, which gives the pool more to run at once."""
        found: list[list[Trial]] = [[] for _ in self._windows]
        while any(batches := [search.ask() for search in self._searches]):
            tasks = [
                Task(params, window.in_sample, None if self._settings.walk_forward else window.out_of_sample)
                for window, batch in zip(self._windows, batches, strict=True)
                for params in batch
            ]
            results = pool.run(tasks)
            for search, batch, trials in zip(self._searches, batches, found, strict=True):
                for trial in islice(results, len(batch)):
                    trials.append(trial)
                    on_progress(sum(map(len, found)), self._total)
                search.tell([merit(trial, self._settings.rank_by) for trial in trials[-len(batch) :]])
        return found

    def _walk_forward(self, outcome: Outcome, data: Data) -> None:
        choices = [(tuned.window.out_of_sample, tuned.trials[0].params) for tuned in outcome.windows]
        parts: list[BacktestResult] = []
        cause = "nothing was left of the balance."
        try:
            parts.extend(trade_forward(self._sweep, data, choices))
        except UserError as error:
            cause = f"with {show_params(choices[len(parts)][1])}: {error}"
            if not parts:
                raise UserError(f"Window 1 failed out of sample, {cause}") from None
        outcome.stitched = stitched(parts, data)
        if len(parts) < len(choices):
            outcome.warnings.insert(0, f"The result ends before window {len(parts) + 1}: {cause}")
        for number, (tuned, part) in enumerate(zip(outcome.windows, parts, strict=False), 1):
            tuned.traded = part
            if tuned.trials[0].liquidated:
                outcome.warnings.append(f"window {number}: every combination was liquidated in sample.")
        outcome.warnings += outcome.stitched.warnings


def _warnings(windows: Sequence[Sequence[Trial]]) -> Iterator[str]:
    yield from (f"{name} changed no result. Does the strategy read it?" for name in idle_parameters(windows))
    if failed := [trial for trials in windows for trial in trials if trial.error]:
        yield f"{len(failed):,} have no result. With {show_params(failed[0].params)}: {failed[0].error}"
