"""What really happened on the venue, whatever the bot was told: prices, whose size is whose, and the day's result."""

from collections import Counter, defaultdict

ROUND_TRIP = "roundtrip"  # the client id of a manual trade that is undone at once, and so changes nothing


def is_round_trip(order):
    return order.client_id.startswith(ROUND_TRIP)


class Truth:
    def __init__(self, sim):
        self._sim = sim
        self._prices = {symbol: [(sim.clock.now(), float(sim.price(symbol)))] for symbol in sim.symbols}
        self._cash, self._size = defaultdict(float), defaultdict(float)  # by symbol
        self._worst = defaultdict(float)
        self.own, self._foreign = Counter(), Counter()  # by symbol and side
        self.bases = [float(sim.equity)]  # the account's worth before any trade, as each transfer left it
        sim.observe(self._on_event)

    def note_prices(self):
        for symbol, prices in self._prices.items():
            prices.append((self._sim.clock.now(), float(self._sim.price(symbol))))
            self._note_result(symbol)

    def note_transfer(self, amount):
        self.bases.append(self.bases[-1] + amount)

    def range_since(self, symbol, time):
        prices = self._prices[self._sim.market(symbol).symbol]
        first = max((index for index, (at, _) in enumerate(prices) if at <= time), default=0)
        seen = [price for _, price in prices[first:]]
        return min(seen), max(seen)

    @property
    def result(self):
        return sum(map(self._result_of, self._prices))

    @property
    def worst_result(self):
        """Each symbol at its own worst, since their prices do not reach the bot together."""
        return sum(self._worst.values())

    def _result_of(self, symbol):
        return self._cash[symbol] + self._size[symbol] * float(self._sim.price(symbol))

    def _note_result(self, symbol):
        self._worst[symbol] = min(self._worst[symbol], self._result_of(symbol))

    def _on_event(self, event):
        order, fill = event.order, event.fill
        if event.kind != "filled" or is_round_trip(order):
            return
        symbol, signed = order.symbol, float(fill.quantity) * (1 if order.side == "buy" else -1)
        self._prices[symbol].append((fill.time, float(fill.price)))
        self._cash[symbol] -= signed * float(fill.price) + float(fill.fee)
        self._size[symbol] += signed
        self._note_result(symbol)
        reduced, opened = ((symbol, side) for side in (("short", "long"), ("long", "short"))[order.side == "sell"])
        # Whoever trades closes their own size first.
        first, second = (self.own, self._foreign) if order.origin == "client" else (self._foreign, self.own)
        part = min(first[reduced], fill.closed)
        first[reduced] -= part
        second[reduced] -= fill.closed - part
        first[opened] += fill.quantity - fill.closed
