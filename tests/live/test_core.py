"""The core's small parts, with plain values."""

import re
from decimal import Decimal
from itertools import product
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from livebot.live.core.client_ids import ClientIds, origin_of
from livebot.live.core.orders import NEXT, Backoff, OrderEvent, OrderState
from livebot.live.runner.sync_lock import SyncLock
from ports.rules import MarketRules

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def rules(step="0.001", cap="120", notional="5"):
    step = Decimal(step)
    return MarketRules("X", Decimal("0.1"), step, step, Decimal(notional), Decimal(cap) * 10, Decimal(cap))


@quick
@given(st.integers(1, 10**6), st.integers(10_000, 500_000), st.integers(0, 4_000))
def test_pieces_add_up_and_each_fits_between_the_least_and_the_cap(steps, cap, least):
    quantity, cap, least = (Decimal(number) / 1000 for number in (steps, cap, least))
    pieces = rules(cap=cap).split(quantity, limit=False, least=least)
    assert sum(pieces) == quantity
    assert all(min(least, quantity) <= piece <= cap for piece in pieces)
    assert len(pieces) == (quantity + cap - Decimal("0.001")) // cap


@quick
@given(st.floats(1, 1e7), st.floats(0.1, 1e5), st.sampled_from(["0.001", "0.25", "1", "100"]))
def test_a_quantity_is_the_most_whole_steps_that_the_amount_buys(amount, price, step):
    market = rules(step)
    price = market.round_price(price)
    quantity = market.quantity_for(amount, price)
    assert quantity % market.step == 0
    assert float(quantity * price) <= amount * (1 + 1e-6) < float((quantity + market.step) * price) * (1 + 2e-6)
    assert market.smallest(price) * price >= market.min_notional


def test_float_noise_does_not_cost_a_step():
    assert rules("0.1").quantity_for(0.1 * 3 * 99.9 - 1e-14, Decimal("99.9")) == Decimal("0.3")


def test_no_step_revives_a_finished_order_and_any_order_can_finish():
    for state, step in product(OrderState, OrderEvent):
        after = NEXT[state].get(step, state)
        assert after is OrderState.DONE if state is OrderState.DONE or step is OrderEvent.SEEN_DONE else True
        assert after is not OrderState.SENDING or state is OrderState.SENDING
        assert after is not OrderState.ABSENT or state in (OrderState.IN_DOUBT, OrderState.ABSENT)


def test_client_ids_fit_every_venue_never_repeat_and_name_their_owner():
    first, second = (ClientIds("a bot with a long, odd name: 示例", "abc123", Random(seed)) for seed in (1, 2))
    made = [ids.new("short", "take_profit") for ids in (first, second) for _ in range(5_000)]
    assert len(set(made)) == len(made)
    assert all(re.fullmatch("[a-z0-9]{1,32}", client_id) for client_id in made)
    assert second.own(made[0])[2:4] == ("short", "take_profit")
    assert ClientIds("another", "abc123", Random()).own(made[0]) is None
    assert origin_of("web_12345") is None


def test_back_off_doubles_up_to_15_seconds_and_a_quiet_minute_forgives():
    retry, waits = Backoff(), []
    for _ in range(10):
        waits.append(retry.fail(retry.until))
    assert waits == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 15, 15]
    assert retry.fail(retry.until + 61) == 0.1


def test_a_change_during_a_pass_reruns_the_pass_and_a_fault_is_contained():
    passes, faults = [], []

    def sync():
        passes.append("began")
        if len(passes) == 1:
            with lock:
                passes.append("changed")
        passes.append("ended")

    lock = SyncLock(lambda: None, sync, faults.append)
    with lock:
        raise KeyError("a fault")
    assert passes == ["began", "changed", "ended", "began", "ended"]
    assert [type(fault) for fault in faults] == [KeyError]
