"""`livebot new`."""

import json
import re
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from livebot.cli.terminal import tell

_SETTINGS_FOR: dict[str, dict[str, object]] = {
    "oi_short_ladder": {"timeframe": "5m"},
    "pool_basis": {"symbols": ["ETH/USDT:USDT"]},
    "pairs_trade": {"symbols": ["BTC/USDT:USDT", "ETH/USDT:USDT"], "timeframe": "1h"},
    "momentum_rotation": {
        "symbols": [f"{coin}/USDT:USDT" for coin in ("BTC", "ETH", "SOL", "XRP", "BNB", "DOGE", "ADA", "LINK")],
        "timeframe": "1d",
        "risk": {"max_total_usd": 10_000, "emergency_stop_pct": 25, "max_daily_loss_pct": 5},
    },
}


def register(app: typer.Typer) -> None:
    app.command()(new)


def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them. It is made if need be.")],
    start_from: Annotated[
        str, typer.Option("--from", metavar="NAME", help="The bundled strategy to copy.")
    ] = "dip_ladder",
) -> None:
    """Set up a new bot in a folder: a strategy to edit, and a config that trades it on paper."""
    from livebot.errors import UserError
    from livebot.worker.source import bundled_file

    config = {
        "name": re.sub(r"[^\w.]+", "-", folder.resolve().name).strip("-_.")[:64] or "bot",
        "mode": "paper",
        "exchange": {"id": "binanceusdm"},
        "symbols": ["BTC/USDT:USDT"],
        "directions": ["net"],
        "timeframe": "1m",
        "strategy": {"path": "strategy.py", "params": {}},
        "risk": {"max_position_usd": 1000, "emergency_stop_pct": 10, "max_daily_loss_pct": 5},
    } | _SETTINGS_FOR.get(start_from, {})
    files = {
        folder / "config.json": json.dumps(config, indent=2, ensure_ascii=False) + "\n",
        folder / "strategy.py": bundled_file(start_from, "--from").read_text(encoding="utf-8"),
    }
    if taken := [file for file in files if file.exists()]:
        raise UserError(f"{taken[0]} exists already, and nothing was written. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Name a folder that can be written.") from None
    path = shlex.quote(str(folder / "config.json"))
    typer.echo(f"Wrote {' and '.join(map(str, files))}. Next:\n")
    typer.echo(f"  livebot check {path}    # try the strategy on sample bars")
    typer.echo(f"  livebot run {path}      # trade on paper, with real prices and no keys")
    if "import talib" in files[folder / "strategy.py"] and not find_spec("talib"):
        tell("Note", ["This strategy needs TA-Lib. In livebot's checkout, run: pip install '.[ta]'"])
