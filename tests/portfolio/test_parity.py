"""A portfolio makes the same trades in a backtest, on paper and live."""

import asyncio
from dataclasses import replace

import pytest

from livebot.backtest.account import BacktestSettings
from livebot.backtest.portfolio_replay import replay_portfolio
from livebot.backtest.runner import RunnerSpec
from livebot.data.download import Download, series_needed
from livebot.data.load import load_data
from livebot.data.timerange import TimeRange
from livebot.risk.limits import RiskLimits
from livebot.strategies.momentum_rotation import MomentumRotation
from livebot.strategies.pairs_trade import PairsTrade
from ports.terms import MarketTerms
from tests.support.dice import EachSymbol
from tests.support.exchange import open_on
from tests.support.parity import REACTION_SECONDS, Setup, outline, random_bars, trade_through
from tests.support.portfolio import SYMBOLS
from tests.support.virtual_time import in_virtual_time


class OneMarket:
    """The simulator as `trade_through` would see it with this symbol alone."""

    def __init__(self, sim, symbol):
        self.open_orders, self.price = lambda: sim.open_orders(symbol), lambda: sim.price(symbol)
        self.trade_at = lambda price, **options: sim.trade_at(price, symbol, **options)


class PortfolioSetup(Setup):
    async def play(self, bars):
        for symbol, bar in zip(SYMBOLS, bars, strict=True):
            await trade_through(
                OneMarket(self.sim, symbol), bar, lambda: asyncio.sleep(REACTION_SECONDS), self._held_prices
            )
        await self.close_bar()

    async def backtest(self):
        info, folder, span = self.host().info, self.folder / "data", TimeRange(self.start)
        folder.mkdir()
        async with open_on(self.sim) as exchange:
            await exchange.data.last_candles(SYMBOLS[0], self.timeframe, 1)  # shows it how far market time has run
            download = Download(exchange.data, folder, self.venue, span, exchange.now())
            await download.run(list(series_needed(SYMBOLS, self.timeframe, info)), lambda done, total: None)
            loaded = load_data(folder, SYMBOLS, self.timeframe, timerange=span, info=info)
            data = {symbol: replace(each, terms=MarketTerms(exchange.rules(symbol))) for symbol, each in loaded.items()}
        spec = RunnerSpec("", "net", self.timeframe, self.params, self.params)
        return replay_portfolio(self.strategy(), spec, data, BacktestSettings(limits=self.limits))

    def by_symbol(self, trades):
        ended = [trade for trade in trades if trade.exit_reason != "end_of_data"]
        return {symbol: outline((each for each in ended if each.symbol == symbol), self.step) for symbol in SYMBOLS}


CASES = {
    "dice": (EachSymbol, {"manner": "careful"}, RiskLimits(max_position_usd=1200), "1m"),
    "pairs": (PairsTrade, {"window_bars": 8, "enter_z": 1.3}, RiskLimits(max_total_usd=1100), "1m"),
    "rotation": (
        MomentumRotation,
        {"hold": 2, "lookback_bars": 3, "every_days": 1, "stop_pct": 0.6},
        RiskLimits(max_open_symbols=2),
        "12h",
    ),
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
@in_virtual_time
async def test_a_portfolio_trades_alike_in_all_three_modes(tmp_path, venue, case, seed):
    strategy, params, limits, timeframe = CASES[case]
    params = params | ({"seed": seed} if case == "dice" else {})
    setup = PortfolioSetup(
        strategy, tmp_path, params, ("net",), timeframe, venue, SYMBOLS[::-1], limits=limits, history=20
    )
    await setup.run(list(zip(*(random_bars(seed * 3 + n, 30) for n in range(3)), strict=True)), "paper", "live")
    predicted = setup.by_symbol((await setup.backtest()).trades)
    assert sum(map(bool, predicted.values())) >= 2
    for mode, notebook in setup.notebooks.items():
        assert setup.by_symbol(notebook.trades.values()) == predicted, mode
