"""What happens to an account and to a bot's state, judged by what the exchange holds.

The lock between two processes is in tests/daemon, and damaged files are in test_snapshots.py.
"""

import pytest

from livebot.errors import UserError
from tests.support.exchange import ETH
from tests.support.stage import Stage, ladder, limit, staged
from tests.support.virtual_bot import Disk


@pytest.mark.parametrize("heard", ["on the stream", "by the reconciler"])
@pytest.mark.parametrize("end", ["liquidation", "by hand"])
@staged
async def test_external_reductions_are_booked_told_and_never_bought_back(stage, end, heard):
    sim, bot = await stage.start()
    await stage.go_long(100, stop_loss=90, take_profit=110)
    if heard == "by the reconciler":
        stage.faults.drop_events("private", times=None)
    await stage.trade_at(103)
    sim.deleverage(40)
    await stage.wait(25)
    assert (stage.resting("stop"), stage.resting("take_profit")) == ([(90, 60)], [(110, 60)])
    await stage.trade_at(97)
    sim.liquidate() if end == "liquidation" else sim.manual_order("sell", 60, reduce_only=True)
    await stage.wait(25)
    assert (stage.position(), sim.open_orders()) == (0, [])
    assert [order.role for order in sim.orders() if order.origin == "client" and order.filled] == ["entry"]
    assert [quantity for _, quantity in stage.heard] == [100, 40, 60]
    assert [trade.exit_price for trade in bot.disk.trades.values()] == [float(fill.price) for fill in sim.fills()[1:]]
    assert len(bot.alerted("external_fill")) == 2


@staged
async def test_a_delisting_ends_the_runner_without_a_fight(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(500, stop_loss=90), limit(95, 1)(env)))
    sim.delist()
    await stage.wait(130)
    assert (stage.position(), sim.open_orders(), len(sim.orders())) == (0, [], 4)
    assert bot.trader.status().runners[0].positions == []
    assert bot.alerted("external_fill")


async def old_short_with_a_ladder(stage: Stage):
    sim, bot = await stage.start(directions=["short"], timeframe="1h", sim={"timeframe": "1h"})
    sim.keep_history(7)
    await stage.bar(lambda env: env.open_short(6_500, stop_loss=130))
    await stage.bar(ladder(range(101, 115), 5, "sell", stop_loss=130))
    for _ in range(20 * 24):
        sim.close_bar()
    await stage.wait(30)
    bot.kill()
    sim.trade_at(102)
    for _ in range(3):
        sim.close_bar()
    return sim, bot


@staged
async def test_a_restart_finds_what_filled_meanwhile_before_the_strategy_runs(stage):
    sim, bot = await old_short_with_a_ladder(stage)
    seen = []
    stage.every_bar = lambda env: seen.append((env.get_net_position().quantity, len(env.get_pending_order_list())))
    await bot.restart()
    await stage.wait(2)
    assert (stage.position(), stage.resting("stop"), len(stage.resting("entry"))) == (-75, [(130, 135)], 12)
    assert [(round(quantity), orders) for quantity, orders in seen] == [(75, 12)] * 3
    assert len(sim.orders(role="entry")) in (14, 15)  # the venue may have forgotten the first


@staged
async def test_an_empty_state_folder_holds_and_alerts_until_the_position_is_adopted(stage):
    sim, bot = await old_short_with_a_ladder(stage)
    before = [order.id for order in sim.open_orders()]
    bot.disk = Disk()
    await bot.restart()
    await stage.bar(lambda env: env.open_short(1_000))
    await stage.wait(15)
    assert (stage.position(), [order.id for order in sim.open_orders()]) == (-75, before)
    assert [(alert.command, alert.covered) for alert in bot.alerted("foreign_position")] == [("adopt", True)]
    assert bot.trader.status().runners[0].uncovered == 0  # the old stop rests for the whole ladder
    await stage.bar()
    await bot.trader.adopt(ETH, 120)
    await stage.wait(2)
    assert (stage.position(), stage.resting("stop"), stage.resting("entry")) == (-75, [(120, 75)], [])


@staged
async def test_a_gap_older_than_the_venues_history_is_settled_from_the_reading(stage):
    sim, bot = await stage.start(timeframe="1d", sim={"timeframe": "1d"})
    await stage.bar(lambda env: (env.open_long(500, stop_loss=50), limit(99, 2, stop_loss=50)(env)))
    bot.kill()
    sim.trade_at(99)
    sim.manual_order("sell", 1, reduce_only=True)
    for _ in range(800):
        sim.close_bar()
    await bot.restart()
    await stage.wait(50)
    assert bot.trader.status().runners[0].quantity == stage.position() == 6
    assert bot.alerted("position_settled")
    assert sim.covered() or bot.alerted("foreign_position")


@staged
async def test_a_full_disk_stops_entries_but_not_stops_or_closes(stage):
    sim, bot = await stage.start()
    await stage.go_long(3, stop_loss=95)
    bot.disk.full = True
    await stage.bar(lambda env: (env.set_stop_loss("p1", 97), limit(98, 1)(env), env.open_long(100)))
    assert (stage.position(), stage.resting("stop"), stage.resting("entry")) == (3, [(97, 3)], [])
    await stage.bar(lambda env: env.close_all_positions())
    assert (stage.position(), sim.open_orders(), len(bot.alerted("disk_failed"))) == (0, [], 1)
    bot.disk.full = False
    await stage.bar(limit(98, 1))
    await stage.wait(3)
    assert (stage.resting("entry"), len(bot.disk.trades)) == ([(98, 1)], 1)


@staged
async def test_a_backup_that_lacks_the_last_bars_orders_doubles_nothing(stage):
    sim, bot = await stage.start()
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 90)
    await stage.bar()
    backup = bot.disk.backup
    await stage.bar(lambda env: (env.open_long(300), ladder([99, 98], 1)(env)))
    bot.kill()
    bot.disk.snapshot, bot.disk.changes, bot.disk.backup = None, None, backup
    gaps = stage.watch_cover()
    await bot.restart()
    await stage.wait(45)
    assert (stage.position(), stage.resting("stop"), gaps) == (3, [(90, 3)], [])
    assert len(sim.orders(role="entry")) == 3
    assert bot.alerted("snapshot_damaged")


@staged
async def test_a_rival_on_another_host_is_noticed_and_not_fought(stage):
    sim, first = await stage.start()
    await stage.bar(limit(98, 1, stop_loss=90))
    rival = await stage.new_bot(name="rival").start()
    await stage.bar(lambda env: env.get_pending_order_list() or limit(97, 1)(env))
    await stage.wait(30)
    assert (stage.resting("entry"), len(sim.orders())) == ([(98, 1)], 2)  # with its stop
    assert (len(rival.alerted("rival_bot")), first.alerts) == (1, [])


@staged
async def test_settings_that_cannot_be_had_block_entries_and_are_named(stage):
    sim, bot = await stage.start(directions=["long", "short"], leverage=3)
    await stage.bar(lambda env: env.direction == "long" and limit(98, 1)(env))
    assert sim.orders() == []
    assert "position mode should be hedge but is one-way" in bot.alerted("settings_mismatch")[0].message


@staged
async def test_settings_are_applied_before_the_first_entry_and_already_set_is_success(stage):
    sim, bot = await stage.start(leverage=3, margin_mode="isolated")
    await bot.restart()
    await stage.bar(limit(98, 1))
    assert (sim.market().leverage, stage.resting("entry"), bot.alerts) == (3, [(98, 1)], [])


@staged
async def test_a_rotated_key_is_taken_and_another_account_is_refused(stage):
    sim, bot = await stage.start(key_id="first")
    await stage.go_long(1, stop_loss=90)
    bot.settings.key_id = "rotated"
    await bot.restart()
    assert (stage.resting("stop"), bot.alerts) == ([(90, 1)], [])
    bot.sim, bot.settings.key_id = stage.open().sim, "another account's"
    with pytest.raises(UserError, match=r"another account.*ETH/USDT:USDT/long"):
        await bot.restart()
    assert (bot.sim.orders(), len(sim.stops())) == ([], 1)
    bot.kill()
