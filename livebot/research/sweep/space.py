"""The values that a sweep may try."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from random import Random
from typing import Any

from livebot.errors import UserError

Params = dict[str, Any]
Point = tuple[int, ...]  # for each parameter, the place of its value


class Space:
    def __init__(self, grid: Mapping[str, Sequence[Any]]) -> None:
        if not grid:
            raise UserError('Nothing to sweep. Give --param NAME=1,2,3, or "sweep": {"grid": {"NAME": [1, 2, 3]}}.')
        self.axes = {name: list({repr(value): value for value in values}.values()) for name, values in grid.items()}
        self.size = prod(map(len, self.axes.values()))

    def at(self, point: Point) -> Params:
        return {name: values[place] for (name, values), place in zip(self.axes.items(), point, strict=True)}

    def combinations(self) -> Iterator[Params]:
        return (dict(zip(self.axes, values, strict=True)) for values in product(*self.axes.values()))

    def sample(self, count: int) -> Iterator[Params]:
        """Always the same ones. Half are made of each parameter's first and last values, where needs are greatest."""
        random = Random(0)
        for turn in range(count):
            yield {
                name: random.choice(values if turn % 2 else [values[0], values[-1]])
                for name, values in self.axes.items()
            }

    def describe_size(self) -> str:
        """Python refuses to write out a number of thousands of digits."""
        return f"{self.size:,}" if self.size < 10**18 else "over a billion billion"


def is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def show_params(params: Params) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())
