"""The book that a strategy is shown: its own wishes, and only those fills of which it has heard."""

from copy import copy

from livebot.book.book import Book, Entry
from livebot.live.ledger import Ledger, Notice
from livebot.strategy.calls import OrderFilled, PositionClosed

_DUST = 1e-9


def book_for(ledger: Ledger, hearing: Notice | None) -> Book:
    """The book at the time of the call. Fills are booked at once, so those that the strategy hears later are undone."""
    book = Book(last_id=ledger.last_id)
    for lot in ledger.open_lots():
        holding = lot.holding()
        holding.size_usd = float(ledger.expected(lot) - lot.trim) * lot.entry_price
        if holding.size_usd > 0:
            book.positions[lot.id] = holding
    for wish in ledger.wishes.values():
        if wish.wanted and wish.entry.type != "market":
            _add_pending(book, wish.entry, wish.unspent_usd)
    # What one fill or one instant did shows all at once, as in a backtest.
    unheard = [notice for notice in ledger.notices if not hearing or notice.time > hearing.time]
    if unheard:
        for notice in reversed(unheard):
            _undo(book, notice)
        book.positions = dict(sorted(book.positions.items(), key=lambda item: item[1].entry_time))
        book.orders = dict(sorted(book.orders.items(), key=lambda item: (len(item[0]), item[0])))
    return book


def _undo(book: Book, notice: Notice) -> None:
    match notice:
        case Notice(happening=OrderFilled(order=fill), entry=entry) if fill.type != "market":
            if holding := book.positions.get(fill.position_id):
                quantity = holding.size_usd / holding.entry_price - fill.amount_usd / fill.price
                holding.size_usd -= fill.amount_usd
                if holding.size_usd > fill.amount_usd * _DUST and quantity > 0:
                    holding.entry_price = holding.size_usd / quantity
                else:
                    del book.positions[holding.id]
            if entry:
                _add_pending(book, entry, fill.amount_usd)
        case Notice(happening=PositionClosed(trade=trade), holding=before) if before:
            book.positions.setdefault(before.id, copy(before)).size_usd += trade.size_usd


def _add_pending(book: Book, entry: Entry, amount_usd: float) -> None:
    if pending := book.orders.get(entry.id):
        pending.amount_usd += amount_usd
    else:
        pending = book.orders[entry.id] = copy(entry)
        pending.amount_usd = amount_usd
