"""The live runner's rules, for a run with a direction: the backtest as a forecast of what the bot would have done."""

from collections.abc import Iterable
from math import inf

from msgspec.structs import replace

from livebot.backtest.account import DAILY_LOSS, BacktestAccount
from livebot.backtest.runner import BacktestRunner, RunnerSpec
from livebot.backtest.working_orders import WorkingOrders
from livebot.book.apply import apply_command, entry_of
from livebot.book.book import MAX_ORDERS, Entry, ExitOrder, Holding, MarketInfo, side_opened_by
from livebot.book.commands import (
    Amendment,
    CancelOrder,
    ClosePosition,
    Command,
    PlaceExitOrder,
    PlaceOrder,
    SetStopLoss,
)
from livebot.data.dataset import Candles
from livebot.matching import funding
from livebot.matching.bar_matcher import match_bar
from livebot.matching.resting_orders import RestingOrder
from livebot.risk.admission import RETIRED, TOO_MANY, EntryGate, price_and_quantity, size_refusal
from livebot.risk.exit_orders import ExitSizer, exit_price_refusal, exit_refusal
from livebot.risk.exposure import RunnerExposure
from livebot.risk.margin import LIQUIDATION, Leg, liquidation_price
from livebot.strategy.base import Strategy
from livebot.strategy.calls import OrderFilled
from livebot.strategy.command_buffer import CommandBuffer
from livebot.strategy.notify import BookEvent
from ports.market import Bar
from ports.rules import exact

_HALTED = "risk.max_daily_loss_pct was reached"


class LiveRulesRunner(BacktestRunner):
    def __init__(self, strategy: Strategy, spec: RunnerSpec, account: BacktestAccount) -> None:
        super().__init__(strategy, spec, account)
        assert spec.direction is not None
        self._limits, self._rules = account.settings.limits, spec.terms.rules
        exposure = RunnerExposure(account.exposure, spec.symbol)
        self._gate = EntryGate(spec.direction, self._limits, self.info.capabilities, exposure)
        self._orders = WorkingOrders(account, self.broker, spec.symbol, spec.terms, self.bar_ms)
        self._orders.shown.market = MarketInfo.of(self._rules, self._orders.margin.leverage)
        self.env.book = self._orders.shown
        self._buffer = CommandBuffer()
        self._placed: dict[str, Entry] = {}  # by the commands in the buffer
        self._unsent: dict[str, Entry] = {}  # placed or repriced by the commands under way
        self._unsent_exits: dict[str, ExitOrder] = {}
        self._exit_sizer: ExitSizer | None = None
        self._shares_limits = self._limits.max_total_usd is not None or self._limits.max_open_symbols is not None
        self._walked_time: int | None = None  # the open of the bar or finer bar that is being walked
        self._walked_until = 0
        self._detail: Candles | None = None
        self._detail_ms = 0
        self.retired = False
        account.members.append(self)

    # Joining and leaving a universe

    def rehearse_init(self) -> None:
        """Call `init` and drop its commands. It may load what `indicators` needs, which is called before the run."""
        self.env.price, self.env.book = self.market.close, self.env.book.copy()
        self.strategy.init(self._hook_env)
        self.env.book, self._buffer, self._asked = self._orders.shown, CommandBuffer(), False

    def retire(self) -> None:
        """It manages what it has, and opens nothing."""
        self.retired = True
        self._move_on()
        for order in list(self.book.orders.values()):
            self._orders.reject(order, RETIRED)
        self.settle()

    # The account

    def leg(self) -> Leg:
        return self._orders.leg(self.env.price or 0.0)

    def free_margin(self) -> float:
        return self.account.free_margin()

    def liquidation_price(self) -> float | None:
        return liquidation_price(self.leg(), self.account.balance, self.account.legs(but=self))

    def halt(self) -> None:
        if self.book.orders or self.book.positions:
            self._move_on()
            for order in list(self.book.orders.values()):
                self._orders.reject(order, _HALTED)
            for held in list(self.book.positions.values()):
                self._orders.close(held, 1.0, DAILY_LOSS, self.price)
            self.settle()

    def liquidate(self, price: float, fee_rate: float, time: int, real_time: int) -> None:
        self._orders.move_to(price, time, real_time)
        for held in list(self.book.positions.values()):
            self._orders.reduce(held, 1.0, price, fee_rate, LIQUIDATION)
        for order in list(self.book.orders.values()):
            self._orders.reject(order, "the account was liquidated")
        self._move_on()

    def _close_at_end(self) -> None:
        self._move_on()
        for order in list(self.book.orders.values()):
            self._orders.cancel(order)
        for held in list(self.book.positions.values()):
            self._orders.close(held, 1.0, "end_of_data", self.price)

    def _summarise(self) -> None:
        super()._summarise()
        account, orders, summary = self.account, self._orders, self._summary
        quantity, resting = summary.quantity, orders.resting
        if account.bounds:
            account.take_risk(self, quantity, orders.margin, bool(self.book.orders))
        if quantity and account.may_liquidate(summary.cost) and (price := self.liquidation_price()) is not None:
            resting.put(LIQUIDATION, RestingOrder(None, LIQUIDATION, price, quantity > 0))
        else:
            resting.discard(LIQUIDATION)
        self._take_levels()
        if self._shares_limits:
            self._share_exposure()

    def _take_levels(self) -> None:
        """While entries wait, every bar is walked, since another runner may have freed a slot."""
        resting = self._orders.resting
        self._summary.take_levels(inf if self._orders.waiting else resting.nearest_below, resting.nearest_above)

    def _share_exposure(self) -> None:
        self._gate.exposure.update(self._orders.exposure_usd())

    # Commands

    def _submit(self, command: Command) -> None:
        """As in a live worker, a hook changes its own book, and learns of refusals once it has returned."""
        if not self._asked:
            self._asked, self._call_price, self._call_time = True, self.price, self.time  # too slow for each rung
        self._buffer.add(command)
        env = self.env
        if type(command) is CancelOrder and command.order_id in env.book.orders:
            del env.book.orders[command.order_id]
        elif type(command) is PlaceOrder:
            env.book.orders[command.order_id] = self._placed[command.order_id] = entry_of(command, 0.0, env.bar_index)
        else:
            apply_command(env.book, command, self._call_price, self._call_time, env.bar_index)

    def _move_on(self) -> None:
        time = self.time
        self._orders.move_to(self.price, time, time + self.bar_ms if self._walked_time is None else self._walked_time)

    def _carry_out(self) -> None:
        if self._walked_time is None:
            self._move_on()
        if self._buffer.commands:
            self._apply_commands()
            self._send()

    def _apply_commands(self) -> None:
        """Most of a ladder's commands place and cancel rungs, so here and in `_submit` those take a short way."""
        commands, self._buffer, self._exit_sizer = self._buffer.commands, CommandBuffer(), None
        orders, entries, bar_index = self._orders, self.book.orders, self.env.bar_index
        for command in commands:
            if type(command) is PlaceOrder:
                self.add_entry(self._placed.pop(command.order_id), orders.time)
            elif type(command) is CancelOrder and (entry := entries.get(command.order_id)):
                orders.cancel(entry)
            else:
                apply_command(self, command, orders.price, orders.time, bar_index)

    def _send(self) -> None:
        """Orders are sent only after the hook returns, so one that it placed and then cancelled never is."""
        if self._unsent_exits:
            exits, self._unsent_exits = list(self._unsent_exits.values()), {}
            for order in sorted(exits, key=lambda order: order.price if order.side == "long" else -order.price):
                if self.book.positions.keys().isdisjoint(order.position_ids):
                    self._orders.cancel_exit_order(order.id)
                else:
                    self._orders.send_exit_order(order)
        if self._unsent:
            entries, self._unsent = [entry for key, entry in self._unsent.items() if key in self.book.orders], {}
            self._orders.send(entries)

    def _exit_crossed_levels(self) -> None:
        self._orders.place_levels()

    def settle(self) -> None:
        """Entries that wait in the bot go out once the strategy has heard of every fill."""
        orders = self._orders
        super().settle()
        if orders.waiting:
            orders.send_waiting(self._walked_until - 1 if orders.bar else orders.real_time)
            super().settle()

    def add_entry(self, entry: Entry, time: int) -> None:
        if refusal := self._refusal(entry):
            self._orders.reject(entry, refusal)
            return
        if not self.book.orders:
            self.account.active.setdefault(self, 0.0)
        self._orders.add(entry)
        if entry.type != "market":
            self._unsent[entry.id] = entry

    def _refusal(self, entry: Entry) -> str | None:
        orders, limits, rules = self._orders, self._limits, self._rules
        if limits.max_daily_loss_pct is not None and self._is_halted():
            return _HALTED
        if self.env.tearing_down:
            return "the bot is being torn down"
        if self.retired:
            return RETIRED
        if (self.market.others or self.market.pools) and (refusal := self.market.entry_refusal):
            return refusal
        if len(self.book.orders) + len(self.book.positions) >= MAX_ORDERS:
            return TOO_MANY
        if self._shares_limits:
            self._share_exposure()
        price = orders.price or None
        refusal = self._gate.refusal(entry, price, orders.exposure_usd(), orders.held_sides())
        if refusal or rules is None:
            return refusal
        stop = entry.stop
        if limits.emergency_stop_pct is not None:
            stop = limits.stop_in_force(side_opened_by(entry.side), entry.price, stop)
        if orders.rounding.surely_passes(entry, stop.price if stop else None, orders.price):
            return None
        refusal = self._gate.price_refusal(entry, rules, price, at_market=entry.type == "market")
        return refusal or size_refusal(entry, rules, *price_and_quantity(entry, rules))

    def _is_halted(self) -> bool:
        orders, summary = self._orders, self._summary
        own = summary.quantity * orders.price - summary.cost
        return self.account.halted(orders.time, orders.real_time, self.account.open_pnl - self._marked_pnl + own)

    def cancel_order(self, entry: Entry) -> None:
        self._orders.cancel(entry)

    def reprice_order(self, entry: Entry, price: float) -> None:
        orders = self._orders
        if refusal := self._gate.too_far(price, orders.price or None):
            self.record_event("reprice_rejected", {"id": entry.id, "price": price, "reason": refusal})
        else:
            if orders.rounding.price(price) != orders.rounding.price(entry.price):
                orders.take_back(entry)
                self._unsent[entry.id] = entry
            entry.price = price
            if refusal := self._refusal_once_moved(entry):
                orders.reject(entry, refusal)
                return
        orders.shown.orders[entry.id] = entry

    def _refusal_once_moved(self, entry: Entry) -> str | None:
        gate, rules = self._gate, self._rules
        refusal = gate.post_only_refusal(entry) if entry.post_only else None
        if refusal or rules is None:
            return refusal
        refusal = gate.price_refusal(entry, rules, self._orders.price or None, at_market=False)
        return refusal or size_refusal(entry, rules, *price_and_quantity(entry, rules))

    def close_position(self, held: Holding, command: ClosePosition) -> None:
        orders, fraction = self._orders, command.fraction
        if fraction < 1 and self._rules:
            part = orders.rounding.quantity(held.base_quantity * fraction)
            if not part or exact(part) < self._rules.min_quantity:
                reason = "the part is under the venue's smallest quantity"
                self.record_event("close_rejected", {"id": held.id, "reason": reason})
                orders.shown.positions[held.id] = held
                return
            fraction = part / held.base_quantity if part < orders.rounding.quantity(held.base_quantity) else 1.0
        orders.close(held, fraction, command.reason, orders.price)

    def amend_position(self, held: Holding, command: Amendment) -> None:
        super().amend_position(held, command)
        self._orders.amended(held, new_stop=isinstance(command, SetStopLoss))

    def add_exit_order(self, command: PlaceExitOrder) -> None:
        order, rules = self.book.exit_order_for(command), self._rules
        if rules:
            self._exit_sizer = self._exit_sizer or ExitSizer(rules)
            held = rules.round_quantity(exact(order.quantity / command.fraction))
            quantity = self._exit_sizer.quantity(order.position_ids, held, command.fraction)
            order = replace(order, quantity=float(quantity))
        resting = len(self.book.exit_orders) + len(self._unsent_exits)
        if refusal := exit_refusal(order, resting, rules, self._orders.price):
            self._orders.reject_exit_order(order, refusal)
        else:
            self._unsent_exits[order.id] = order

    def cancel_exit_order(self, order_id: str) -> None:
        self._unsent_exits.pop(order_id, None)
        self._orders.cancel_exit_order(order_id)

    def reprice_exit_order(self, order_id: str, price: float) -> None:
        if order := self._unsent_exits.get(order_id) or self.book.exit_orders.get(order_id):
            moved = replace(order, price=price)
            if self._rules and (refusal := exit_price_refusal(moved, self._rules, self._orders.price)):
                self.record_event("reprice_rejected", {"id": order_id, "price": price, "reason": refusal})
                self._orders.shown.exit_orders[order_id] = order
            else:
                self._unsent_exits[order_id] = moved

    def _tell(self, event: BookEvent) -> None:
        """A position that its fill callback leaves bare takes the latest stop, before that callback's orders go out."""
        super()._tell(event)
        if (
            isinstance(event, OrderFilled)
            and (held := self.book.positions.get(event.order.position_id))
            and not held.stop
        ):
            self._apply_commands()
            if not held.stop and held.id in self.book.positions:
                self._orders.share_latest_stop(held)
            self._send()
            self._asked = True

    # Bars

    def _fill(self, bar: Bar, index: int) -> None:
        summary = self._summary
        if self.account.bounds and summary.quantity:
            self._summarise()  # the other runners have moved its liquidation price
        if bar.low <= summary.below or bar.high >= summary.above:
            self._walk(bar)
        elif bar.time >= self.broker.funding_due:
            for part, length in self._parts_of(bar):
                self._pay_funding(part, length, part.time + length)
            self._summarise()
        summary.improve_bests(self.book.positions.values(), bar)

    def use_detail(self, finer: Candles | None) -> None:
        if finer and len(finer) > 1:
            self._detail, self._detail_ms = finer, int((finer.time[1:] - finer.time[:-1]).min())

    def _parts_of(self, bar: Bar) -> Iterable[tuple[Bar, int]]:
        """The finer bars inside it if there are any, each with its length."""
        if self._detail is not None and (finer := self._detail.between(bar.time, bar.time + self.bar_ms)):
            return ((part, self._detail_ms) for part in finer)
        return ((bar, self.bar_ms),)

    def _walk(self, bar: Bar) -> None:
        account, summary, orders, resting = self.account, self._summary, self._orders, self._orders.resting
        lowest = inf  # of this runner's worth
        for part, length in self._parts_of(bar):
            orders.bar, self._walked_time, self._walked_until = part, part.time, part.time + length
            if has_funding := part.time + length >= self.broker.next_funding:
                self._pay_funding(part, length, funding.last_before_fills(part, length))
                self._summarise()
            for price, filling in match_bar(part, lambda: resting):
                worth = account.balance + summary.quantity * price - summary.cost
                if worth < lowest:
                    lowest = worth
                if filling:
                    self._fill_at(price, filling)
            if orders.waiting:
                self._fill_at(part.close, [])
            orders.end_bar()
            if has_funding:
                self._pay_funding(part, length, part.time + length)
                self._summarise()
        self._walked_time = None
        self._take_levels()
        self.adverse.walked(bar.time, max(account.balance + summary.quantity * bar.close - summary.cost - lowest, 0))
        self.adverse.hold(bar.time + self.bar_ms, summary.quantity)

    def _fill_at(self, price: float, filling: list[RestingOrder[object]]) -> None:
        self.env.price, orders = price, self._orders
        orders.move_to(price, self.time, self._walked_time or 0)
        for order in filling:
            if order.purpose != LIQUIDATION:
                orders.fill(order)
            elif self._summary.quantity:
                members = [self] if orders.margin.isolated else self.account.active
                self.account.liquidate({member: member.leg() for member in members}, orders.time, orders.real_time)
        self.settle()

    def _pay_funding(self, bar: Bar, length: int, until: int) -> None:
        self.broker.settle_funding(until, lambda time: funding.price_at(time, bar, length))

    def expect_funding(self, rates: list[tuple[int, float]]) -> None:
        self.broker.expect_funding([(funding.settled_at(time), rate) for time, rate in rates], ahead_ms=self.bar_ms)
