"""A strategy that acts at random, but alike in every mode. A difference in what it is told changes all later rolls.

Only the order in which it hears of things that happen at one price counts for nothing, as live that is a race.
"""

from random import Random
from typing import Literal
from zlib import crc32

from livebot import PortfolioStrategy, Strategy, StrategyState, TypedParameters


class Dice(Strategy):
    name = "Dice"
    version = "1"
    warmup_bars = 5

    class Params(TypedParameters):
        seed: int = 0
        # "reckless" also places what could fill in the same bar, or at once. "silent" never acts in a callback.
        manner: Literal["careful", "reckless", "silent"] = "careful"

    class State(StrategyState):
        heard: int = 0

    @property
    def reckless(self):
        return self.params.manner == "reckless"

    def roll(self, env, *told):
        text = repr((self.params.seed, env.get_bar_index(), told))
        self.state.heard += crc32(text.encode())
        return Random(text)

    def on_bar(self, bar, ma, env):
        positions = [
            (held.id, round(held.size_usd / held.entry_price, 6), held.running_best) for held in env.get_position_list()
        ]
        orders = [(order.id, order.price, order.created_at_bar) for order in env.get_pending_order_list()]
        orders += [(order.id, order.price, round(order.quantity, 6)) for order in env.get_exit_order_list()]
        dice = self.roll(env, bar.close, env.get_history(1)[0].close, positions, orders, self.state.heard)
        if positions and dice.random() < 0.04:  # a level that the price has already passed
            held = env.get_position(dice.choice(positions)[0])
            level, beyond = dice.choice([(env.set_stop_loss, 0.05), (env.set_take_profit, -0.05)])
            level(held.id, away(dice, bar.close, held.side, 0, beyond), "passed")
            return
        if dice.random() < 0.04:  # and a stop entry
            self.enter(dice, env, "stop", bar.close, distance=(-0.05, 0))
            return
        if positions and dice.random() < 0.25:
            self.plan_exit(dice, env, bar.close, -0.1 if self.reckless else 0.01)
            return  # an exit order that trades at once would race with the hook's other orders
        if positions and dice.random() < 0.15:
            env.close_position(dice.choice(positions)[0], "dice", dice.choice([1, 1, 0.5, 0.3]))
        for _ in range(dice.choice([0, 1, 1, 2, 3])):
            self.act(dice, env, bar.close)

    def on_order_fill(self, order, env):
        dice = self.roll(env, order.id, order.type, order.is_entry, order.fill_time)
        held = env.get_position(order.position_id)
        leaving = order.is_entry and (not held or is_past_a_level(held, order.price))
        if leaving or self.params.manner == "silent":
            return  # an order from here would race with the exit
        if held and dice.random() < 0.6:
            env.set_stop_loss(held.id, away(dice, order.price, held.side, -0.8, -0.05), "after_fill")
        if held and dice.random() < 0.4:
            near = 0.05 if self.reckless else 1.5
            env.set_take_profit(held.id, away(dice, order.price, held.side, near, near + 0.5))
        if held and dice.random() < 0.2:
            near = 0.05 if self.reckless else 1.5
            env.place_exit_order(away(dice, order.price, held.side, near, near + 0.3), 0.5, held.id)
        if self.reckless and dice.random() < 0.2:
            self.act(dice, env, order.price)

    def on_position_closed(self, trade, env):
        dice = self.roll(env, trade.position_id, trade.exit_reason, trade.exit_time)
        if self.reckless and dice.random() < 0.2:
            self.act(dice, env, trade.exit_price)

    def on_order_rejected(self, order, env):
        self.roll(env, order.id)

    def act(self, dice, env, price):
        positions, orders = env.get_position_list(), env.get_pending_order_list()
        action = dice.choice(["market", "limit", "limit", "stop", "cancel", "reprice", "level", "level"])
        if action in ("market", "limit", "stop"):
            self.enter(dice, env, action, price)
        elif action == "cancel" and orders:
            env.cancel_order(dice.choice(orders).id)
        elif action == "reprice" and orders:
            order = dice.choice(orders)
            side, span = (
                "long" if order.side == "buy" else "short",
                (0.02, 0.3) if order.type == "stop" else (-0.3, -0.02),
            )
            env.modify_order_price(order.id, away(dice, price, side, *span))
        elif action == "level" and positions:
            held = dice.choice(positions)
            if dice.random() < 0.5:
                env.set_stop_loss(held.id, away(dice, price, held.side, -0.6, -0.01), "moved")
            else:
                env.set_take_profit(held.id, away(dice, price, held.side, 0.01, 0.6), "aimed")

    def plan_exit(self, dice, env, price, nearest):
        held, orders = dice.choice(env.get_position_list()), env.get_exit_order_list()
        level, action = away(dice, price, held.side, nearest, 0.4), dice.choice(["place", "place", "move", "cancel"])
        if action == "place" or not orders:
            env.place_exit_order(
                level, dice.choice([0.3, 0.5, 1]), dice.choice([None, held.id]), "step", dice.random() < 0.3
            )
        elif action == "move":
            env.modify_order_price(dice.choice(orders).id, level)
        else:
            env.cancel_order(dice.choice(orders).id)

    def enter(self, dice, env, kind, price, distance=None):
        side = env.direction if env.direction != "net" and dice.random() < 0.9 else dice.choice(["long", "short"])
        usual = {"market": (0, 0), "limit": (-0.4, 0.05 if self.reckless else -0.01), "stop": (0.01, 0.4)}
        level = away(dice, price, side, *(distance or usual[kind]))
        terms = {}
        if dice.random() < 0.6 or self.params.manner == "silent":
            terms["stop_loss"] = away(dice, level, side, -0.8, -0.05)
        if dice.random() < 0.4:
            near = 1.5 if self.params.manner == "careful" and kind != "market" else 0.05
            terms["take_profit"] = away(dice, level, side, near, near + 0.5)
        size, order_side = dice.uniform(50, 400), "buy" if side == "long" else "sell"
        if kind == "market":
            (env.open_long if side == "long" else env.open_short)(size, **terms)
        elif kind == "limit":
            env.place_limit_order(order_side, level, size, post_only=dice.random() < 0.3, **terms)
        else:
            env.place_stop_order(order_side, level, size, **terms)


class EachSymbol(PortfolioStrategy):
    """Rolls `Dice` on every symbol, as one portfolio."""

    warmup_bars, Params, State = Dice.warmup_bars, Dice.Params, Dice.State

    @property
    def dice(self):
        dice = Dice()
        dice.params, dice.state = self.params, self.state
        return dice

    def on_bars(self, portfolio):
        for symbol in portfolio.symbols:
            self.dice.on_bar(portfolio[symbol].get_current_bar(), None, portfolio[symbol])

    def on_order_fill(self, symbol, order, portfolio):
        self.dice.on_order_fill(order, portfolio[symbol])

    def on_position_closed(self, symbol, trade, portfolio):
        self.dice.on_position_closed(trade, portfolio[symbol])

    def on_order_rejected(self, symbol, order, portfolio):
        self.dice.on_order_rejected(order, portfolio[symbol])


def away(dice, price, side, least, most):
    """Between two percentages from a price, in the direction in which that side gains."""
    return price * (1 + dice.uniform(least, most) / 100 * (1 if side == "long" else -1))


def is_past_a_level(held, price):
    below, above = (held.stop_loss, held.take_profit) if held.side == "long" else (held.take_profit, held.stop_loss)
    return not round(below or 0, 2) < price < round(above or 1e9, 2)
