"""The stop goes first: at which level each entry is covered, and which entries cannot be covered before they fill.

A buy rests at 99, behind a stop at 95 that is sized for it. The price cannot reach 95 without filling all of the buy,
so the stop fires only once it has something to close. The fill then needs no request, and no running bot.

That fails for a stop entry, for a stop at or above its entry, and on a venue that takes no stop ahead of a position.
Such an entry is *held*: it waits in the bot, and is sent when its price trades.

A venue may also remove stops when the position closes. Until the account has shown that it does not, the *narrow rule*
applies: no exit of the bot's may rest where it could empty the position while a rung is still on the book.
"""

from livebot.book.book import stop_is_crossed
from livebot.book.commands import Level
from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.orders import Order
from livebot.live.core.state import RunnerState

_UNPROVED = "the account has not shown that it keeps stops when a position closes"


class StopFirst:
    def __init__(self, state: RunnerState) -> None:
        self._state, self._limits = state, state.gate.limits
        self.levels = self._levels() if state.traits.needs_stop_first and self._has_stops() else {}
        self.is_narrow = not state.facts.stops_are_kept(state.traits) and not self._limits.allow_bare_entries
        self._tightest = self._tightest_stop() if self.is_narrow and self.levels else None

    def obstacle(self, desired: DesiredEntry, *, at_once: bool) -> str | None:
        """Why its stop cannot rest before it fills. An entry that is sent `at_once` never rests itself."""
        state, level = self._state, self.levels[desired.position_id].price
        if refusal := desired.uncoverable or state.why_no_stop_ahead:
            return refusal
        if at_once:
            crossed = state.price is not None and stop_is_crossed(desired.side, level, state.price)
            return "the price is past its stop" if crossed else None
        if desired.entry.type == "stop":
            return "the stop of a stop entry could fire before it"
        if not self._is_behind(desired, level):
            return "the price would reach its stop first"
        if self.is_narrow and state.ledger.exit_orders:
            return f"an exit order could close the position first, and {_UNPROVED}"
        if self._tightest is not None and not self._is_behind(desired, self._tightest):
            return f"another stop could close the position first, and {_UNPROVED}"
        return None

    def why_held(self, desired: DesiredEntry) -> str | None:
        if desired.at_market or self._limits.allow_bare_entries or desired.position_id not in self.levels:
            return None
        return self.obstacle(desired, at_once=False)

    def an_exit_is_ahead_of(self, rung: DesiredEntry) -> bool:
        """Under the narrow rule, a rung also waits for exits that are no longer wanted, but are not gone yet."""
        return self.is_narrow and any(
            order.role in ("take_profit", "limit_exit")
            or (order.role == "stop" and order.working and self._fires_before(order, rung))
            for order in self._state.ledger.orders.values()
        )

    def _fires_before(self, stop: Order, rung: DesiredEntry) -> bool:
        side, trigger = stop.request.position_side, stop.request.price
        return side == rung.side and trigger is not None and stop_is_crossed(side, float(trigger), float(rung.price))

    def _is_behind(self, desired: DesiredEntry, stop: float) -> bool:
        return not stop_is_crossed(desired.side, float(self._state.trigger_for(stop)), float(desired.price))

    def _has_stops(self) -> bool:
        ledger = self._state.ledger
        if ledger.positions or self._limits.emergency_stop_pct is not None:
            return True
        return any(desired.entry.stop or desired.cover for desired in ledger.desired_entries.values())

    def _levels(self) -> dict[str, Level]:
        """The entry's own, or else the one that its position would inherit, or else the emergency stop."""
        state, levels = self._state, {}
        guarded = (held for held in state.ledger.open_positions() if held.stop)
        latest = max(guarded, key=lambda held: held.stop_rank, default=None)
        inherited = latest.stop if latest else None
        for desired in sorted(state.ledger.desired_entries.values(), key=_fill_order):
            entry, position = desired.entry, state.ledger.positions.get(desired.position_id)
            own = position.stop if position else entry.stop
            shared = inherited if inherited and self._is_behind(desired, inherited.price) else None
            if position and position.quantity:
                level = state.stop_of(position)
            else:
                level = self._limits.stop_in_force(desired.side, float(desired.price), own or shared)
            if level := level or desired.cover:  # an entry that was covered once stays so
                levels[desired.position_id] = level
            if own and desired.wanted and entry.type != "stop" and not (position and position.quantity):
                inherited = own  # it fills before those that follow
        return levels

    def _tightest_stop(self) -> float | None:
        """The first stop that the price would meet, of those that rest or may come to."""
        state = self._state
        stops = [(held.side, level.price) for held in state.ledger.own_positions() if (level := state.stop_of(held))]
        for desired in state.ledger.desired_entries.values():
            level = self.levels.get(desired.position_id)
            if level and desired.wanted and desired.entry.type == "limit" and self._is_behind(desired, level.price):
                stops.append((desired.side, level.price))
        return max(stops, key=lambda stop: stop[1] if stop[0] == "long" else -stop[1])[1] if stops else None


def _fill_order(desired: DesiredEntry) -> tuple[bool, float]:
    return not desired.at_market, float(-desired.price if desired.side == "long" else desired.price)
