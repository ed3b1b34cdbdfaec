"""Running totals over all runners, so that an account-wide limit costs the same for 1,000 runners as for one."""

from collections import Counter
from collections.abc import Collection

from livebot.live.core.ledger import Ledger


class Totals:
    def __init__(self) -> None:
        self.usd = 0.0
        self.unrealised = 0.0
        self.symbols: Counter[str] = Counter()  # runners with something open

    def share(self, ledger: Ledger) -> "Share":
        return Share(self, ledger)


class Share:
    """One runner's part of the totals, and the account as its entries are judged against it."""

    def __init__(self, totals: Totals, ledger: Ledger) -> None:
        self._totals, self._ledger = totals, ledger
        self._usd = 0.0
        self.unrealised = 0.0

    def update(self) -> None:
        totals, symbol, usd = self._totals, self._ledger.symbol, self._ledger.exposure_usd()
        if bool(usd) != bool(self._usd):
            totals.symbols[symbol] += 1 if usd else -1
            if not totals.symbols[symbol]:
                del totals.symbols[symbol]
        totals.usd = totals.usd + usd - self._usd if totals.symbols else 0.0  # sheds rounding errors
        self._usd = usd

    def mark(self, price: float) -> None:
        unrealised = sum(position.pnl(price) for position in self._ledger.own_positions())
        self._totals.unrealised += unrealised - self.unrealised
        self.unrealised = unrealised

    def total_usd(self) -> float:
        # What this runner has given up is gone before its next entry is sent. That does not hold between runners.
        return self._totals.usd - self._usd + self._ledger.wanted_usd()

    def open_symbols(self) -> Collection[str]:
        return self._totals.symbols
