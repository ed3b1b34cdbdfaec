"""Whether an entry may go ahead: the strategy's capabilities, the risk limits and the venue's filters."""

from collections.abc import Collection
from decimal import Decimal

from msgspec import Struct

from livebot.book.book import MAX_ORDERS, Direction, Entry, side_opened_by, stop_is_crossed
from livebot.risk.exposure import RunnerExposure
from livebot.risk.limits import Capabilities, RiskLimits
from ports.execution import Side
from ports.rules import MarketRules, exact

RETIRED = "it is no longer among the bot's symbols"
TOO_MANY = f"a runner holds {MAX_ORDERS} entries and positions at most"

# Sums of floats must not refuse an entry that lands exactly on a limit.
_SLACK = 1 + 1e-9


class EntryGate(Struct, frozen=True):
    """Judges one runner's entries."""

    direction: Direction
    limits: RiskLimits
    capabilities: Capabilities
    exposure: RunnerExposure

    def refusal(
        self, entry: Entry, price: float | None, held_usd: float, held_sides: Collection[Side], *, counted: bool = False
    ) -> str | None:
        """Why the entry may not go ahead. It is `counted` if `held_usd`, the runner's exposure, includes it."""
        if entry.post_only and (reason := self.post_only_refusal(entry)):
            return reason
        added = 0.0 if counted else entry.amount_usd
        return (
            self._not_allowed(entry, held_sides) or self.too_far(entry.price, price) or self._too_big(added, held_usd)
        )

    def post_only_refusal(self, entry: Entry) -> str | None:
        """Such an entry could neither rest behind its stop nor wait in the bot."""
        stop, side = entry.stop, side_opened_by(entry.side)
        if stop and stop_is_crossed(side, stop.price, entry.price) and not self.limits.allow_bare_entries:
            return "it is post-only, so it cannot wait in the bot, and the price would reach its stop first"
        return None

    def too_far(self, entry_price: float, price: float | None) -> str | None:
        limit = self.limits.max_entry_distance_pct
        if price is not None and abs(entry_price / price - 1) * 100 > limit:
            return (
                f"its price {entry_price:g} is over risk.max_entry_distance_pct ({limit:g}%) from the market {price:g}"
            )
        return None

    def _not_allowed(self, entry: Entry, held_sides: Collection[Side]) -> str | None:
        side, declared = side_opened_by(entry.side), self.capabilities
        if self.direction != side and self.direction != "net":
            return f"this runner trades {self.direction} only"
        if ("short" if side == "long" else "long") in held_sides:
            return "a net runner holds one side at a time: close or cancel the other side first"
        if side not in declared.sides:
            return f"the strategy's capabilities do not include the {side} side"
        if entry.type not in declared.order_kinds:
            return f"the strategy's capabilities do not include {entry.type} orders"
        if declared.max_order_usd is not None and entry.amount_usd > declared.max_order_usd * _SLACK:
            return f"{entry.amount_usd:g} USD is over the strategy's max_order_usd of {declared.max_order_usd:g}"
        return None

    def _too_big(self, added_usd: float, held_usd: float) -> str | None:
        limits, own = self.limits, self.exposure
        if (cap := limits.max_position_usd) is not None and held_usd + added_usd > cap * _SLACK:
            return f"{held_usd + added_usd:g} USD would be over risk.max_position_usd ({cap:g})"
        if (cap := limits.max_total_usd) is not None:
            # What this runner has given up is gone before its next entry is sent. That does not hold between runners.
            total = own.account.usd - own.usd + held_usd + added_usd
            if total > cap * _SLACK:
                return f"{total:g} USD would be over risk.max_total_usd ({cap:g})"
        if (most := limits.max_open_symbols) is not None:
            symbols = own.account.symbols
            if own.symbol not in symbols and len(symbols) >= most:
                return f"{len(symbols)} symbols are open, which is risk.max_open_symbols"
        return None

    def price_refusal(self, entry: Entry, rules: MarketRules, price: float | None, *, at_market: bool) -> str | None:
        """The venue's price filters. An entry whose stop they refuse could only be closed again at once."""
        stop = self.limits.stop_in_force(side_opened_by(entry.side), entry.price, entry.stop)
        levels = {
            "price": None if at_market else entry.price,
            "stop": stop.price if stop else None,
            "take-profit": entry.take_profit.price if entry.take_profit else None,
        }
        for name, level in levels.items():
            if level is not None and (reason := rules.price_refusal(rules.round_price(level))):
                return f"its {name} {reason}"
        if entry.type == "limit" and price:
            reason = rules.band_refusal(rules.round_price(entry.price), price, buy=entry.side == "buy")
            return reason and f"its price {reason}"
        return None


def price_and_quantity(entry: Entry, rules: MarketRules) -> tuple[Decimal, Decimal]:
    """The entry on the venue's tick and lot step. A market entry keeps the price that sized it."""
    price = exact(entry.price) if entry.type == "market" else rules.round_price(entry.price)
    return price, rules.quantity_for(entry.amount_usd, price)


def size_refusal(entry: Entry, rules: MarketRules, price: Decimal, quantity: Decimal) -> str | None:
    reason = rules.size_refusal(quantity, price)
    return reason and f"{entry.amount_usd:g} USD is {reason}"
