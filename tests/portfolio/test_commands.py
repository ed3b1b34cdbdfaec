"""A portfolio through the real commands, workers and sockets."""

import json

import pytest

from livebot.cli.main import main
from livebot.simulator import Simulator
from livebot.testing import START
from tests.support.parity import random_bars
from tests.support.portfolio import BTC, ETH, SYMBOLS
from tests.support.process import bot_on

SWAPPING = """
from livebot import PortfolioStrategy, StrategyState


class Swapping(PortfolioStrategy):
    warmup_bars = 2

    class State(StrategyState):
        closes: int = 0

    def on_bars(self, portfolio):
        if portfolio.missing:
            return
        self.state.closes += 1
        long, short = portfolio.symbols[:: 1 if self.state.closes % 2 else -1]
        with portfolio.group():
            portfolio.rebalance({long: 300, short: -portfolio[short].get_param("usd", 300)}, stop_loss_pct=50)

    def dashboard(self, portfolio):
        return {"closes": self.state.closes}
"""


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["live", "paper"])
async def test_a_bot_is_restarted_and_reloaded_and_still_trades_as_its_replay(tmp_path, mode):
    sim = Simulator(symbols={BTC: 100, ETH: 100}, timeframe="1h", taker_rate="0.0005")
    (tmp_path / "s.py").write_text(SWAPPING)
    strategy = {"path": "s.py", "symbol_params": {"ETHUSDT": {"usd": 200}}}
    settings = {"symbols": [ETH, BTC], "directions": ["net"], "timeframe": "1h", "strategy": strategy, "mode": mode}
    async with bot_on(sim, tmp_path, **settings) as bot:
        checked = await bot.cli("check")
        assert checked.status == 0 and "warning" not in checked.stdout, checked
        await bot.start()
        for close in range(5):
            sim.close_bar()
            held = {BTC: -3, ETH: 3} if close % 2 else {BTC: 3, ETH: -2}
            for symbol, quantity in held.items():
                await bot.runner(lambda runner: runner["quantity"] == quantity and not runner["uncovered"], symbol)  # noqa: B023
            if close == 1:
                await bot.stop()
                await bot.start()
            if close == 2:
                assert (await bot.cli("reload")).status == 0
                assert "one state" in (await bot.cli("reload", "--reset-state", "--symbol", BTC)).stderr
        assert (await bot.runner(lambda runner: runner["figures"], BTC))["figures"] == {"closes": 5}
        await bot.stop()
        compared = json.loads((await bot.cli("compare", "--json")).stdout)
        assert (compared["positions"], compared["differences"]) == (10, [])
        assert (await bot.cli("flatten", "--yes")).status == 0 and not sim.positions()


def test_a_backtest_and_a_sweep_do_not_depend_on_the_order_of_the_symbols(tmp_path, monkeypatch, capsys):
    def livebot(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        return ending.value.code, printed.err if ending.value.code else printed.out

    monkeypatch.setattr("livebot.logs.configure_logging", lambda **_: None)
    (tmp_path / "data").mkdir()
    for seed, symbol in enumerate(SYMBOLS):
        bars = enumerate(random_bars(seed, 200))
        rows = [f"{START + n * 86_400_000},{bar.open},{bar.high},{bar.low},{bar.close},1" for n, bar in bars]
        (tmp_path / "data" / f"{symbol[:3]}USDT-1d.csv").write_text(
            "\n".join(["time,open,high,low,close,volume", *rows])
        )

    def config(symbols, **settings):
        settings |= {"name": "rotation", "exchange": {"id": "binanceusdm"}, "symbols": symbols, "timeframe": "1d"}
        settings |= {"strategy": {"builtin": "momentum_rotation"}, "risk": {"max_open_symbols": 2}}
        (tmp_path / "config.json").write_text(json.dumps(settings | {"sweep": {"grid": {"hold": [1, 3]}}}))
        return tmp_path / "config.json", "--data", tmp_path / "data"

    first, second = (livebot("backtest", *config(order), "--json") for order in (SYMBOLS, SYMBOLS[::-1]))
    trades = json.loads(first[1])["trades"]
    assert len(trades) > 10 and json.loads(second[1])["trades"] == trades
    assert livebot("sweep", *config(SYMBOLS), "--json")[0] == 0
    status, said = livebot("backtest", *config(SYMBOLS, directions=["long", "short"]))
    assert status and 'Use ["net"]' in said
