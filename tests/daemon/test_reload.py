import signal

import pytest

from livebot.errors import OperationFailed, UserError
from livebot.simulator import Simulator
from tests.support.process import bot_on

SOL, ETH = "SOL/USDT:USDT", "ETH/USDT:USDT"


def labelled(label):
    return {"path": "obedient.py", "params": {"label": label}}


async def figures(bot):
    await bot.next_bar()
    return (await bot.runner())["figures"]


async def test_a_busy_bot_resumes_on_what_it_captured_until_it_is_reloaded(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.in_position()
    stops = sim.stops()
    await bot.stop()
    bot.edit_strategy('version = "1"', 'version = "2"')
    bot.configure(strategy=labelled("second"))

    await bot.start()
    assert [alert["kind"] for alert in bot.alerts()] == ["strategy_changed"]
    assert await figures(bot) == {"label": "first", "version": "1", "bars": 1, "fills": 1}

    await bot.ask("reload")
    assert await figures(bot) == {"label": "second", "version": "2", "bars": 2, "fills": 1}

    bot.configure(strategy=labelled("third"), risk={"max_position_usd": 250})
    bot.child.process.send_signal(signal.SIGHUP)
    await bot.until(lambda: len(bot.child.logged("reloaded")) == 2)
    await bot.do("open_long", 100)
    assert (await figures(bot))["label"] == "third"
    assert (sim.position(), sim.stops()) == (2, stops)

    await bot.ask("flatten")
    await bot.stop()
    bot.configure(strategy=labelled("flat"))
    await bot.start()
    assert (await figures(bot))["label"] == "flat"
    assert bot.alerts() == []


async def test_a_refused_reload_changes_nothing_and_reset_state_gets_past_a_misfit(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.in_position()
    stops = sim.stops()
    await bot.next_bar()

    bot.configure(timeframe="5m")
    with pytest.raises(UserError, match="timeframe: cannot change while the bot runs"):
        await bot.ask("reload")
    bot.configure(timeframe="1m", symbols=[SOL, "NOSUCHUSDT"])
    with pytest.raises(UserError, match="NOSUCH"):
        await bot.ask("reload")
    bot.configure(symbols=[SOL])
    bot.edit_strategy("class Obedient", "clas Obedient")
    bot.child.process.send_signal(signal.SIGHUP)
    await bot.until(lambda: bot.alerts("reload_failed"))
    bot.edit_strategy("clas Obedient", "class Obedient")
    bot.edit_strategy("fills: int = 0", "fills: bool | None = None\n        since: int = 0")
    bot.edit_strategy("bars: int = 0", "bars: Literal[0] = 0")
    bot.edit_strategy("from livebot", "from typing import Literal\nfrom livebot")
    with pytest.raises(UserError, match=r"cannot take over.*bars"):
        await bot.ask("reload")
    assert await figures(bot) == {"label": "first", "version": "1", "bars": 2, "fills": 1}

    await bot.ask("reload", reset_state=True, symbol=SOL)
    await bot.runner(lambda runner: runner["figures"].get("since") == 0 and runner["figures"]["bars"] == 0)
    assert (sim.position(), sim.stops()) == (2, stops)


@pytest.mark.slow
async def test_a_strategy_that_needs_more_data_is_captured_for_the_next_start(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.in_position()
    bot.edit_strategy('version = "1"', 'version = "2"\n    required_timeframes = {"5m": 2}')
    with pytest.raises(OperationFailed, match="takes over when you restart"):
        await bot.ask("reload")
    assert (await figures(bot))["version"] == "1"

    await bot.stop()
    await bot.start()
    assert (await figures(bot))["version"] == "2"
    assert (sim.position(), sim.covered(), bot.alerts()) == (2, True, [])


async def test_a_removed_symbol_is_exit_only_until_flat_and_an_added_one_trades(venue, tmp_path):
    sim = Simulator(venue, {"SOLUSDT": 100, "ETHUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path, symbols=[SOL]) as bot:
        await bot.start()
        await bot.do("open_long", 200, stop_loss=90)
        await bot.do("place_limit_order", "buy", 95, 95, stop_loss=90)
        await bot.in_position(entries=1)

        bot.configure(symbols=[ETH])
        assert "opens nothing more" in await bot.ask("reload")
        await bot.until(lambda: sim.open_orders(SOL) == sim.stops(SOL))
        await bot.stop()
        await bot.start()
        await bot.next_bar(symbol=ETH)
        await bot.do("open_long", 100, stop_loss=90)
        await bot.do("set_stop_loss", 93, symbol=SOL)
        await bot.until(lambda: sim.position(ETH) and [stop.trigger for stop in sim.stops(SOL)] == [93])
        assert (sim.position(SOL), sim.position(ETH)) == (2, 1)

        sim.trade_at(92, SOL)
        await bot.runner(lambda first: first["symbol"] == ETH and sim.position(SOL) == 0)
