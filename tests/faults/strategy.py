"""A strategy that does anything the API allows, the same way each time it is shown the same thing."""

from random import Random

from livebot import Strategy, StrategyState
from tests.support.virtual_worker import hang, take_time

HABITS = ("market", "ladder", "breakout", "post_only", "cancel", "replace", "reprice", "close", "trim", "close_all")
HABITS += ("trail", "move_all", "target", "on_fill_entry", "reenter", "reverse", "raise_on_bar", "raise_on_fill")
HABITS += ("exit_order", "move_exit", "drop_target")


def draw_habits(random):
    """Each seed leaves out about half of the habits, so that the others go deeper."""
    habits = {habit: max(0.0, random.uniform(-0.5, 0.6)) for habit in HABITS}
    habits[random.choice(("market", "ladder", "ladder"))] = random.uniform(0.4, 0.9)
    for rare in ("raise_on_bar", "raise_on_fill", "on_fill_entry", "reenter"):
        habits[rare] *= 0.2
    return habits | {"attach": random.choice((0, 0.5, 1)), "one_level": random.choice((0, 1))}


def draw_pace(random):
    """How long calls take, and how often a faulty one hangs rather than raises."""
    return {"longest_call": random.choice((0, 0, 0, 0.02, 0.5, 3)), "hang": random.choice((0, 0.5))}


class RandomStrategy(Strategy):
    """Every entry is tagged with the occasion on which it was asked, and every position is given a stop."""

    warmup_bars = 2

    class State(StrategyState):
        fills: int = 0
        entered: float = 0
        exited: float = 0

    def __init__(self, seed, habits, is_active, on_misdeed):
        self._seed, self._habits, self._is_active, self._on_misdeed = seed, habits, is_active, on_misdeed

    def on_bar(self, bar, ma, env):
        if not self._begin(env, bar.time):
            return
        self._manage_orders(env, bar.close)
        self._manage_positions(env, bar.close)
        if self._does("market"):
            self._enter(env, "market", bar.close, 0)
        if self._does("ladder") and len(env.get_pending_order_list()) < 4:
            for rung in range(1, self._random.randint(2, 5)):
                self._enter(env, "limit", bar.close, -rung * self._random.uniform(0.001, 0.005))
        if self._does("breakout"):
            self._enter(env, "stop", bar.close, self._random.uniform(-0.001, 0.006))
        if self._does("raise_on_bar"):
            self._misbehave(env)

    def on_order_fill(self, order, env):
        if not order.is_entry:
            return
        self.state.fills += 1
        self.state.entered += order.amount_usd / order.price
        active = self._begin(env, self.state.fills)
        self._occasion += f"@{order.fill_time}{order.price}"
        if active and self._habits["raise_on_fill"] > Random(f"{self._seed}{order.price}").random():
            self._misbehave(env)
        position = env.get_position(order.position_id)
        if position and position.stop_loss is None:
            level = self._level(position.side, order.price, -1)
            for each in env.get_position_list() if self._habits["one_level"] else [position]:
                env.set_stop_loss(each.id, level)
        if active and position and self._does("target"):
            env.set_take_profit(position.id, self._level(position.side, order.price, 1))
        if active and self._does("on_fill_entry"):
            self._enter(env, "limit", order.price, -0.004)

    def on_position_closed(self, trade, env):
        self.state.exited += trade.size_usd / trade.entry_price
        active = self._begin(env, f"{trade.exit_time}{trade.position_id}")
        self._occasion += f"@{self.state.exited:.6f}"
        if active and self._does("reenter"):
            self._enter(env, "market", trade.exit_price, 0)

    def _begin(self, env, occasion):
        self._random = Random(f"{self._seed}{env.symbol}{env.direction}{occasion}")
        self._occasion, self._asked = str(occasion), 0
        if (longest := self._habits["longest_call"]) and self._is_active():
            take_time(self._random.uniform(0, longest))
        return self._is_active()

    def _misbehave(self, env):
        self._on_misdeed(f"{env.symbol}/{env.direction}")
        if self._does("hang"):
            hang()
        raise RuntimeError("a bug in the strategy")

    def _does(self, habit):
        return self._random.random() < self._habits[habit]

    def _level(self, side, price, towards):
        return price * (1 + towards * (1 if side == "long" else -1) * self._random.uniform(0.002, 0.025))

    def _side(self, env):
        if env.direction != "net":
            return env.direction
        held = [p.side for p in env.get_position_list()]
        held += ["long" if order.side == "buy" else "short" for order in env.get_pending_order_list()]
        return held[0] if held else self._random.choice(("long", "short"))

    def _enter(self, env, kind, price, offset, side=None):
        side = side or self._side(env)
        price *= 1 + (offset if side == "long" else -offset)
        self._asked += 1
        terms = {"tag": f"{self._occasion}#{self._asked}"}
        if self._does("attach"):
            terms["stop_loss"] = self._level(side, price, -1)
            if self._does("target"):
                terms["take_profit"] = self._level(side, price, 1)
        size = max(self._random.uniform(100, 600) * min(env.get_equity() / 100_000, 1), 100)
        order_side = "buy" if side == "long" else "sell"
        if kind == "market":
            (env.open_long if side == "long" else env.open_short)(size, **terms)
        elif kind == "limit":
            env.place_limit_order(order_side, price, size, post_only=self._does("post_only"), **terms)
        else:
            env.place_stop_order(order_side, price, size, **terms)

    def _manage_orders(self, env, price):
        if self._does("replace"):
            env.cancel_all_orders()
        for order in env.get_pending_order_list():
            if self._does("cancel"):
                env.cancel_order(order.id)
            elif self._does("reprice"):
                env.modify_order_price(order.id, order.price * self._random.uniform(0.996, 1.004))

    def _manage_positions(self, env, price):
        positions = env.get_position_list()
        if positions and env.direction == "net" and self._does("reverse"):
            env.cancel_all_orders()
            env.close_all_positions()
            self._enter(env, "market", price, 0, "short" if positions[0].side == "long" else "long")
            return
        if self._does("close_all") and self._does("close_all"):
            env.close_all_positions()
        net = env.get_net_position()
        shared = (
            net and self._does("move_all") and self._level(net.side, self._random.choice((price, net.entry_price)), -1)
        )
        for position in positions:
            if self._does("close") and self._does("close"):
                env.close_position(position.id)
            elif self._does("trim"):
                env.close_position(position.id, "trim", self._random.uniform(0.2, 0.7))
            if shared or self._does("trail"):
                env.set_stop_loss(position.id, shared or self._level(position.side, price, -1))
            if self._does("target") and self._does("target"):
                env.set_take_profit(position.id, self._level(position.side, price, 1))
            elif self._does("drop_target") and self._does("target"):
                env.set_take_profit(position.id, None)
        self._manage_exit_orders(env, price)

    def _manage_exit_orders(self, env, price):
        random = self._random
        for order in env.get_exit_order_list():
            if self._does("move_exit"):
                env.modify_order_price(order.id, order.price * random.uniform(0.996, 1.004))
            elif self._does("cancel"):
                env.cancel_order(order.id)
        positions = env.get_position_list()
        while positions and len(env.get_exit_order_list()) < 3 and self._does("exit_order"):
            position, fraction = random.choice(positions), random.choice((0.3, 0.5, 1))
            level = price * (1 + (1 if position.side == "long" else -1) * random.uniform(-0.001, 0.01))
            env.place_exit_order(level, fraction, random.choice((None, position.id)), post_only=self._does("post_only"))
