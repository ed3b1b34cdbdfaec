"""A symbol's last known price, and whether it is recent enough to act on."""

from livebot.live.core.ledger import Ledger

_LIFE_WITHOUT_FEED_SECONDS = 60.0


class LastPrice:
    def __init__(self, ledger: Ledger, bar_ms: int) -> None:
        """After a restart it is the last bar's close, or the price of a position that was opened since."""
        known = [(held.filled_at, held.entry_price) for held in ledger.positions.values() if held.quantity]
        known += [(ledger.bar.time + bar_ms, ledger.bar.close)] if ledger.bar else []
        self.value: float | None
        self.time, self.value = max(known, default=(0, None))
        self.feed_fault: str | None = None
        self._received_at: float | None = None  # by this process's clock; history does not count

    def take(self, price: float, time: int, received_at: float | None = None) -> None:
        if time >= self.time:
            self.value, self.time = price, time
        elif self._received_at is None:  # it does not make the price from before the restart current
            return
        self._received_at = self._received_at if received_at is None else received_at

    def is_current(self, now: float) -> bool:
        """Whether it is the market's price now, so that a limit can be judged on it."""
        if self._received_at is None:
            return False
        return not self.feed_fault or now < self._received_at + _LIFE_WITHOUT_FEED_SECONDS
