"""The order of calls, their deadlines and the checks on replies, in virtual time."""

import asyncio
import json

import pytest

from livebot import Strategy
from livebot.book.commands import EmitEvent, OpenPosition, SetDisplay
from livebot.book.notices import FilledOrder
from livebot.errors import UserError
from livebot.strategy.calls import OrderFilled, Reply
from livebot.strategy.command_buffer import MAX_RECORDED_BYTES
from livebot.worker.scheduler import LOAD_ATTEMPTS
from tests.support.calls import Caller
from tests.support.virtual_time import in_virtual_time
from tests.support.virtual_worker import VirtualHost, VirtualWorker, crash_worker, hang, take_time

FILL = OrderFilled(FilledOrder("o1", "limit", "buy", 100.0, 100.0, 0, "p1", is_entry=True))


def host_of(on_bar=lambda env: None, init=lambda: None, **declared):
    """A bar's close is how long it takes, if it is under 100."""

    class Timed(Strategy):
        def init(self, env):
            init()

        def on_bar(self, bar, ma, env):
            take_time(bar.close % 100)
            on_bar(env)

        def on_external_command(self, command, env):
            {"hang": hang, "crash": crash_worker, "nothing": lambda: None}[command]()

    return VirtualHost(type("Timed", (Timed,), declared))


def now():
    return asyncio.get_running_loop().time()


def bars(host, count, seconds=100):
    return asyncio.gather(*(Caller(host, f"r{number}").bar(seconds) for number in range(count)))


def all_replied(outcomes):
    return all(isinstance(outcome, Reply) for outcome in outcomes)


@in_virtual_time
async def test_quick_bars_that_close_together_cross_in_two_batches():
    host = host_of()
    assert all_replied(await bars(host, 100))
    assert host.workers[0].batches == 2


@in_virtual_time
async def test_a_fill_goes_ahead_of_other_notices_and_those_ahead_of_bars():
    host, order = host_of(), []
    slow = bars(host, 20, 0.4)
    await asyncio.sleep(0.5)
    command = asyncio.create_task(Caller(host, "command").send("nothing"))
    fill = asyncio.create_task(Caller(host, "fill").tell(FILL))
    for name, task in (("command", command), ("fill", fill)):
        task.add_done_callback(lambda _, name=name: order.append((name, round(now(), 3))))
    assert all_replied(await slow)
    assert order == [("fill", 0.8), ("command", 0.8)]
    assert now() == pytest.approx(8)


@in_virtual_time
async def test_calls_behind_hung_ones_are_made_however_long_that_takes():
    host = host_of()
    outcomes = await asyncio.gather(*(Caller(host, name).send("hang") for name in "abcdefgh"), Caller(host, "z").bar())
    assert [outcome.kind for outcome in outcomes[:-1]] == ["timeout"] * 8
    assert isinstance(outcomes[-1], Reply)
    assert now() == pytest.approx(8 * 5.3)


@in_virtual_time
async def test_making_an_instance_again_does_not_count_against_the_call():
    assert isinstance(await Caller(host_of(init=lambda: take_time(4))).bar(4), Reply)
    assert (await Caller(host_of(init=hang)).bar()).kind == "timeout"


@in_virtual_time
async def test_only_the_call_that_kills_two_workers_is_blamed():
    host = host_of()
    crash, bar = await asyncio.gather(Caller(host, "a").send("crash"), Caller(host, "b").bar(1))
    assert (crash.kind, type(bar), len(host.workers)) == ("raised", Reply, 3)
    asyncio.get_running_loop().call_later(0.5, host.workers[-1].kill)
    assert all_replied(await bars(host, 3, 1))


@pytest.mark.parametrize(("failures", "answered"), [(LOAD_ATTEMPTS - 1, True), (LOAD_ATTEMPTS, False)])
@in_virtual_time
async def test_host_means_that_no_replacement_would_load(monkeypatch, failures, answered):
    host, attach = host_of(), VirtualWorker.attach

    def attach_and_die(worker, on_readable):
        attach(worker, on_readable)
        if len(host.workers) <= 1 + failures:
            worker.kill()

    monkeypatch.setattr(VirtualWorker, "attach", attach_and_die)
    host.workers[0].kill()
    outcome = await Caller(host).bar()
    assert isinstance(outcome, Reply) if answered else outcome.kind == "host"
    await asyncio.sleep(2)
    assert isinstance(await Caller(host).bar(), Reply)


@in_virtual_time
async def test_a_runner_that_is_forgotten_during_its_call_is_bootstrapped_again():
    host = host_of()
    caller = Caller(host)
    asyncio.get_running_loop().call_later(0.5, host.forget, "a")
    for _ in range(3):
        await caller.bar(1)
    assert caller.bootstraps == 2


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda env: env.emit_event("big", "x" * 3_000_000), "may have 131,072 bytes"),
        (lambda env: [env.emit_event("many", "x" * 1_000) for _ in range(200)], "may have 131,072 bytes"),
        (lambda env: env.set_position_display(env.open_long(100), {"a": "x" * 5_000}), "may have 4,096 bytes"),
        (lambda env: env.emit_event("huge", 1 << 70), "cannot be recorded"),
        (lambda env: env.emit_event("deep", json.loads("[" * 400 + "]" * 400)), "cannot be recorded"),
    ],
)
@in_virtual_time
async def test_data_past_a_limit_raises_in_the_strategy(step, problem):
    failure = await Caller(host_of(step)).bar()
    assert failure.message.startswith("ValueError") and problem in failure.message


@in_virtual_time
async def test_each_call_has_the_whole_quota():
    caller = Caller(host_of(lambda env: env.emit_event("big", "x" * (MAX_RECORDED_BYTES - 100))))
    assert all_replied([await caller.bar(), await caller.bar()])


@pytest.mark.parametrize(
    "reply",
    [
        Reply("x" * 2_000_000),
        Reply("", [EmitEvent("big", "x" * 3_000_000)]),
        Reply("", [SetDisplay("p1", {"a": "x" * 5_000})]),
        Reply("", [OpenPosition("p" + "9" * 30, "long", 100.0)]),
        Reply("", [OpenPosition("pa", "long", 100.0)]),
        Reply("", reason="x" * 501),
        Reply("", figures=dict.fromkeys(map(str, range(33)))),
    ],
    ids=["state", "event", "display", "huge id", "odd id", "reason", "figures"],
)
@in_virtual_time
async def test_the_daemon_applies_each_limit_again(monkeypatch, reply):
    monkeypatch.setattr("livebot.strategy.session.StrategySession.answer", lambda *_: reply)
    assert (await Caller(host_of()).bar()).message.startswith("its reply was refused")


@pytest.mark.parametrize(
    ("declared", "problem"),
    [
        ({"warmup_bars": 10**9}, "warmup_bars is wrong .*from 0 to 1,000,000"),
        ({"warmup_bars": 500_000}, "warmup_bars asks for 500,000 bars"),
        ({"warmup_bars": -1}, "warmup_bars is wrong .*from 0 to 1,000,000"),
        ({"required_timeframes": {"1h": 10**9}}, "required_timeframes is wrong .*from 0 to 1,000,000"),
        ({"name": "x" * 501}, "may have 500 characters"),
        ({"backtest_columns": [{"key": "x" * 100_000}]}, "declarations are over"),
    ],
)
@in_virtual_time
async def test_declarations_that_a_bot_cannot_serve_are_refused(declared, problem):
    with pytest.raises(UserError, match=problem):
        host_of(**declared)
