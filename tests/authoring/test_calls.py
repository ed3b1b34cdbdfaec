import json
from decimal import Decimal

import numpy as np
import pytest

from livebot import FilledOrder, Strategy, StrategyState
from livebot.book.book import Book, Entry, Holding
from livebot.book.commands import CancelOrder, ClosePosition, PlaceOrder
from livebot.strategy.calls import MAX_COMMANDS, PositionClosed, Started, TeardownBegan
from livebot.strategy.local import LocalHost
from tests.support.calls import Caller


class Scripted(Strategy):
    """Runs each function that it is sent."""

    class State(StrategyState):
        count: int = 0
        levels: dict[int, list[float]] = {}  # noqa: RUF012
        cost: Decimal = Decimal(0)
        armed: bool = False

    def init(self, env):
        self.state.count = 100
        self.kept, self.unsaved = [], 0
        env.place_limit_order("buy", 90, 50)

    def on_bar(self, bar, ma, env):
        if bar.close == 13:
            raise ValueError("unlucky")
        env.set_reason(f"{self.state.count} {self.kept} {self.unsaved} {[bar.close for bar in env.get_history(9)]}")

    def on_external_command(self, command, env):
        command(self, env)

    def get_state_snapshot(self):
        return self.kept

    def restore_state_snapshot(self, snapshot):
        self.kept = snapshot


def change_everything(strategy, env):
    strategy.state.count += 1
    strategy.kept.append("x")
    strategy.unsaved += 1
    env.place_limit_order("buy", 80, 50)


async def started(strategy=Scripted):
    caller = Caller(LocalHost(strategy))
    await caller.tell(Started())
    return caller


async def test_init_runs_on_every_instance_but_its_orders_and_state_count_once():
    caller = Caller(LocalHost(Scripted))
    assert (await caller.tell(Started())).commands == [PlaceOrder("o1", "limit", "buy", 90, 50)]
    await caller.send(change_everything)
    caller.host.forget("a")
    reply = await caller.bar()
    assert (reply.commands, reply.reason) == ([], "101 ['x'] 0 []")


async def test_a_call_that_raises_changes_nothing_but_its_bar_is_history():
    caller = await started()
    await caller.send(change_everything)
    failure = await caller.send(lambda strategy, env: [change_everything(strategy, env), 1 / 0])
    assert failure.kind == "raised" and failure.message.startswith("ZeroDivisionError")
    assert (await caller.bar(13)).kind == "raised"
    reply = await caller.bar()
    assert (reply.commands, reply.reason, caller.bootstraps) == ([], "101 ['x'] 1 [13.0]", 1)


async def test_the_orders_of_init_are_not_lost_when_the_first_call_raises():
    caller = Caller(LocalHost(Scripted))
    assert (await caller.bar(13)).kind == "raised"
    assert len((await caller.bar()).commands) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda self: self.state.levels.update({3: [1.0, float("nan")]}), "state.levels.3.1 is nan"),
        (lambda self: self.kept.append({"stop": float("-inf")}), "get_state_snapshot().0.stop is -inf"),
        (lambda self: setattr(self.state, "cost", Decimal("NaN")), "state.cost: "),
        (lambda self: setattr(self.state, "count", 1.5), "state.count: "),
        (lambda self: self.kept.append({1, 2}), "JSON has no set"),
        (lambda self: self.kept.append("x" * (1 << 20)), "over 1,048,576 bytes"),
        (lambda self: setattr(self.state, "typo", 1), "typo"),
    ],
)
async def test_state_that_cannot_be_saved_fails_the_call_by_name(change, message):
    caller = await started()
    assert message in (await caller.send(lambda strategy, env: change(strategy))).message
    assert (await caller.bar()).reason == "100 [] 0 []"


async def test_whatever_is_saved_can_be_restored():
    def loosely_typed(strategy, env):
        state = strategy.state
        state.count, state.armed, state.cost = np.float64(7), np.float64(1) > 0, Decimal("0.10")
        state.levels[5] = [np.float32(0.5), 2]
        strategy.kept = ["NaN", np.int64(3)]

    caller = await started()
    saved = (await caller.send(loosely_typed)).state
    assert json.loads(saved)["state"] == {"count": 7, "levels": {"5": [0.5, 2.0]}, "cost": "0.10", "armed": True}
    assert (await Caller(LocalHost(Scripted), state=saved).bar()).state == saved


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ('{"format":1,"state":{"gone":1},"snapshot":null}', "state.gone: it was saved"),
        ('{"format":1,"state":{"count":"7"},"snapshot":null}', "state.count: "),
        ('{"format":2,"state":{},"snapshot":null}', "by a later livebot"),
        ('{"format":1,"sta', "damaged"),
    ],
)
async def test_state_that_does_not_fit_is_never_reset(state, message):
    caller = Caller(LocalHost(Scripted), state=state)
    for failure in (await caller.bar(), await caller.bar()):
        assert failure.kind == "state" and message in failure.message


async def test_a_dashboard_changes_nothing_even_when_it_fails():
    class Meddling(Scripted):
        def dashboard(self, env):
            change_everything(self, env)
            return {"ratio": 100 / (env.get_current_bar().close - 50), "none": float("nan"), "on": True}

    caller = await started(Meddling)
    working, failing, later = await caller.bar(), await caller.bar(50), await caller.bar()
    assert working.figures == {"ratio": 2.0, "none": None, "on": "True"}
    assert "ZeroDivisionError" in failing.figures["dashboard failed"]
    assert working.commands == failing.commands == []
    assert later.reason == "100 [] 0 [100.0, 50.0]"


async def test_a_stop_is_told_as_a_fill_and_then_as_a_trade_through_the_strategys_own_env():
    heard = []

    class Listening(Scripted):
        def create_trading_env(self, inner_env, options):
            inner_env.label = options.symbol
            return inner_env

        def on_order_fill(self, order, env):
            heard.append((order.is_entry, env.label))

        def on_position_closed(self, trade, env):
            heard.append(trade.exit_reason)

    trade = Holding("p1", "long", 100, 50, 0, 100).split_off(1, 90, 0, "stop_loss", 0, "")
    await (await started(Listening)).tell(
        PositionClosed(trade, FilledOrder("s1", "stop", "sell", 90, 50, 0, "p1", False))
    )
    assert heard == [(False, "BTC/USDT:USDT"), "stop_loss"]


async def test_teardown_cancels_and_closes_by_default():
    book = Book({"o2": Entry("o2", "limit", "buy", 90, 50, 0)}, {"p1": Holding("p1", "long", 100, 50, 0, 100)}, 2)
    reply = await (await started()).tell(TeardownBegan(), book, tearing_down=True)
    assert reply.commands == [CancelOrder("o2"), ClosePosition("p1", "teardown")]


async def test_a_flood_of_commands_fails_the_call():
    failure = await (await started()).send(lambda _, env: [env.emit_event("x") for _ in range(MAX_COMMANDS + 1)])
    assert "at most 2,000" in failure.message
