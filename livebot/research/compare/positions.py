"""Whole positions, from either side's trades, and which of the bot's is which of the backtest's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import fsum

from msgspec import Struct

from ports.execution import Side
from ports.journal import FillEntry
from ports.market import bar_open
from ports.records import Trade

_ORDER_DELAY_MS = 30_000


class ComparedPosition(Struct, frozen=True, eq=False):
    """Amounts are of the part that is closed. Exchanges fill in pieces, so single trades cannot be compared."""

    symbol: str
    side: Side
    entry_time: int
    entry_price: float
    quantity: float = 0.0
    exit_time: int | None = None  # None while nothing is closed
    exit_price: float = 0.0
    exit_reason: str = ""
    fees: float = 0.0
    funding: float = 0.0
    net_pnl: float = 0.0


def positions_of(trades: Iterable[Trade], still_open: Iterable[Trade] = ()) -> list[ComparedPosition]:
    parts: defaultdict[tuple[str, Side, str, int], list[Trade]] = defaultdict(list)
    for trade in trades:
        parts[_key(trade)].append(trade)
    untouched = {_key(trade): trade for trade in still_open if _key(trade) not in parts}.values()
    return [
        *map(_whole, parts.values()),
        *(ComparedPosition(t.symbol, t.side, t.entry_time, t.entry_price) for t in untouched),
    ]


def held_by_bot(fills: Iterable[FillEntry], known: Iterable[ComparedPosition]) -> Iterator[ComparedPosition]:
    """The journal has no trade for a position that is still open, but it has the entry's fills."""
    began = {(position.symbol, position.side, position.entry_time) for position in known}
    orders = set()
    for entry in fills:
        fill = entry.fill
        if entry.role == "entry" and (fill.symbol, fill.order_id) not in orders:
            orders.add((fill.symbol, fill.order_id))
            side: Side = "long" if fill.side == "buy" else "short"
            if (fill.symbol, side, fill.time) not in began:
                yield ComparedPosition(fill.symbol, side, fill.time, float(fill.price))


def on_same_bar(real_time: int, bar_time: int, step: int) -> bool:
    """A backtest dates a fill by the open of its bar. The bot may hear of one just after that bar's close."""
    return bar_time <= real_time < bar_time + step + min(_ORDER_DELAY_MS, step // 2)


def pair_up(
    real: Sequence[ComparedPosition], predicted: Sequence[ComparedPosition], step: int
) -> list[tuple[ComparedPosition | None, ComparedPosition | None]]:
    """Oldest first. Two are a pair if they were entered within a bar of each other, or at one price while both open."""
    by_bar, by_price = defaultdict(list), defaultdict(list)
    for other in predicted:
        by_bar[other.symbol, other.side, bar_open(other.entry_time, step)].append(other)
        by_price[other.symbol, other.side, f"{other.entry_price:.9g}"].append(other)
    candidates = []
    for one in real:
        bar = bar_open(one.entry_time, step)
        near = [other for shift in (-2, -1, 0, 1) for other in by_bar[one.symbol, one.side, bar + shift * step]]
        alike = by_price[one.symbol, one.side, f"{one.entry_price:.9g}"]
        for other in near + [other for other in alike if _overlap(one, other, step)]:
            apart = abs(one.entry_price / other.entry_price - 1)
            timely = on_same_bar(one.entry_time, other.entry_time, step)
            # The same price is the same order, even on another bar. Size and exit tell twins apart.
            rank = apart > 1e-9, not timely, apart, abs(one.quantity - other.quantity), abs(one.net_pnl - other.net_pnl)
            candidates.append((rank, one, other))

    pairs: list[tuple[ComparedPosition | None, ComparedPosition | None]] = []
    taken: set[ComparedPosition] = set()
    for _, one, other in sorted(candidates, key=lambda candidate: candidate[0]):
        if one not in taken and other not in taken:
            taken |= {one, other}
            pairs.append((one, other))
    pairs += [(one, None) for one in real if one not in taken]
    pairs += [(None, other) for other in predicted if other not in taken]
    return sorted(pairs, key=lambda pair: min(position.entry_time for position in pair if position))


def _overlap(one: ComparedPosition, other: ComparedPosition, step: int) -> bool:
    later = max(one.entry_time, other.entry_time)
    return all(position.exit_time is None or later < position.exit_time + step for position in (one, other))


def _key(trade: Trade) -> tuple[str, Side, str, int]:
    return trade.symbol, trade.side, trade.position_id, trade.entry_time


def _whole(parts: Sequence[Trade]) -> ComparedPosition:
    first, last = parts[0], parts[-1]
    quantities = [trade.size_usd / trade.entry_price for trade in parts]
    quantity = fsum(quantities)
    return ComparedPosition(
        first.symbol,
        first.side,
        first.entry_time,
        fsum(trade.size_usd for trade in parts) / quantity,
        quantity,
        last.exit_time,
        fsum(trade.exit_price * share for trade, share in zip(parts, quantities, strict=True)) / quantity,
        last.exit_reason,
        fsum(trade.commission for trade in parts),
        fsum(trade.funding for trade in parts),
        fsum(trade.net_pnl for trade in parts),
    )
