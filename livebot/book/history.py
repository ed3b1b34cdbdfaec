"""A runner's market data in the form that is saved, and sent to a new worker."""

from msgspec import Struct, field

from ports.market import Bar, ClosedBar, MarketContext


class History(Struct):
    bars: list[Bar] = field(default_factory=list)
    context: MarketContext = field(default_factory=MarketContext)

    def closed_bars(self) -> list[ClosedBar]:
        """The same data as a feed would deliver it. The first bar carries all the other series."""
        return [ClosedBar(bar, None if index else self.context) for index, bar in enumerate(self.bars)]
