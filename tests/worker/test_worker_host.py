import asyncio
import os
import signal
import time

import pytest
from structlog.testing import capture_logs

from livebot.errors import UserError
from livebot.strategy.calls import Failure, Reply
from livebot.worker import scheduler
from livebot.worker.host import WorkerHost
from livebot.worker.output import BURST_LINES, LONGEST_LINE
from livebot.worker.sandbox import Sandbox
from tests.support.calls import OBEDIENT, Caller, hosted, source_of

WRITE_TO_CHANNEL = "import os, sys, struct; data = {}; os.write(int(sys.argv[2]), struct.pack('<Q', {}) + data)"


async def test_each_runner_has_its_own_instance_and_is_bootstrapped_once():
    async with hosted() as host:
        callers = [Caller(host, f"r{number}") for number in range(100)]
        await callers[0].bar()
        replies = await asyncio.gather(*(caller.bar() for caller in callers))
    assert [reply.reason for reply in replies] == ["2 calls, 1 earlier bars"] + ["1 calls, 0 earlier bars"] * 99
    assert {caller.bootstraps for caller in callers} == {1}


async def test_a_hung_call_costs_its_own_runner_alone_and_holds_up_no_earlier_reply():
    async with hosted(call_timeout=1) as host:
        before, culprit, after = (Caller(host, name) for name in "abc")
        await culprit.bar()
        calls = [asyncio.create_task(call) for call in (before.bar(), culprit.send("while 1: pass"), after.bar())]
        assert isinstance(await calls[0], Reply)
        assert not calls[1].done()
        assert (await calls[1]).kind == "timeout"
        assert isinstance(await calls[2], Reply)
        assert (await culprit.bar()).reason == "2 calls, 1 earlier bars"


async def test_the_deadline_is_for_each_call_and_a_stalled_daemon_blames_nobody():
    async with hosted(call_timeout=1) as host:
        slow = [Caller(host, str(number)).send("import time; time.sleep(0.25)") for number in range(5)]
        assert all(isinstance(outcome, Reply) for outcome in await asyncio.gather(*slow))
        asyncio.get_running_loop().call_later(0.01, time.sleep, 1.1)
        assert isinstance(await Caller(host).send("import time; time.sleep(0.1)"), Reply)


async def test_time_in_which_the_whole_machine_was_frozen_counts_against_no_call():
    def freeze(pid):
        os.kill(pid, signal.SIGSTOP)
        time.sleep(2.1)
        asyncio.get_running_loop().call_later(0.05, os.kill, pid, signal.SIGCONT)  # the daemon thaws first

    async with hosted(call_timeout=2) as host:
        asyncio.get_running_loop().call_later(0.01, freeze, host.pid)
        assert isinstance(await Caller(host).send("import time; time.sleep(0.1)"), Reply)


async def test_a_worker_killed_from_outside_is_replaced_and_one_that_is_killed_by_a_call_blames_it():
    async with hosted() as host:
        caller = Caller(host)
        await caller.bar()
        os.kill(host.pid, signal.SIGTERM)  # meant for the daemon, whose clean stop needs the worker
        assert isinstance(await caller.send(""), Reply)
        os.kill(host.pid, signal.SIGKILL)
        assert (await caller.bar()).reason == "3 calls, 1 earlier bars"
        assert (await caller.send("import os; os._exit(3)")).kind == "raised"


@pytest.mark.parametrize(
    "forgery",
    [
        WRITE_TO_CHANNEL.format("b''", "1 << 40"),
        WRITE_TO_CHANNEL.format("b'not json'", "len(data)"),
        WRITE_TO_CHANNEL.format("""b'["Answer","b",{"type":"Reply","state":""},true,null,false]'""", "len(data)"),
    ],
    ids=["too large", "garbage", "for another runner"],
)
async def test_a_malformed_reply_replaces_the_worker_and_reaches_no_runner(forgery):
    async with hosted() as host:
        first = host.pid
        outcomes = await asyncio.gather(Caller(host, "a").send(forgery), Caller(host, "b").bar())
        assert [type(outcome) for outcome in outcomes] == [Failure, Reply]
        assert outcomes[1].reason == "1 calls, 0 earlier bars"
        assert host.pid != first


async def test_a_reply_that_breaks_the_rules_is_refused_and_its_state_is_not_kept():
    past_the_env = "from livebot.book.commands import *; env.submit({})"
    commands = [
        "OpenPosition('p1', 'long', float('nan'))",
        "OpenPosition('../x', 'long', 5.0)",
        "EmitEvent('deep', __import__('json').loads('[' * 400 + ']' * 400))",
        "EmitEvent('odd', object())",
    ]
    async with hosted() as host:
        caller = Caller(host)
        await caller.bar()
        for command in commands:
            assert (await caller.send(past_the_env.format(command))).kind == "raised"
        assert (await caller.bar()).reason == "2 calls, 1 earlier bars"


async def test_prints_and_tracebacks_reach_the_log_within_bounds():
    with capture_logs() as logs:
        async with hosted(OBEDIENT + "\nimport helper", helper="def divide(n):\n    return 1 / n") as host:
            failure = await Caller(host).send("import helper; helper.divide(0)")
            await Caller(host).send("print('é' * 500_000); [print('line') for _ in range(50_000)]")
    assert failure.message == "ZeroDivisionError: division by zero (helper.py, line 2, in divide)"
    (trace,) = [line["traceback"] for line in logs if line["event"] == "strategy_raised"]
    assert trace.splitlines()[1].startswith('  File "bot.py"') and "return 1 / n" in trace
    printed = [line["text"] for line in logs if line["event"] == "strategy_output"]
    assert printed[0] == "é" * (LONGEST_LINE // 2)
    assert 100 < len(printed) < 2 * BURST_LINES
    assert sum(line["event"] == "strategy_output_dropped" for line in logs) == 1


async def test_a_dashboard_that_hangs_is_cut_off_and_the_orders_still_go_out():
    text = """
        from livebot import Strategy
        class Slow(Strategy):
            def on_bar(self, bar, ma, env): env.open_long(100)
            def dashboard(self, env):
                while True: pass
    """
    async with hosted(text) as host:
        caller = Caller(host)
        first, second = await caller.bar(), await caller.bar()
    assert len(first.commands) == len(second.commands) == 1
    assert "took over" in first.figures["dashboard failed"]
    assert second.figures is None


async def test_new_source_is_checked_against_saved_states():
    async with hosted() as old:
        caller = Caller(old)
        await caller.bar()
    async with hosted(OBEDIENT.replace("calls: int = 0", "calls: int = 0\n        added: str = ''")) as host:
        assert await host.check_state("a", caller.bootstrap()) is None
    async with hosted(OBEDIENT.replace("calls: int = 0", "total: int = 0")) as host:
        assert (
            await host.check_state("a", caller.bootstrap()) == "state.calls: it was saved, but State has no such field"
        )


async def test_a_cancelled_call_leaves_the_instance_at_the_last_reply_that_was_taken():
    async with hosted() as host:
        caller = Caller(host)
        await caller.bar()
        abandoned = asyncio.create_task(caller.send("pass"))
        await asyncio.sleep(0)
        abandoned.cancel()
        assert (await caller.bar()).reason == "2 calls, 1 earlier bars"


async def test_a_closed_host_answers_at_once_and_starts_nothing():
    async with hosted() as host:
        pid = host.pid
    assert (await Caller(host).bar()).kind == "host"
    assert host.pid is None
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_module", r'crashed.\nTraceback.*\n  File "bot.py", line 1'),
        ("x = 1", "bot.py holds no strategy"),
        (OBEDIENT + "\nclass Second(Strategy): pass", "more than one Strategy: Obedient and Second"),
        (OBEDIENT + "    allowed_resolutions = ['60']", "timeframe: Obedient does not run on 1m. It allows 1h"),
        ("import os; os._exit(7)", "did not load.*status 7"),
    ],
)
async def test_a_strategy_that_does_not_load_says_why(text, message):
    with pytest.raises(UserError, match=message):
        await WorkerHost(source_of(text), "1m", Sandbox()).start()


async def test_an_import_that_hangs_is_cut_off(monkeypatch):
    monkeypatch.setattr(scheduler, "LOAD_SECONDS", 0.3)
    with pytest.raises(UserError, match=r"bot.py took over 0.3 s to load"):
        await WorkerHost(source_of("import time; time.sleep(60)"), "1m", Sandbox()).start()
