"""Which combinations to try: all of a grid, or those that Optuna picks from a space too large for that."""

from collections.abc import Sequence
from random import Random
from typing import Protocol

from livebot.errors import UserError
from livebot.research.sweep.space import Params, Point, Space, is_numeric


class Search(Protocol):
    def ask(self) -> list[Params]:
        """The next combinations, which may all run at once. None once the search is over."""

    def tell(self, merits: Sequence[float]) -> None:
        """How good the last ones were."""


class GridSearch:
    def __init__(self, space: Space) -> None:
        self._left = space.combinations()

    def ask(self) -> list[Params]:
        return list(self._left)

    def tell(self, merits: Sequence[float]) -> None:
        pass


class OptunaSearch:
    """Asks in batches of a fixed size, so that what it tries follows from the seed, and not from who finishes first."""

    def __init__(self, space: Space, trials: int, seed: int, batch_size: int) -> None:
        try:
            import optuna
            from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
        except ImportError:
            raise UserError("--trials needs Optuna. In livebot's checkout, run: pip install '.[optuna]'") from None
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._skipped = optuna.trial.TrialState.FAIL
        self._space, self._trials, self._batch_size = space, min(trials, space.size), batch_size
        self._random = Random(seed)
        self._tried: set[Point] = set()
        self._asked: list[optuna.Trial] = []
        # Optuna sees a number as its place in rising order, so that it can learn from the neighbours.
        self._places: dict[str, list[int]] = {}
        self._distributions: dict[str, BaseDistribution] = {}
        for name, values in space.axes.items():
            places = self._places[name] = list(range(len(values)))
            if is_numeric(values):
                places.sort(key=values.__getitem__)
                self._distributions[name] = IntDistribution(0, len(values) - 1)
            else:
                self._distributions[name] = CategoricalDistribution(places)

    def ask(self) -> list[Params]:
        self._asked = []
        return [self._ask_one() for _ in range(min(self._batch_size, self._trials - len(self._tried)))]

    def tell(self, merits: Sequence[float]) -> None:
        for trial, merit in zip(self._asked, merits, strict=True):
            self._study.tell(trial, merit)

    def _ask_one(self) -> Params:
        trial = self._study.ask(self._distributions)
        point = tuple(trial.params[name] for name in self._places)
        if point in self._tried:  # Optuna repeats itself as it closes in
            self._study.tell(trial, state=self._skipped)
            point = self._untried_near(point)
            self._study.enqueue_trial(dict(zip(self._places, point, strict=True)))
            trial = self._study.ask(self._distributions)
        self._tried.add(point)
        self._asked.append(trial)
        return self._space.at(tuple(places[rank] for places, rank in zip(self._places.values(), point, strict=True)))

    def _untried_near(self, start: Point) -> Point:
        """A random walk, whose steps grow for as long as it meets only points that were tried."""
        point, sizes, reach = list(start), [len(places) for places in self._places.values()], 1
        while tuple(point) in self._tried:
            axis = self._random.randrange(len(point))
            point[axis] = self._random.randint(max(point[axis] - reach, 0), min(point[axis] + reach, sizes[axis] - 1))
            reach += 1
        return tuple(point)
