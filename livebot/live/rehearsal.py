"""Takes a made-up entry through the core while the strategy has a bar, so that a real one finds the CPU's caches warm.

After an idle spell that code is several times slower, and the wait for the strategy would be spent idle too.
"""

from decimal import Decimal

import msgspec

from livebot.book.commands import Level, PlaceOrder
from livebot.book.limits import Capabilities, EntryGate, RiskLimits
from livebot.live.core import Core
from livebot.live.exposure import Totals
from livebot.live.ledger import Ledger
from livebot.live.plan import Conditions, Plan, SlotRoom
from livebot.live.planner import plan_for
from livebot.live.wishes import Moment, apply_commands
from ports.execution import VenueTraits
from ports.rules import MarketRules

_STEP, _CAP = Decimal("0.001"), Decimal(1_000)
_RULES = MarketRules("REHEARSAL", _STEP, _STEP, _STEP, Decimal(5), _CAP, _CAP)
_TRAITS = VenueTraits(10, slots_per_symbol=False, amends_stops=False, receive_window=5.0, fill_history_ms=0)
_LIMITS, _CAPABILITIES = RiskLimits(), Capabilities()
_COMMANDS = (PlaceOrder("o1", "limit", "buy", 99.5, 250.0, Level(97.0)),)
_PRICE = 100.0


def rehearse() -> Plan:
    """It is given nothing of the bot's, so it can change and send nothing."""
    ledger = Ledger(_RULES.symbol, "net")
    share = Totals().share(ledger)
    core = Core(ledger, EntryGate(ledger.symbol, "net", _LIMITS, _CAPABILITIES, share), _TRAITS, _RULES, 60_000)
    core.price = _PRICE
    apply_commands(core, _COMMANDS, Moment(0, 0, 0, _PRICE))
    core.tidy()
    plan = plan_for(core, Conditions(slots=SlotRoom(1)))
    share.update()
    msgspec.json.encode(ledger)
    return plan
