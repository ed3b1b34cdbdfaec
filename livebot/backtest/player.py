"""The plain rules, for a run with no direction: commands act at once, and everything fills at its own price."""

from livebot.backtest.runner import BacktestRunner
from livebot.book.apply import apply_command
from livebot.book.book import Holding, position_id_of
from livebot.book.commands import Command, OpenPosition, SetStopLoss
from livebot.matching.prices import closing_side, reached
from ports.market import Bar


class PlainPlayer(BacktestRunner):
    _fresh_stops: tuple[str, ...] = ()  # the positions whose stop the last hook set

    def _submit(self, command: Command) -> None:
        self._asked = True
        apply_command(self, command, self.price, self.time, self.env.bar_index)
        if isinstance(command, SetStopLoss | OpenPosition):
            self._fresh_stops += (command.position_id,)

    def _fill(self, bar: Bar, index: int) -> None:
        env, book = self.env, self.book
        self.market.index, env.price = index, bar.close
        self._summary.take_bests(book, bar)
        if not self._summary.levels.reached_by(bar):
            return
        positions, orders = list(book.positions.values()), list(book.orders.values())
        for held in positions:
            if not self._check_stop(held, bar):
                self._check_take_profit(held, bar)

        just_opened = []
        for order in orders:
            if order.id in book.orders and reached(bar, order.side, order.price, stop=order.type == "stop"):
                self._fill_price = order.price
                self.broker.fill(order, order.price, bar.time, bar.time)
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

    def _check_take_profit(self, held: Holding, bar: Bar) -> None:
        target, side = held.take_profit, closing_side(held.side)
        if target and held.id in self.book.positions and reached(bar, side, target.price, stop=False):
            self._fill_price = target.price
            self._take_profit(held, target, target.price)
            self.settle()

    def _exit_crossed_levels(self) -> None:
        """Only stops that were just set on the wrong side. The others are checked against the bar in `_fill`."""
        if self._fresh_stops:
            fresh, self._fresh_stops = set(self._fresh_stops), ()
            self._exit_crossed_stops([held for held in self.book.positions.values() if held.id in fresh])
