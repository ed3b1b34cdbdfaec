"""What the operator and the account-wide limits can do to one runner."""

from typing import Any, Literal

from livebot.book.book import stop_is_crossed
from livebot.book.commands import Level
from livebot.live.context import BotContext
from livebot.live.core.ledger import CloseRequest, LivePosition, PendingCallback
from livebot.live.core.state import RunnerState
from livebot.live.runner.sync_lock import SyncLock
from livebot.strategy.calls import ExternalCommand, TeardownBegan

_COMMAND_IDS_KEPT = 64


class RunnerControl:
    def __init__(self, state: RunnerState, bot: BotContext, lock: SyncLock) -> None:
        self._state, self._ledger, self._bot, self._lock = state, state.ledger, bot, lock

    def halt(self, reason: str, *, close: Literal["own", "all"] | None = None) -> None:
        """Refuse entries until `resume`. `close` has the bot's own positions closed too, or all of them."""
        with self._lock:
            self._state.halt(reason)
            if close and self._ledger.flattening != "all":
                self._ledger.flattening = close

    def finish(self, reason: str) -> None:
        """Halt once the open positions have ended. Until then their ladder stays, and may be added to."""
        if not self._ledger.halt:
            with self._lock:
                self._ledger.finishing = reason
                self._state.tidy()

    def close(self, position_id: str) -> None:
        with self._lock:
            self._state.end(self._ledger.positions[position_id], CloseRequest("operator"))

    def resume(self) -> None:
        with self._lock:
            self._ledger.finishing = None
            self._ledger.halt, self._ledger.flattening, self._ledger.tearing_down = None, None, False

    def keep_flattening(self) -> None:
        """Close a position that has come to light since the flatten seemed complete."""
        if self._ledger.halt and self._ledger.positions and not self._ledger.flattening:
            self.halt(self._ledger.halt, close="all")

    def end_flatten(self) -> None:
        """A position that the operator opens from now on is theirs."""
        if self._ledger.flattening == "all":
            with self._lock:
                self._ledger.flattening = None

    def tear_down(self) -> None:
        with self._lock:
            if not self._ledger.tearing_down:
                self._ledger.tearing_down = True
                self._ledger.queue_callback(PendingCallback(self._state.market_time, TeardownBegan()))

    def send(self, command: Any, command_id: str | None) -> None:
        ledger = self._ledger
        if command_id not in ledger.command_ids:
            with self._lock:
                ledger.queue_callback(PendingCallback(self._state.market_time, ExternalCommand(command)))
                if command_id is not None:
                    ledger.command_ids = [*ledger.command_ids, command_id][-_COMMAND_IDS_KEPT:]

    def set_retired(self, retired: bool) -> None:
        """A retired runner manages what it has, and opens nothing."""
        if self._state.retired != retired:
            with self._lock:
                self._state.retired = retired
                if reason := self._state.retirement:
                    self._state.reject_entries(reason)

    def adopt(self, stop: float) -> bool:
        """Make the foreign positions that fit this stop the bot's own. False if there is none."""
        state, ledger = self._state, self._ledger
        fitting = [held for held in ledger.positions.values() if held.foreign and self._fits(held, stop)]
        if not fitting:
            return False
        with self._lock:
            for position in fitting:
                position.foreign = False
                position.set_stop(Level(stop), ledger.next_stop_rank())
                self._bot.account.day.opening_pnl += position.pnl(state.last_price.value or position.entry_price)
                state.effects.event("position_adopted", state.market_time, id=position.id, stop=stop)
            sent = {order.serves[0] for order in ledger.orders.values() if order.role == "entry" and order.working}
            for desired in ledger.desired_entries.values():
                if desired.wanted and desired.position_id not in sent:
                    state.reject(desired, "a position was adopted since it was asked for", state.market_time)
        return True

    def _fits(self, position: LivePosition, stop: float) -> bool:
        crossed = stop_is_crossed(position.side, stop, self._state.last_price.value or position.entry_price)
        return self._ledger.direction in (position.side, "net") and not crossed and 0 < stop < float("inf")
