"""What the host may do to the process: leave its log unread, signal it at any moment, or freeze it."""

import asyncio
import contextlib
import os
import pty
import select
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from livebot.daemon.control.address import socket_address
from livebot.daemon.control.client import NotRunning, ask
from livebot.daemon.control.server import serve_control
from livebot.daemon.host import output
from livebot.daemon.host import watch as host_watch
from livebot.demo.daemon_process import isolated_environment
from tests.support.exchange import running, until

slow = pytest.mark.slow


def kinds(receivers):
    return [alert["kind"] for alert in receivers.got["webhook"]]


@contextlib.contextmanager
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    yield reading, writing
    os.close(reading)
    os.close(writing)


async def run_with(bot, **streams):
    """The bot, once it is ready, with its log going elsewhere."""
    bot.spawn().kill()
    command = [sys.executable, "-m", "livebot", "run", bot.path]
    bot.child.process = await asyncio.to_thread(
        subprocess.Popen, command, env=isolated_environment(bot.secrets), **streams
    )
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(NotRunning):
                if (await bot.ask("status"))["ready"]:
                    return
            await asyncio.sleep(0.05)


async def test_with_its_log_unread_the_bot_trades_flattens_and_stops(bot, sim):
    with full_pipe() as (_, pipe):
        await run_with(bot, stdout=pipe, stderr=pipe)
        await bot.do("open_long", 200, stop_loss=90)
        await bot.until(lambda: sim.position() == 2 and sim.covered())
        await bot.ask("flatten")
        assert sim.positions() == []
        await bot.ask("resume")
        await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80)
        await bot.until(lambda: sim.open_orders(role="entry"))
        await bot.stop()
        assert sim.open_orders() == []


def test_lines_without_room_are_counted_and_the_rest_arrive_whole(monkeypatch):
    monkeypatch.setattr(output, "_BACKLOG_BYTES", 95)
    with full_pipe() as (reading, writing):
        writer = output.BackgroundWriter(writing)
        for number in range(50):
            writer.write(b"line %4d\n" % number)
        assert writer.dropped_lines == 40
        read = b""
        while b"line    9\n" not in read:
            read += os.read(reading, 65_536)
        assert read.strip().splitlines() == [b"line %4d" % number for number in range(10)]


@slow
async def test_closed_streams_and_stray_signals_do_not_end_or_suspend_it(bot, sim):
    await run_with(bot, preexec_fn=lambda: os.closerange(0, 3))
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP, signal.SIGTTOU):
        bot.child.process.send_signal(number)
    await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80)
    await bot.until(lambda: sim.open_orders(role="entry"))
    assert await bot.child.end(signal.SIGQUIT) == 0
    assert sim.open_orders() == []


@slow
async def test_closing_its_terminal_neither_ends_the_bot_nor_reloads_it(bot, sim):
    screen, terminal = pty.openpty()
    await run_with(bot, stdout=terminal, stderr=terminal)
    bot.edit_strategy('"first"', '"half edited"')
    captured = (bot.state_dir / "strategy.json").read_bytes()
    os.close(screen)
    os.close(terminal)
    bot.child.process.send_signal(signal.SIGHUP)
    await asyncio.sleep(3)  # time for a reload that should not come
    await bot.do("open_long", 200, stop_loss=90)
    await bot.until(lambda: sim.position() == 2 and sim.covered())
    await bot.stop()
    assert (bot.state_dir / "strategy.json").read_bytes() == captured


async def crash_with_a_rung_resting_and_a_fill_bare(bot, sim):
    await bot.start()
    for price in (95, 85):
        await bot.do("place_limit_order", "buy", price, price, stop_loss=80)
    await bot.until(lambda: len(sim.open_orders(role="entry")) == 2)
    bot.kill()
    sim.trade_at(94)
    for stop in sim.stops():
        sim.cancel(stop)


def holds_back_sigterm(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        blocked = next(line for line in status if line.startswith("SigBlk"))
    return int(blocked.split()[1], 16) >> (signal.SIGTERM - 1) & 1


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("moment", ["importing", *(pytest.param(each, marks=slow) for each in ("starting", "reading"))])
async def test_sigterm_during_start_up_cancels_the_rung_and_covers_the_fill(bot, sim, moment):
    await crash_with_a_rung_resting_and_a_fill_bare(bot, sim)
    reading = sim.faults.delay_reply("read_positions", 0.5)
    child = bot.spawn()
    reached = {
        "importing": lambda: holds_back_sigterm(child.process) or child.logged("starting"),
        "starting": lambda: child.logged("starting"),
        "reading": lambda: reading.hits,
    }
    await bot.until(reached[moment])
    await bot.stop()
    assert (sim.open_orders(role="entry"), sim.position(), sim.covered()) == ([], 1, True)


@slow
@pytest.mark.parametrize("trouble", ["outage", "key"])
async def test_sigterm_during_a_start_that_cannot_finish_alerts_and_exits_1(bot, sim, receivers, trouble):
    await crash_with_a_rung_resting_and_a_fill_bare(bot, sim)
    (sim.faults.outage if trouble == "outage" else sim.faults.revoke_key)()
    bot.spawn()
    await bot.until(lambda: {"exchange_unreachable", "key_refused"} & set(kinds(receivers)))
    assert await bot.child.end() == 1
    assert "unclean_stop" in kinds(receivers)


@pytest.mark.parametrize(
    "mistake", ["config", *(pytest.param(each, marks=slow) for each in ("key", "folder", "strategy"))]
)
async def test_whatever_ends_a_start_reaches_the_channels(bot, receivers, mistake):
    match mistake:
        case "config":
            bot.configure(timeframe="7x")
            words = "timeframe"
        case "key":
            del bot.secrets[words := "LIVEBOT_API_SECRET"]
        case "folder":
            bot.configure(state_dir="bot.json/state")
            words = "Not a directory"
        case _:
            bot.edit_strategy("class Obedient", "clas Obedient")
            words = "syntax"
    assert await bot.spawn().ended() == 2
    assert [(alert["kind"], words in alert["message"]) for alert in receivers.got["webhook"]] == [("bot_failed", True)]


@slow
async def test_a_channel_that_refuses_alerts_turns_every_sign_of_health_bad(bot, sim, receivers):
    bot.configure(alerts={"webhook": True, "slack": True})
    receivers.failures["slack"] = [404] * 100
    await bot.start()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.until(lambda: sim.position() and sim.stops())
    sim.cancel(sim.stops()[0])
    await bot.until(lambda: "channel_failed" in kinds(receivers))
    for command in ("status", "health"):
        result = await bot.cli(command)
        assert (result.status, "Alerts do not reach slack: HTTP 404" in result.stdout) == (1, True)


async def test_a_freeze_and_dropped_lines_are_each_alerted_once(monkeypatch):
    alerts, clock, dropped = [], iter([0, 100]), iter([5, 9])
    monkeypatch.setattr(host_watch, "_LOOK_SECONDS", 0)
    monkeypatch.setattr(
        host_watch, "time", SimpleNamespace(clock_gettime=lambda _: next(clock, 100), monotonic=lambda: 1)
    )
    monkeypatch.setattr(host_watch, "dropped_lines", lambda: next(dropped, 9))
    sink = SimpleNamespace(send=alerts.append)
    async with running(host_watch.watch_for_freezes(sink)), running(host_watch.watch_the_log(sink)):
        await until(lambda: len(alerts) >= 2)
    assert sorted(alert.kind for alert in alerts) == ["host_frozen", "log_dropped"]


async def test_a_control_client_that_never_reads_holds_up_nobody_and_is_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr("livebot.daemon.control.server._CALLER_SECONDS", 1)
    answered = []

    async def handle(request):
        answered.append(request)
        return "x" * 2_000_000 if request.symbol else "short"

    async with serve_control(tmp_path, handle):
        with socket.socket(socket.AF_UNIX) as idler:
            with socket_address(tmp_path) as address:
                idler.connect(address)
            idler.sendall(b'{"command": "status", "symbol": "long"}\n')
            await until(lambda: answered)
            assert await asyncio.to_thread(ask, tmp_path, "status") == "short"
            hangup = select.poll()
            hangup.register(idler, select.POLLHUP)
            await until(lambda: hangup.poll(0))
