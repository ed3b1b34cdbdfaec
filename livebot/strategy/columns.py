"""What the `indicators` hook is given, and how what it returns is checked. Only strategies that have it load numpy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livebot.book.bars import Bars
from livebot.book.indicators import Columns


@dataclass(frozen=True, eq=False, slots=True)
class BarColumns:
    """One series of closed bars, oldest first. The arrays are livebot's own memory, so they are read-only."""

    symbol: str
    resolution: str
    time: NDArray[np.int64]
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    volume: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.time)


def calculate(
    hook: Callable[[BarColumns], Mapping[str, Any] | None], symbol: str, timeframe: str, bars: Bars, rows: slice
) -> Columns:
    arrays = [np.asarray(memoryview(column)[rows].toreadonly()) for column in bars.columns]
    given = BarColumns(symbol, timeframe, *arrays)
    returned = hook(given)
    if returned is None:
        return {}
    if not hasattr(returned, "items"):
        raise TypeError(f'indicators must return arrays by name, as {{"rsi": rsi}}, not a {type(returned).__name__}.')
    return {name: _column(name, values, len(given)) for name, values in returned.items()}


def _column(name: str, values: Any, length: int) -> "memoryview[Any]":
    try:
        column = np.asarray(values)
        if column.dtype != np.bool_:
            column = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The indicator {name!r} must hold numbers or booleans: {error}") from None
    if column.shape != (length,):
        fix = "Give each of its arrays a name of its own." if column.ndim > 1 else "Pad its start with NaN."
        raise ValueError(
            f"The indicator {name!r} needs one value for each of {length:,} bars, and has shape {column.shape}. {fix}"
        )
    return np.ascontiguousarray(column).data  # which gives Python's own numbers, and not numpy's slower scalars
