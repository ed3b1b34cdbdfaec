import json
import stat
import subprocess
import sys

import pytest

from livebot.daemon.control.client import NotRunning
from livebot.errors import UserError
from livebot.simulator import Simulator
from tests.support.process import bot_on


async def test_status_pause_resume_and_send_from_the_command_line(sim, tmp_path):
    too_long_for_a_socket = "deep/" * 30
    async with bot_on(sim, tmp_path, state_dir=too_long_for_a_socket) as bot:
        await bot.start()
        assert stat.S_IMODE((bot.state_dir / "control.sock").stat().st_mode) == 0o600
        assert stat.S_IMODE(bot.state_dir.stat().st_mode) == 0o700
        buy = json.dumps([["open_long", [200], {"stop_loss": 90}], ["set_reason", ["Bought\x1b[2J"], {}]])
        assert (await bot.cli("send", buy, "--id", "once", "--symbol", "SOLUSDT")).status == 0
        await bot.ask("send", payload=json.loads(buy), id="once")
        await bot.do("place_limit_order", "buy", 95, 95)
        await bot.runner(lambda runner: [order["state"] for order in runner["orders"]] == ["open", "open"])
        assert sim.position() == 2

        shown = (await bot.cli("status")).stdout
        assert "test (live on " in shown
        row = next(line for line in shown.splitlines() if line.startswith("SOL"))
        assert row.split() == ["SOL/USDT:USDT/long", "100", "2", "100", "+0.00", "90", "-", "yes", "1", "trading"]
        assert "Bought\\x1b[2J" in shown
        assert json.loads((await bot.cli("status", "--json")).stdout)["runners"][0]["quantity"] == 2
        assert await bot.ask("health") == {"progressing": True, "faults": []}

        await bot.ask("pause")
        await bot.until(lambda: sim.open_orders() == sim.stops())
        await bot.do("open_long", 100)
        await bot.next_bar()
        assert (sim.position(), sim.covered()) == (2, True)
        await bot.ask("resume")
        await bot.do("open_long", 100, stop_loss=90)
        await bot.until(lambda: sim.position() == 3)

        refused = await bot.cli("pause", "--symbol", "ETHUSDT")
        assert (refused.status, refused.stdout) == (2, "")
        assert "does not trade ETH/USDT:USDT" in refused.stderr
        with pytest.raises(UserError, match="does not understand"):
            await bot.ask("explode")

        bot.kill()
        down = await bot.cli("status")
    assert (down.status, "NOT RUNNING\nThis is its last saved state" in down.stdout) == (1, True)


async def test_flatten_outlasts_a_racing_fill_and_a_failed_close_and_its_halt_a_restart(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    for price in (99, 98, 97, 96):
        await bot.do("place_limit_order", "buy", price, price, stop_loss=80)
    await bot.until(lambda: len(sim.open_orders(role="entry")) == 4 and sim.stops())
    in_flight = sim.faults.delay_request("place_entry", 0.3)
    await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80)
    await bot.until(lambda: in_flight.hits)
    sim.faults.before("cancel", lambda: sim.trade_at(98.9))
    failed_close = sim.faults.reject("place_close", "unavailable")
    left_bare = []
    sim.observe(lambda event: left_bare.append(event.order.role == "stop" and sim.position() and not sim.stops()))

    assert "is flat" in await bot.ask("flatten")
    assert (sim.positions(), sim.open_orders()) == ([], [])
    assert sum(order.filled for order in sim.orders(role="close")) == 3
    assert failed_close.hits == 1
    assert not any(left_bare)

    bot.kill()
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    await bot.next_bar()
    assert (sim.position(), (await bot.runner())["halt"]) == (0, "flattened by the operator")
    await bot.ask("resume")
    await bot.do("open_long", 200, stop_loss=80)
    await bot.until(sim.position)


async def test_flatten_works_while_the_bot_is_down_and_its_strategy_is_broken(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80)
    await bot.in_position(entries=1)
    bot.kill()
    bot.edit_strategy("class Obedient", "clas Obedient")
    with pytest.raises(NotRunning):
        await bot.ask("status")

    unconfirmed = await bot.cli("flatten")
    assert (unconfirmed.status, sim.position()) == (1, 2)

    result = await bot.cli("flatten", "--yes")
    assert (result.status, "is flat" in result.stdout) == (0, True), result.stderr
    assert (sim.positions(), sim.open_orders()) == ([], [])

    bot.edit_strategy("clas Obedient", "class Obedient")
    await bot.start()
    assert (await bot.runner())["halt"] == "flattened by the operator"


async def test_a_paper_bot_is_flattened_while_down_though_its_market_ran_ahead_of_the_clock(tmp_path):
    sim = Simulator(symbols={"SOLUSDT": 100}, history=20, head_start=86_400)
    async with bot_on(sim, tmp_path, mode="paper") as bot:
        await bot.start()
        await bot.next_bar()
        await bot.do("open_long", 200, stop_loss=90)
        await bot.runner(lambda runner: runner["quantity"] == 2 and not runner["uncovered"])
        await bot.stop()
        result = await bot.cli("flatten", "--yes", "--timeout", "30")
        assert (result.status, "is flat" in result.stdout) == (0, True), result.stderr


@pytest.mark.slow
async def test_flatten_reports_no_success_while_the_exchange_refuses(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    await bot.in_position()
    refusals = sim.faults.reject("place_close", "unavailable", times=None)
    assert (await bot.cli("flatten", "--yes", "--timeout", "1")).status == 1
    await bot.until(lambda: refusals.hits)
    bot.kill()
    result = await bot.cli("flatten", "--yes", "--timeout", "3")
    assert (result.status, "NOT flat" in result.stderr) == (1, True)
    assert (sim.position(), sim.covered()) == (2, True)

    refusals.lift()
    await bot.start()
    await bot.until(lambda: not sim.positions() and not sim.open_orders())


async def test_adopt_covers_a_stray_position_and_teardown_ends_the_bot_once_it_is_gone(bot, sim):
    sim.manual_order("buy", 3)
    await bot.start()
    assert (await bot.runner(lambda runner: runner["positions"]))["blocked"]
    with pytest.raises(UserError, match="stop lies below"):
        await bot.ask("adopt", stop=110)
    assert sim.stops() == []

    await bot.ask("adopt", stop=92)
    await bot.until(sim.covered)
    assert [stop.trigger for stop in sim.stops()] == [92]

    assert "torn down" in await bot.ask("teardown")
    assert (sim.positions(), sim.open_orders()) == ([], [])
    assert await bot.child.ended() == 0


@pytest.mark.slow
async def test_a_teardown_outlasts_a_crash(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=80)
    await bot.in_position()
    refusals = sim.faults.reject("place_close", "unavailable", times=None)
    assert (await bot.cli("teardown", "--timeout", "1")).status == 1
    await bot.until(lambda: refusals.hits)
    bot.kill()
    refusals.lift()

    assert await bot.spawn().ended() == 0
    assert (sim.positions(), sim.open_orders()) == ([], [])
    await bot.start()
    assert (await bot.runner())["halt"]


def test_control_commands_load_nothing_heavy(tmp_path):
    (tmp_path / "bot.json").write_text('{"name": "idle"}')
    command = [sys.executable, "-X", "importtime", "-m", "livebot", "status", tmp_path / "bot.json"]
    report = subprocess.run(command, capture_output=True, text=True).stderr
    assert "No bot is running" in report
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert not loaded & {"livebot.config.model", "structlog", "rich", "asyncio", "aiohttp", "ccxt", "numpy"}


@pytest.mark.slow
async def test_flattening_one_symbol_while_down_names_the_other_entries_that_go(tmp_path):
    sim = Simulator(symbols={"SOLUSDT": 100, "ETHUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path) as bot:
        await bot.start()
        await bot.do("open_long", 200, stop_loss=80)
        await bot.do("place_limit_order", "buy", 95, 95, stop_loss=80, symbol="ETHUSDT")
        await bot.in_position(entries=1)
        bot.kill()

        mistyped = await bot.cli("flatten", "--yes", "--symbol", "SLOUSDT")
        assert (mistyped.status, len(sim.open_orders("ETHUSDT"))) == (2, 2)

        result = await bot.cli("flatten", "--yes", "--symbol", "SOLUSDT")
        assert (result.status, "entries on ETH/USDT:USDT are withdrawn too" in result.stdout) == (0, True)
        assert "strategy_failed" not in result.stdout + result.stderr
        assert (sim.position("SOLUSDT"), sim.position("ETHUSDT"), len(sim.open_orders("ETHUSDT"))) == (0, 2, 1)
        assert sim.covered("ETHUSDT")
        await bot.start()
        await bot.until(lambda: len(sim.open_orders("ETHUSDT")) == 2)


async def test_a_running_bot_is_reached_by_its_state_folder_when_its_config_no_longer_leads_there(sim, tmp_path):
    async with bot_on(sim, tmp_path, mode="paper") as bot:
        await bot.start()
        folder = bot.state_dir
        bot.configure(name="renamed")
        renamed = await bot.cli("flatten", "--yes")
        assert (renamed.status, "no paper bot has run" in renamed.stderr, bot.state_dir.exists()) == (2, True, False)

        bot.path.write_text('{"name": "test",')
        broken = await bot.cli("health")
        assert (broken.status, "name its state folder" in broken.stderr) == (2, True)
        bot.path = folder
        assert (await bot.cli("flatten", "--yes")).status == 0
        assert (await bot.runner())["halt"] == "flattened by the operator"


@pytest.mark.slow
async def test_status_calls_nothing_flat_before_the_account_has_been_read(bot, sim):
    sim.manual_order("buy", 3)
    bot.secrets["LIVEBOT_API_SECRET"] = "0x" + "34" * 32  # another account's, in a form that every venue takes
    bot.spawn()
    await bot.until(lambda: bot.alerts("key_refused"))
    shown = (await bot.cli("status")).stdout
    assert ("unknown" in shown, "flat" in shown, "Balance" in shown) == (True, False, False)


@pytest.mark.slow
async def test_a_bot_that_a_model_steers_refuses_send(bot):
    bot.configure(strategy={"llm": {"provider": "custom", "model": "m", "base_url": bot.url}})
    await bot.start()
    with pytest.raises(UserError, match="takes no `send`"):
        await bot.ask("send", payload={"action": "buy"})
