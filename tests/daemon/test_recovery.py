"""The runbook's recovery steps, followed as written, never add to a position."""

import shutil

import pytest

pytestmark = pytest.mark.slow

BUYS_WHEN_FLAT = """self.state.bars += 1
        if bar.close == 101 and not env.get_position_list():
            env.open_long(1000, stop_loss=80)"""


@pytest.fixture
async def trading_bot(bot):
    bot.configure(risk={"max_position_usd": 1200})
    bot.edit_strategy("self.state.bars += 1", BUYS_WHEN_FLAT)
    await bot.start()
    return bot


async def buy(bot, sim):
    await bot.next_bar(101)
    await bot.until(lambda: sim.position() and sim.covered())
    return sim.position()


async def test_adopting_after_the_state_is_lost(trading_bot, sim):
    bot = trading_bot
    held = await buy(bot, sim)
    bot.kill()
    shutil.rmtree(bot.state_dir)
    await bot.start()
    await bot.next_bar(101)
    await bot.until(lambda: bot.alerts("foreign_position"))
    assert (await bot.ask("health"))["faults"]

    await bot.ask("adopt", stop=90)
    await bot.until(lambda: [stop.trigger for stop in sim.stops()] == [90])
    await bot.next_bar(101)
    await bot.caught_up()
    assert (sim.position(), sim.covered(), len(sim.orders(role="entry"))) == (held, True, 1)


async def test_restoring_an_older_copy_of_the_state(trading_bot, sim, tmp_path):
    bot = trading_bot
    await bot.next_bar(100)
    await bot.stop()
    shutil.copytree(bot.state_dir, tmp_path / "copy")
    await bot.start()
    held = await buy(bot, sim)
    await bot.stop()
    shutil.rmtree(bot.state_dir)
    shutil.copytree(tmp_path / "copy", bot.state_dir)

    await bot.start()
    await bot.until(lambda: bot.alerts("stale_state"))
    await bot.next_bar(100)
    await bot.caught_up()
    assert (sim.position(), sim.covered(), len(sim.orders(role="entry"))) == (held, True, 1)
