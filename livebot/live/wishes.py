"""A strategy's commands become wishes in the ledger. Entries are judged one by one; the rest always apply."""

from collections.abc import Iterable

from msgspec import Struct

from livebot.book.book import entry_of, position_id_of
from livebot.book.commands import (
    CancelOrder,
    ClosePosition,
    Command,
    EmitEvent,
    NewEntry,
    OpenPosition,
    PlaceOrder,
    RepriceOrder,
)
from livebot.live import admission
from livebot.live.core import Core
from livebot.live.ledger import Exit, Ledger, Lot, Wish
from ports.records import Event
from ports.rules import ZERO, exact

MAX_ENTRIES = 1_000


class Moment(Struct, frozen=True, gc=False):
    """The circumstances of a strategy call."""

    time: int
    bar_time: int
    bar_index: int
    price: float | None
    catching_up: bool = False
    refusal: str | None = None  # why no entry is taken
    tell_refusals: bool = True
    replayed: bool = False  # it is about something that happened before this start


def apply_commands(core: Core, commands: Iterable[Command], moment: Moment) -> None:
    ledger, core.asked_at = core.ledger, moment.bar_time
    for command in commands:
        match command:
            case OpenPosition() | PlaceOrder():
                _add_entry(core, command, moment)
            case CancelOrder():
                if wish := _pending(ledger, command.order_id):
                    wish.wanted = False
            case RepriceOrder():
                if wish := _pending(ledger, command.order_id):
                    _reprice(core, wish, command.price, moment)
            case ClosePosition():
                if lot := _open(ledger, command.position_id):
                    _close(core, lot, command, moment)
            case EmitEvent():
                core.effects.events.append(Event(command.type, moment.bar_time, command.data))
            case _:
                if lot := _open(ledger, command.position_id):
                    lot.amend(command, ledger.open_lots())


def _pending(ledger: Ledger, order_id: str) -> Wish | None:
    wish = ledger.wishes.get(position_id_of(order_id))
    return wish if wish and wish.wanted and wish.entry.type != "market" else None


def _open(ledger: Ledger, position_id: str) -> Lot | None:
    lot = ledger.lots.get(position_id)
    return lot if lot and not lot.foreign and not lot.ending else None


def _add_entry(core: Core, command: NewEntry, moment: Moment) -> None:
    ledger = core.ledger
    entry = entry_of(command, moment.price or 1.0, moment.bar_index)  # without a price, a market entry is refused
    number = entry.id[1:]
    if entry.id[0] != "o" or not number.isdigit() or int(number) <= ledger.last_id:
        return  # no TradingEnv makes such an id, and it could name an entry that exists
    ledger.last_id = int(number)
    market = entry.type == "market"
    price = exact(entry.price) if market else core.rules.round_price(entry.price)
    left = core.rules.quantity_for(entry.amount_usd, price)
    wish = Wish(
        entry, price, left, _fresh_until(core, moment), moment.bar_time, at_market=market, replayed=moment.replayed
    )
    if reason := moment.refusal or _refusal(core, wish, moment):
        core.reject(wish, reason, moment.time, tell=moment.tell_refusals)
        return
    ledger.wishes[wish.position_id] = wish
    if market:
        lot = Lot(wish.position_id, wish.side, entry.price, 0.0, moment.bar_time, entry.price)
        ledger.add_lot(lot, entry)


def _refusal(core: Core, wish: Wish, moment: Moment) -> str | None:
    ledger, rules, entry = core.ledger, core.rules, wish.entry
    if wish.at_market and (moment.catching_up or moment.price is None):
        return "the signal is stale"
    if rules.closed_because:
        return rules.closed_because
    if len(ledger.wishes) >= MAX_ENTRIES:
        return f"a runner holds {MAX_ENTRIES} entries at most"
    if any(lot.foreign for lot in ledger.lots.values()):
        return "the exchange holds a position that the bot did not open"
    if reason := admission.refusal(core, wish, moment.price):
        return reason
    if reason := rules.size_refusal(wish.left, wish.price):
        return f"{entry.amount_usd:g} USD is {reason}"
    return None


def _fresh_until(core: Core, moment: Moment) -> int:
    return 0 if moment.catching_up else core.market_time + core.freshness_ms


def _reprice(core: Core, wish: Wish, price: float, moment: Moment) -> None:
    if reason := core.gate.too_far(price, moment.price):
        core.effects.event("reprice_rejected", moment.time, id=wish.entry.id, price=price, reason=reason)
        return
    wish.entry.price = price
    if (rounded := core.rules.round_price(price)) != wish.price:
        wish.price, wish.left = rounded, wish.left_at(rounded, core.rules)
        wish.waited = True  # so that its new price is judged
        wish.at_market = False  # a stop entry that was crossed at its old price
        wish.fresh_until, wish.asked_at = _fresh_until(core, moment), moment.bar_time


def _close(core: Core, lot: Lot, command: ClosePosition, moment: Moment) -> None:
    how = Exit(command.reason, moment.bar_time)
    held = core.ledger.expected(lot) - lot.trim
    part = core.rules.round_quantity(held * exact(command.fraction))
    if command.fraction == 1 or part >= held:
        core.end(lot, how)
    elif moment.replayed and core.state_is_stale:
        core.effects.event("close_rejected", moment.time, id=lot.id, reason=admission.STALE_STATE)
    elif part >= core.rules.min_quantity and part > ZERO:
        lot.trim, lot.trimming = lot.trim + part, how
    else:
        reason = "the part is under the venue's smallest quantity"
        core.effects.event("close_rejected", moment.time, id=lot.id, reason=reason)
