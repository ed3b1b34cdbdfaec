"""`flatten` needs only the config and the keys."""

import contextlib
import shutil
import signal
import sys

import pytest

from livebot.simulator import Simulator
from tests.support.process import Bot, bot_on, limit_children, set_writable

slow = pytest.mark.slow


async def hold_a_position_and_a_rung(bot):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80)
    await bot.until(lambda: bot.sim.position() and bot.sim.covered() and bot.sim.open_orders(role="entry"))


async def flatten(bot):
    result = await bot.cli("flatten", "--yes", "--timeout", "40")
    assert (result.status, "is flat" in result.stdout) == (0, True), result.stderr
    assert (bot.sim.positions(), bot.sim.open_orders()) == ([], [])
    return result.stdout


def rewrite_snapshots(bot, old, new):
    for path in bot.state_dir.glob("snapshot*.json"):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    "state",
    [
        "damaged",
        *(pytest.param(each, marks=slow) for each in ("read-only", "full", "deleted", "a file", "newer", "another's")),
    ],
)
async def test_flatten_needs_neither_the_state_nor_the_strategy(bot, state, monkeypatch, tmp_path):
    await hold_a_position_and_a_rung(bot)
    bot.kill()
    bot.strategy.unlink()
    match state:
        case "damaged":
            rewrite_snapshots(bot, "{", "?")
        case "newer":
            rewrite_snapshots(bot, '"format":1', '"format":99')
        case "another's":
            rewrite_snapshots(bot, '"bot":"test"', '"bot":"other"')
        case "read-only":
            set_writable(bot.state_dir, False)
            limit_children(monkeypatch, tmp_path)
        case "full":
            limit_children(monkeypatch, tmp_path, full_disk=True)
        case _:
            shutil.rmtree(bot.state_dir)
            if state == "a file":
                bot.state_dir.touch()
    shown = await flatten(bot)
    assert "SOL/USDT:USDT  long 2" in shown
    assert ("FOREIGN" in shown) == (state not in ("read-only", "full"))
    assert ("NOT saved" in shown or "would not survive" in shown) == (state != "deleted")


@slow
async def test_flatten_works_from_the_state_of_another_account(bot, venue):
    await hold_a_position_and_a_rung(bot)
    bot.kill()
    other = Simulator(venue, {"SOLUSDT": 100}, history=20, head_start=600)
    other.manual_order("buy", 3)
    for path in bot.state_dir.glob("changes-*.json"):
        path.unlink()
    rewrite_snapshots(bot, '"key_id":"', '"key_id":"old')
    async with other.serve() as url:
        bot.sim = other
        bot.configure(exchange=other.exchange_config(url))
        await flatten(bot)


@slow
async def test_without_a_state_it_finds_a_removed_symbol_by_its_stop_and_leaves_other_symbols(venue, tmp_path):
    sim = Simulator(venue, {"SOLUSDT": 100, "ETHUSDT": 100, "BTCUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path, symbols=["SOLUSDT", "ETHUSDT"]) as bot:
        await bot.start()
        await bot.do("open_long", 200, stop_loss=80, symbol="ETHUSDT")
        await bot.until(lambda: sim.position("ETHUSDT") and sim.stops("ETHUSDT"))
        bot.kill()
        sim.manual_order("buy", 5, symbol="BTCUSDT")
        shutil.rmtree(bot.state_dir)
        bot.configure(symbols=["SOLUSDT", "GONE/USDT:USDT"])
        result = await bot.cli("flatten", "--yes", "--timeout", "40")
        assert (result.status, sim.position("ETHUSDT"), sim.position("BTCUSDT")) == (0, 0, 5), result.stderr
        assert sim.open_orders() == []
        assert "BTC/USDT:USDT  long 5" in result.stdout.partition("Left open")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="the spare control address is Linux's")
async def test_a_folder_deleted_under_the_bot_is_alerted_and_flatten_still_halts_it(bot, receivers):
    await hold_a_position_and_a_rung(bot)
    shutil.rmtree(bot.state_dir)
    await bot.until(lambda: "state_folder_lost" in [alert["kind"] for alert in receivers.got["webhook"]])
    assert any("deleted or moved" in fault for fault in (await bot.ask("health"))["faults"])
    await flatten(bot)

    bot.state_dir.mkdir()  # the runbook's cure
    await bot.until(lambda: bot.child.logged("state_folder_regained") and (bot.state_dir / "strategy.json").exists())
    await bot.stop()
    await bot.start()
    assert (await bot.runner())["halt"] == "flattened by the operator"


@slow
async def test_a_restart_on_a_read_only_folder_alerts_and_covers_a_fill(bot, sim, receivers, monkeypatch, tmp_path):
    await hold_a_position_and_a_rung(bot)
    bot.kill()
    sim.trade_at(94)
    for stop in sim.stops():
        sim.cancel(stop)
    set_writable(bot.state_dir, False)
    limit_children(monkeypatch, tmp_path)
    bot.spawn()
    await bot.until(lambda: sim.position() == 3 and sim.covered())
    await bot.until(lambda: "disk_failed" in [alert["kind"] for alert in receivers.got["webhook"]])
    status = await bot.cli("status")
    assert (status.status, "cannot be written" in status.stdout) == (1, True), status
    await flatten(bot)
    assert (await bot.runner())["halt"]


@slow
async def test_a_hung_bot_is_passed_by_and_halts_when_it_comes_round(bot, sim):
    await hold_a_position_and_a_rung(bot)
    bot.child.process.send_signal(signal.SIGSTOP)
    assert "FOREIGN" not in await flatten(bot)
    bot.child.process.send_signal(signal.SIGCONT)
    await bot.runner(lambda runner: runner["halt"] and not runner["positions"] and not runner["orders"])
    assert (sim.positions(), sim.open_orders()) == ([], [])


@slow
async def test_a_bot_stuck_on_a_refused_key_is_passed_by(bot, sim):
    await hold_a_position_and_a_rung(bot)
    bot.kill()
    bot.secrets["LIVEBOT_API_SECRET"] = "1f" * 32  # in the form of a wallet's key
    bot.spawn()
    await bot.until(lambda: bot.alerts("key_refused"))
    bot.secrets["LIVEBOT_API_SECRET"] = sim.api_secret
    await flatten(bot)


@slow
async def test_flatten_goes_on_by_itself_if_the_bot_dies_over_it(bot, sim):
    await hold_a_position_and_a_rung(bot)
    sim.faults.before("cancel", bot.kill)
    await flatten(bot)


@slow
async def test_flatten_lists_what_it_will_close_before_it_asks(bot, sim):
    await hold_a_position_and_a_rung(bot)
    sim.manual_order("buy", 3)
    await bot.runner(lambda runner: runner["quantity"] == 5)
    for running in (True, False):
        result = await bot.cli("flatten")
        listed = [line.split()[:4] for line in result.stdout.splitlines() if "SOL/" in line]
        assert listed == [["SOL/USDT:USDT", "long", "2"], ["SOL/USDT:USDT", "long", "3", "FOREIGN:"]]
        assert (result.status, sim.position()) == (1, 5)
        if running:
            await bot.stop()


@pytest.mark.parametrize("hedge", [False, pytest.param(True, marks=slow)])
async def test_two_bots_share_a_symbol_only_in_hedge_mode(venue, tmp_path, hedge):
    sim = Simulator(venue, {"SOLUSDT": 100}, history=20, head_start=600, hedge=hedge)
    async with bot_on(sim, tmp_path) as first:
        await hold_a_position_and_a_rung(first)
        with contextlib.closing(Bot(sim, first.url, tmp_path / "second", name="bear", directions=["short"])) as second:
            if hedge:
                await second.start()
                await second.do("open_short", 300, stop_loss=120)
                await second.until(lambda: len(sim.positions()) == 2)
                await second.stop()
                assert (await second.cli("flatten", "--yes")).status == 0
            else:
                assert await second.spawn().ended() == 2
                assert f'"test" (pid {first.child.process.pid}' in second.child.output
                assert "one-way" in second.child.output
        assert (len(sim.positions()), sim.position(direction="long"), sim.covered()) == (1, 2, True)
