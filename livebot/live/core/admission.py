"""Whether an entry may be sent. It is judged when the strategy asks for it, and again if it has had to wait."""

from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.state import RunnerState
from ports.execution import Side

STALE_STATE = "the bot's state was restored from an older copy, so this may have been sent before"


def refusal(state: RunnerState, desired: DesiredEntry, price: float | None) -> str | None:
    """Why the risk limits or the venue's filters refuse it. It may be in the ledger already."""
    ledger, entry = state.ledger, desired.entry
    if desired.replayed and state.is_stale:
        return STALE_STATE
    sides: set[Side] = {position.side for position in ledger.open_positions()}
    if ledger.finishing and desired.side not in sides:
        return ledger.finishing
    sides.update(other.side for other in ledger.desired_entries.values() if other.wanted)
    counted = desired.position_id in ledger.desired_entries
    reason = state.gate.refusal(entry, price, ledger.wanted_usd(), sides, counted=counted)
    return reason or state.gate.price_refusal(entry, state.rules, price, at_market=desired.at_market)
