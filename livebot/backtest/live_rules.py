"""The live runner's rules, for a run with a direction: the backtest as a forecast of what the bot would have done."""

from msgspec.structs import replace

from livebot.backtest.account import DAILY_LOSS, BacktestAccount
from livebot.backtest.rounding import rounded
from livebot.backtest.runner import BacktestRunner, RunnerSpec
from livebot.book.apply import apply_command
from livebot.book.book import Entry, Holding, entries_ended_with, order_id_of, side_opened_by
from livebot.book.commands import Command, Level, NewEntry, PlaceOrder, RepriceOrder
from livebot.matching.bar_matcher import RestingOrder, match_bar
from livebot.matching.prices import waits_below
from livebot.risk.admission import EntryGate, price_and_quantity, size_refusal
from livebot.risk.exposure import RunnerExposure
from livebot.strategy.base import Strategy
from livebot.strategy.calls import OrderFilled
from livebot.strategy.command_buffer import CommandBuffer
from livebot.strategy.notify import BookEvent
from ports.execution import Side
from ports.market import Bar

_HALTED = "risk.max_daily_loss_pct was reached"

_Resting = RestingOrder[Entry | None]  # an exit has no order of its own


class LiveRulesRunner(BacktestRunner):
    def __init__(self, strategy: Strategy, spec: RunnerSpec, account: BacktestAccount) -> None:
        super().__init__(strategy, spec, account)
        assert spec.direction is not None
        self._limits = account.settings.limits
        exposure = RunnerExposure(account.exposure, spec.symbol)
        self._gate = EntryGate(spec.direction, self._limits, self.info.capabilities, exposure)
        self._rules = spec.rules
        self._buffer = CommandBuffer()
        self._unsent: dict[str, Entry] = {}  # placed or repriced by the commands under way
        self._asked_prices: dict[tuple[str, float], float] = {}  # by order id and price on the tick
        self._held_usd: float | None = None  # the exposure, cached so that a ladder does not sum it for each rung
        self._targets: dict[str, Level | None] = {}  # the take-profits that were resting at the last price
        self._shares_limits = self._limits.max_total_usd is not None or self._limits.max_open_symbols is not None
        account.on_halt.append(self._halt)

    def _exposure(self) -> float:
        if self._held_usd is None:
            resting = sum(order.amount_usd for order in self.book.orders.values())
            self._held_usd = resting + sum(held.size_usd for held in self.book.positions.values())
        return self._held_usd

    def _share_exposure(self) -> None:
        if self._shares_limits:
            self._gate.exposure.update(self._exposure())

    def _summarise(self) -> None:
        super()._summarise()
        self._share_exposure()
        self._show_asked_prices()

    def _show_asked_prices(self) -> None:
        """As live, an order rests on the tick, but the strategy reads back the price that it gave."""
        if self._asked_prices:
            keys = [(order.id, order.price) for order in self.book.orders.values()]
            self._asked_prices = {key: self._asked_prices[key] for key in keys}
            orders = {
                key: replace(self.book.orders[key], price=asked) for (key, _), asked in self._asked_prices.items()
            }
            self.env.book = replace(self.book, orders=orders)

    def _halt(self) -> None:
        if self.book.orders or self.book.positions:
            for order in list(self.book.orders.values()):
                self._reject(order, _HALTED)
            for held in list(self.book.positions.values()):
                self._close(held, self.price, DAILY_LOSS)
            self.settle()

    @property
    def _side(self) -> Side | None:
        """The gate lets a runner hold one side at a time."""
        for held in self.book.positions.values():
            return held.side
        for order in self.book.orders.values():
            return side_opened_by(order.side)
        return None

    # Commands

    def _submit(self, command: Command) -> None:
        """As in a live worker, a hook changes a copy of the book, and learns of refusals once it has returned."""
        if not self._buffer.commands:
            self.env.book = self.env.book.draft()
            self._call_price, self._call_time = self.price, self.time  # too slow to work out for each rung
        self._buffer.add(command)
        apply_command(self.env.book, command, self._call_price, self._call_time, self.env.bar_index)
        self._asked = True

    def _carry_out(self) -> None:
        commands, self._held_usd = self._buffer.commands, None
        self.book.last_id, self.env.book = self.env.book.last_id, self.book
        if not commands:
            return
        self._buffer = CommandBuffer()
        rules, price, time, bar_index = self._rules, self.price, self.time, self.env.bar_index
        for command in commands:
            apply_command(self, rounded(command, rules, self.book) if rules else command, price, time, bar_index)
            if rules and isinstance(command, PlaceOrder | RepriceOrder):
                self._asked_prices[command.order_id, float(rules.round_price(command.price))] = command.price
            if not isinstance(command, NewEntry):  # until the hook's entries are sent, each counts as it was asked
                self._held_usd = None
        resting, self._unsent = self._unsent, {}
        for order in resting.values():
            if order.id in self.book.orders:
                self._send(order)
        self._held_usd = None

    def add_entry(self, order: Entry, time: int) -> None:
        if refusal := self._refusal(order):
            self._reject(order, refusal)
        else:
            self._held_usd = self._exposure() + order.amount_usd
            super().add_entry(order, time)

    def _refusal(self, order: Entry) -> str | None:
        if self._limits.max_daily_loss_pct is not None and self.account.halted(self.time, self.equity() - self.balance):
            return _HALTED
        if self.env.tearing_down:
            return "the bot is being torn down"
        side = self._side
        self._share_exposure()
        refusal = self._gate.refusal(order, self.price or None, self._exposure(), (side,) if side else ())
        rules = self._rules
        return refusal or (size_refusal(order, rules, *price_and_quantity(order, rules)) if rules else None)

    def reprice_order(self, order: Entry, price: float) -> None:
        if refusal := self._gate.too_far(price, self.price or None):
            self.record_event("reprice_rejected", {"id": order.id, "price": price, "reason": refusal})
        else:
            super().reprice_order(order, price)

    def _rest(self, order: Entry) -> None:
        """An order is sent only after the hook returns, so one that it placed and then cancelled never is."""
        self.book.orders[order.id] = self._unsent[order.id] = order

    def _send(self, order: Entry) -> None:
        price = self.price
        if order.type == "stop" and price and (price >= order.price if order.side == "buy" else price <= order.price):
            self._fill_now(order)
        else:
            super()._rest(order)

    def _close(self, held: Holding, price: float, reason: str, *, fraction: float = 1.0, by_stop: bool = False) -> None:
        if fraction:  # a share under the lot step is rounded to nothing
            super()._close(held, price, reason, fraction=fraction, by_stop=by_stop)
        self._held_usd = None
        for order in entries_ended_with(order_id_of(held.id), self.book.orders, self.book.positions):
            self.cancel_order(order)

    def _tell(self, event: BookEvent) -> None:
        self._show_asked_prices()
        super()._tell(event)
        if isinstance(event, OrderFilled):
            self._carry_out()
            held = self.book.positions.get(event.order.position_id)
            if held and not held.stop:
                held.join_latest_stop(self.book.positions.values(), self.price)

    def _stop_of(self, held: Holding) -> Level | None:
        if self._limits.emergency_stop_pct is None:
            return held.stop
        stop = self._limits.stop_in_force(held.side, held.entry_price, held.stop)
        return Level(float(self._rules.round_price(stop.price)), stop.reason) if stop and self._rules else stop

    def _exit_crossed_levels(self) -> None:
        """Exit where the price stands at or beyond a level. A take-profit that was resting gets its own price."""
        positions, price = list(self.book.positions.values()), self.price
        self._exit_crossed_stops(positions)
        for held in positions:
            target = held.take_profit
            crossed = target and (price >= target.price if held.side == "long" else price <= target.price)
            if target and crossed and held.id in self.book.positions:
                self._take_profit(held, target, target.price if self._targets.get(held.id) is target else price)

    # Fills

    def _fill(self, bar: Bar, index: int) -> None:
        if self._summary.levels.reached_by(bar):
            span = bar
            if not (bar.low <= bar.open <= bar.high and bar.low <= bar.close <= bar.high):  # `run_backtest` allows it
                span = replace(bar, low=min(bar.low, bar.open, bar.close), high=max(bar.high, bar.open, bar.close))
            entries, targets = self._entries_within(span), self._current_targets()
            for price, orders in match_bar(bar, lambda: self._in_play(span, entries, targets)):
                self.env.price, self._targets = price, self._current_targets()
                for order in filter(None, orders):
                    self.broker.fill(order, order.price if order.type == "limit" else price, bar.time, bar.time)
                self.settle()  # which also takes the exits at this price
            self._targets = {}
        self._summary.take_bests(self.book, bar)

    def _current_targets(self) -> dict[str, Level | None]:
        return {key: held.take_profit for key, held in self.book.positions.items()}

    def _entries_within(self, bar: Bar) -> dict[str, _Resting]:
        entries: dict[str, _Resting] = {}
        for order in self.book.orders.values() if self._summary.entries.reached_by(bar) else ():
            below = waits_below(order.side, stop=order.type == "stop")
            if bar.low <= order.price if below else bar.high >= order.price:
                entries[order.id] = RestingOrder(order, "entry", order.price, below)
        return entries

    def _in_play(self, bar: Bar, entries: dict[str, _Resting], targets: dict[str, Level | None]) -> list[_Resting]:
        """What can still fill, given the entries and take-profits at the bar's open. A newer entry waits a bar."""
        summary, book, long = self._summary, self.book, self._side == "long"
        orders = [each for key, each in entries.items() if key in book.orders and book.orders[key].price == each.price]
        if summary.stops.reached_by(bar):
            orders.append(RestingOrder(None, "stop", summary.stops.below if long else summary.stops.above, long))
        if summary.targets.reached_by(bar):
            for key, held in book.positions.items():
                if (target := held.take_profit) and (target.price <= bar.high if long else target.price >= bar.low):
                    orders.append(RestingOrder(None, "take_profit", target.price, not long, target != targets.get(key)))
        return orders
