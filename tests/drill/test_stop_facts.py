"""What the drill asks about stops, under each answer that a venue may give, and what a bot makes of it."""

import pytest
from msgspec.structs import replace

from livebot.config import load_config
from livebot.daemon.connection import require_credentials
from livebot.daemon.drilled_facts import FACTS_FILE, load_facts, save_facts
from livebot.live.core.stop_facts import StopFacts
from livebot.simulator import Quirks, Simulator
from ports.exchange import Credentials
from tests.drill.support import answer, fire_near_exits
from tests.support.exchange import running
from tests.support.process import bot_on
from tests.support.stage import limit, staged
from tests.support.virtual_time import in_virtual_time

LIKELIEST = {
    "stop with no position": "It rests whole",
    "stop for twice": "It rests whole",
    "outlive": "Yes",
    "half of its position is closed": "It rests whole",
    "gives way": "The furthest.",
    "a limit exit covers": "Yes, and the limit exit ends",
    "a limit exit holds": "It rests, and it fills",
    "too large a size": "It closes the position",
    "account is flat": "It ends unfilled",
}
# The venue, whether it is in hedge mode, a switch, the answer that it changes, and then the two remembered facts.
OTHERWISE = [
    ("binanceusdm", True, {"flat_stop_in_hedge_mode": "refused"}, "stop with no position", "Refused", True, False),
    ("bybit", False, {"flat_stop_in_one_way_mode": "refused"}, "stop with no position", "Refused", True, False),
    ("binanceusdm", True, {"oversized_stop_in_hedge_mode": "refused"}, "stop for twice", "Refused", None, False),
    ("binanceusdm", True, {"oversized_stop_in_hedge_mode": "cut"}, "stop for twice", "Cut from", None, False),
    ("bybit", False, {"oversized_stop_in_one_way_mode": "refused"}, "stop for twice", "Refused", None, False),
    ("bybit", False, {"oversized_stop_in_one_way_mode": "cut"}, "stop for twice", "Cut from", None, False),
    ("bybit", False, {"stops_cancelled_when_flat": True}, "outlive", "No", False, False),
    ("binanceusdm", True, {"stops_cancelled_when_flat": True}, "outlive", "No", False, False),
    ("binanceusdm", False, {"stops_shrink_with_position": "each"}, "is closed", "Cut from", False, False),
    ("bybit", False, {"stops_shrink_with_position": "oldest_first"}, "is closed", "Cut from", False, False),
    ("binanceusdm", False, {"oversized_stop_fired": "refused"}, "too large a size", "It leaves", False, False),
    ("binanceusdm", False, {"stop_fired_flat": "expired"}, "account is flat", "It ends unfilled", True, False),
    ("binanceusdm", False, {"limit_exits_block_new_stops": True}, "exit holds", "Refused", True, True),
    ("bybit", False, {"limit_exits_block_new_stops": True}, "exit holds", "Refused", True, True),
    ("binanceusdm", False, {"limit_exits_block_fired_stops": True}, "exit holds", "It rests, and fails", True, True),
    ("bybit", False, {"excess_limit_exit": "newest"}, "gives way", "The newest.", True, False),
    ("bybit", False, {"excess_limit_exit": "oldest"}, "gives way", "The oldest.", True, False),
    (
        "bybit",
        False,
        {"limit_exits_cancelled_when_flat": False},
        "exit covers",
        "Yes, and the limit exit still",
        True,
        False,
    ),
]


def remembered(config):
    return load_facts(config, require_credentials(config, "the test"))


async def drill_in_a_moving_market(account):
    async with running(fire_near_exits(account.sim)):
        await account.drill()
    await account.check_clean()
    return "\n".join(account.lines)


@in_virtual_time
async def test_an_account_that_keeps_its_stops_is_remembered_so(account):
    sim = account.open()
    output, facts = await drill_in_a_moving_market(account), remembered(account.config)
    keeps = not sim.engine.rules.unbacked_stops(hedge=False).cancelled_when_flat
    for words, start in (LIKELIEST | ({} if keeps else {"outlive": "No"})).items():
        assert answer(output, words).startswith(start), output
    assert (facts.keeps_stops, facts.limit_exits_block_stops, facts.hedge) == (keeps, False, False)
    assert ("narrow rule is lifted" in output) == keeps
    saved = (account.config.state_dir / FACTS_FILE).read_text()
    assert sim.api_key not in saved and sim.api_secret not in saved


@pytest.mark.parametrize(("venue", "hedge", "switch", "words", "start", "keeps", "blocks"), OTHERWISE, ids=str)
@in_virtual_time
async def test_each_other_answer_is_seen(account, hedge, switch, words, start, keeps, blocks):
    account.open(quirks=Quirks(**switch), hedge=hedge)
    output, facts = await drill_in_a_moving_market(account), remembered(account.config)
    assert answer(output, words).startswith(start), output
    assert (facts.keeps_stops, facts.limit_exits_block_stops, facts.hedge) == (keeps, blocks, hedge), output


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_a_still_market_proves_nothing_and_unproves_nothing_in_the_same_mode(account):
    account.open()
    await account.drill()
    assert remembered(account.config).keeps_stops is None
    await drill_in_a_moving_market(account)
    await account.drill()
    assert remembered(account.config).keeps_stops is True
    account.open(hedge=True)
    await account.drill()
    assert remembered(account.config).keeps_stops is None


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_the_position_stays_within_the_risk_limit(account):
    sim = account.open(risk={"max_position_usd": 10})
    assert "max_position_usd" in answer(await drill_in_a_moving_market(account), "half of its position is closed")
    assert len({fill.quantity for fill in sim.fills()}) == 1


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_facts_serve_no_other_key_venue_or_environment_and_a_damaged_file_none(account):
    account.open()
    config, facts = account.config, StopFacts(True, False, False, 1)
    keys = require_credentials(config, "the test")
    config.state_dir.mkdir(parents=True)
    save_facts(config, keys, facts)
    assert load_facts(config, keys) == facts
    assert load_facts(config, replace(keys, key="another-key")) is None
    for change in {"id": "bybit"}, {"demo": False}, {"base_url": None}:
        assert (
            load_facts(config.model_copy(update={"exchange": config.exchange.model_copy(update=change)}), keys) is None
        )
    (config.state_dir / FACTS_FILE).write_text("{")
    assert load_facts(config, keys) is None


@pytest.mark.parametrize(("drilled_in_hedge_mode", "resting"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("venue", ["bybit"])
@staged
async def test_facts_from_the_other_position_mode_lift_nothing(stage, drilled_in_hedge_mode, resting):
    await stage.start(drilled=StopFacts(True, False, drilled_in_hedge_mode, 1))
    await stage.bar(lambda env: (limit(99, 1, stop_loss=98)(env), limit(97, 1, stop_loss=96)(env)))
    assert len(stage.resting("entry")) == resting


async def test_the_daemon_lifts_the_narrow_rule_on_the_drills_word(tmp_path):
    sim = Simulator("bybit", {"SOLUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path) as bot:
        bot.state_dir.mkdir(parents=True, mode=0o700)
        save_facts(load_config(bot.path), Credentials(sim.api_key, sim.api_secret), StopFacts(True, False, False, 1))
        await bot.start()
        await bot.do("place_limit_order", "buy", 99, 99, stop_loss=98)
        await bot.do("place_limit_order", "buy", 97, 97, stop_loss=96)
        await bot.until(lambda: len(sim.open_orders(role="entry")) == 2)
        assert sim.covered(with_entries=True)
