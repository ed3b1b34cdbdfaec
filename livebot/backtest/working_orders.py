"""One runner's orders as they would stand on the venue: what rests, what waits in the bot, and what each fill does."""

from collections import defaultdict
from typing import Any

from livebot.backtest.account import BacktestAccount
from livebot.backtest.broker import BacktestBroker
from livebot.backtest.pacing import EntryPacer, Slot
from livebot.backtest.rounding import Rounding
from livebot.book.book import (
    Book,
    Entry,
    ExitOrder,
    Holding,
    entries_ended_with,
    order_id_of,
    position_id_of,
    side_opened_by,
)
from livebot.book.commands import Level
from livebot.book.notices import RejectedOrder
from livebot.matching.prices import POST_ONLY_CROSSED, closing_side, slipped, taker_price, would_cross
from livebot.matching.resting_orders import RestingOrder, RestingOrders
from livebot.risk.limits import freshness_ms
from livebot.risk.margin import Leg, MarginRules, margin_refusal
from ports.execution import Side
from ports.market import Bar
from ports.terms import MarketTerms


class WorkingOrders:
    """Books hold prices as the strategy gave them, and `resting` holds them on the tick.

    `shown` is the strategy's book. A hook's commands change it at once, and all that happens here is copied to it.
    """

    def __init__(
        self, account: BacktestAccount, broker: BacktestBroker, symbol: str, terms: MarketTerms, bar_ms: int
    ) -> None:
        settings, rules = account.settings, terms.rules
        self._account, self._broker, self._book, self._symbol = account, broker, broker.book, symbol
        self._limits, self._slippage, self._fresh_ms = settings.limits, settings.slippage, freshness_ms(bar_ms)
        self.shown = Book()
        self.rounding = Rounding(rules)
        self.margin = MarginRules(terms.tiers, settings.leverage, isolated=settings.isolated)
        self._pacer = EntryPacer(
            account.stop_slots(symbol), settings.resting_rungs, rules.max_open_orders if rules else None
        )
        self.waiting = self._pacer.waiting
        self.resting: RestingOrders[Any] = RestingOrders()
        self._next_bar: dict[object, RestingOrder[Any]] = {}  # placed during this bar, and too late to fill on it
        self._sent: dict[str, Entry] = {}  # the entries that do not wait in the bot
        self._asked_at: dict[str, int] = {}  # of those that do
        self._exits_of: defaultdict[str, set[str]] = defaultdict(set)  # by position
        self._guarded: dict[str, Holding] = {}  # the positions that have a stop, the latest last
        self._unplaced: dict[str, Holding] = {}  # those whose levels have changed
        self._entries_usd = self._resting_usd = 0.0  # of all entries, and of the limits that rest
        self._free: float | None = None  # the free margin, cached so that a ladder does not sum it for each rung
        self.price, self.time, self.real_time = 0.0, 0, 0
        self.bar: Bar | None = None  # the one that is being walked

    def move_to(self, price: float, time: int, real_time: int) -> None:
        self.price, self.time, self.real_time, self._free = price, time, real_time, None

    def exposure_usd(self) -> float:
        return self._entries_usd + abs(self._broker.summary.cost)

    def leg(self, price: float) -> Leg:
        summary = self._broker.summary
        return Leg(self._symbol, self.margin, summary.quantity, summary.cost, price, self._resting_usd)

    def end_bar(self) -> None:
        self.bar = None
        for key, order in self._next_bar.items():
            self.resting.put(key, order)
        self._next_bar.clear()

    def _withdraw(self, key: object) -> None:
        self.resting.discard(key)
        if self._next_bar:
            self._next_bar.pop(key, None)

    # Entries

    def add(self, entry: Entry) -> None:
        """A market entry trades at once. Any other is only noted, until `send`."""
        if entry.type != "market":
            self._book.orders[entry.id] = entry
            self._entries_usd += entry.amount_usd
        elif not self._pacer.has_room(entry, self._slot_of(entry), 0):
            self.reject(entry, "the venue has no conditional order free for its stop")
        elif self._has_margin(entry, self._broker.taker_rate):
            self._open(entry, slipped(entry.side, self.price, self._slippage), self._broker.taker_rate)

    def send(self, entries: list[Entry]) -> None:
        """As a bot does, nearest first and as far as there is room."""
        pacer, price = self._pacer, self.price
        if len(entries) > 1:
            entries.sort(key=lambda entry: abs(entry.price - price))
        must_queue = bool(pacer.waiting)
        for entry in entries:
            if must_queue or not self._try_to_send(entry):
                pacer.enqueue(entry)
                self._asked_at[entry.id] = self.real_time
        if must_queue:
            self.send_waiting(self.real_time)

    def send_waiting(self, now: int) -> None:
        pacer = self._pacer
        while pacer.waiting:
            entry = pacer.nearest_waiting(self.price)
            passed = self._trades_at_once(entry, self.rounding.price(entry.price))
            if passed and now > self._asked_at[entry.id] + self._fresh_ms:
                self.reject(entry, f"the price ({self.price:g}) passed it before it could be sent")
            elif self._try_to_send(entry):
                self._dequeue(entry)
            else:
                return

    def _try_to_send(self, entry: Entry) -> bool:
        pacer = self._pacer
        slot = self._slot_of(entry) if pacer.is_limited else None
        if slot and not pacer.has_room(entry, slot, len(self._book.exit_orders)):
            return False
        price, is_limit = self.rounding.price(entry.price), entry.type == "limit"
        below = (entry.side == "buy") == is_limit
        if (price >= self.price if below else price <= self.price) and self._trades_at_once(entry, price):
            self._take(entry, price)
        elif not is_limit or self._has_margin(entry, self._broker.maker_rate):  # a stop entry needs none until it fires
            self._sent[entry.id] = entry
            if slot:
                pacer.claim(entry.id, slot)
            if is_limit:
                pacer.rungs += 1
                self._resting_usd += entry.amount_usd
            if self.bar:
                self._next_bar[entry.id] = RestingOrder(entry, "entry", price, below)
            else:
                self.resting.put(entry.id, RestingOrder(entry, "entry", price, below))
        return True

    def _trades_at_once(self, entry: Entry, price: float) -> bool:
        """A limit at the last price is taken to rest, and a stop to have fired."""
        return bool(self.price) and would_cross(entry.side, price, self.price) == (entry.type == "limit")

    def _take(self, entry: Entry, price: float) -> None:
        if entry.post_only:
            self.reject(entry, POST_ONLY_CROSSED)
        elif self._has_margin(entry, self._broker.taker_rate):
            paid = slipped(entry.side, self.price, self._slippage)
            if entry.type == "limit":
                paid = taker_price(entry.side, self.price, self._slippage, price)
            self._open(entry, paid, self._broker.taker_rate)

    def _slot_of(self, entry: Entry) -> Slot:
        stop = entry.stop
        if stop is None and self._guarded:
            stop = next(reversed(self._guarded.values())).stop
        if self._limits.emergency_stop_pct is not None:
            stop = self._limits.stop_in_force(side_opened_by(entry.side), entry.price, stop)
        return self.rounding.price(stop.price) if stop else entry.id

    def _has_margin(self, entry: Entry, fee_rate: float) -> bool:
        """If not, the entry is rejected."""
        if self._free is None:
            self._free = self._account.free_margin()
        open_usd = self._resting_usd + abs(self._broker.summary.quantity) * self.price
        if refusal := margin_refusal(self.margin, entry.amount_usd, fee_rate, open_usd, self._free):
            self.reject(entry, refusal)
            return False
        self._free -= entry.amount_usd / self.margin.leverage
        return True

    def take_back(self, entry: Entry) -> None:
        """Off the venue or out of the queue, while it stays in the book."""
        key, pacer = entry.id, self._pacer
        if self._sent.pop(key, None):
            self._withdraw(key)
            if pacer.is_limited:
                pacer.release(key)
            if entry.type == "limit":
                pacer.rungs -= 1
                self._resting_usd = self._resting_usd - entry.amount_usd if pacer.rungs else 0.0
            self._free = None
        elif key in self._asked_at:
            self._dequeue(entry)

    def _dequeue(self, entry: Entry) -> None:
        self._pacer.dequeue(entry.id)
        self._asked_at.pop(entry.id, None)

    def cancel(self, entry: Entry) -> None:
        self.take_back(entry)
        entries = self._book.orders
        if entries.pop(entry.id, None) is not None:
            self._entries_usd = self._entries_usd - entry.amount_usd if entries else 0.0
        self.shown.orders.pop(entry.id, None)

    def reject(self, entry: Entry, reason: str) -> None:
        self.cancel(entry)
        self.shown.positions.pop(position_id_of(entry.id), None)
        self._broker.reject(RejectedOrder.of_entry(entry, reason), self.time)

    def _open(self, entry: Entry, price: float, fee_rate: float) -> None:
        """The quantity was fixed at the entry's own price, when it was placed."""
        self.cancel(entry)
        sized_at = entry.price if entry.type == "market" else self.rounding.price(entry.price)
        if self.rounding.rules:
            size_usd = self.rounding.quantity(entry.amount_usd / sized_at) * price
        else:
            size_usd = entry.amount_usd * (price / sized_at)
        self.amended(self._broker.open(entry, price, size_usd, fee_rate, self.time, self.real_time), new_stop=True)
        self._free = None

    # Stops and take-profits

    def amended(self, held: Holding, *, new_stop: bool) -> None:
        self.shown.positions[held.id] = self._unplaced[held.id] = held
        if new_stop and (stop := self._stop_of(held)):
            if self._pacer.is_limited:
                self._pacer.claim(held.id, self.rounding.price(stop.price))
            if held.stop:
                self._guarded.pop(held.id, None)
                self._guarded[held.id] = held

    def share_latest_stop(self, held: Holding) -> None:
        if self._guarded:
            held.join_latest_stop([next(reversed(self._guarded.values()))], self.price)
            self.amended(held, new_stop=True)

    def _stop_of(self, held: Holding) -> Level | None:
        if self._limits.emergency_stop_pct is None:
            return held.stop
        return self._limits.stop_in_force(held.side, held.entry_price, held.stop)

    def place_levels(self) -> None:
        """Rest the levels that have changed. One that the price has passed closes its position at the market."""
        if not self._unplaced:
            return
        positions, self._unplaced = self._unplaced.values(), {}
        crossed = []
        for held in positions:
            long = held.side == "long"
            stop, target = self._stop_of(held), held.take_profit
            if stop:
                order = RestingOrder(held, "stop", self.rounding.price(stop.price), long)
                crossed += self._place_level((held.id, "stop"), order)
            if target:
                order = RestingOrder(held, "take_profit", self.rounding.price(target.price), not long)
                crossed += self._place_level((held.id, "take_profit"), order)
            else:
                self._withdraw((held.id, "take_profit"))
        for order in sorted(crossed, key=lambda order: order.purpose != "stop") if crossed else ():
            self._exit_at(order, self.price)

    def _place_level(self, key: object, order: RestingOrder[Any]) -> list[RestingOrder[Any]]:
        """Returns the order if it is crossed."""
        if (before := self.resting.get(key)) and before.price == order.price:
            return []
        if order.fills_at(self.price):
            return [order]
        self._rest_exit(key, order)
        return []

    def _rest_exit(self, key: object, order: RestingOrder[Any]) -> None:
        """A take-profit that is set during a bar may have missed its extreme. Only the close surely comes later."""
        if self.bar and order.purpose == "take_profit" and not order.fills_at(self.bar.close):
            self.resting.discard(key)
            self._next_bar[key] = order
        else:
            self._next_bar.pop(key, None)
            self.resting.put(key, order)

    def _exit_at(self, order: RestingOrder[Holding], price: float) -> None:
        held, by_stop = order.order, order.purpose == "stop"
        if held.id in self._book.positions and (level := self._stop_of(held) if by_stop else held.take_profit):
            self.close(held, 1.0, level.reason or ("stop_loss" if by_stop else "take_profit"), price, by_stop=by_stop)

    # Exit orders

    def send_exit_order(self, order: ExitOrder) -> None:
        """It takes the place of any with its id."""
        self._book.exit_orders[order.id] = self.shown.exit_orders[order.id] = order
        for position_id in order.position_ids:
            self._exits_of[position_id].add(order.id)
        side, price = closing_side(order.side), self.rounding.price(order.price)
        if not would_cross(side, price, self.price):
            self._rest_exit(order.id, RestingOrder(order, "take_profit", price, side == "buy"))
        elif order.post_only:
            self.reject_exit_order(order, POST_ONLY_CROSSED)
        else:
            self._fill_exit_order(order, taker_price(side, self.price, self._slippage, price), self._broker.taker_rate)

    def cancel_exit_order(self, order_id: str) -> None:
        self.shown.exit_orders.pop(order_id, None)
        if order := self._book.exit_orders.pop(order_id, None):
            self._withdraw(order_id)
            for position_id in order.position_ids:
                if others := self._exits_of.get(position_id):
                    others.discard(order_id)

    def reject_exit_order(self, order: ExitOrder, reason: str) -> None:
        self.cancel_exit_order(order.id)
        self._broker.reject(RejectedOrder.of_exit(order, reason), self.time)

    def _fill_exit_order(self, order: ExitOrder, price: float, fee_rate: float) -> None:
        self.cancel_exit_order(order.id)
        for held, fraction in self._broker.shares_of(order):
            self.reduce(held, fraction, price, fee_rate, order.reason)

    # Fills

    def fill(self, resting: RestingOrder[Any]) -> None:
        """The price has reached it. A limit or a take-profit gets its own price, and a stop the market's."""
        order = resting.order
        if isinstance(order, Holding):
            self._exit_at(resting, self.price if resting.purpose == "stop" else resting.price)
        elif isinstance(order, ExitOrder):
            if order.id in self._book.exit_orders:
                self._fill_exit_order(order, resting.price, self._broker.maker_rate)
        elif order.type == "limit":
            self._open(order, resting.price, self._broker.maker_rate)
        else:
            self._take(order, resting.price)

    def close(self, held: Holding, fraction: float, reason: str, price: float, *, by_stop: bool = False) -> None:
        price = slipped(closing_side(held.side), price, self._slippage)
        self.reduce(held, fraction, price, self._broker.taker_rate, reason, by_stop)

    def reduce(
        self, held: Holding, fraction: float, price: float, fee_rate: float, reason: str, by_stop: bool = False
    ) -> None:
        book, key = self._book, held.id
        self._broker.close(held, fraction, price, fee_rate, reason, self.time, self.real_time, by_stop)
        self._free = None
        if key in book.positions:
            self.shown.positions[key] = held
            return
        self.shown.positions.pop(key, None)
        self._guarded.pop(key, None)
        self._unplaced.pop(key, None)
        self._pacer.release(key)
        self._withdraw((key, "stop"))
        self._withdraw((key, "take_profit"))
        for order_id in self._exits_of.pop(key, ()):
            # The newest position goes last, so it is the quickest to find.
            if book.positions.keys().isdisjoint(reversed(book.exit_orders[order_id].position_ids)):
                self.cancel_exit_order(order_id)
        for entry in entries_ended_with(order_id_of(key), book.orders, book.positions):
            self.cancel(entry)

    def held_sides(self) -> tuple[Side, ...]:
        """The gate lets a runner hold one side at a time."""
        if quantity := self._broker.summary.quantity:
            return ("long",) if quantity > 0 else ("short",)
        for order in self._book.orders.values():
            return (side_opened_by(order.side),)
        return ()
