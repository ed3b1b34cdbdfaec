"""Strategies made of a few lambdas, or of a seed, for tests of the backtest."""

import random

from livebot import Strategy
from livebot.testing import make_bars


class Scripted(Strategy):
    """Runs `steps[n](env)` on bar n, and notes every other hook in `heard`."""

    def __init__(self, *steps, filled=None, closed=None, rejected=None):
        self.steps, self.filled, self.closed, self.rejected = steps, filled, closed, rejected
        self.heard = []

    def on_bar(self, bar, ma, env):
        index = env.get_bar_index()
        if index < len(self.steps) and self.steps[index]:
            self.steps[index](env)

    def on_order_fill(self, order, env):
        self.heard.append(("entry" if order.is_entry else "stop", order.price))
        if self.filled and order.is_entry:
            self.filled(order, env)

    def on_position_closed(self, trade, env):
        self.heard.append(("closed", trade.exit_reason))
        if self.closed:
            self.closed(trade, env)

    def on_order_rejected(self, order, env):
        self.heard.append(("rejected", order.reason))
        if self.rejected:
            self.rejected(order, env)


class Erratic(Strategy):
    """Gives every kind of command at random, from every hook."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def on_bar(self, bar, ma, env):
        env.emit_event("seen", [ma.ma25, env.get_equity(), [each.running_best for each in env.get_position_list()]])
        for _ in range(self.random.choice([0, 0, 0, 1, 3])):
            self.act(bar.close, env)

    def on_order_fill(self, order, env):
        if self.random.random() < 0.4:
            self.act(order.price, env)

    def act(self, price, env):
        pick = self.random.choice

        def near():
            return price * self.random.uniform(0.97, 1.03)

        exits = pick([{}, {"stop_loss": near()}, {"stop_loss": near(), "take_profit": near()}])
        position = pick(["p0", *(each.id for each in env.get_position_list())])
        order = pick(["o0", *(each.id for each in [*env.get_pending_order_list(), *env.get_exit_order_list()])])
        pick(
            [
                lambda: pick([env.open_long, env.open_short])(300, **exits),
                lambda: env.place_limit_order(pick(["buy", "sell"]), near(), 200, post_only=pick([0, 1]), **exits),
                lambda: env.place_stop_order(pick(["buy", "sell"]), near(), 100, **exits),
                lambda: env.close_position(position, fraction=pick([0.5, 1])),
                lambda: env.set_stop_loss(position, near()),
                lambda: env.set_take_profit(position, near()),
                lambda: env.modify_order_price(order, near()),
                lambda: env.cancel_order(order),
                lambda: env.place_exit_order(near(), pick([0.4, 1]), pick([None, position]), post_only=pick([0, 1])),
            ]
        )()


def random_bars(count, seed=0, timeframe="1m"):
    """A walk with wicks, and now and then a gap between a close and the next open."""
    draw, close, rows = random.Random(seed), 100.0, []
    for _ in range(count):
        first = close * draw.choice([1, 1, 1, draw.uniform(0.98, 1.02)])
        close = first * draw.uniform(0.99, 1.01)
        high, low = max(first, close) * draw.uniform(1, 1.008), min(first, close) * draw.uniform(0.992, 1)
        rows.append((first, high, low, close))
    return make_bars(rows, timeframe)
