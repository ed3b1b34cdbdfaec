"""livebot's side of the `file` job. As from a shell, the command starts before any library is imported."""

import contextlib
import io
import json
from pathlib import Path

from workload import CSV, FOLDER, report

from livebot.cli.main import main


def whole_command():
    config = {"name": "race", "exchange": {"id": "binanceusdm"}, "symbols": ["BTCUSDT"], "directions": ["long"]}
    config |= {"timeframe": "1m", "strategy": {"path": str(Path(__file__).resolve().with_name("cross.py"))}}
    config |= {"backtest": {"markets": {"BTCUSDT": {"tick": "0.0001", "step": "0.001", "min_notional": "5"}}}}
    (FOLDER / "race.json").write_text(json.dumps(config))
    printed = io.TextIOWrapper(io.BytesIO())
    with contextlib.redirect_stdout(printed), contextlib.suppress(SystemExit):
        main(["backtest", str(FOLDER / "race.json"), "--data", str(CSV), "--json"])
    return json.loads(printed.buffer.getvalue())["metrics"]["trades"]


report(whole_command)
