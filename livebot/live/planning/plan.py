"""What the planner is told, and what it answers."""

from decimal import Decimal
from math import inf

from msgspec import Struct, field

from livebot.book.commands import Level
from livebot.live.core.ledger import DesiredEntry, DesiredExit, LivePosition
from livebot.live.core.orders import Order, Role
from ports.execution import OrderKind, Side


class SlotRoom(Struct, frozen=True, gc=False):
    """How many of the venue's conditional orders one runner may have."""

    stops: int = 0  # for its stops and entries, if other runners' take-profits give way
    entries: int = 0  # the same, as far as new entries may fill it
    others_take_profits: int = 0
    moves: int = 0  # for the same, while old stops rest beside the new ones


class SlotClaim(Struct, gc=False):
    stops: int = 0  # wanted now, or reserved for entries
    take_profits: int = 0
    replaced: int = 0  # further stops, which are on their way out
    wants_more: bool = False
    wants_move: bool = False


class PlanInputs(Struct, gc=False):
    """Facts from outside the runner's state that the planner needs, such as free stop slots."""

    entries_wait: str | None = None  # why no entry may go out now
    catching_up: bool = False  # bars wait for the strategy
    withdraw_entries: bool = False  # take them off the exchange, though they stay wanted
    hold_exits: bool = False  # leave stops and take-profits where they are, if they cover the size
    keep_leftovers: bool = False  # the exchange shows more than the fills explain
    position_agrees: bool = True
    slots: SlotRoom = SlotRoom()
    resting_rungs: int | None = None


class StopAhead(Struct, frozen=True, gc=False):
    side: Side
    level: Level
    quantity: Decimal  # that the entry may still fill


class EntryCover(Struct):
    """What the entries need of the stops, by position id."""

    stops: dict[str, StopAhead] = field(default_factory=dict)  # for those that are sent or due
    may_fill: dict[str, Decimal] = field(default_factory=dict)  # what is on the exchange, and relies on a stop
    rungs_rest: bool = False  # one of these is, or is about to be, a resting order


class Place(Struct):
    role: Role
    kind: OrderKind
    side: Side
    quantity: Decimal
    price: Decimal | None
    serves: tuple[str, ...]
    post_only: bool = False
    immediate: bool = False
    is_move: bool = False
    is_ahead: bool = False
    exit_id: str | None = None


class Amend(Struct, frozen=True):
    order: Order
    quantity: Decimal
    price: Decimal
    serves: tuple[str, ...]
    is_move: bool = False
    is_ahead: bool = False


class Cancel(Struct, frozen=True):
    order: Order


class Plan(Struct):
    requests: list[Place | Amend | Cancel] = field(default_factory=list)
    reassigned: list[tuple[Order, tuple[str, ...]]] = field(default_factory=list)  # exits, with whom they now serve
    hit: list[tuple[LivePosition, Role]] = field(default_factory=list)  # watched levels that the price has passed
    dropped: list[tuple[DesiredEntry, str]] = field(default_factory=list)
    dropped_exits: list[tuple[DesiredExit, str]] = field(default_factory=list)
    triggered: list[DesiredEntry] = field(default_factory=list)  # held stop entries whose price has traded
    held: dict[str, str] = field(default_factory=dict)  # why an entry or exit order waits in the bot, by its id
    recalled: set[Order] = field(default_factory=set)  # entry orders that are to go, or not to leave
    cover: EntryCover = field(default_factory=EntryCover)
    queued: list[DesiredEntry] = field(default_factory=list)  # they wait for a slot or for a nearer rung
    entries_wait: str | None = None
    watched: list[tuple[LivePosition, Role]] = field(default_factory=list)  # levels for which no order can rest
    unsent: list[DesiredEntry] = field(default_factory=list)  # those, and all that wait for another reason
    wants_cover: bool = False  # a stop is not confirmed
    has_spare_stops: bool = False  # stops rest beyond those that are wanted
    narrowed: bool = False  # take-profits are watched because of the narrow rule
    opens_gap: bool = False  # a stop is cancelled before its replacement rests
    slots: SlotClaim = field(default_factory=SlotClaim)
    wake_at: float | None = None
    wake_below: float = -inf  # a price at or beyond either calls for a new plan
    wake_above: float = inf

    def watch_price(self, price: float, *, below: bool) -> None:
        if below:
            self.wake_below = max(self.wake_below, price)
        else:
            self.wake_above = min(self.wake_above, price)

    def wake(self, when: float) -> None:
        self.wake_at = when if self.wake_at is None else min(self.wake_at, when)

    def wait(self, why: str) -> None:
        self.entries_wait = self.entries_wait or why

    def cancel(self, order: Order, now: float) -> None:
        """Cancel it now if it can be, or else when its back-off or the request in flight ends."""
        if order.may_change(now) and Cancel(order) not in self.requests:
            self.requests.append(Cancel(order))
        elif order.retry and order.retry.until > now:
            self.wake(order.retry.until)
