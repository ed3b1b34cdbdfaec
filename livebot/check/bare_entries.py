"""Finds the entries that have no stop level when they are placed, so that no stop can rest ahead of their fills."""

from collections import Counter
from collections.abc import Iterator, Sequence

from livebot.book.book import Book, Entry, side_opened_by, stop_is_crossed
from livebot.check.findings import Finding

_MOST_NAMED = 5


def has_level(entry: Entry, placed_with: Sequence[Entry], book: Book) -> bool:
    """Its own, or one that its position would inherit: from a position, or from an entry that fills before it."""
    side = side_opened_by(entry.side)
    others = [other for other in (*placed_with, *book.orders.values()) if other.side == entry.side]
    levels = [held.stop for held in book.positions.values() if held.side == side]
    levels += [
        other.stop
        for other in others
        if other.type == "market" or (other.type == "limit" and stop_is_crossed(side, other.price, entry.price))
    ]
    return bool(entry.stop) or any(level and not stop_is_crossed(side, level.price, entry.price) for level in levels)


def review_bare_entries(bare: Sequence[Entry], total: int) -> Iterator[Finding]:
    if not bare:
        return
    kinds = Counter(f"{entry.type} {entry.side}" + (f" tagged {entry.tag!r}" if entry.tag else "") for entry in bare)
    named = [f"{kind} ({count:,})" for kind, count in kinds.most_common(_MOST_NAMED)]
    named += ["others"] * (len(kinds) > _MOST_NAMED)
    yield Finding(
        "warning",
        f"Entries with no stop level: {len(bare):,} of {total:,}, from sample bar {bare[0].created_at_bar}: "
        f"{', '.join(named)}. If one fills while the bot is down, it has no stop until the bot is back. "
        "Pass stop_loss with the entry, or set risk.emergency_stop_pct.",
    )
