"""A runner's market data in the form that is saved, and sent to a new worker."""

from msgspec import Struct, field

from ports.market import Bar, MarketContext


class History(Struct):
    bars: list[Bar] = field(default_factory=list)
    context: MarketContext = field(default_factory=MarketContext)
