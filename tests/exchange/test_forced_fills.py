"""A liquidation or ADL that no stream told of is still booked as one."""

import pytest

from livebot import Strategy
from tests.support.exchange import opened, until
from tests.support.virtual_bot import VirtualBot
from tests.support.virtual_time import in_virtual_time


class Buyer(Strategy):
    def on_bar(self, bar, ma, env):
        env.open_long(500, stop_loss=bar.close * 0.9)


@pytest.mark.parametrize("how", ["liquidation", "adl"])
@in_virtual_time
async def test_a_forced_close_while_the_bot_is_down_is_the_trades_exit_reason(venue, how):
    async with opened(venue) as (sim, _):
        bot = await VirtualBot(sim, Buyer).start()
        sim.close_bar()
        await until(sim.stops)
        await bot.stop()
        {"liquidation": sim.liquidate, "adl": lambda: sim.deleverage(sim.position())}[how]()
        await bot.start()
        await until(lambda: bot.disk.trades)
        assert [trade.exit_reason for trade in bot.disk.trades.values()] == [how]
        await bot.stop()
