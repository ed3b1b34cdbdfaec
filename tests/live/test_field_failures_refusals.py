"""Refusals, caps and filters: stops come first, and nothing fails silently."""

import asyncio

import pytest

from livebot.simulator import Instrument
from livebot.simulator.engine.refusals import Refused
from livebot.strategy.calls import Failure
from tests.support.stage import Puppet, ladder, limit, staged, stop_at


@pytest.fixture
def refusals(monkeypatch):
    """The cause of each request that the venue refuses."""
    causes, init = [], Refused.__init__
    monkeypatch.setattr(
        Refused, "__init__", lambda self, cause, *a, **k: causes.append(cause) or init(self, cause, *a, **k)
    )
    return causes


def told(bot, words):
    return [alert.kind for alert in bot.alerts if words in alert.message]


@pytest.mark.parametrize("entry", [limit(99, 1), lambda env: env.open_long(100)])
@staged
async def test_an_unheard_of_code_reaches_the_strategy_and_one_alert(stage, entry):
    sim, bot = await stage.start()
    refusing = stage.faults.refuse("place_entry", 98765, "Not on Mondays", times=None)
    await stage.bar(entry)
    await stage.wait(600)
    [event] = bot.recorded("entry_order_rejected") + bot.recorded("market_entry_rejected")
    assert ("Not on Mondays" if stage.venue == "hyperliquid" else "98765") in event["reason"]
    assert (refusing.hits, sim.orders(), told(bot, "Not on Mondays")) == (1, [], ["entry_refused"])
    assert [what for what, _ in stage.heard] == ["rejected"]


@staged
async def test_health_is_bad_while_the_venue_refuses_every_entry(stage):
    sim, bot = await stage.start()
    sim.restrict_to_exits()
    stage.every_bar = limit(99, 1)
    await stage.wait(300)
    assert any("refuses" in fault for fault in bot.trader.status().faults)
    assert len(bot.alerts) == 1
    sim.restrict_to_exits(False)
    stage.every_bar = None
    await stage.bar(limit(99, 1))
    await stage.wait(16)
    assert (stage.resting("entry")[-1:], bot.trader.status().faults) == ([(99, 1)], [])


@staged
async def test_a_refused_leverage_is_told_in_the_venues_words(stage):
    sim = stage.open().sim
    sim.cap_leverage(5)
    bot = await stage.new_bot(leverage=7).start()
    await stage.bar(limit(99, 1))
    assert (sim.orders(), [alert.kind for alert in bot.alerts]) == ([], ["settings_mismatch"])
    assert {"binanceusdm": "-4421", "bybit": "110013", "okx": "59102", "hyperliquid": "Invalid leverage"}[
        stage.venue
    ] in bot.trader.status().faults[0]


@staged
async def test_a_start_that_cannot_finish_says_why(stage):
    stage.open().faults.refuse("read_account", 98765, "Not on Mondays", times=None)
    bot = stage.new_bot()
    bot.launch()
    await asyncio.sleep(45)
    assert "start_delayed" in told(bot, "Not on Mondays")
    assert any("Not on Mondays" in fault for fault in bot.trader.status().faults)
    stage.faults.lift()
    await stage.bar()
    await stage.wait(59 if stage.venue == "hyperliquid" else 10)  # the refused reads have spent its rate budget
    assert (bot.trader.ready.is_set(), bot.trader.status().faults) == (True, [])


@staged
async def test_a_cancel_that_keeps_being_refused_is_alerted(stage):
    _, bot = await stage.start()
    await stage.bar(limit(99, 1))
    stage.faults.refuse("cancel", 98765, "Not on Mondays", times=None)
    await stage.bar(lambda env: env.cancel_all_orders())
    await stage.wait(30)
    assert told(bot, "Not on Mondays") == ["cancel_refused"]


@staged
async def test_a_stream_that_is_found_dead_twice_running_is_alerted(stage):
    _, bot = await stage.start()
    await stage.bar(ladder([99, 98, 97], 1, stop_loss=90))
    stage.faults.drop_events("private", times=None)
    for price, alerts in ((99, 0), (98, 1)):
        await stage.trade_at(price)
        await stage.wait(20)
        assert len(bot.alerted("stream_dead")) == len(bot.trader.status().faults) == alerts
    stage.faults.lift()
    await stage.trade_at(97)
    assert (stage.resting("stop"), bot.trader.status().faults) == ([(90, 3)], [])


@pytest.mark.not_on("hyperliquid", because="it has no lowest or highest price")
@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (limit(99, 1, stop_loss=5), "its stop 5"),
        (limit(99, 1, take_profit=2_000), "its take-profit 2000"),
        (limit(140, 1), "price band"),
    ],
)
@pytest.mark.not_on("okx", because="it lists no price range")
@staged
async def test_an_entry_whose_prices_break_a_filter_is_not_sent(stage, entry, words):
    sim, bot = await stage.start(sim={"rules": {"min_price": 10, "max_price": 1_000}})
    sending = stage.faults.before("place_entry", lambda: None)
    await stage.bar(entry)
    assert words in bot.recorded("entry_order_rejected")[0]["reason"]
    assert (sending.hits, sim.orders()) == (0, [])


@pytest.mark.not_on("hyperliquid", because="it has no lowest or highest price")
@pytest.mark.not_on("okx", because="it lists no price range")
@staged
async def test_a_later_stop_beyond_the_venues_range_rests_at_its_edge(stage):
    await stage.start(sim={"rules": {"min_price": 10}})
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 1)
    await stage.go_long(1)
    assert stage.resting("stop") == [(10, 1)]


@pytest.mark.parametrize("obstacle", ["no slot", "no answer", "refused"])
@staged
async def test_a_stop_that_cannot_be_moved_keeps_its_position_behind_the_old_one(stage, obstacle):
    _, bot = await stage.start()
    await stage.go_long(5, stop_loss=95)
    gaps = stage.watch_cover()
    for operation in ("place_stop", "amend"):
        if obstacle == "no answer":
            stage.faults.answer_unknown(operation, executed=False, times=None)
        else:
            stage.faults.reject(operation, "too_many_stops" if obstacle == "no slot" else "price_band", times=None)
    await stage.bar(stop_at(96))
    await stage.wait(45)
    assert (stage.position(), stage.resting("stop"), len(bot.alerted("stop_not_moved"))) == (5, [(95, 5)], 1)
    stage.faults.lift()
    await stage.bar()
    await stage.wait(40)
    assert (stage.resting("stop"), gaps, bot.trader.status().faults) == ([(96, 5)], [], [])


@pytest.mark.not_on("hyperliquid", because="it has no cap on stops")
@staged
async def test_a_first_stop_goes_ahead_of_many_moves_and_no_known_cap_is_met(stage, refusals):
    moves = {"binanceusdm": 190, "bybit": 60, "okx": 190}[stage.venue]  # Bybit takes 10 orders a second
    coins = [f"C{number}X" for number in range(moves // 5 + 1)]
    instruments = [Instrument.of(f"{coin}USDT", 100, step="0.01") for coin in coins]
    symbols = [f"{coin}/USDT:USDT" for coin in coins]
    sim, bot = await stage.start(symbols=symbols, sim={"instruments": instruments, "round_trip": 0.05})

    def enter(env):
        if env.symbol == symbols[0]:
            limit(99, 1)(env)
        else:
            for level in range(80, 85):
                env.open_long(100, stop_loss=level)

    stage.on_fill = lambda order, env: env.symbol == symbols[0] and env.set_stop_loss(order.position_id, 90)
    await stage.bar(enter)
    await stage.wait(50)
    assert len(sim.stops()) == moves
    times = {}
    sim.observe(lambda event: event.order.symbol == "C0XUSDT" and times.setdefault(event.kind, loop.time()))
    loop = asyncio.get_running_loop()
    stage.close_bar(lambda env: [env.set_stop_loss(p.id, p.stop_loss + 5.5) for p in env.get_position_list()])
    await asyncio.sleep(0.3)
    sim.trade_at(99, symbols[0])
    await stage.wait(50)
    assert times["accepted"] - times["filled"] < 0.2
    assert sorted({float(stop.trigger) for stop in sim.stops()}) == [85.5, 86.5, 87.5, 88.5, 89.5, 90]
    assert (len(sim.stops()), refusals, bot.alerts) == (moves + 1, [], [])


@staged
async def test_a_take_profit_that_the_venue_drops_returns_while_the_strategy_is_down(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90, take_profit=110)
    broken = bot.make_host()
    broken.call = lambda call, bootstrap: asyncio.sleep(0, Failure("state", "It is broken."))
    await bot.trader.swap_host(broken)
    await stage.bar()
    sim.cancel(sim.open_orders(role="take_profit")[0], by="venue")
    await stage.wait(5)
    assert stage.resting("take_profit") == [(110, 1)]
    assert "does not fit" in bot.trader.status().faults[0]


@pytest.mark.parametrize("venue", ["bybit"])
@staged
async def test_take_profits_that_only_the_bot_watches_are_shown_and_alerted_once(stage):
    _, bot = await stage.start()
    await stage.bar(lambda env: [env.open_long(100, stop_loss=90, take_profit=101 + n) for n in range(14)])
    await stage.wait(50)
    positions = bot.trader.status().runners[0].positions
    watched = [position.take_profit for position in positions if position.watched == ["take_profit"]]
    assert sorted(watched + [price for price, _ in stage.resting("take_profit")]) == list(range(101, 115))
    assert (len(watched), [alert.kind for alert in bot.alerts]) == (6, ["levels_watched"])


@staged
async def test_callbacks_that_answer_each_other_are_paused(stage, monkeypatch):
    monkeypatch.setattr(Puppet, "on_position_closed", lambda self, trade, env: env.open_long(100))
    sim, bot = await stage.start()
    stage.on_fill = lambda order, env: env.close_position(order.position_id)
    await stage.go_long(1)
    await stage.wait(40)
    assert (len(sim.orders(role="entry")), stage.position(), len(bot.alerted("strategy_paused"))) == (11, 0, 1)


@staged
async def test_a_strategy_is_not_called_until_it_has_its_warm_up(stage, monkeypatch):
    monkeypatch.setattr(Puppet, "warmup_bars", 8)
    sim, bot = await stage.start(sim={"history": 5})
    depths = []
    stage.every_bar = lambda env: (depths.append(len(env.get_history(100))), limit(99, 1)(env))
    await stage.bar()
    await bot.restart()
    assert bot.trader.status().runners[0].blocked == "the strategy declares 8 warmup_bars, and has 6"
    for _ in range(3):
        assert sim.orders() == []
        await stage.bar()
    assert (depths, len(sim.orders())) == ([8], 1)


@staged
async def test_a_reloaded_strategy_gets_the_longer_warm_up_that_it_declares(stage, monkeypatch):
    _, bot = await stage.start()
    monkeypatch.setattr(Puppet, "warmup_bars", 15)
    await bot.trader.swap_host(bot.make_host())
    await stage.wait(2)
    depths = []
    await stage.bar(lambda env: depths.append(len(env.get_history(100))))
    assert depths == [15]
