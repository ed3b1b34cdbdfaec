from decimal import Decimal
from math import inf, nan

import msgspec
import numpy as np
import pytest

from livebot.book.commands import Command
from livebot.testing import MockTradingEnv, make_bars


@pytest.fixture
def env():
    return MockTradingEnv(make_bars([100]))


@pytest.mark.parametrize("bad", [0, -1, nan, inf, 1e16, "5", None, True])
def test_a_bad_size_or_price_raises_and_changes_nothing(env, bad):
    position, order = env.open_long(100), env.place_limit_order("buy", 90, 100)
    before = msgspec.json.encode(env.book)
    for call in (
        lambda: env.open_short(bad),
        lambda: env.place_limit_order("buy", bad, 100),
        lambda: env.place_stop_order("buy", 110, bad),
        lambda: env.modify_order_price(order, bad),
        lambda: env.set_stop_loss(position, bad),
        lambda: env.set_take_profit(position, 0 if bad is None else bad),  # None removes it
        lambda: env.place_exit_order(bad),
        lambda: env.place_exit_order(110, bad),
        lambda: env.close_position(fraction=bad),
    ):
        with pytest.raises((TypeError, ValueError), match="must be"):
            call()
    assert msgspec.json.encode(env.book) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.open_long(100, stoploss=90), "takes no 'stoploss'"),
        (lambda env: env.open_long(100, stop_loss=nan), "stop_loss must be"),
        (lambda env: env.place_limit_order("long", 90, 100), "side must be"),
        (lambda env: env.set_stop_loss(env.get_position(), 90), "position_id must be"),
        (lambda env: env.set_stop_loss("p1"), "stop_loss must be a number"),
        (lambda env: env.close_position(fraction=1.5), "at most 1"),
        (lambda env: env.close_short(), "no short position"),
        (lambda env: env.set_position_tag("p1", "x" * 501), "may have 500"),
        (lambda env: env.emit_event("note", object()), "cannot be recorded"),
        (lambda env: env.get_aux_history("open_interest", 1), "not an auxiliary series"),
    ],
)
def test_a_mistake_is_named(env, call, message):
    env.open_long(100)
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call(env)


def test_numbers_and_text_from_libraries_become_commands_that_can_leave_a_worker(env):
    commands, env.submit = [], lambda command: commands.append(command)
    env.place_limit_order(np.str_("buy"), np.float32(99), Decimal("10.5"), stop_loss=np.int64(90), tag=np.str_("a"))
    env.emit_event("note", {"values": np.arange(2), "mean": np.float64(0.5)})
    assert msgspec.json.decode(msgspec.json.encode(commands), type=list[Command]) == commands
    assert commands[1].data == {"values": [0, 1], "mean": 0.5}


def test_an_event_keeps_its_data_as_it_was(env):
    data = {"levels": [1]}
    env.emit_event("note", data)
    data["levels"].append(2)
    assert env.events[0].data == {"levels": [1]}


def test_the_net_position_averages_by_quantity(env):
    assert env.get_net_position() is None
    env.open_long(100)
    env.add_bar(make_bars([100, 50])[1])
    env.open_long(100)
    net = env.get_net_position()
    assert (net.side, net.quantity, net.entry_price, net.pnl) == ("long", 3, pytest.approx(200 / 3), -50)
    assert (env.get_balance(), env.get_equity()) == (10_000, 9_950)


def test_a_stop_with_only_a_price_goes_to_the_oldest_position(env):
    oldest, newest = env.open_long(100, stop_loss=80, stop_loss_reason="wide"), env.open_long(100)
    env.set_stop_loss(95)
    assert (env.get_position(oldest).stop_loss, env.get_position(oldest).stop_loss_reason) == (95, None)
    assert env.get_position(newest).stop_loss is None
