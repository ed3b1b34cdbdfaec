"""`livebot drill` as a real process, against the simulator on loopback."""

import asyncio
import json
import re
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest

from livebot.demo.daemon_process import isolated_environment
from livebot.simulator import Quirks, Simulator
from tests.drill.support import answer, fire_near_exits
from tests.support.exchange import drill_ether, running, smallest_drill
from tests.support.process import bot_on

STEPS = [
    *("connect", "settings", "place", "reprice", "cancel", "market entry", "stop", "fills", "move the stop"),
    *("take-profit", "restart", "close", "cancel exits", "clean up"),
]


@asynccontextmanager
async def account(venue, folder, *, demo=True, config=None, **settings):
    sim = Simulator(venue, [drill_ether(venue), "BTCUSDT"], history=20, head_start=600, rate_limits=False, **settings)
    sim.dialect.testnet = demo  # Hyperliquid signs differently for it
    async with bot_on(sim, folder, **config or {}) as bot:
        bot.configure(exchange=bot.config["exchange"] | {"demo": demo})
        yield sim, bot


@asynccontextmanager
async def drilling(bot, *options):
    command = (sys.executable, "-m", "livebot", "drill", bot.path, "--wait", "0", *options)
    env = isolated_environment(bot.secrets)
    process = await asyncio.create_subprocess_exec(*command, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def ending(process, typed=""):
    stdout, stderr = await process.communicate(typed.encode())
    return process.returncode, (stdout + stderr).decode()


async def drill(bot, *options, typed=""):
    async with drilling(bot, *options) as process:
        return await ending(process, typed)


def steps(output, verdict):
    return [name.strip() for name in re.findall(rf"^{verdict}  (.{{1,14}})", output, re.MULTILINE)]


def is_clean(sim, bot):
    return not (sim.positions() or sim.open_orders() or (bot.state_dir / "drill.json").exists())


async def test_every_step_passes_at_the_smallest_size_and_other_symbols_are_left_alone(venue, tmp_path):
    async with account(venue, tmp_path) as (sim, bot), running(fire_near_exits(sim)):
        sim.manual_order("buy", "0.01", "BTCUSDT")
        other = sim.manual_order("sell", "0.01", "BTCUSDT", trigger=sim.price("BTCUSDT") - 900, reduce_only=True)
        status, output = await drill(bot, "--wait", "30", "--record", tmp_path / "drill.jsonl")
        assert (status, steps(output, "pass")) == (0, STEPS), output
        assert (answer(output, "carry its client id"), answer(output, "market stream")) == ("Yes.", "Yes.")
        assert {fill.quantity for fill in sim.fills("ETHUSDT")} == {smallest_drill(sim), 2 * smallest_drill(sim)}
        assert (sim.position(), sim.position("BTCUSDT"), sim.open_orders()) == (0, Decimal("0.01"), [other])
        assert sim.api_key not in output + (tmp_path / "drill.jsonl").read_text()


# The words of a question, its switch, and each setting with the start of the answer that it must bring.
SWITCHES = {
    "binanceusdm": [
        ("second stop", "stops_may_exceed_position", (True, "It rests whole"), (False, "Refused: -2022")),
        ("conditional exit worth less", "stops_skip_min_notional", (True, "It rests"), (False, "Refused: -4164")),
        ("above the cap", "stop_cap_checked_at", ("placement", "Refused: -4005"), ("trigger", "It rests whole")),
        ("nearer one", "outranked_exit", ("expired", "Ended by"), ("trimmed", "Cut from 0.003 to 0.002")),
        ("a limit exit covers", "market_exit_outranks_limits", (True, "Yes"), (False, "No: -4118")),
        ("tell of a market order", "new_event_before_trade", (True, "Open, fill, done"), (False, "Fill, done")),
    ],
    "okx": [
        ("second stop", "stops_may_exceed_position", (True, "It rests whole"), (False, "Refused: 51112")),
        ("limit exit for twice", "oversized_exit", ("trimmed", "Cut from 0.006 to 0.003"), ("refused", "Refused")),
        ("outlive", "stops_cancelled_when_flat", (False, "Yes"), (True, "No")),
    ],
    "bybit": [
        ("second stop", "stops_may_exceed_position", (True, "It rests whole"), (False, "Refused: 110017")),
        ("post-only", "late_failure_status", ("Cancelled", "Refused: EC_Post"), ("Rejected", "Refused: Rejected")),
        ("limit exit for twice", "oversized_exit", ("trimmed", "Cut from 0.006 to 0.003"), ("refused", "Refused")),
        ("above the cap", "exit_above_cap", ("split", "It rests whole"), ("cut", "Cut from")),
        ("nearer one", "outranked_exit", ("expired", "Ended by"), ("trimmed", "Cut from 0.003 to 0.002")),
        ("outlive", "stops_cancelled_when_flat", (False, "Yes"), (True, "No")),
        ("tell of a market order", "executions_before_orders", (True, "Open, fill, done"), (False, "Open, done, fill")),
    ],
}


@pytest.mark.not_on("hyperliquid", because="it has no hedge mode")
@pytest.mark.parametrize("way", [pytest.param(0, marks=pytest.mark.slow), 1])
async def test_the_answers_follow_the_venue(venue, tmp_path, way):
    quirks = Quirks(**{switch: ways[way][0] for _, switch, *ways in SWITCHES[venue]})
    config = {"directions": ["short"], "leverage": 7}
    async with account(venue, tmp_path, quirks=quirks, hedge=True, config=config) as (sim, bot):
        status, output = await drill(bot)
        assert (status, steps(output, "pass")) == (0, STEPS), output
        for words, _, *ways in SWITCHES[venue]:
            assert answer(output, words).startswith(ways[way][1]), output
        assert ("WITH A GAP" in output) == (venue == "binanceusdm" and way == 1)
        assert "hedge mode, cross margin, 7x" in output
        assert is_clean(sim, bot)


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
async def test_a_signal_while_an_order_is_in_flight_leaves_nothing(venue, tmp_path, number):
    async with account(venue, tmp_path) as (sim, bot), drilling(bot) as process:
        sim.faults.after("place_stop", lambda: process.send_signal(number), skip=1)
        sim.faults.before("place_close", lambda: process.send_signal(number))  # a second one must not end the cleanup
        status, output = await ending(process)
        assert (status, steps(output, "FAIL"), steps(output, "pass")[-1]) == (1, ["stop"], "clean up"), output
        assert f"closed {smallest_drill(sim)}" in output
        assert "cancelled the stop" in output or venue == "hyperliquid"  # which removes it with the position
        assert is_clean(sim, bot)


@pytest.mark.slow
async def test_the_next_run_cleans_up_after_a_kill(venue, tmp_path):
    async with account(venue, tmp_path) as (sim, bot):
        async with drilling(bot) as process:
            sim.faults.after("place_stop", process.kill, skip=1)
            await process.wait()
        assert sim.position()
        assert sim.stops()
        status, output = await drill(bot)
        assert (status, steps(output, "pass")) == (0, ["clean up", *STEPS]), output
        assert is_clean(sim, bot)


@pytest.mark.not_on("hyperliquid", because="it removes the stop of a closed position, and has no API key")
@pytest.mark.slow
async def test_a_position_opened_by_hand_after_a_kill_is_not_taken_for_the_drills(venue, tmp_path):
    async with account(venue, tmp_path) as (sim, bot):
        async with drilling(bot) as process:
            sim.faults.after("place_stop", process.kill, skip=1)
            await process.wait()
        sim.manual_order("sell", sim.position(), reduce_only=True)
        sim.manual_order("buy", 1)

        key, bot.secrets["LIVEBOT_API_KEY"] = bot.secrets["LIVEBOT_API_KEY"], "another-key"
        status, output = await drill(bot, "--clean-up")
        assert (status, "another exchange or API key" in output, len(sim.stops())) == (2, True, 1)

        bot.secrets["LIVEBOT_API_KEY"] = key
        status, output = await drill(bot, "--clean-up")
        assert (status, sim.position(), sim.open_orders()) == (0, 1, []), output
        assert "a position of 1, which is not the drill's" in output


@pytest.mark.slow
async def test_a_lost_reply_is_traced_and_a_refused_stop_fails_the_drill(venue, tmp_path):
    async with account(venue, tmp_path) as (sim, bot):
        sim.faults.lose_reply("place_entry", skip=3)
        sim.faults.reject("place_stop", "too_many_stops", skip=1)
        status, output = await drill(bot)
        assert (status, steps(output, "FAIL"), steps(output, "skip")) == (1, ["stop"], STEPS[7:-1]), output
        assert "found by its client id" in output
        assert [fill.order.side for fill in sim.fills()] == ["buy", "sell"]
        assert is_clean(sim, bot)


@pytest.mark.slow
async def test_a_real_account_is_traded_only_after_a_yes_and_gets_no_oversized_exit(venue, tmp_path):
    async with account(venue, tmp_path, demo=False, config={"mode": "paper"}) as (sim, bot):
        for typed in "", "n\n":
            status, output = await drill(bot, typed=typed)
            assert (status, "REAL money" in output, len(sim.requests)) == (1, True, 0)
        status, output = await drill(bot, typed="y\n")
        assert status == 0, output
        assert "only on a demo account" in answer(output, "limit exit for twice")
        assert max(order.quantity for order in sim.orders()) == 2 * smallest_drill(sim)


@pytest.mark.slow
async def test_it_keeps_off_a_running_bots_symbol_and_leaves_that_bot_nothing_to_worry_about(venue, tmp_path):
    async with account(venue, tmp_path, config={"directions": ["short"]}) as (sim, bot):
        await bot.start()
        rival = tmp_path / "rival.json"
        rival.write_text(json.dumps(bot.config | {"name": "rival", "directions": ["long"]}))
        own, bot.path = bot.path, rival
        status, output = await drill(bot)
        assert (status, "in use by `livebot run`" in output, sim.orders()) == (2, True, []), output

        bot.path = own
        await bot.stop()
        assert (await drill(bot))[0] == 0
        await bot.start()
        await bot.do("open_short", 200, stop_loss=3000, symbol="ETHUSDT")
        await bot.in_position()
        assert bot.alerts() == []
