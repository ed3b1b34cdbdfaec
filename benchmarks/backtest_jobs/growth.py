"""How livebot's cost grows with its book: the same strategy on the same prices, with 100 and with 1,000 orders."""

import sys
import time
from statistics import median

from harness.prices import prices
from venue import TERMS

from livebot import Strategy, run_backtest
from livebot.data.dataset import Candles

BARS, CYCLE, SMALL, LARGE = 3_000, 100, 100, 1_000


class Rungs(Strategy):
    """A ladder over 2% of the price. Each fill's callback gives it a stop and a take-profit."""

    def __init__(self, size):
        self.size = size

    def on_bar(self, bar, ma, env):
        if env.get_bar_index() % CYCLE == 0:
            env.close_all_positions()
            env.cancel_all_orders()
        elif env.get_bar_index() % CYCLE == 1:
            self.enter(bar.close, env)

    def enter(self, price, env):
        for rung in range(1, self.size + 1):
            env.place_limit_order("buy", price * (1 - 0.02 * rung / self.size), 100)

    def on_order_fill(self, order, env):
        if order.is_entry:
            env.set_stop_loss(order.position_id, order.price * 0.98)
            env.set_take_profit(order.position_id, order.price * 1.01)


class Positions(Rungs):
    """As many positions at once, which leave one by one through exit orders and stops."""

    def enter(self, price, env):
        for step in range(1, self.size + 1):
            move = 0.02 * step / self.size
            env.place_exit_order(price * (1 + move), position_id=env.open_long(100, stop_loss=price * (1 - move)))

    def on_order_fill(self, order, env):
        pass


def seconds(strategy, bars):
    started = time.process_time()
    result = run_backtest(strategy, bars, direction="long", initial_balance=1e6, terms=TERMS)
    assert not result.warnings, result.warnings
    return time.process_time() - started


def main(rounds):
    bars = Candles(*prices(BARS))
    for strategy in (Rungs, Positions):
        ratios = [seconds(strategy(LARGE), bars) / seconds(strategy(SMALL), bars) for _ in range(rounds)]
        spread = f"{median(ratios):.1f} times as much ({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"  {LARGE:,} {strategy.__name__.lower()} in place of {SMALL} cost {spread}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
