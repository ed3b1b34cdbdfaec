"""The book that a strategy is shown: its desired entries, and only those fills of which it has heard."""

from copy import copy

from msgspec.structs import replace

from livebot.book.book import Book, Entry
from livebot.live.core.ledger import Ledger, PendingCallback
from livebot.strategy.calls import OrderFilled, PositionClosed

_DUST = 1e-9


def book_for(ledger: Ledger, hearing: PendingCallback | None) -> Book:
    """The book at the time of the call. Fills are booked at once, so those that the strategy hears later are undone."""
    book = Book(last_id=ledger.last_id)
    for position in ledger.open_positions():
        holding = position.holding()
        holding.size_usd = float(ledger.expected(position) - position.trim) * position.entry_price
        if holding.size_usd > 0:
            book.positions[position.id] = holding
    for desired in ledger.desired_entries.values():
        if desired.wanted and desired.entry.type != "market":
            _add_pending(book, desired.entry, desired.unspent_usd)
    # What one fill or one instant did shows all at once, as in a backtest.
    unheard = [callback for callback in ledger.callbacks if not hearing or callback.time > hearing.time]
    if unheard:
        for callback in reversed(unheard):
            _undo(book, callback)
        book.positions = dict(sorted(book.positions.items(), key=lambda item: item[1].entry_time))
        book.orders = dict(sorted(book.orders.items(), key=lambda item: (len(item[0]), item[0])))
    for key, wanted_exit in ledger.exit_orders.items():
        if wanted_exit.wanted and wanted_exit.left:
            book.exit_orders[key] = replace(wanted_exit.order, quantity=float(wanted_exit.left))
    return book


def _undo(book: Book, callback: PendingCallback) -> None:
    match callback:
        case PendingCallback(event=OrderFilled(order=fill), entry=entry) if fill.type != "market":
            if holding := book.positions.get(fill.position_id):
                quantity = holding.size_usd / holding.entry_price - fill.amount_usd / fill.price
                holding.size_usd -= fill.amount_usd
                if holding.size_usd > fill.amount_usd * _DUST and quantity > 0:
                    holding.entry_price = holding.size_usd / quantity
                else:
                    del book.positions[holding.id]
            if entry:
                _add_pending(book, entry, fill.amount_usd)
        case PendingCallback(event=PositionClosed(trade=trade), holding=before) if before:
            book.positions.setdefault(before.id, copy(before)).size_usd += trade.size_usd


def _add_pending(book: Book, entry: Entry, amount_usd: float) -> None:
    if pending := book.orders.get(entry.id):
        pending.amount_usd += amount_usd
    else:
        pending = book.orders[entry.id] = copy(entry)
        pending.amount_usd = amount_usd
