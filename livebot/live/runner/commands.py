"""How the coordinator gives a runner commands, and follows the entries among them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from livebot.book.book import position_id_of
from livebot.book.commands import Command, NewEntry
from livebot.live.context import BotContext
from livebot.live.core.desired_book import CallContext, DesiredBook, apply_commands
from livebot.live.core.ledger import CloseRequest
from livebot.live.core.state import RunnerState
from livebot.live.runner.sync_lock import SyncLock
from livebot.risk.groups import UNWOUND, GroupLeg
from livebot.strategy.calls import OrderRejected

_DUST_USD = 1e-6


class RunnerCommands:
    def __init__(self, state: RunnerState, bot: BotContext, lock: SyncLock) -> None:
        self._state, self._ledger, self._bot, self._lock = state, state.ledger, bot, lock
        self.entries_wait: str | None = None  # why the coordinator holds them back

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._lock:
            self._bot.snapshot.touch(self._ledger)
            yield

    def new_position_id(self) -> str:
        return f"p{self._ledger.last_id + 1}"

    def context_now(self) -> CallContext:
        """For commands that answer no bar and no callback."""
        state, now = self._state, self._state.market_time
        refusal = self._ledger.halt or state.retirement
        return CallContext(now, state.bar_time(now), self._ledger.bar_index, state.price, refusal=refusal)

    def apply(self, commands: Iterable[Command], context: CallContext) -> None:
        """Until the sync pass, the account's limits then count this runner for what it wants, not what it has."""
        apply_commands(self._state, commands, context)
        self._state.gate.exposure.update(self._ledger.wanted_usd())

    def leg(self, entry: NewEntry, context: CallContext) -> GroupLeg:
        return GroupLeg(self._state.gate.exposure, entry, DesiredBook(self._state, context).refusal_of)

    @property
    def is_shedding(self) -> bool:
        """Whether a position or an entry that it has given up is still on the exchange."""
        return self._ledger.exposure_usd() > self._ledger.wanted_usd() + _DUST_USD

    def is_wanted(self, order_id: str) -> bool:
        desired = self._ledger.desired_entries.get(position_id_of(order_id))
        return desired is not None and desired.wanted

    def rejection_of(self, order_id: str) -> str | None:
        """Why the entry was refused, for as long as the strategy has yet to hear of it."""
        events = (callback.event for callback in self._ledger.callbacks)
        return next((e.order.reason for e in events if isinstance(e, OrderRejected) and e.order.id == order_id), None)

    def unwind(self, order_id: str, reason: str) -> bool:
        """Take back an entry and close what it has filled. False once nothing is left, or can still fill."""
        state, ledger, key = self._state, self._ledger, position_id_of(order_id)
        desired, position = ledger.desired_entries.get(key), ledger.positions.get(key)
        sent = any(
            each.role == "entry" and each.serves[0] == key and each.outstanding for each in ledger.orders.values()
        )
        if desired and desired.wanted:
            if not (desired.at_market and sent):  # which cannot be taken back, and whose outcome is near
                with self._lock:
                    state.reject(desired, reason, state.market_time)
        elif position and position.quantity and not position.ending:
            with self._lock:
                state.end(position, CloseRequest(UNWOUND, state.asked_at))
        return bool(desired or position)
