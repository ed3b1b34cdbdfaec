"""The two ways in which venues cut a long list into pages."""

from collections.abc import Callable, Iterable
from heapq import nlargest
from typing import TypeVar

Item = TypeVar("Item")


def first_or_last(items: list[Item], limit: int, *, from_start: bool) -> list[Item]:
    """A request that says where to start gets the oldest items from there. Any other gets the newest."""
    return items[:limit] if from_start else items[-limit:]


def page_below(
    cursor: int | None, items: Iterable[Item], key: Callable[[Item], int], limit: int
) -> tuple[list[Item], bool]:
    """The items with the highest keys below `cursor`, and whether more follow. A changing list repeats nothing."""
    chosen = nlargest(limit + 1, (item for item in items if cursor is None or key(item) < cursor), key)
    return chosen[:limit], len(chosen) > limit
