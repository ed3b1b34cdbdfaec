"""A few hundred seeds on every run, and the proof that the checks can fail."""

import pytest

from livebot.live.core import fill_matching, fills, order_events
from livebot.live.core.orders import OrderEvent
from livebot.live.core.state import RunnerState
from livebot.live.core.stop_facts import StopFacts
from livebot.live.planning import protective_orders
from livebot.live.planning.entry_ladder import EntryPlanner
from livebot.live.runner.commands import RunnerCommands
from livebot.live.snapshot.writer import SnapshotWriter
from livebot.risk.daily_loss import TradingDay
from livebot.simulator import Chaos
from livebot.strategy.calls import Failure
from livebot.worker.scheduler import Scheduler
from ports.exchange import SUPPORTED
from ports.exchange.market_data import plausibility
from tests.faults.run import play, replay_command, silence_logs


@pytest.fixture(autouse=True)
def quiet(own_logging):
    silence_logs()


@pytest.mark.parametrize("first", range(0, 100, 50))
@pytest.mark.parametrize("venue", SUPPORTED)
def test_no_seed_breaks_a_rule(venue, first):
    for seed in range(first, first + 50):
        failure = play(seed, venue)
        assert failure is None, f"{failure}\nReplay it with: {replay_command(seed, venue)}"


def test_a_seed_that_once_cancelled_adopted_stops_before_the_entries_were_found():
    assert play(42_282, "bybit", lambda scenario: scenario.surprises.drawn.clear()) is None


def test_size_that_is_adopted_while_a_stop_shrinks_has_not_relied_on_that_stop():
    assert play(10_859, "bybit") is None


def test_a_position_behind_a_leftover_stop_is_not_closed_while_its_own_finds_no_room():
    assert play(3_079, "okx") is None


def test_an_entry_that_arrives_after_its_moved_stop_has_fired_was_not_sent_bare():
    assert play(4_293, "hyperliquid") is None


def test_a_fired_stop_that_a_lagging_list_shows_after_a_restart_holds_no_entry_for_good():
    assert play(23_911, "okx") is None


@pytest.mark.parametrize("seed", [11_688, 22_444])
def test_a_doubt_about_the_loss_limit_leaves_the_budget_to_the_reads_that_settle_it(seed):
    assert play(seed, "hyperliquid") is None


def test_an_exit_that_is_dated_too_early_still_closes_its_position_beside_a_round_trip():
    assert play(11_207, "okx") is None


def test_a_seed_replays_exactly():
    def orders_of(seed):
        seen = []
        play(seed, SUPPORTED[0], lambda scenario: scenario.sim.observe(lambda event: seen.append(repr(event))))
        return seen

    first, second = ([orders_of(seed) for seed in range(8)] for _ in range(2))
    assert first == second
    assert sum(map(len, first)) > 100


def send_before_saving(patch):
    flush = SnapshotWriter.flush

    def at_once(self, *ledger):
        waiter = flush(self, *ledger)
        waiter.set_result(True)
        return waiter

    patch.setattr(SnapshotWriter, "flush", at_once)
    patch.setattr(RunnerState, "note_unrecorded", lambda *_: None)  # which would also catch it, as a stale state

    def prepare(scenario):
        scenario.troubles = ["crash", "crash_at_act", "slow_disk"]
        scenario.habits.update(market=0.9, attach=0.2)  # an entry that waits for its stop is saved meanwhile

    return prepare


def resend_when_unknown(patch):
    patch.setattr(order_events, "doubt", lambda state, order: order.step(OrderEvent.REFUSED))
    return lambda scenario: setattr(scenario, "chaos", Chaos(unknown_outcome=0.3, dropped_event=0.5))


def book_a_fill_twice(patch):
    patch.setattr(
        fill_matching, "is_new", lambda ledger, fill: fill.client_id is not None or fills.is_new(ledger, fill)
    )


def cancel_the_old_stop_first(patch):
    patch.setattr(protective_orders.ProtectivePlanner, "_may_drop_stop", lambda self, order, covered: True)
    patch.setattr(protective_orders.ProtectivePlanner, "_give_up", lambda self, stop, quantity: True)


def leave_the_stop_when_flat(patch):
    may_drop = protective_orders.ProtectivePlanner._may_drop_stop
    patch.setattr(
        protective_orders.ProtectivePlanner,
        "_may_drop_stop",
        lambda self, *args: self.positions and may_drop(self, *args),
    )
    patch.setattr(protective_orders.ProtectivePlanner, "note_outdated", lambda self, spare: None)
    patch.setattr(protective_orders, "_fires_first", lambda stop, groups: False)
    return lambda scenario: scenario.habits.update(market=0.9, close_all=0.7)  # many brief positions show it sooner


def forget_a_failed_cancel(patch):
    answered = order_events.on_changed

    def on_changed(state, order, outcome, amendment):
        answered(state, order, outcome, amendment)
        if amendment is None:
            order.step(OrderEvent.SEEN_DONE)

    patch.setattr(order_events, "on_changed", on_changed)


def send_the_entry_beside_its_stop(patch):
    send = EntryPlanner.send
    patch.setattr(EntryPlanner, "send", lambda self, covered, on_its_way: send(self, covered | on_its_way, on_its_way))


def shrink_the_stop_before_its_entry_is_gone(patch):
    cover = EntryPlanner._cover_sent
    patch.setattr(EntryPlanner, "_cover_sent", lambda self, *args, stays: stays and cover(self, *args, stays=stays))


def trust_every_account_to_keep_its_stops(patch):
    patch.setattr(StopFacts, "stops_are_kept", lambda self, traits: True)
    return lambda scenario: scenario.habits.update(ladder=0.9, attach=1, target=0.9, exit_order=0.6)


def keep_half_a_hedge(patch):
    patch.setattr(RunnerCommands, "unwind", lambda self, order_id, reason: False)
    return lambda scenario: scenario.habits.update(group=0.9, close=0, close_all=0, reverse=0, close_other=0)


def believe_every_price(patch):
    patch.setattr(plausibility.near, "__defaults__", (1e9,))
    return lambda scenario: setattr(scenario, "chaos", Chaos(wrong_price=0.3))


def blame_the_call_that_sees_a_worker_die(patch):
    patch.setattr(Scheduler, "_lose_worker", lambda self, why: self._replace(why, Failure("raised", why)))

    def prepare(scenario):
        scenario.habits["longest_call"], scenario.surprises.drawn = 3, ["worker_killed"]

    return prepare


def trip_the_loss_limit_early(patch):
    reached = TradingDay.loss_reached
    patch.setattr(TradingDay, "loss_reached", lambda self, pct, unrealised: reached(self, pct and pct / 2, unrealised))


def never_trip_the_loss_limit(patch):
    patch.setattr(TradingDay, "loss_reached", lambda self, pct, unrealised: False)


def book_manual_sales_against_the_bot(patch):
    meant = fills._FillBooker._meant

    def own_first(self, lots, role, serves):
        return meant(self, lots, role, serves) if role else [lot for lot in lots if not lot.foreign]

    patch.setattr(fills._FillBooker, "_meant", own_first)
    return lambda scenario: setattr(scenario.surprises, "drawn", ["slow_round_trip"])


@pytest.mark.parametrize(
    ("remove_rule", "check"),
    [
        (send_before_saving, "exposure"),
        (resend_when_unknown, "exposure"),
        (book_a_fill_twice, "book"),
        (cancel_the_old_stop_first, "stop"),
        (leave_the_stop_when_flat, "exit"),
        (forget_a_failed_cancel, "orphan"),
        (send_the_entry_beside_its_stop, "ahead"),
        (shrink_the_stop_before_its_entry_is_gone, "ahead"),
        (trust_every_account_to_keep_its_stops, "narrow"),
        (keep_half_a_hedge, "hedge"),
        (believe_every_price, "cause"),
        (blame_the_call_that_sees_a_worker_die, "cause"),
        (trip_the_loss_limit_early, "cause"),
        (never_trip_the_loss_limit, "limit"),
        (book_manual_sales_against_the_bot, "ownership"),
    ],
)
def test_without_a_safety_rule_its_check_fails(monkeypatch, remove_rule, check):
    prepare = remove_rule(monkeypatch)
    assert any((play(seed, SUPPORTED[0], prepare) or "").startswith(f"{check}:") for seed in range(400))
