"""Packs the report's data small enough to embed. `unpack.js` reverses it."""

import base64
import zlib

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

_SIGNIFICANT_DIGITS = 8


class Column(msgspec.Struct):
    decimals: int
    data: str


def pack_json(value: object) -> str:
    return _deflate(msgspec.json.encode(value))


def pack_column(values: ArrayLike, decimals: int | None = None) -> Column:
    """Whole-number differences between neighbours, stored byte plane by byte plane, which deflates well."""
    numbers = np.asarray(values, np.float64)
    decimals = decimals_of(numbers) if decimals is None else decimals
    steps = np.diff(np.rint(numbers * 10.0**decimals), prepend=0)
    return Column(decimals, _deflate(steps.astype("<f8").view(np.uint8).reshape(-1, 8).T.tobytes()))


def decimals_of(numbers: NDArray[np.float64]) -> int:
    """The fewest that lose nothing, or else enough to draw the smallest value well."""
    sizes = np.abs(numbers[numbers != 0])
    if not len(sizes):
        return 0
    most = int(np.clip(_SIGNIFICANT_DIGITS - np.ceil(np.log10(sizes.min())), 0, 15 - np.ceil(np.log10(sizes.max()))))
    return next((places for places in range(most) if np.array_equal(numbers.round(places), numbers)), most)


def _deflate(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()
