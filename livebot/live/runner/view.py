"""All that the rest of the bot may know of a runner. Nothing here changes anything."""

from collections.abc import Iterator
from decimal import Decimal

from livebot.live.alarms import KINDS
from livebot.live.context import BotContext
from livebot.live.core.ledger import Ledger, LivePosition
from livebot.live.core.orders import Order, OrderState
from livebot.live.core.position_check import PositionCheck, describe
from livebot.live.core.state import SETTINGS_UNREAD, RunnerState
from livebot.live.runner.dispatcher import OrderDispatcher
from livebot.live.runner.reconciliation import RunnerReconciliation
from livebot.live.runner.strategy_driver import StrategyDriver
from livebot.live.status import OrderStatus, PositionStatus, RunnerStatus
from ports.execution import FundingPayment, OrderSide
from ports.records import Alert, Trade
from ports.rules import ZERO

_NO_SLOT = "no conditional-order slot is free"
_REFUSALS_TO_FAULT = 3
_REFUSALS_COUNT_SECONDS = 3600.0


class RunnerView:
    def __init__(
        self,
        state: RunnerState,
        check: PositionCheck,
        bot: BotContext,
        driver: StrategyDriver,
        dispatcher: OrderDispatcher,
        reconciliation: RunnerReconciliation,
    ) -> None:
        self._state, self._ledger, self._check, self._bot = state, state.ledger, check, bot
        self._driver, self._history, self._dispatcher = driver, driver.history, dispatcher
        self._reconciliation = reconciliation

    # What it has

    @property
    def busy(self) -> bool:
        return self._ledger.busy

    @property
    def holds_position(self) -> bool:
        return self._ledger.holds_position

    @property
    def needs_watching(self) -> bool:
        """Whether anything is open on its side of the symbol, the bot's or not."""
        return bool(self._ledger.positions or self._ledger.orders) or not self._check.agrees

    @property
    def has_entries(self) -> bool:
        return bool(self._ledger.desired_entries)

    @property
    def last_read_leverage(self) -> float | None:
        return self._ledger.leverage

    @property
    def last_fill_time(self) -> int:
        return self._ledger.last_fill_time

    @property
    def last_bar_time(self) -> int | None:
        return self._ledger.bar.time if self._ledger.bar else None

    @property
    def first_traded_time(self) -> int | None:
        """Later than the truth if bars have been missing since."""
        ledger = self._ledger
        return ledger.bar.time - ledger.bar_index * self._state.bar_ms if ledger.bar else None

    @property
    def halt(self) -> str | None:
        return self._ledger.halt

    @property
    def callbacks_waiting(self) -> int:
        return len(self._ledger.callbacks)

    def has_order(self, client_id: str) -> bool:
        return client_id in self._ledger.orders or client_id in self._state.finished

    @property
    def next_bar_time(self) -> int | None:
        """Of the oldest bar that the strategy has yet to deal with."""
        return self._history.waiting[0].bar.time if self._history.waiting else None

    @property
    def strategy_state(self) -> str | None:
        portfolio = self._bot.account.portfolio
        return (portfolio if portfolio and self._bot.host.info.portfolio else self._ledger).strategy_state

    @property
    def open_ids(self) -> set[str]:
        """Of its own positions, and of those that its entries would make."""
        return {*self._ledger.desired_entries, *(held.id for held in self._ledger.own_positions())}

    def has_position(self, position_id: str) -> bool:
        return position_id in self._ledger.positions

    def size_funded_by(self, payment: FundingPayment) -> Decimal:
        return sum((held.quantity for held in self._ledger.funded_by(payment)), ZERO)

    def unjournaled_trades(self) -> list[Trade]:
        return [trade for entry in self._ledger.unjournaled for trade in entry.trades]

    # How far it has come

    @property
    def reconciled(self) -> bool:
        return self._state.reconciled

    @property
    def caught_up(self) -> bool:
        return not self._history.waiting and not any(desired.replayed for desired in self._dispatcher.plan.unsent)

    @property
    def entry_is_filling(self) -> bool:
        """Whether an entry is on the exchange or on its way, or has fills yet to be booked."""
        return any(order.role == "entry" and order.outstanding for order in self._ledger.orders.values())

    @property
    def book_is_confirmed(self) -> bool:
        """Whether the exchange's last reading agrees with the fills, and none is waiting to be booked."""
        unbooked = self._state.unmatched_fills or any(order.trading for order in self._ledger.orders.values())
        return self._state.reconciled and self._check.agrees and not unbooked

    @property
    def doubtful_loss(self) -> float:
        """Its unrealised loss, if its positions may be gone already."""
        price, positions = self._state.last_price.value, self._ledger.own_positions()
        return 0.0 if self.book_is_confirmed or not price else max(-sum(held.pnl(price) for held in positions), 0.0)

    @property
    def price_is_current(self) -> bool:
        return self._state.last_price.is_current(self._bot.loop.time())

    @property
    def awaits_midnight_price(self) -> bool:
        return self._ledger.overnight is not None and not self._history.loaded

    def is_flat(self, *, foreign_too: bool = False) -> bool:
        """Whether it has no position and no order, and the exchange's last reading agrees."""
        return self.book_is_confirmed and not self._ledger.busy and not (foreign_too and self._ledger.positions)

    @property
    def may_be_removed(self) -> bool:
        unfinished = self._ledger.callbacks or self._ledger.unjournaled or self._history.waiting
        return self._state.retired and not unfinished and self.is_flat()

    @property
    def may_stop(self) -> bool:
        """Whether the exchange has confirmed that its entries are gone, and its stops fit what is held."""
        ledger, orders, plan = self._ledger, self._ledger.orders.values(), self._dispatcher.plan
        entries = any(order.role == "entry" and order.outstanding for order in orders)
        unsure = ledger.busy and not self._state.reconciled
        unsure |= any(order.role == "stop" and order.suspect and not order.withdrawn for order in orders)
        closing = any(held.closing for held in ledger.positions.values())
        return not (entries or unsure or closing or plan.wants_cover or plan.has_spare_stops)

    # What is wrong

    @property
    def feed_fault(self) -> str | None:
        return self._state.last_price.feed_fault

    @property
    def watches_take_profits(self) -> bool:
        """For want of slots, or after a refusal. The narrow rule is as designed, and only shown in the status."""
        plan = self._dispatcher.plan
        return not plan.narrowed and any(role == "take_profit" for _, role in plan.watched)

    def conditions(self) -> Iterator[tuple[str, str]]:
        """The kind and message of each alert that is due if its condition lasts."""
        state, ledger, plan = self._state, self._ledger, self._dispatcher.plan
        if uncovered := self._own_uncovered:
            if all(state.stop_of(held) for held in ledger.own_positions() if held.quantity):
                yield "uncovered", f"{uncovered} of the position has no stop on the exchange."
            else:
                yield "no_stop", "The strategy holds a position and has asked for no stop."
        elif plan.wants_cover and (why := _NO_SLOT if plan.slots.wants_move else state.stop_refusal):
            yield "stop_not_moved", f"A stop cannot be moved ({why}). The old one rests, and the bot keeps trying."
        if any(order.state is OrderState.IN_DOUBT or order.unbooked for order in ledger.orders.values()):
            yield "order_unsettled", "The venue has not shown what became of an order. Entries wait until it does."
        if not self._check.agrees:
            found = describe(self._check.legs)
            yield "position_mismatch", f"The exchange shows {found}, which its fills do not explain. Entries wait."
        elif ledger.has_foreign:
            yield "foreign_position", "The exchange holds a position that this bot did not open. Entries wait."
        if self._history.loaded and (missing := self._history.market.symbol_refusal):
            yield "symbol_missing", f"Entries are refused, because {missing}. Exits still work."
        if rival := self._reconciliation.rival:
            yield "rival_bot", f"Entries wait, because {rival}. Those orders are left alone."
        if closed := self._bot.port.rules(ledger.symbol).closed_because:
            yield "symbol_closed", f"No new positions can be opened: {closed}."

    def faults(self) -> Iterator[str]:
        """Why it cannot trade, besides a halt and its `conditions`."""
        if (fault := self._driver.fault or self._state.settings_fault) and fault != SETTINGS_UNREAD:
            yield f"Entries wait: {fault.rstrip('.')}."
        since = self._bot.loop.time() - _REFUSALS_COUNT_SECONDS
        if len(recent := [why for at, why in self._state.entry_refusals if at > since]) >= _REFUSALS_TO_FAULT:
            yield f"The venue refuses every entry: {recent[-1]}"

    @property
    def awaits_history(self) -> bool:
        return self._state.reconciled and not self._history.loaded and not self.feed_fault

    def start_obstacle(self) -> str | None:
        name, symbol = self._ledger.name, self._ledger.symbol
        if not self._state.reconciled:
            return f"{name} has not been checked against the exchange"
        if not self._history.loaded:
            return f"{symbol} has no bars ({self.feed_fault or 'they are being read'})"
        return None if self._driver.started else f"the strategy has not answered for {name}"

    def alert(self, kind: str, message: str) -> Alert:
        """With the position and its cover, which the operator needs first."""
        ledger, legs = self._ledger, self._ledger.legs()
        covered = not self._uncovered if legs else None
        time = self._bot.port.now()
        return Alert(kind, message, time, ledger.name, ledger.symbol, describe(legs), covered, KINDS[kind])

    @property
    def _own_uncovered(self) -> Decimal:
        stops = (o.outstanding for o in self._ledger.orders.values() if o.role == "stop" and (o.rests or o.trading))
        own = sum((held.quantity for held in self._ledger.own_positions()), ZERO)
        return max(own - sum(stops, ZERO), ZERO)

    @property
    def _uncovered(self) -> Decimal:
        foreign = sum((held.quantity for held in self._ledger.positions.values() if held.foreign), ZERO)
        return self._own_uncovered + max(foreign - self._reconciliation.foreign_stops, ZERO)

    # Status

    def status(self) -> RunnerStatus:
        state, ledger, bar = self._state, self._ledger, self._history.newest
        return RunnerStatus(
            runner=ledger.name,
            symbol=ledger.symbol,
            direction=ledger.direction,
            price=state.last_price.value,
            last_bar_time=self.last_bar_time,
            feed_age=max(self._bot.port.now() - bar.time - state.bar_ms, 0) / 1000 if bar else None,
            feed_fault=self.feed_fault,
            quantity=float(sum(ledger.legs().values())),
            uncovered=float(self._uncovered),
            positions=[self._position_status(held) for held in ledger.positions.values() if held.quantity],
            orders=[order_status(order, ledger) for order in ledger.orders.values() if order.working]
            + self._held_orders(),
            halt=ledger.halt or state.retirement,
            blocked=self._why_entries_wait(),
            reason=self._driver.reason,
            figures=self._driver.figures,
            leverage=state.gate.exposure.leverage,
            liquidation_price=self._bot.liquidation_price(state),
            finishing=bool(ledger.finishing),
            retired=state.retired,
            reconciled=state.reconciled,
        )

    def _held_orders(self) -> list[OrderStatus]:
        held, statuses = self._dispatcher.plan.held, []
        for position_id, each in self._ledger.desired_entries.items():
            if position_id in held:
                terms = float(each.left), 0.0, float(each.price), "held", held[position_id]
                statuses.append(OrderStatus(each.entry.id, "entry", each.entry.type, each.entry.side, *terms))
        for exit_id, desired in self._ledger.exit_orders.items():
            if exit_id in held:
                terms = float(desired.left), 0.0, float(desired.price), "held", held[exit_id]
                side: OrderSide = "sell" if desired.order.side == "long" else "buy"
                statuses.append(OrderStatus(exit_id, "limit_exit", "limit", side, *terms))
        return statuses

    def _why_entries_wait(self) -> str | None:
        plan, history = self._dispatcher.plan, self._history
        if not self._state.reconciled:
            return "the exchange has not been read"
        waits = plan.entries_wait or (history.warming_up or history.entry_refusal if history.loaded else None)
        return waits or (_NO_SLOT if plan.slots.wants_more else None)

    def _position_status(self, position: LivePosition) -> PositionStatus:
        stop = None if position.foreign else self._state.stop_of(position)
        return PositionStatus(
            id=position.id,
            side=position.side,
            quantity=float(position.quantity),
            entry_price=position.entry_price,
            entry_time=position.filled_at,
            pnl=position.pnl(self._state.last_price.value or position.entry_price),
            running_best=position.running_best,
            stop_loss=stop.price if stop else None,
            take_profit=position.take_profit.price if position.take_profit else None,
            closing=bool(position.closing),
            foreign=position.foreign,
            tag=position.tag,
            watched=[role for watched, role in self._dispatcher.plan.watched if watched is position],
        )


def order_status(order: Order, ledger: Ledger) -> OrderStatus:
    request = order.request
    served = (ledger.positions.get(position_id) for position_id in order.serves)
    return OrderStatus(
        client_id=request.client_id,
        role=order.role,
        kind=request.kind,
        side=request.side,
        quantity=float(request.quantity),
        filled=float(order.booked),
        price=float(request.price) if request.price else None,
        state=order.state.value,
        ahead=order.is_ahead and not any(held and held.quantity for held in served),
    )
