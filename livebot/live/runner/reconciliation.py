"""Checks one runner against a reading of the account. What does not agree becomes a question for `OrderQuery`."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct, field

from livebot.live.context import BotContext
from livebot.live.core.position_check import PositionCheck
from livebot.live.core.state import RunnerState
from livebot.live.runner.order_query import OrderQuery, ReconcilerLink
from livebot.live.runner.sync_lock import SyncLock
from ports.execution import OrderReport, PositionReport
from ports.rules import ZERO


class AccountReading(Struct):
    """One runner's part of what the reconciler has read."""

    asked_at: float
    market_time: int
    fills_booked: int  # by the runner when the reads were sent; a later fill makes `positions` out of date
    positions: list[PositionReport] = field(default_factory=list)
    orders: list[OrderReport] = field(default_factory=list)  # its own
    foreign_stops: Decimal = ZERO  # the quantity of other people's stops on its side
    rival: str | None = None  # which other livebot has orders on its side


class RunnerReconciliation:
    def __init__(
        self,
        state: RunnerState,
        check: PositionCheck,
        bot: BotContext,
        lock: SyncLock,
        reconciler: ReconcilerLink,
        on_order: Callable[[OrderReport], None],
    ) -> None:
        self._state, self._ledger, self._check, self._bot = state, state.ledger, check, bot
        self._lock, self._reconciler, self._on_order = lock, reconciler, on_order
        self._query = OrderQuery(state, check, bot, lock, reconciler, self._on_answered)
        self.follow_questions, self.close = self._query.follow, self._query.close
        self.rival: str | None = None
        self.foreign_stops = ZERO

    def expect_stray_exits(self) -> None:
        """An exit that the last process sent as it died may be in neither the snapshot nor the venue's list yet."""
        state, loop = self._state, self._bot.loop
        state.strays_until = loop.time() + state.patience
        loop.call_later(state.patience + 0.01, self._reconciler.hurry)

    def search_fills(self) -> None:
        self._check.wants_fills = True

    def new_reading(self) -> AccountReading:
        return AccountReading(self._bot.loop.time(), self._bot.port.now(), self._state.fills_booked)

    def compare(self, reading: AccountReading) -> None:
        state, ledger = self._state, self._ledger
        self.foreign_stops = reading.foreign_stops
        if self._is_idle(reading):
            return
        with self._lock:
            self.rival = reading.rival
            if state.strays_until is not None and reading.asked_at > state.strays_until:
                state.strays_until = None
            is_current = state.fills_booked == reading.fills_booked
            for report in reading.orders:
                self._on_order(report)
            listed = {report.request.client_id for report in reading.orders}
            for client_id, order in ledger.orders.items():
                if client_id in listed:
                    order.suspect = order.suspect and order.withdrawn
                elif order.rests and (order.since < reading.asked_at or not state.reconciled):
                    order.suspect = True
            if is_current:
                self._check.take(reading.positions, reading.market_time)
                price = next((position.liquidation_price for position in reading.positions), None)
                state.liquidation_read = state.fills_booked, price
            self._query.follow(after_round=True)
            state.reconciled |= is_current and not self._query.is_open

    def _on_answered(self) -> None:
        self._state.reconciled = True

    def _is_idle(self, reading: AccountReading) -> bool:
        state, ledger, check = self._state, self._ledger, self._check
        on_exchange = reading.positions or reading.orders or reading.rival or self.rival
        in_ledger = ledger.positions or ledger.orders or ledger.desired_entries
        settled = state.reconciled and state.strays_until is None and check.agrees
        return settled and not on_exchange and not in_ledger and not check.cursor_is_old(reading.market_time)

    # After the API key has changed

    @property
    def can_identify_account(self) -> bool:
        """Whether it has saved something that the right account must know of."""
        return self._ledger.holds_position or any(order.rests for order in self._ledger.orders.values())

    async def is_known_to_account(self, positions: list[PositionReport]) -> bool:
        ledger, port = self._ledger, self._bot.port
        for order in list(ledger.orders.values()):
            if await port.look_up(order.request):
                return True
        if ledger.last_fill_time:
            fills = await port.fills(ledger.symbol, ledger.last_fill_time)
            if any(fill.time == ledger.last_fill_time for fill in fills):
                return True
        held = {(each.leg, each.quantity) for each in positions if each.symbol == ledger.symbol}
        return not ledger.orders and held >= ledger.legs().items()
