import json
from types import ModuleType

from livebot import FilledOrder, RejectedOrder, Series
from livebot.book.book import Book, Entry, Holding
from livebot.book.commands import CancelOrder, ClosePosition, OpenPosition
from livebot.strategy.adapter import strategy_of
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed, TeardownBegan
from livebot.strategy.local import LocalHost
from tests.support.calls import Caller


def caller_of(decide, state=None, **hooks):
    def note(ctx, entry):
        return ctx.memory.updated(heard=[*ctx.memory.get("heard", []), entry])

    module = ModuleType("sample")
    module.decide = decide
    module.on_outcome = lambda ctx: note(ctx, f"{ctx.result.action} {ctx.result.status}")
    module.on_event = lambda ctx: note(ctx, ctx.event.type)
    vars(module).update(hooks)
    return Caller(LocalHost(strategy_of(module, "sample")), state=state)


def heard(caller):
    return json.loads(caller.state)["state"].get("heard", [])


def at_100(make_intent):
    return lambda ctx: ctx.decision(intent=make_intent(ctx.actions) if ctx.bar.close == 100 else None, reason="why")


def fill(kind="limit"):
    return OrderFilled(FilledOrder("o1", kind, "buy", 99, 25, 0, "p1", True))


def holding():
    return Book(positions={"p1": Holding("p1", "long", 100, 50, 0, 100)}, last_id=1)


def closed(fraction, reason):
    return PositionClosed(holding().positions["p1"].split_off(fraction, 101, 0, reason, 0, ""))


async def test_an_outcome_that_a_crash_interrupted_is_delivered_and_the_action_is_not_repeated():
    decide = at_100(lambda actions: actions.open_long(50))
    caller = caller_of(decide)
    reply = await caller.bar()
    assert (reply.commands, reply.reason) == ([OpenPosition("p1", "long", 50)], "why")
    await caller.tell(fill("market"), holding())

    restarted = caller_of(decide, reply.state)
    assert (await restarted.tell(fill("market"), holding())).commands == []
    assert heard(restarted) == heard(caller) == ["open_long completed"]


async def test_a_resting_entry_is_intermediate_until_it_is_full_and_fails_if_refused_or_cancelled():
    decide = at_100(lambda actions: actions.place_limit_order("buy", 99, 50))
    filled, refused, cancelled = caller_of(decide), caller_of(decide), caller_of(decide)
    for caller in (filled, refused, cancelled):
        await caller.bar()
    await filled.tell(fill(), Book({"o1": Entry("o1", "limit", "buy", 99, 25, 0)}, holding().positions))
    await filled.tell(fill(), holding())
    await refused.tell(OrderRejected(RejectedOrder("o1", "limit", "buy", 99, 50, "too small")))
    await cancelled.bar(101)
    assert heard(filled) == ["place_limit_order intermediate", "place_limit_order completed"]
    assert heard(refused) == heard(cancelled) == ["place_limit_order failed"]


async def test_a_close_completes_with_its_last_piece_and_other_exits_are_events():
    caller = caller_of(at_100(lambda actions: actions.close("done")))
    await caller.bar(book=holding())
    for notice in (closed(0.4, "done"), closed(0.6, "done"), closed(1, "take_profit")):
        await caller.tell(notice)
    await caller.send({"hello": 1})
    assert heard(caller) == ["close intermediate", "close completed", "position_closed", "command"]


async def test_a_stop_is_not_taken_for_a_partial_close_that_never_happened():
    caller = caller_of(at_100(lambda actions: actions.close("trim", fraction=0.001)))
    await caller.bar(book=holding())
    await caller.tell(closed(1, "stop_loss"))
    assert heard(caller) == ["position_closed"]


async def test_teardown_is_decided_at_once():
    caller = caller_of(lambda ctx: ctx.decision(intent=ctx.actions.exit("bye") if ctx.teardown else None))
    assert (await caller.tell(TeardownBegan(), holding(), tearing_down=True)).commands == [ClosePosition("p1", "bye")]


async def test_a_series_is_complete_only_when_it_is_full_and_has_no_gap():
    def decide(ctx):
        (series,) = ctx.prices
        return ctx.decision(reason=f"{series.complete} {series.values} {series.gaps}")

    caller = caller_of(decide, data_dependencies=lambda params: [Series(window=2)])
    reasons = [(await caller.bar(close, skip=skip)).reason for close, skip in [(1, 0), (2, 0), (3, 1), (4, 0)]]
    assert reasons[:2] == ["False [1.0] []", "True [1.0, 2.0] []"]
    assert reasons[2:] == ["False [2.0, 3.0] [(60000, 180000)]", "True [3.0, 4.0] []"]


async def test_memory_and_decisions_are_checked():
    infinite = caller_of(lambda ctx: ctx.decision(memory=ctx.memory.updated(best=float("inf"))))
    assert "state.best is inf" in (await infinite.bar()).message
    assert "must return ctx.decision" in (await caller_of(lambda ctx: None).bar()).message


async def test_an_entry_is_held_back_with_its_memory_until_the_last_one_has_its_outcome():
    def decide(ctx):
        tried = ctx.memory.updated(tried=[*ctx.memory.get("tried", []), ctx.awaiting])
        return ctx.decision(intent=ctx.actions.open_long(50), memory=tried)

    caller = caller_of(decide)
    await caller.bar()
    restarted = caller_of(decide, caller.state)
    reply = await restarted.bar(book=holding())
    assert reply.commands == [] and "Held back open_long" in reply.reason
    await restarted.tell(fill("market"), holding())
    assert (await restarted.bar(book=holding())).commands == [OpenPosition("p2", "long", 50)]
    assert json.loads(restarted.state)["state"]["tried"] == [None, None]


async def test_a_resting_entry_can_be_cancelled_while_it_is_awaited_even_after_a_partial_fill():
    def decide(ctx):
        actions = ctx.actions
        return ctx.decision(actions.cancel_orders() if ctx.awaiting else actions.place_limit_order("buy", 99, 50))

    def partly_filled():
        return Book({"o1": Entry("o1", "limit", "buy", 99, 25, 0)}, holding().positions, last_id=1)

    caller = caller_of(decide)
    await caller.bar()
    await caller.tell(fill(), partly_filled())
    assert (await caller.bar(book=partly_filled())).commands == [CancelOrder("o1")]
    assert len((await caller.bar(book=holding())).commands) == 1
    assert heard(caller) == ["place_limit_order intermediate", "cancel_orders completed", "place_limit_order failed"]


async def test_a_part_is_not_closed_twice_and_a_full_exit_never_waits():
    def half_closed():
        return Book(positions={"p1": Holding("p1", "long", 100, 25, 0, 100)}, last_id=1)

    caller = caller_of(lambda ctx: ctx.decision(ctx.actions.close("done", 1 if ctx.bar.close == 90 else 0.5)))
    assert (await caller.bar(book=holding())).commands == [ClosePosition("p1", "done", 0.5)]
    assert (await caller.bar(book=half_closed())).commands == []
    assert (await caller.bar(90, half_closed())).commands == [ClosePosition("p1", "done")]
    await caller.bar(90)
    for _ in range(2):
        await caller.tell(closed(0.5, "done"))
    assert heard(caller) == ["close intermediate", "close completed"]


async def test_a_part_that_was_too_small_fails_and_holds_nothing_back():
    caller = caller_of(lambda ctx: ctx.decision(ctx.actions.close("trim", 0.01)))
    await caller.bar(book=holding())
    assert (await caller.bar(book=holding())).commands == [ClosePosition("p1", "trim", 0.01)]
    assert heard(caller) == ["close failed"]


async def test_untyped_memory_has_only_what_was_stored():
    assert (await caller_of(lambda ctx: ctx.decision(reason=ctx.memory.get("copy", "unset"))).bar()).reason == "unset"


async def test_a_list_of_intents_is_refused():
    assert "one intent" in (await caller_of(lambda ctx: ctx.decision([ctx.actions.open_long(50)])).bar()).message
