"""The soaks' audit, tried in virtual time, so that a change which breaks it shows without a soak."""

import msgspec

from livebot.live.snapshot.schema import load
from tests.faults.convergence import Journaled, first_difference
from tests.soak.audit import beliefs_in
from tests.support.stage import ladder, staged
from tests.support.virtual_bot import Process


@staged
async def test_it_passes_what_a_sound_bot_has_saved_and_finds_a_lost_stop(stage):
    sim, bot = await stage.start()
    await stage.bar(ladder([99, 98], 1, stop_loss=95, take_profit=105))
    await stage.trade_at(99)
    await stage.wait(2)
    saved, status = load(Process(bot)).state, msgspec.to_builtins(bot.trader.status())
    beliefs = beliefs_in(saved, status, bot.settings.limits, bot.exchange.port, sim)
    journal = Journaled(bot.disk.fills, bot.disk.trades)
    assert first_difference(beliefs, journal, sim, heard_all=False) is None  # this strategy counts no fills
    sim.cancel(sim.stops()[0])
    assert first_difference(beliefs, journal, sim, heard_all=False).startswith("covered:")
