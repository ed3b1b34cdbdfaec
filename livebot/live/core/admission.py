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
    sides.update(other.side for other in ledger.desired_entries.values() if other.wanted)
    counted = desired.position_id in ledger.desired_entries
    return state.gate.refusal(entry, price, ledger.wanted_usd(), sides, counted=counted) or _filtered(
        state, desired, price
    )


def _filtered(state: RunnerState, desired: DesiredEntry, price: float | None) -> str | None:
    """An entry whose stop the venue would refuse could only be closed again at once."""
    rules, entry = state.rules, desired.entry
    stop = state.gate.limits.stop_in_force(desired.side, entry.price, entry.stop)
    prices = {
        "price": None if desired.at_market else entry.price,
        "stop": stop.price if stop else None,
        "take-profit": entry.take_profit.price if entry.take_profit else None,
    }
    for name, level in prices.items():
        if level is not None and (reason := rules.price_refusal(rules.round_price(level))):
            return f"its {name} {reason}"
    if (
        entry.type == "limit"
        and price
        and (reason := rules.band_refusal(desired.price, price, buy=entry.side == "buy"))
    ):
        return f"its price {reason}"
    return None
