"""Sums up samples, and prints tables."""

import math
from collections.abc import Iterable, Sequence
from statistics import median


def p99(samples: Sequence[float]) -> float:
    """By nearest rank, so it is the worst sample where there are fewer than 100."""
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


def number(value: float) -> str:
    return f"{value:,.{0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spread(values: Sequence[float]) -> str:
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, lined up to be read in a terminal too."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |", flush=True)
