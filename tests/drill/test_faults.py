"""The whole drill in virtual time: what it refuses, and that no fault or interruption makes it leave anything."""

import asyncio
import json
import os
import signal
from random import Random

import pytest

from livebot.config import load_config
from livebot.drill import run
from livebot.errors import OperationFailed, UserError
from livebot.simulator import Chaos, Quirks, Simulator, loop_clock
from tests.support.exchange import ETH, Rewritten, drill_ether, open_on, smallest_drill
from tests.support.virtual_time import in_virtual_time


class Account:
    """A simulator, and drills on it. `interrupt` stands for a signal."""

    def __init__(self, venue, folder, monkeypatch):
        self._venue, self._folder, self._monkeypatch = venue, folder, monkeypatch

    def open(self, risk=None, rewritten=None, **settings):
        self.sim = sim = Simulator(
            self._venue, [drill_ether(self._venue)], wall=loop_clock(1_798_848_020.0), history=20, **settings
        )
        path = self._folder / "bot.json"
        exchange = sim.exchange_config(f"http://simulator-{os.getpid()}.invalid") | {"demo": True}
        config = {"name": "bot", "exchange": exchange, "symbols": [ETH], "timeframe": "1m", "risk": risk or {}}
        path.write_text(json.dumps(config | {"strategy": {"builtin": "breakout"}}))
        self.config, self.lines, self._handlers = load_config(path), [], {}
        self.record = self.config.state_dir / "drill.json"
        patch, network = self._monkeypatch, Rewritten(sim.network, {} if rewritten is None else rewritten)
        for name, value in sim.secrets.items():
            patch.setenv(name, value)
        patch.setattr(
            "livebot.daemon.connection.open_exchange",
            lambda *_, hold_file, **__: open_on(sim, transport=network, hold_file=hold_file),
        )
        patch.setattr(asyncio.get_running_loop(), "add_signal_handler", self._handlers.__setitem__)
        return sim

    def interrupt(self):
        self._handlers[signal.SIGTERM]()

    async def drill(self, **options):
        await run.run_drill(self.config, ETH, self.lines.append, wait=1, **options)

    async def fails(self, words="left nothing"):
        with pytest.raises(OperationFailed, match=words):
            await self.drill()
        return next(line for line in self.lines if line.startswith("FAIL"))

    async def check_clean(self):
        await asyncio.sleep(60)  # for any request that is still under way
        assert (self.sim.positions(), self.sim.open_orders(), self.record.exists()) == ([], [], False), self.lines


@pytest.fixture
def account(venue, tmp_path, monkeypatch):
    return Account(venue, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("order", "words"),
    [({}, "a position of 1 on"), ({"price": 2000}, "limit buy 1"), ({"trigger": 3000}, "stop buy 1")],
)
@in_virtual_time
async def test_it_refuses_a_symbol_that_is_in_use(account, order, words):
    sim = account.open()
    own = sim.manual_order("buy", 1, **order)
    with pytest.raises(UserError, match=words):
        await account.drill()
    assert sim.orders() == [own]


@in_virtual_time
async def test_it_refuses_a_size_past_the_risk_limit_a_bad_key_and_a_damaged_record(account):
    sim = account.open(risk={"max_position_usd": 6})
    with pytest.raises(UserError, match=rf"max_position_usd.*{smallest_drill(sim) * 2500:.2f} USD"):
        await account.drill()
    sim = account.open()
    sim.faults.revoke_key()
    with pytest.raises(UserError, match=r"refuses (LIVEBOT_API_KEY|exchange.account) or"):
        await account.drill()
    account.record.write_text("{")
    with pytest.raises(UserError, match="record cannot be read"):
        await account.drill()
    assert sim.orders() == []


@in_virtual_time
async def test_it_stops_when_someone_else_trades_and_closes_only_its_own_size(account):
    sim = account.open()
    sim.faults.before("place_take_profit", lambda: sim.manual_order("buy", 1))
    assert "did not ask for" in await account.fails()
    assert (sim.position(), sim.open_orders()) == (1, [])


@in_virtual_time
async def test_a_silent_private_stream_fails_a_step(account):
    account.open().faults.drop_events(times=None)
    assert "no fill came on the stream" in await account.fails()
    await account.check_clean()


@pytest.mark.not_on("hyperliquid", because="a look-up shows why it refused an order")
@in_virtual_time
async def test_a_refusal_with_an_unlisted_code_is_an_answer_and_no_failure(account):
    account.open(
        quirks=Quirks(oversized_exit="refused"),
        rewritten={"-4005": "-4999", "110017": "119999", "51275": "119999", "Reduce only order": "119999"},
    )
    await account.drill()
    assert any("Unclear: -4999" in line or "Unclear: 119999" in line for line in account.lines)
    await account.check_clean()


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_it_tells_when_a_fired_stop_trades_under_another_client_id(account):
    renamed = {}
    sim = account.open(rewritten=renamed)

    def fire(event):
        if event.kind == "accepted" and event.order.trigger and 2499 < event.order.trigger < 2500:
            renamed[f'"c":"{event.order.client_id}"'] = '"c":"the-venues-own"'
            asyncio.get_running_loop().call_later(0.5, sim.trade_at, 2499)

    sim.observe(fire)
    await account.drill()
    assert any("carry its client id?\n      No." in line for line in account.lines), account.lines
    await account.check_clean()


@in_virtual_time
async def test_a_part_filled_entry_fails_and_is_closed(account):
    sim = account.open()
    sim.set_depth("0.002")
    sim.faults.before("place_close", lambda: sim.change_rules(min_quantity="0.001"))  # so that the part can be closed
    assert f"only 0.002 of {smallest_drill(account.sim)}" in await account.fails()
    await account.check_clean()


@in_virtual_time
async def test_an_entry_that_arrives_after_the_interruption_is_closed(account):
    sim = account.open()
    sim.faults.delay_request("place_entry", 4, skip=3)
    asyncio.get_running_loop().call_later(3.5, account.interrupt)
    assert "market entry" in await account.fails("interrupted")
    await account.check_clean()
    assert [fill.quantity for fill in sim.fills()] == [smallest_drill(sim)] * 2


@in_virtual_time
async def test_an_outage_that_outlasts_the_cleanup_is_told_and_the_next_run_finishes(account):
    sim = account.open()
    sim.faults.after("place_stop", sim.faults.outage)
    await account.fails("may have LEFT")
    assert sim.covered()
    sim.faults.lift()
    await account.drill(clean_up_only=True)
    await account.check_clean()


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRILL_SEEDS", "12"))))
@in_virtual_time
async def test_no_mix_of_quirks_faults_and_interruption_leaves_anything(account, seed):
    random = Random(seed)
    sim = account.open(quirks=Quirks.draw(random, requests_before_ban=20), hedge=random.random() < 0.5, seed=seed)
    if seed % 3 == 0:
        await account.drill()
    else:
        sim.faults.before("any", account.interrupt, skip=random.randrange(10, 150))
        sim.faults.randomise(Chaos.uniform(0.02 if seed % 3 == 1 else 0.1), random)
        try:
            await account.drill()
        except OperationFailed as error:
            if "may have LEFT" in str(error):
                sim.faults.lift()
                await account.drill(clean_up_only=True)
    await account.check_clean()
