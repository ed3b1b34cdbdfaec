"""Free margin and the liquidation price, as the venue last gave them, carried forward over what has happened since."""

from msgspec import Struct

from livebot.live.core.ledger import Ledger
from livebot.risk.exposure import AccountExposure
from livebot.risk.margin import Leg, MarginRules, liquidation_price


class MarginReading(Struct, frozen=True):
    """A margin pool's free margin, and the bot's own figures when it was read."""

    available: float
    balance: float
    unrealised: float
    used: float

    def free(self, balance: float, exposure: AccountExposure, *, isolated: bool) -> float:
        gained = balance - self.balance + (0.0 if isolated else exposure.unrealised - self.unrealised)
        return max(self.available + gained - (exposure.margin - self.used), 0.0)


def estimated_liquidation(ledger: Ledger, leverage: float | None, collateral: float, *, isolated: bool) -> float | None:
    """For the seconds between a fill and the venue's next figure. It goes by the fallback maintenance rate."""
    quantity = cost = 0.0
    for position in ledger.positions.values():
        quantity += (signed := float(position.signed))
        cost += signed * position.entry_price
    leg = Leg(ledger.symbol, MarginRules((), leverage, isolated=isolated), quantity, cost, 0.0)
    return liquidation_price(leg, collateral, ())
