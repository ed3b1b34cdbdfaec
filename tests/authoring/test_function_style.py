import json
from types import ModuleType

from livebot import FilledOrder, RejectedOrder, Series
from livebot.book.book import Book, Entry, Holding
from livebot.book.commands import ClosePosition, OpenPosition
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
