"""The equity at every close, for a runner that is alone on its account."""

from array import array

import numpy as np

from livebot.backtest.account import BacktestAccount
from livebot.backtest.summary import BookSummary
from livebot.data.dataset import Numbers

_BARS_AT_ONCE = 1 << 15  # stays in the processor's cache


class EquityLog:
    """Between two changes to the account, equity follows from the close. So only the changes are kept."""

    def __init__(self, account: BacktestAccount, summary: BookSummary) -> None:
        self._account, self._summary = account, summary
        self._indexes: array[int] = array("q")
        self._accounts = array("d")  # a balance, a quantity and a cost for each index

    def note(self, index: int) -> None:
        """The account as it is now holds from the close of the bar at `index`."""
        self._indexes.append(index)
        self._accounts.fromlist([self._account.balance, self._summary.quantity, self._summary.cost])

    def curve(self, closes: Numbers, ticks: int) -> "array[float]":
        """At the last `ticks` of the closes. Those before the first note were a warm-up, and hold nothing open."""
        if not self._indexes or self._indexes[0] >= len(closes):
            return array("d", [self._account.balance]) * ticks
        curve = array("d", self._accounts[:1]) * ticks
        equity, skipped = np.asarray(curve), len(closes) - ticks
        indexes, accounts = np.asarray(self._indexes), np.asarray(self._accounts).reshape(-1, 3)
        for start in range(self._indexes[0], len(closes), _BARS_AT_ONCE):
            stop = min(start + _BARS_AT_ONCE, len(closes))
            notes = slice(int(indexes.searchsorted(start, "right")) - 1, int(indexes.searchsorted(stop)))
            lengths = np.diff(indexes[notes].clip(min=start), append=stop)
            balance, quantity, cost = (column.repeat(lengths) for column in accounts[notes].T)
            equity[start - skipped : stop - skipped] = balance + (quantity * closes[start:stop] - cost)
        return curve
