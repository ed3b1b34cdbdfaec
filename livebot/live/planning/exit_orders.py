"""Plans the strategy's exit orders: reduce-only limits that fill as maker, and never stand in a stop's way.

Together they rest for no more than is held, nearest first. Where a venue might let them block a stop, they are watched
instead: each waits in the bot, and is sent when its price trades.
"""

from decimal import Decimal

from livebot.book.book import stop_is_crossed
from livebot.live.core.coverage import bare_positions
from livebot.live.core.ledger import DesiredExit
from livebot.live.core.orders import Order
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import Place, Plan
from ports.rules import ZERO

_MAY_BLOCK = "it could block a stop for part of the position, and the drill has not shown otherwise"


class ExitOrderPlanner:
    def __init__(self, state: RunnerState, plan: Plan) -> None:
        self.state, self.plan, self.retry = state, plan, state.backoff["limit_exit"]
        may_block = state.facts.limit_exits_may_block(state.traits) and self._has_stop_for_part()
        self.why_watched = _MAY_BLOCK if may_block else None
        self.free = {held.id: held.quantity - held.closing for held in state.ledger.own_positions()}
        self.orders: dict[str | None, list[Order]] = {}
        for order in state.ledger.orders.values():
            if order.role == "limit_exit" and (order.working or order.unbooked):
                self.orders.setdefault(order.exit_id, []).append(order)
        self.outdated: list[Order] = []
        self.due: list[Place] = []
        bare = any(state.stop_of(state.ledger.positions[i]) for i in bare_positions(state.ledger))
        block_a_move = state.stop_room.refusals > 0 and plan.wants_cover
        self.stop_is_refused = block_a_move or (bare and state.now < state.backoff["stop"].until)
        self.must_wait = bare or block_a_move or plan.narrowed

    def plan_all(self) -> list[Order]:
        """Returns the orders that are to go."""
        for desired in sorted(
            (each for each in self.state.ledger.exit_orders.values() if each.wanted), key=_fill_order
        ):
            self._plan(desired, self._share_of(desired), self.orders.pop(desired.order.id, []))
        for orders in self.orders.values():
            self._cancel(orders)
        if not self.outdated:  # old and new together could close a neighbour
            self.plan.requests += self.due
        return self.outdated

    def _has_stop_for_part(self) -> bool:
        """A stop for the whole position goes ahead of any limit order. A smaller one may not."""
        state, ledger, ahead = self.state, self.state.ledger, self.plan.cover.stops.values()
        stops = [state.stop_of(held) for held in ledger.open_positions() if held.quantity] + [a.level for a in ahead]
        triggers = {stop and state.trigger_for(stop.price) for stop in stops}
        is_split = ledger.size + sum(each.quantity for each in ahead) > state.rules.max_market_quantity
        return any(triggers) and (len(triggers) > 1 or is_split or ledger.has_foreign)

    def _share_of(self, desired: DesiredExit) -> Decimal:
        """As much of it as nearer orders and closes leave to its positions."""
        total = ZERO
        for position_id in desired.order.position_ids:
            if share := min(desired.left - total, self.free.get(position_id, ZERO)):
                self.free[position_id] -= share
                total += share
        return self.state.rules.round_quantity(total)

    def _plan(self, desired: DesiredExit, quantity: Decimal, orders: list[Order]) -> None:
        state, plan, watched = self.state, self.plan, self.why_watched
        sent = sum((order.outstanding for order in orders), ZERO)
        fits = sent <= quantity and all(o.request.price == desired.price and not o.withdrawn for o in orders)
        if watched and desired.order.post_only:
            plan.dropped_exits.append((desired, f"it is post-only, so it cannot wait in the bot, and {watched}"))
        elif not fits or ((watched or self.stop_is_refused) and not all(order.trades_at_once for order in orders)):
            self._cancel(orders)
        elif quantity - sent >= max(state.rules.min_quantity, state.rules.step) and not self.must_wait:
            if watched:
                plan.held[desired.order.id] = watched
                plan.watch_price(float(desired.price), below=desired.order.side == "short")
            if state.now < self.retry.until:
                plan.wake(self.retry.until)
            elif not watched or _is_reached(desired, state.price):
                self._place(desired, quantity - sent, immediate=watched is not None)

    def _place(self, desired: DesiredExit, quantity: Decimal, *, immediate: bool) -> None:
        order = desired.order
        for piece in self.state.rules.split(quantity, limit=True):
            place = Place("limit_exit", "limit", order.side, piece, desired.price, order.position_ids, order.post_only)
            place.immediate, place.exit_id = immediate, order.id
            self.due.append(place)

    def _cancel(self, orders: list[Order]) -> None:
        self.outdated += orders
        for order in orders:
            self.plan.cancel(order, self.state.now)


def _fill_order(desired: DesiredExit) -> Decimal:
    return desired.price if desired.order.side == "long" else -desired.price


def _is_reached(desired: DesiredExit, price: float | None) -> bool:
    level = float(desired.price)
    return price is not None and (price == level or not stop_is_crossed(desired.order.side, level, price))
