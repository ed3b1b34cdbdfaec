"""A runner's state: its saved ledger, what it knows only while it runs, and the changes that several parts make."""

from collections import OrderedDict, deque
from decimal import Decimal
from typing import get_args

from msgspec import Struct

from livebot.book.book import entries_ended_with
from livebot.book.commands import Level
from livebot.book.notices import RejectedOrder
from livebot.live.core.effects import Effects
from livebot.live.core.ledger import CloseRequest, DesiredEntry, Ledger, LivePosition, PendingCallback
from livebot.live.core.orders import Backoff, Order, OrderState, Role
from livebot.live.core.price import LastPrice
from livebot.live.core.stop_facts import StopFacts
from livebot.live.core.stop_room import StopRoom
from livebot.risk.admission import RETIRED, EntryGate
from livebot.risk.limits import freshness_ms
from livebot.strategy.calls import OrderRejected
from ports.execution import Fill, VenueTraits
from ports.market import bar_open
from ports.rules import MarketRules

# A stop found on the exchange may belong to fills or a level that are yet to be found.
ADOPTED_STOP_GRACE = 30.0
SETTINGS_UNREAD = "the account's settings have not been read"
_FINISHED_IDS_KEPT = 256
_EXITS_KEPT = 32
_ABSENT_KEPT_SECONDS = 600.0
_READ_LAG_SECONDS = 5.0
_MARK_MARGIN = Decimal("0.95")  # the venue values an order at a mark price that the bot does not follow


class UnmatchedFill(Struct):
    """A fill that is not booked until it is known whose order made it."""

    fill: Fill
    since: float
    found_late: bool
    looked_at: float = 0.0
    awaits_reading: bool = False
    in_history: bool = False


class BookedExit(Struct):
    """What one of the bot's exit fills was taken to close. An earlier fill that is booked later may have done so."""

    fill: Fill
    opened_at: int
    quantity: Decimal


class RunnerState:
    """It does no I/O and reads no clock: the runner sets `now`, `market_time` and `rules` before each event."""

    def __init__(
        self, ledger: Ledger, gate: EntryGate, traits: VenueTraits, facts: StopFacts, rules: MarketRules, bar_ms: int
    ) -> None:
        self.ledger = ledger
        self.gate = gate
        self.traits, self.facts = traits, facts
        self.take_rules(rules)
        self.bar_ms = bar_ms
        self.freshness_ms = freshness_ms(bar_ms)
        # How long an order must stay out of sight before that says anything.
        self.patience = traits.receive_window + _READ_LAG_SECONDS + 5

        self.reconciled = False  # nothing is planned until the exchange has been read
        self.now = 0.0
        self.market_time = 0
        self.last_price = LastPrice(ledger, bar_ms)
        self.settings_fault: str | None = SETTINGS_UNREAD
        self.retired = False
        self.asked_at = 0  # the open time of the bar on which the strategy last gave a command
        self.effects = Effects()
        self.backoff: dict[Role, Backoff] = {role: Backoff() for role in get_args(Role)}
        self.move_backoff = Backoff()  # apart from first stops, which must not wait for a move that fails
        self.finished: OrderedDict[str, None] = OrderedDict()  # so that a late report is not taken for a new order
        self.unmatched_fills: dict[str, UnmatchedFill] = {}  # by trade id
        self.booked_exits: deque[BookedExit] = deque(maxlen=_EXITS_KEPT)
        self.key_is_refused = False  # for reads too, which is an outage rather than a refusal
        self.strays_until: float | None = None  # until then, an exit of the last process may yet show up
        self.fills_booked = 0
        self.liquidation_read: tuple[int, float | None] = -1, None  # `fills_booked` then, and the venue's price
        self.is_stale = False  # the saved state is older than what the bot has done
        self.fills_searched = ledger.fills_from is None  # since the start, which would have shown a stale state
        self.entry_refusals: list[tuple[float, str]] = []  # when and why, since the venue last took one
        self.stop_refusal = ""  # the venue's words, until a stop is accepted
        # Things that venues leave undocumented, learnt from their refusals.
        self.exits_need_minimum = False  # an exit must be worth as much as an entry
        self.stop_room = StopRoom()
        self.ahead_refused_until = {True: 0.0, False: 0.0}  # for a stop larger than the position, by whether flat
        self.nothing_to_reduce = False  # the venue has refused a close for want of a position

    @property
    def price(self) -> float | None:
        """The last price, if it is fresh enough to send an entry on."""
        last = self.last_price
        return last.value if self.market_time <= last.time + self.freshness_ms else None

    @property
    def settings_wait(self) -> str | None:
        """Unread settings block nothing until there is an entry, which has them read at once."""
        fault = self.settings_fault
        return None if fault == SETTINGS_UNREAD and not self.ledger.desired_entries else fault

    @property
    def retirement(self) -> str | None:
        return RETIRED if self.retired else None

    @property
    def why_no_stop_ahead(self) -> str | None:
        flat = not self.ledger.size
        if self.now < self.ahead_refused_until[flat] or self.stop_room.stops_clash:
            return "the venue takes no stop " + ("without a position" if flat else "for more than the position")
        return None

    def take_rules(self, rules: MarketRules) -> None:
        self.rules = rules
        for desired in self.ledger.desired_entries.values():
            if not desired.at_market and desired.price % rules.tick_at(desired.price):
                desired.price = rules.round_price(desired.entry.price)
            if desired.left:
                desired.left = desired.left_at(desired.price, rules)

    def bar_time(self, time: int) -> int:
        return bar_open(time, self.bar_ms)

    def bar_that_asked(self, asked_at: int, time: int) -> int:
        """As in a backtest, a market order is dated on the bar that asked for it, unless it filled over a bar later."""
        return max(asked_at, self.bar_time(time) - self.bar_ms)

    def traded_at_once(self, asked_at: int | None, time: int) -> bool:
        """Whether a limit order that was through the market filled soon enough to be dated as a market order is."""
        return asked_at is not None and time < asked_at + 2 * self.bar_ms

    def backoff_for(self, order: Order) -> Backoff:
        return self.move_backoff if order.is_move else self.backoff[order.role]

    def trigger_for(self, level: float) -> Decimal:
        """The nearest price to an exit's level that the venue takes."""
        rules = self.rules
        price = rules.round_price(level)
        if price < rules.min_price:
            return rules.min_price
        return rules.max_price if rules.max_price and price > rules.max_price else price

    def note_unrecorded(self, role: Role, time: int) -> None:
        """Entries and closes are saved before they are sent, so a new one that the ledger lacks shows it to be old."""
        self.effects.found_stale |= role in ("entry", "close") and time > self.ledger.forgotten_until

    def exit_pieces(self, quantity: Decimal, price: Decimal) -> list[Decimal]:
        """Split an exit under the cap. One under the minimum is padded, and the venue cuts it to the position."""
        if rest := quantity % self.rules.step:  # the step has grown since it filled
            quantity += self.rules.step - rest
        if not self.exits_need_minimum:
            return self.rules.split(quantity, limit=False)
        least = self.least_exit(price)
        return self.rules.split(max(quantity, least), limit=False, least=least)

    def least_exit(self, price: Decimal) -> Decimal:
        return self.rules.smallest(price * _MARK_MARGIN)

    def stop_of(self, position: LivePosition) -> Level | None:
        return self.gate.limits.stop_in_force(position.side, position.entry_price, position.stop or position.cover)

    def exit_at_level(self, position: LivePosition, role: Role) -> CloseRequest:
        """The exit reason that a position gets from its stop or its take-profit."""
        if role == "take_profit":
            return CloseRequest((position.take_profit and position.take_profit.reason) or "take_profit")
        stop = self.stop_of(position)
        return CloseRequest((stop and stop.reason) or "stop_loss", as_stop=True)

    def reject(self, desired: DesiredEntry, reason: str, time: int, *, queue_callback: bool = True) -> None:
        """Take an entry out of the book against the strategy's will."""
        desired.wanted = False
        entry = desired.entry
        order = RejectedOrder(entry.id, entry.type, entry.side, entry.price, desired.unspent_usd, reason)
        self.effects.event(order.event_type, time, id=entry.id, price=entry.price, reason=reason)
        if queue_callback:
            self.ledger.queue_callback(PendingCallback(time, OrderRejected(order)))

    def halt(self, reason: str) -> None:
        """Refuse entries until the operator resumes, and take back those that there are."""
        self.ledger.halt, self.ledger.finishing = reason, None
        self.reject_entries(reason)

    def reject_entries(self, reason: str) -> None:
        for desired in self.ledger.desired_entries.values():
            if desired.wanted:
                self.reject(desired, reason, self.market_time)

    def end(self, position: LivePosition, how: CloseRequest) -> None:
        """Have a whole position closed at market."""
        if not position.ending:
            position.ending = how
            if not position.foreign:
                self.position_ended(position.id)

    def position_ended(self, position_id: str) -> None:
        """Cancel the rest of its entry and, if it was the last position, the rest of the ladder."""
        for desired in entries_ended_with(position_id, self.ledger.desired_entries, self.ledger.open_positions()):
            desired.wanted = False

    def tidy(self) -> None:
        """Drop finished orders, and the entries and positions that can no longer fill."""
        ledger = self.ledger
        served: set[str] = set()
        filling: set[str] = set()
        for client_id, order in list(ledger.orders.items()):
            if self._is_over(order):
                del ledger.orders[client_id]
                if order.role in ("entry", "close"):
                    ledger.forgotten_until = max(ledger.forgotten_until, self.market_time)
                if order.state is OrderState.DONE:
                    self.finished[client_id] = None
                if len(self.finished) > _FINISHED_IDS_KEPT:
                    self.finished.popitem(last=False)
            elif order.role == "entry":
                served.add(order.serves[0])
                if order.state is not OrderState.ABSENT:
                    filling.add(order.serves[0])
        for position_id, desired in list(ledger.desired_entries.items()):
            if desired.wanted:
                filling.add(position_id)
            elif position_id not in served:
                del ledger.desired_entries[position_id]
        for position in list(ledger.positions.values()):
            if not position.quantity and position.id not in filling:
                del ledger.positions[position.id]
        if ledger.finishing and not ledger.open_positions():
            self.halt(ledger.finishing)
        self._tidy_exit_orders()

    def _tidy_exit_orders(self) -> None:
        ledger = self.ledger
        for exit_id, desired in list(ledger.exit_orders.items()):
            positions = map(ledger.positions.get, desired.order.position_ids)
            desired.wanted &= desired.left > 0 and any(held and not held.ending for held in positions)
            if not desired.wanted and all(order.exit_id != exit_id for order in ledger.orders.values()):
                del ledger.exit_orders[exit_id]

    def _is_over(self, order: Order) -> bool:
        if order.state is OrderState.ABSENT:  # an entry's terms are kept a while, in case the proof was wrong
            return order.role != "entry" or self.now > order.since + _ABSENT_KEPT_SECONDS
        return order.state is OrderState.DONE and not order.unbooked
