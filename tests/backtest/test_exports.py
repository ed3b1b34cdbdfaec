import ast
import subprocess
import sys
from pathlib import Path

import livebot


def test_every_public_name_resolves_and_is_visible_to_type_checkers():
    tree = ast.parse(Path(livebot.__file__).read_text())
    typed = {alias.asname for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert typed - {None} == set(livebot.__all__)
    assert all(getattr(livebot, name) for name in livebot.__all__)


def test_a_strategy_and_its_backtest_load_no_network_library():
    code = "import sys; from livebot import Strategy, TradingEnv; print(*sys.modules); from livebot import run_backtest"
    run = subprocess.run([sys.executable, "-c", code + "; print(*sys.modules)"], capture_output=True, text=True)
    for_a_strategy, for_a_backtest = (set(line.split()) for line in run.stdout.splitlines())
    assert "numpy" not in for_a_strategy
    assert not for_a_backtest & {"ccxt", "aiohttp", "polars"}
