"""`livebot` commands run in this process, on a strategy that holds one position."""

import json

import msgspec
import pytest

from livebot.cli.main import main
from livebot.testing import make_bars

STRATEGY = """
from livebot import Strategy, TypedParameters


class Hold(Strategy):
    class Params(TypedParameters):
        size: float = 100
        buy: bool = True
        trouble: str = ""

    def validate_config(self, params):
        if params.size > 1000:
            raise ValueError("that is too much")

    def on_bar(self, bar, ma, env):
        exec(self.params.trouble)
        if not env.get_position():
            print("entering")
            (env.open_long if self.params.buy else env.open_short)(self.params.size)
"""
CLOSES = [100, 110, 120, 130, 140, 150, 200, 200, 150, 100]  # up in sample, down out of it


def commands(tmp_path, monkeypatch, capfd):
    """Gives a function that runs one, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hold.py").write_text(STRATEGY)
    (tmp_path / "data").mkdir()
    for name, closes in (("BTCUSDT", CLOSES), ("ETHUSDT", [10] * 10)):
        rows = (",".join(map(str, msgspec.structs.astuple(bar))) for bar in make_bars(closes, "1d"))
        (tmp_path / "data" / f"{name}-1d.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))

    def call(command, *options, **changes):
        config = {"name": "hold", "exchange": {"id": "binanceusdm"}, "symbols": ["BTCUSDT"], "timeframe": "1d"}
        config |= {"strategy": {"path": "hold.py"}, "backtest": {"taker_rate": 0}}
        (tmp_path / "bot.json").write_text(json.dumps(config | changes))
        with pytest.raises(SystemExit) as ended:
            main([command, "bot.json", "--data", "data", *options])
        return ended.value.code, *capfd.readouterr()

    return call
