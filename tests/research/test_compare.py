import asyncio
import json
from decimal import Decimal

import pytest

from livebot.cli.main import main
from livebot.data.dataset import Candles, SymbolData
from livebot.research.compare.comparison import compare
from livebot.research.compare.recording import BotRecording, data_of
from livebot.research.compare.text import lines_of
from livebot.simulator import Simulator
from ports.execution import Fill
from ports.journal import EventEntry, FillEntry, RecordedBar
from ports.market import Bar, ClosedBar, MarketContext
from ports.records import Event, Trade
from tests.support.process import bot_on

STEP = 60_000
START = 1_767_225_600_000
BARS = [Bar(START + i * STEP, 100, 104, 97, 101, 1) for i in range(20)]


def trade(entered, entry, left, exit_price, *, quantity=2, fees=0.1, funding=0.0, reason="take_profit", name="p1"):
    """Times are in bars."""
    pnl, times = quantity * (exit_price - entry), (START + int(entered * STEP), START + int(left * STEP))
    terms = quantity * entry, None, None, reason, pnl, 0, fees, funding, pnl - fees + funding
    return Trade(name, "long", times[0], entry, times[1], exit_price, *terms, symbol="X")


def compared(real, predicted, events=(), fills=()):
    record = BotRecording(
        {"X": SymbolData(Candles.of(BARS), 2)}, real, list(fills), [EventEntry("X/long", e) for e in events]
    )
    found = compare(record, predicted, STEP)
    assert sum(found.causes.values()) == pytest.approx(found.bot_net_pnl - found.backtest_net_pnl)
    return found


def causes(found):
    return {cause: round(amount, 6) for cause, amount in found.causes.items() if round(amount, 6)}


def test_a_market_order_sent_after_the_close_and_an_exit_in_pieces_are_no_difference():
    pieces = [trade(4.001, 100, 7.5, 103, quantity=1, fees=0.05, name="p9") for _ in range(2)]

    found = compared(pieces, [trade(3, 100, 7, 103)])

    assert (found.positions, found.differences) == (1, [])


def test_slippage_fees_and_funding_add_up_to_the_gap():
    found = compared([trade(3.5, 100.1, 7.5, 102.7, fees=0.25, funding=-0.3)], [trade(3, 100, 7, 103)])

    assert causes(found) == {"slippage": -0.8, "fees": -0.15, "funding": -0.3}
    assert "X long: slippage -0.80; fees -0.15; funding -0.30" in lines_of(found)


def test_a_later_fill_a_smaller_size_and_another_exit_are_named():
    found = compared([trade(6.5, 100, 9.5, 98, quantity=1, reason="stop_loss")], [trade(3, 100, 7, 103)])

    assert causes(found) == {"other exits": -5, "size": -3}
    assert found.differences[0].remarks == [
        "the bot entered 3 bars later",
        "the bot left 2 bars later",
        "the bot's exit was stop_loss, not take_profit",
        "the bot traded 1, not 2",
    ]


def test_the_rung_that_was_only_touched_is_the_missed_one():
    ladder = [trade(3, price, 7, 103, name=f"p{price}") for price in (99, 98, 97)]

    found = compared([trade(3.5, price, 7.5, 103, name=f"p{price}") for price in (99, 98)], ladder)

    assert causes(found) == {"missed fills": -11.9}
    assert [(each.backtest.entry_price, "only touched" in each.remarks[0]) for each in found.differences] == [
        (97, True)
    ]


def test_a_missed_fill_quotes_the_refusal_and_an_extra_one_is_listed():
    refusal = Event("entry_order_rejected", START + 3 * STEP, {"price": 99.0001, "reason": "Margin is insufficient"})

    found = compared([trade(12.5, 100, 13.5, 101)], [trade(5, 99, 7, 103)], [refusal])

    assert causes(found) == {"missed fills": -7.9, "extra fills": 1.9}
    assert found.differences[0].remarks == ["the bot's entry was refused: Margin is insufficient"]


@pytest.mark.parametrize(("reason", "remarks"), [("end_of_data", []), ("take_profit", [["the bot still holds it"]])])
def test_a_position_that_the_bot_still_holds_is_no_missed_fill(reason, remarks):
    fill = Fill("X", "1", "1", None, "buy", None, Decimal(2), Decimal(100), Decimal(0), START + 3 * STEP + 5)

    found = compared([], [trade(3, 100, 19, 101, reason=reason)], fills=[FillEntry("X/long", "entry", fill)])

    assert [each.remarks for each in found.differences] == remarks


def test_what_the_bot_did_outside_the_recorded_bars_is_left_out():
    assert compared([trade(1, 100, 5, 101), trade(20.9, 100, 21, 101, name="p2")], []).positions == 0


def test_recorded_bars_bring_their_warm_up_and_their_series():
    context = MarketContext({"1h": BARS[:1]}, {"1m": {"oi": [(START, 5.0)]}}, [(START, 0.0001)], [(START, 9.0)])
    recorded = [RecordedBar(ClosedBar(bar, context), warmup=number < 3) for number, bar in enumerate(BARS)]

    data = data_of(recorded, 0, STEP)

    assert (data.warmup, list(data.bars), list(data.timeframes["1h"])) == (3, BARS, BARS[:1])
    assert [list(series) for series in (data.aux["1m"]["oi"], data.funding)] == [[(START, 5.0)], [(START, 0.0001)]]
    assert data_of(recorded, START + 10 * STEP, STEP).warmup == 10
    assert data_of(recorded[:3], 0, STEP) is None


def test_a_bot_that_never_ran_is_the_users_mistake(tmp_path, capsys):
    config = {"name": "a", "exchange": {"id": "bybit"}, "symbols": ["ETHUSDT"], "timeframe": "1m"}
    (tmp_path / "a.json").write_text(json.dumps(config | {"strategy": {"builtin": "breakout"}}))

    with pytest.raises(SystemExit) as ended:
        main(["compare", str(tmp_path / "a.json")])

    assert (ended.value.code, "There is no journal" in capsys.readouterr().err) == (2, True)


@pytest.mark.slow
async def test_the_command_finds_the_slippage_and_fees_of_a_real_run(tmp_path):
    sim = Simulator(symbols={"ETHUSDT": 2500}, head_start=3600, slippage="0.001", maker_rate="0.001")
    ladder = {"builtin": "dip_ladder", "params": {"rungs": 1, "size_usd": 2487.5, "stop_pct": 2}}
    async with bot_on(sim, tmp_path, strategy=ladder, backtest={"taker_rate": 0.0004}) as bot:
        await bot.start()
        sim.close_bar()
        await bot.until(lambda: sim.open_orders(role="entry"))
        sim.trade_at(2480)
        await bot.runner(lambda runner: runner["positions"] and not runner["uncovered"])
        sim.trade_at(2400)
        await bot.runner(lambda runner: not runner["positions"])
        sim.close_bar()
        await bot.caught_up()
        await bot.stop()
        online, printed = await asyncio.gather(bot.cli("compare", "--json"), bot.cli("compare"))
    offline = await bot.cli("compare")

    (difference,) = json.loads(online.stdout)["differences"]
    assert difference["causes"]["slippage"] == pytest.approx(-2437.75 * 0.001, abs=0.01)
    assert difference["causes"]["fees"] == pytest.approx(-2487.5 * 0.0008, abs=0.01)
    assert "1 of 1 positions differ" in printed.stdout
    assert (offline.status, "The exchange cannot be read" in offline.stderr) == (0, True)


EVERY_FOURTH_BAR = """
from livebot import Strategy, StrategyState, TypedParameters


class EveryFourthBar(Strategy):
    warmup_bars = 5

    class Params(TypedParameters):
        size_usd: float = 250

    class State(StrategyState):
        bars: int = 0

    def on_bar(self, bar, ma, env):
        self.state.bars += 1
        if self.state.bars % 4 == 1:
            env.open_long(self.params.size_usd, stop_loss=bar.close * 0.9)
        elif self.state.bars % 4 == 3:
            env.close_position()
"""


@pytest.mark.slow
async def test_each_reload_is_replayed_with_its_own_parameters_and_the_state_that_it_took_over(tmp_path):
    sim = Simulator(symbols={"ETHUSDT": 2500}, head_start=3600)
    (tmp_path / "fourth.py").write_text(EVERY_FOURTH_BAR)
    async with bot_on(sim, tmp_path, strategy={"path": "fourth.py"}) as bot:
        await bot.start()
        for bars, size in ((7, 500), (6, 750), (7, 1000)):  # the second reload finds a position open
            for _ in range(bars):
                sim.close_bar()
                await bot.caught_up()
            bot.configure(strategy={"path": "fourth.py", "params": {"size_usd": size}})
            await bot.ask("reload")
        await bot.stop()
        printed = await bot.cli("compare", "--json")

    found = json.loads(printed.stdout)
    assert (found["positions"], [each["remarks"] for each in found["differences"] if each["remarks"]]) == (5, [])
    assert "3 versions" in printed.stderr
