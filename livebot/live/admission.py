"""Whether an entry may be sent. It is judged when the strategy asks for it, and again if it has had to wait."""

from livebot.live.core import Core
from livebot.live.ledger import Wish
from ports.execution import Side

STALE_STATE = "the bot's state was restored from an older copy, so this may have been sent before"


def refusal(core: Core, wish: Wish, price: float | None) -> str | None:
    """Why the risk limits or the venue's filters refuse it. It may be in the ledger already."""
    ledger, entry = core.ledger, wish.entry
    if wish.replayed and core.state_is_stale:
        return STALE_STATE
    sides: set[Side] = {lot.side for lot in ledger.open_lots()}
    sides.update(other.side for other in ledger.wishes.values() if other.wanted)
    counted = wish.position_id in ledger.wishes
    return core.gate.refusal(entry, price, ledger.wanted_usd(), sides, counted=counted) or _filtered(core, wish, price)


def _filtered(core: Core, wish: Wish, price: float | None) -> str | None:
    """An entry whose stop the venue would refuse could only be closed again at once."""
    rules, entry = core.rules, wish.entry
    stop = core.gate.limits.stop_in_force(wish.side, entry.price, entry.stop)
    prices = {
        "price": None if wish.at_market else entry.price,
        "stop": stop.price if stop else None,
        "take-profit": entry.take_profit.price if entry.take_profit else None,
    }
    for name, level in prices.items():
        if level is not None and (reason := rules.price_refusal(rules.round_price(level))):
            return f"its {name} {reason}"
    if entry.type == "limit" and price and (reason := rules.band_refusal(wish.price, price, buy=entry.side == "buy")):
        return f"its price {reason}"
    return None
