"""Takes a runner into a backtest and out of it, as a bot does when its universe changes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat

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
        self,
        runner: LiveRulesRunner,
        spans: Sequence[TimeRange],
        clock: Times,
        make_strategy: Callable[[], Strategy] | None,
    ) -> None:
        self._runner, self._make_strategy = runner, make_strategy
        self._spans = deque(range(*clock.searchsorted([span.start, span.end]).tolist()) for span in spans)  # in ticks
        self._tick = 0  # of the next row
        self._present = False

    def play(self, rows: Iterator[BarRow]) -> Iterator[float]:
        """In step with other runners: a step for the start, two for each tick's row, and one for the end."""
        return chain.from_iterable(self._stretches(rows))

    def _stretches(self, rows: Iterator[BarRow]) -> Iterator[Iterable[float]]:
        """Most symbols are off the list most of the time, so that time is passed over in one go."""
        self._runner.rehearse_init()
        yield [0.0]
        while (wait := self._ticks_until_listed()) is not None:
            self._tick += wait
            if (row := next(islice(rows, wait, None), None)) is None:
                return
            yield repeat(0.0, 2 * wait)
            if row[1]:
                self._join(row[0])
                yield self._runner.play(self._stay(chain([row], rows)))
                if self._present:  # until its data ended
                    self._runner.finish()
                    return
            self._tick += 1
            yield [0.0, 0.0]

    def _stay(self, rows: Iterator[BarRow]) -> Iterator[BarRow]:
        runner = self._runner
        for row in rows:
            if self._ticks_until_listed() == 0:
                runner.retired = False
            else:
                if not runner.retired:
                    runner.retire()
                if not runner.book.positions:
                    self._present = False
                    return
            self._tick += 1
            yield row

    def _ticks_until_listed(self) -> int | None:
        """None if it will not be again."""
        spans = self._spans
        while spans and (spans[0].stop <= self._tick or not spans[0]):
            spans.popleft()
        return max(spans[0].start - self._tick, 0) if spans else None

    def _join(self, index: int) -> None:
        runner, self._present = self._runner, True
        runner.retired, runner.market.index = False, index - 1
        if self._make_strategy:
            runner.renew(self._make_strategy())
        runner.start()
