"""A bot with a universe on the simulator, in virtual time. It ranks every five minutes."""

import asyncio

import pytest
from msgspec.structs import replace

from livebot.config.universe import UniverseConfig
from livebot.daemon.universe import UniverseRefresher
from livebot.errors import UserError
from livebot.live.snapshot.schema import load
from livebot.simulator import Instrument
from tests.support.stage import Puppet, staged
from tests.support.virtual_bot import Process, VirtualBot

pytestmark = pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])

A, B, C = (f"{coin}/USDT:USDT" for coin in ("AAA", "BBB", "CCC"))


class ChoosingBot(VirtualBot):
    def __init__(self, stage, **universe):
        super().__init__(stage.sim, lambda: Puppet(stage), symbols=())
        self.universe = UniverseConfig(**{"top": 1, "refresh": "5m"} | universe)
        self.locked_by_others = set()
        self._refreshing = None

    def make_host(self):
        saved = load(Process(self)).state.account.universe
        self.settings = replace(self.settings, chosen=saved.symbols if saved else [])
        return super().make_host()

    def on_trader(self, trader):
        self._refreshing = asyncio.create_task(
            UniverseRefresher(self.universe, "1m", trader, self.exchange, self._lock).run()
        )

    def kill(self):
        super().kill()
        if self._refreshing and not self._refreshing.cancel():
            self._refreshing.result()

    async def _lock(self, symbols):
        if self.locked_by_others.intersection(symbols):
            raise UserError("taken")

    @property
    def chosen(self):
        return self.trader.status().universe.symbols

    @property
    def faults(self):
        return self.trader.status().faults


def market(stage, **universe):
    stage.open(instruments=[Instrument.of(symbol, 100, step="0.01") for symbol in (A, B, C)], funding_rate="0.0001")
    for symbol, volume in ((A, 30), (B, 20), (C, 10)):
        stage.sim.set_history([(100, 101, 99, 100, volume)] * 3_000, symbol)
    stage.bot = ChoosingBot(stage, **universe)
    stage.bots.append(stage.bot)
    return stage.sim, stage.bot


async def surge(stage, symbol, volume=1e6):
    """One bar with this volume, then time for a refresh and for flat runners to go."""
    await asyncio.sleep(60)
    for each in (A, B, C):
        stage.sim.close_bar(symbol=each, volume=volume if each == symbol else 1)
    await stage.wait(420)


@staged
async def test_the_list_follows_the_market_and_is_journaled(stage):
    _, bot = market(stage)
    await bot.start()
    assert bot.chosen == bot.trader.symbols == [A]
    await surge(stage, C)
    assert bot.chosen == bot.trader.symbols == [C]
    changes = [(each["added"], each["removed"]) for each in bot.recorded("universe") if each["added"]]
    assert changes == [([A], []), ([C], [A])]
    assert not bot.faults and not bot.alerts


@staged
async def test_a_held_symbol_keeps_its_stop_through_a_restart_and_goes_once_flat(stage):
    sim, bot = market(stage)
    await bot.start()
    await stage.go_long(1, stop_loss=90)
    await stage.bar(lambda env: env.place_limit_order("buy", 95, 95, stop_loss=90))
    assert sim.open_orders(role="entry")
    await surge(stage, B)
    await bot.restart()
    assert (bot.chosen, sorted(bot.trader.symbols)) == ([B], [A, B])
    await stage.bar(lambda env: env.open_long(100) if env.symbol == A else None)
    assert sim.position(A) == 1 and stage.resting("stop") == [(90, 1)] and not sim.open_orders(role="entry")
    sim.trade_at(89, A)
    await stage.wait(120)
    assert bot.trader.symbols == [B] and not sim.open_orders()


@staged
async def test_a_restart_resumes_the_list_without_ranking_unless_the_settings_changed(stage):
    _, bot = market(stage, refresh="1w")
    await bot.start()
    await bot.restart()
    assert bot.chosen == [A] and len(bot.recorded("universe")) == 1
    bot.universe = UniverseConfig(top=2, refresh="1w")
    await bot.restart()
    await asyncio.sleep(10)
    assert bot.chosen == [A, B]


@staged
async def test_while_tickers_are_empty_the_list_stays_and_health_is_bad(stage):
    _, bot = market(stage)
    await bot.start()
    real = bot.exchange.data.api.tickers

    async def none(symbol):
        return await real(symbol) if symbol else {}

    bot.exchange.data.api.tickers = none
    await surge(stage, C)
    assert bot.chosen == [A] and len(bot.alerted("universe_failed")) == 1
    assert "the last list stays" in bot.faults[0]
    bot.exchange.data.api.tickers = real
    await stage.wait(360)
    assert bot.chosen == [C] and not bot.faults


@staged
async def test_a_wrong_ticker_neither_chooses_a_symbol_nor_drops_one(stage):
    _, bot = market(stage, candidates=1)
    await bot.start()
    real = bot.exchange.data.api.tickers

    async def upside_down(symbol):
        return {
            name: replace(each, quote_volume=1e15 / each.quote_volume) for name, each in (await real(symbol)).items()
        }

    bot.exchange.data.api.tickers = upside_down
    await stage.wait(420)
    assert bot.chosen == [A] and len(bot.recorded("universe")) > 1


@staged
async def test_a_member_whose_bars_are_late_keeps_its_place_with_an_alert(stage):
    sim, bot = market(stage)
    await bot.start()
    sim.hide_bars(sim.market().tape.start - 300_000, 2**62, A)
    await surge(stage, C)
    assert bot.chosen == [A] and A in bot.alerted("universe_incomplete")[0].message


@staged
async def test_a_delisted_symbol_and_one_that_another_bot_trades_give_way_to_the_next(stage):
    sim, bot = market(stage)
    await bot.start()
    bot.locked_by_others.add(B)
    sim.delist(A)
    await stage.wait(1_200)
    assert bot.chosen == bot.trader.symbols == [C]
    assert bot.trader.status().universe.notes == [f"{B} is left out: another bot trades it on this account."]


@staged
async def test_a_symbol_that_was_paused_comes_back_paused(stage):
    _, bot = market(stage)
    await bot.start()
    await bot.trader.pause(A)
    await surge(stage, B)
    await bot.restart()
    await surge(stage, A, 1e8)
    assert bot.chosen == [A] and bot.trader.status(A).runners[0].halt


@staged
async def test_a_new_listing_waits_for_its_age_and_an_empty_list_is_a_fault(stage):
    sim, bot = market(stage, min_age_days=1, rank_by="funding", min_open_interest_usd=1e6, top=3)
    sim.set_history([(100, 101, 99, 100, 1e6)] * 2, C)
    await bot.start()
    assert sorted(bot.chosen) == [A, B]
    bot.universe = UniverseConfig(min_age_days=30)
    await bot.restart()
    await stage.wait(120)
    assert bot.chosen == bot.trader.symbols == [] and "no market passes its filters" in bot.faults[0]
