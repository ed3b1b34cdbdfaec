"""The random strategy on every symbol as one portfolio, which also opens groups and acts across symbols."""

import json
from collections import ChainMap
from random import Random

from livebot import PortfolioStrategy, StrategyState
from livebot.book.apply import order_id_given_by
from livebot.book.book import Book, position_id_of
from livebot.risk.groups import leading_entry
from livebot.strategy.calls import Call, Reply, Started
from tests.faults.strategy import RandomStrategy


def draw_portfolio_habits(random):
    return {habit: max(0.0, random.uniform(-0.2, 0.9)) for habit in ("group", "close_other", "rebalance")}


class RandomPortfolio(PortfolioStrategy):
    warmup_bars = RandomStrategy.warmup_bars

    class State(StrategyState):
        symbols: dict[str, RandomStrategy.State] = {}  # noqa: RUF012 - pydantic copies it
        groups: list[dict[str, str]] = []  # noqa: RUF012 - position ids, by symbol
        refused: list[tuple[str, str]] = []  # noqa: RUF012

    def __init__(self, seed, habits, is_active, on_misdeed):
        self._seed, self._habits, self._is_active, self._on_misdeed = seed, habits, is_active, on_misdeed

    def on_bars(self, portfolio):
        random, parts = Random(f"{self._seed}{portfolio.time}"), {}
        for symbol in portfolio.symbols:
            parts[symbol] = self._part(symbol, takes_time=not parts)
            parts[symbol].on_bar(portfolio[symbol].get_current_bar(), None, portfolio[symbol])
        if not self._is_active():
            return
        if random.random() < self._habits["rebalance"] / 3:
            nets = {symbol: portfolio[symbol].get_net_position() for symbol in portfolio.symbols}
            sign = {"long": 1, "short": -1}
            portfolio.rebalance({name: net.size_usd * sign[net.side] / 2 for name, net in nets.items() if net})
        if len(parts) > 1 and random.random() < self._habits["group"]:
            with portfolio.group():
                for symbol, part in parts.items():
                    kind, offset = random.choice((("market", 0), ("market", 0), ("limit", -0.002)))
                    part._enter(portfolio[symbol], kind, portfolio[symbol].get_current_bar().close, offset)
            self.state.groups.append({symbol: f"p{portfolio[symbol].book.last_id}" for symbol in parts})

    def on_order_fill(self, symbol, order, portfolio):
        self._part(symbol).on_order_fill(order, portfolio[symbol])

    def on_order_rejected(self, symbol, order, portfolio):
        if order.is_entry:
            self.state.refused.append((symbol, position_id_of(order.id)))

    def on_position_closed(self, symbol, trade, portfolio):
        self._part(symbol).on_position_closed(trade, portfolio[symbol])
        if self._is_active() and Random(f"{self._seed}{trade.exit_time}").random() < self._habits["close_other"] / 3:
            for other in set(portfolio.held) - {symbol}:
                portfolio[other].close_position()

    def _part(self, symbol, takes_time=True):
        habits = self._habits if takes_time else ChainMap({"longest_call": 0}, self._habits)
        part = RandomStrategy(self._seed, habits, self._is_active, self._on_misdeed)
        part.state = self.state.symbols.setdefault(symbol, RandomStrategy.State())
        return part


def by_runner(call, reply, settings):
    """A portfolio's call and its answer, as each runner's own would be."""
    if not call.portfolio:
        yield call, reply
        return
    update = call.portfolio
    for symbol in settings.symbols:
        event = call.event if symbol == update.subject else Started()
        bars = update.symbols[symbol].bars if symbol in update.symbols else []
        own = Call(f"{symbol}/{settings.directions[0]}", event, Book(), call.bar_index, bars)
        if isinstance(reply, Reply):
            yield own, Reply(reply.state, [each for batch in reply.batches for each in batch.get(symbol, ())])
        else:
            yield own, reply


def groups_in(reply, direction):
    """Each as a set of runners' names and position ids."""
    for batch in reply.batches[1:] if isinstance(reply, Reply) else ():
        if len(batch) > 1:
            ids = {symbol: order_id_given_by(leading_entry(commands)) for symbol, commands in batch.items()}
            yield {(f"{symbol}/{direction}", position_id_of(order_id)) for symbol, order_id in ids.items()}


def own_state(belief):
    """The JSON of what `RandomStrategy` has counted for this runner."""
    saved = belief.strategy_state
    if saved and belief.in_portfolio:
        return json.dumps(json.loads(saved)["state"]["symbols"].get(belief.state.ledger.symbol, {}))
    return saved


def half_hedge(belief):
    """A position or an entry that is left of a group which the strategy knows to have lost a leg."""
    if not (belief.in_portfolio and belief.strategy_state):
        return None
    state, ledger = json.loads(belief.strategy_state)["state"], belief.state.ledger
    for group in state["groups"]:
        if any(group.get(symbol) == key for symbol, key in state["refused"]) and (key := group.get(ledger.symbol)):
            desired = ledger.desired_entries.get(key)
            if key in ledger.positions or (desired and desired.wanted):
                return key
    return None
