"""The real process runs each bundled strategy against the simulator, on paper and live, and then tears it down."""

import pytest

from livebot.check.sample_market import SampleMarket
from livebot.simulator import Simulator
from livebot.strategy.calls import StrategyInfo
from tests.support.process import bot_on

pytestmark = pytest.mark.slow

PARAMS = {
    "dip_ladder": {},
    "breakout": {},
    "trend_follower": {},
    "oi_short_ladder": {"oi_rise_pct": -100, "volume_ratio": 0, "min_turnover_usd": 0},
    "funding_carry": {},
    "rsi_reversion": {},
}


@pytest.mark.parametrize("mode", ["paper", "live"])
@pytest.mark.parametrize("name", PARAMS)
async def test_it_opens_a_covered_position_and_winds_down(name, mode, tmp_path):
    sample = SampleMarket("1h", StrategyInfo(name, "1"), 150)
    sim = Simulator(symbols={"SOLUSDT": 150}, timeframe="1h", funding_rate="-0.0005")
    sim.set_history([sample.bar(index) for index in range(-1000, 0)])
    strategy = {"builtin": name, "params": PARAMS[name]}
    async with bot_on(sim, tmp_path, mode=mode, timeframe="1h", directions=["net"], strategy=strategy) as bot:
        await bot.start()
        held = []
        for bar in map(sample.bar, range(200)):
            if reached := [price for price in held if bar.low <= price <= bar.high]:
                sim.trade_at(reached[0])  # the bot must see this price, which a whole bar would pass in one step
                break
            sim.play_bar(bar)
            runner = await bot.caught_up()
            if runner["positions"]:
                break
            held = [order["price"] for order in runner["orders"] if order["state"] == "held"]
        await bot.runner(lambda runner: runner["quantity"] and not runner["uncovered"], seconds=10)
        assert sim.covered() and bool(sim.position()) == (mode == "live")

        assert (await bot.cli("teardown")).status == 0
        assert (sim.position(), sim.open_orders(), bot.alerts("strategy_failed")) == (0, [], [])
