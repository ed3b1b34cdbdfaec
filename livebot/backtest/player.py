"""The plain rules, for a run with no direction: commands act at once, and everything fills at its own price."""

from math import inf

from msgspec.structs import replace

from livebot.backtest.runner import BacktestRunner
from livebot.book.apply import apply_command
from livebot.book.book import Entry, ExitOrder, Holding, position_id_of, stop_is_crossed
from livebot.book.commands import ClosePosition, Command, Level, OpenPosition, PlaceExitOrder, SetStopLoss
from livebot.book.notices import RejectedOrder
from livebot.matching.prices import POST_ONLY_CROSSED, closing_side, reached, slipped, would_cross
from livebot.risk.exit_orders import exit_refusal
from ports.market import Bar


class PlainPlayer(BacktestRunner):
    _fresh_stops: tuple[str, ...] = ()  # the positions whose stop the last hook set

    # Commands

    def _submit(self, command: Command) -> None:
        self._asked = True
        apply_command(self, command, self.price, self.time, self.env.bar_index)
        if isinstance(command, SetStopLoss | OpenPosition):
            self._fresh_stops += (command.position_id,)

    def add_entry(self, order: Entry, time: int) -> None:
        if (self.market.others or self.market.pools) and (refusal := self.market.entry_refusal):
            self.broker.reject(RejectedOrder.of_entry(order, refusal), self.time)
        elif order.type == "market":
            self._open(order, self.price, time if self._filling else time + self.bar_ms)
        else:
            self.reprice_order(order, order.price)

    def cancel_order(self, order: Entry) -> None:
        del self.book.orders[order.id]

    def reprice_order(self, order: Entry, price: float) -> None:
        order.price, self.book.orders[order.id] = price, order
        if order.post_only and self.price and would_cross(order.side, price, self.price):
            self.cancel_order(order)
            self.broker.reject(RejectedOrder.of_entry(order, POST_ONLY_CROSSED), self.time)

    def add_exit_order(self, command: PlaceExitOrder) -> None:
        order = self.book.exit_order_for(command)
        self._rest_exit_order(order, exit_refusal(order, len(self.book.exit_orders), None, None))

    def cancel_exit_order(self, order_id: str) -> None:
        self.book.cancel_exit_order(order_id)

    def reprice_exit_order(self, order_id: str, price: float) -> None:
        self._rest_exit_order(replace(self.book.exit_orders[order_id], price=price), None)

    def _rest_exit_order(self, order: ExitOrder, refusal: str | None) -> None:
        crossed = order.post_only and would_cross(closing_side(order.side), order.price, self.price)
        if reason := refusal or (crossed and POST_ONLY_CROSSED):
            self.book.cancel_exit_order(order.id)
            self.broker.reject(RejectedOrder.of_exit(order, reason), self.time)
        else:
            self.book.exit_orders[order.id] = order

    def close_position(self, held: Holding, command: ClosePosition) -> None:
        self._close(held, self.price, command.reason, command.fraction)

    def _close_at_end(self) -> None:
        self.book.orders.clear()
        for held in list(self.book.positions.values()):
            self._close(held, self.price, "end_of_data")

    # Fills

    def _open(self, order: Entry, price: float, entered_at: int) -> None:
        rate = self.broker.maker_rate
        if order.type != "limit":
            rate, price = self.broker.taker_rate, slipped(order.side, price, self.account.settings.slippage)
        # The quantity was fixed when the order was placed.
        self.broker.open(order, price, order.amount_usd * (price / order.price), rate, self.time, entered_at)

    def _close(self, held: Holding, price: float, reason: str, fraction: float = 1.0, *, by_stop: bool = False) -> None:
        price = slipped(closing_side(held.side), price, self.account.settings.slippage)
        self.broker.close(held, fraction, price, self.broker.taker_rate, reason, self.time, None, by_stop)

    def _fill(self, bar: Bar, index: int) -> None:
        summary = self._summary
        self.market.index, self.env.price = index, bar.close
        summary.improve_bests(self.book.positions.values(), bar)
        if bar.low <= summary.below or bar.high >= summary.above:
            self._fill_levels(bar)
            self.adverse.walked(bar.time, 0.0)
            self.adverse.hold(bar.time + self.bar_ms, summary.quantity)
            self._take_levels()
        self.broker.settle_funding(bar.time)

    def _fill_levels(self, bar: Bar) -> None:
        book = self.book
        positions, orders = list(book.positions.values()), list(book.orders.values())
        exit_orders = sorted(book.exit_orders.values(), key=lambda order: abs(order.price - bar.open))
        for held in positions:
            if not self._check_stop(held, bar):
                self._check_take_profit(held, bar)
        for exit_order in exit_orders:
            self._check_exit_order(exit_order, bar)

        just_opened = []
        for order in orders:
            if order.id in book.orders and reached(bar, order.side, order.price, stop=order.type == "stop"):
                self._fill_price = order.price
                self._open(order, order.price, bar.time)
                self._fresh_stops += (position_id_of(order.id),)
                if order.type == "limit":  # a stop entry may have filled after the bar's worst price, but not a limit
                    just_opened.append(book.positions[position_id_of(order.id)])
                self.settle()
        for held in just_opened:
            self._check_stop(held, bar)

    def _check_stop(self, held: Holding, bar: Bar) -> bool:
        stop = held.stop
        if not (
            stop and held.id in self.book.positions and reached(bar, closing_side(held.side), stop.price, stop=True)
        ):
            return False
        self._fill_price = stop.price
        self._stop_out(held, stop, stop.price)
        self.settle()
        return True

    def _stop_out(self, held: Holding, stop: Level, price: float) -> None:
        self._close(held, price, stop.reason or "stop_loss", by_stop=True)

    def _check_take_profit(self, held: Holding, bar: Bar) -> None:
        target, side = held.take_profit, closing_side(held.side)
        if target and held.id in self.book.positions and reached(bar, side, target.price, stop=False):
            self._fill_price = target.price
            self._close(held, target.price, target.reason or "take_profit")
            self.settle()

    def _check_exit_order(self, order: ExitOrder, bar: Bar) -> None:
        broker = self.broker
        if self.book.exit_orders.get(order.id) is order and reached(
            bar, closing_side(order.side), order.price, stop=False
        ):
            self._fill_price = order.price
            self.book.cancel_exit_order(order.id)
            for held, fraction in broker.shares_of(order):
                broker.close(held, fraction, order.price, broker.maker_rate, order.reason, self.time, None)
            self.settle()

    def _exit_crossed_levels(self) -> None:
        """Only stops that were just set on the wrong side. The others are checked against the bar in `_fill`."""
        if self._fresh_stops:
            fresh, self._fresh_stops, price = set(self._fresh_stops), (), self.price
            crossed = {
                held.id
                for held in self.book.positions_among(fresh)
                if held.stop and stop_is_crossed(held.side, held.stop.price, price)
            }
            for held in list(self.book.positions.values()) if crossed else ():
                if held.stop and held.id in crossed:
                    self._stop_out(held, held.stop, price)

    def _summarise(self) -> None:
        super()._summarise()
        if not self._filling:
            self._take_levels()

    def _take_levels(self) -> None:
        book, below, above = self.book, [-inf], [inf]
        book.exit_orders = {order.id: order for order in book.open_exit_orders()}
        for order in book.orders.values():
            (below if (order.side == "buy") == (order.type == "limit") else above).append(order.price)
        for exit_order in book.exit_orders.values():
            (above if exit_order.side == "long" else below).append(exit_order.price)
        for held in book.positions.values():
            stops, targets = (below, above) if held.side == "long" else (above, below)
            if held.stop:
                stops.append(held.stop.price)
            if held.take_profit:
                targets.append(held.take_profit.price)
        self._summary.take_levels(max(below), min(above))
