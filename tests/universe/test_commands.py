"""A universe through the real commands and sockets, and a folder of candles on the simulator."""

import asyncio
import json

import pytest

from livebot import Strategy, TypedParameters
from livebot.cli.recorded_prices import recorded
from livebot.simulator import Simulator, loop_clock
from livebot.simulator.player import play
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.symbol_params import admit_all
from livebot.testing import START, StrategyTester
from tests.support.process import bot_on
from tests.support.virtual_time import in_virtual_time

A, B, C = (f"{coin}/USDT:USDT" for coin in ("AAA", "BBB", "CCC"))
IN_AND_OUT = """
from livebot import Strategy


class InAndOut(Strategy):
    warmup_bars = 2

    def on_bar(self, bar, ma, env):
        env.close_position() if env.get_position() else env.open_long(env.get_param("usd"), stop_loss=50)
"""
ALL_IN_AND_OUT = """
from livebot import PortfolioStrategy


class AllInAndOut(PortfolioStrategy):
    warmup_bars = 2

    def on_bars(self, portfolio):
        for env in map(portfolio.__getitem__, portfolio.symbols):
            env.close_position() if env.get_position() else env.open_long(env.get_param("usd"), stop_loss=50)
"""


def has_settled(status, opened, chosen, held):
    """The list is that of the bar's close, its symbol is free to enter, and these are held."""
    runners = [(each["symbol"], each["last_bar_time"], each["blocked"]) for each in status["runners"]]
    holding = [each["symbol"] for each in status["runners"] if each["quantity"]]
    return status["universe"]["time"] > opened and (chosen, opened, None) in runners and holding == held


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "source"),
    [("live", IN_AND_OUT), ("paper", IN_AND_OUT), ("live", ALL_IN_AND_OUT)],
    ids=["live", "paper", "portfolio"],
)
async def test_a_bot_its_replay_and_a_backtest_of_its_download_trade_the_same_symbols(tmp_path, mode, source):
    sim = Simulator(symbols=dict.fromkeys((A, B, C), 100), timeframe="1h", taker_rate="0.0005")
    for symbol, volume in ((A, 30), (B, 20), (C, 10)):
        sim.set_history([(100, 101, 99, 100, volume)] * 72, symbol)
    (tmp_path / "s.py").write_text(source)
    strategy = {"path": "s.py", "params": {"usd": 100}, "symbol_params": {"CCCUSDT": {"usd": 300}}}
    universe = {"top": 1, "refresh": "1h", "candidates": 2, "min_age_days": 1}
    settings = {"symbols": [], "timeframe": "1h", "universe": universe, "strategy": strategy, "mode": mode}
    async with bot_on(sim, tmp_path, **settings) as bot:
        assert f"Today the universe would be {A}." in (await bot.cli("check", "--online")).stdout
        await bot.start()
        for volume, chosen, held in ((1, A, [A]), (1e6, C, []), (1, C, [C]), (1, C, []), (1, C, [C])):
            opened = sim.market().tape.start
            for symbol in (A, B, C):
                sim.close_bar(symbol=symbol, volume=volume if symbol == C else 1)
            async with asyncio.timeout(45):
                while not has_settled(await bot.ask("status"), opened, chosen, held):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        await bot.stop()
        await bot.start()
        assert f"UTC: {C}" in (await bot.cli("status")).stdout
        await bot.stop()

        compared = await bot.cli("compare", "--json")
        assert json.loads(compared.stdout)["positions"] == 3, compared
        assert json.loads(compared.stdout)["differences"] == []
        downloaded = await bot.cli("download", "--data", tmp_path / "data")
        assert downloaded.status == 0, downloaded.stderr
        tested = await bot.cli("backtest", "--data", tmp_path / "data", "--json")
        sizes = {trade["symbol"]: round(trade["size_usd"]) for trade in json.loads(tested.stdout)["trades"]}
        assert sizes == {A: 100, C: 300}


@in_virtual_time
async def test_the_simulator_plays_a_folder_with_its_listings_delistings_and_gaps(tmp_path):
    for coin, minutes in (("AAA", [0, 1, 2]), ("BBB", [0, 1, 2, 4, 5]), ("CCC", [3, 4, 5])):
        rows = [f"{START + 60_000 * each},{10 + each},{10 + each},{10 + each},{10 + each},1" for each in minutes]
        (tmp_path / f"{coin}USDT-1m.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    sim, bars = recorded(tmp_path, [], None, 1, wall=loop_clock())
    assert sim.symbols == ["AAAUSDT", "BBBUSDT"]
    await play(sim, bars, 60)

    def closes(symbol):
        return [row[4] for row in sim.market(symbol).tape.candles(60_000, None, None, 99, newest=True)[:-1]]

    assert [closes(symbol) for symbol in (A, B, C)] == [[10, 11, 12], [10, 11, 12, 12, 14, 15], [13, 14, 15]]
    assert sim.market(A).instrument.status == "delisted" and sim.market(B).tape.start == sim.market(C).tape.start


class Slow(Strategy):
    class Params(TypedParameters):
        period: int = 10

    @property
    def warmup_bars(self):
        return self.params.period

    def on_bar(self, bar, ma, env):
        env.place_limit_order("buy", 90, 100)


def test_the_bot_loads_what_the_most_demanding_symbol_declares_and_names_a_wrong_value():
    assert admit_all(Slow, {}, {A: {"period": 50}, B: {"period": 5}}, "1m").warmup_bars == 50
    with pytest.raises(InvalidConfig, match=f"strategy.symbol_params.{B}.period"):
        admit_all(Slow, {}, {B: {"period": "long"}}, "1m")


def test_an_author_can_test_what_leaving_the_universe_does():
    tester = StrategyTester(Slow(), direction="long", params={"period": 0})
    tester.bar(100)
    assert tester.orders
    tester.leave_universe()
    tester.bar(100)
    assert not tester.orders
