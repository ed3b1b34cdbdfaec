"""Takes a runner into a backtest and out of it, as a bot does when its universe changes."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from livebot.backtest.live_rules import LiveRulesRunner
from livebot.backtest.runner import BarRow
from livebot.book.averages import NO_AVERAGES
from livebot.data.dataset import Times
from livebot.data.timerange import TimeRange
from livebot.strategy.base import Strategy

ABSENT: BarRow = (-1, None, NO_AVERAGES)
SURVIVORSHIP = (
    "The universe was chosen among the symbols in the data folder. If those are the coins that trade today, as after "
    "`livebot download`, the ones that failed and were delisted are missing, and the result flatters the past."
)


class Membership:
    """A symbol that leaves the list stays until it is flat. One that comes back starts with a new instance."""

    def __init__(
        self, runner: LiveRulesRunner, spans: Sequence[TimeRange], make_strategy: Callable[[], Strategy] | None
    ) -> None:
        self._runner, self._spans, self._make_strategy = runner, spans, make_strategy
        self.present = False

    def play(self, rows: Iterator[BarRow], clock: Times) -> Iterator[float]:
        """In step with other runners: a step for the start, two for each tick, and one for the end."""
        self._runner.rehearse_init()
        yield 0.0
        for present, stay in groupby(self.rows(rows, clock), lambda _: self.present):
            if present:
                yield from self._runner.play(stay)
            else:
                for _ in stay:
                    yield 0.0
                    yield 0.0
        if self.present:
            self._runner.finish()
        yield 0.0

    def rows(self, rows: Iterator[BarRow], clock: Times) -> Iterator[BarRow]:
        """`rows` has one for each tick of the clock."""
        runner, spans = self._runner, iter(self._spans)
        span = next(spans, None)
        for time, row in zip(clock.data, rows, strict=False):
            while span and span.end <= time:
                span = next(spans, None)
            if span and span.start <= time:
                runner.retired = False
                if not self.present and row[1]:
                    self._join(row[0])
            elif self.present:
                if not runner.retired:
                    runner.retire()
                self.present = bool(runner.book.positions)
            elif not span:
                return
            yield row if self.present else ABSENT

    def _join(self, index: int) -> None:
        runner, self.present = self._runner, True
        runner.market.index = index - 1
        if self._make_strategy:
            runner.renew(self._make_strategy())
        runner.start()
