"""Whether an entry may be sent. It is judged when the strategy asks for it, and again if it has had to wait."""

from collections.abc import Iterable

from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.state import RunnerState
from ports.execution import Side

Refusal = tuple[DesiredEntry, str]

STALE_STATE = "the bot's state was restored from an older copy, so this may have been sent before"


def first_refused(state: RunnerState, entries: Iterable[DesiredEntry], price: float | None) -> Refusal | None:
    """The first that the risk limits or the venue's filters refuse, and why. They may be in the ledger already."""
    ledger, gate = state.ledger, state.gate
    sides: set[Side] = {position.side for position in ledger.open_positions()}
    held_sides = set(sides)
    sides.update(other.side for other in ledger.desired_entries.values() if other.wanted)
    held_usd = ledger.wanted_usd()
    for desired in entries:
        if ledger.finishing and desired.side not in held_sides:
            return desired, ledger.finishing
        entry, counted = desired.entry, desired.position_id in ledger.desired_entries
        reason = STALE_STATE if desired.replayed and state.is_stale else None
        reason = reason or gate.refusal(entry, price, held_usd, sides, counted=counted)
        if reason := reason or gate.price_refusal(entry, state.rules, price, at_market=desired.at_market):
            return desired, reason
    return None
