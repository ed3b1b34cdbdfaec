import json
from pathlib import Path
from textwrap import dedent, indent

import pytest

from livebot.cli.main import main
from livebot.config import load_config
from livebot.worker.source import BUNDLED

CONFIG = {"name": "x", "exchange": {"id": "binanceusdm"}, "symbols": ["BTCUSDT"], "timeframe": "1m"}


@pytest.fixture
def livebot(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("livebot.logs.configure_logging", lambda **_: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(arguments)
        return ending.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def check(livebot, tmp_path):
    def run(body, *options, top="", strategy=None, **config):
        text = f"from livebot import *\n{top}\nclass Sample(Strategy):\n{indent(dedent(body), '    ')}"
        (tmp_path / "bot.py").write_text(text)
        document = CONFIG | {"strategy": {"path": "bot.py", **(strategy or {})}} | config
        (tmp_path / "bot.json").write_text(json.dumps(document))
        return livebot("check", "bot.json", *options)

    return run


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(file.stem, marks=[pytest.mark.slow] * ("import talib" in file.read_text()))
        for file in sorted(BUNDLED.glob("[!_]*.py"))
    ],
)
def test_a_new_bot_passes_its_check_without_a_warning(name, livebot, monkeypatch):
    monkeypatch.setenv("LIVEBOT_RPC_8453", "http://127.0.0.1:8545")  # only --online would call it
    if name == "funding_carry":
        pytest.importorskip("talib")
    assert livebot("new", "my bot", "--from", name)[0] == 0
    status, said = livebot("check", "my bot/config.json")
    assert status == 0
    assert {line.split()[0] for line in said.splitlines()} == {"ok"}
    assert "Entry orders" in said


def test_a_stop_a_fixed_distance_away_passes_and_chance_does_not(check):
    status, said = check(
        """
        def on_bar(self, bar, ma, env):
            if random.random() < 0.1:
                env.close_all_positions()
                env.open_long(100, stop_loss=bar.close - 500)
        """,
        top="import random",
    )
    assert status == 2
    assert "It depends on chance" in said and "crashed" not in said


def test_a_new_bot_has_an_emergency_stop_and_a_daily_loss_limit(livebot, tmp_path):
    livebot("new", "bot")
    limits = load_config(tmp_path / "bot/config.json").risk.limits
    assert (limits.emergency_stop_pct, limits.max_daily_loss_pct) == (10, 5)


@pytest.mark.parametrize("risk", [{}, {"emergency_stop_pct": 5}])
def test_it_names_the_entries_that_have_no_stop_level(check, risk):
    status, said = check(
        """
        def on_bar(self, bar, ma, env):
            if env.get_bar_index() == 7:
                env.place_limit_order("buy", bar.close * 0.99, 100, tag="first")
                env.place_limit_order("buy", bar.close * 0.98, 100, stop_loss=bar.close * 0.9)
                env.place_limit_order("buy", bar.close * 0.97, 100, tag="inherits")
                env.place_limit_order("buy", bar.close * 0.8, 100)
        """,
        risk=risk,
    )
    named = "no stop level: 2 of 4, from sample bar 7: limit buy tagged 'first' (1), limit buy (1)."
    assert (status, named in " ".join(said.split()), "no stop level" in said) == (0, not risk, not risk), said


def test_new_overwrites_nothing(livebot, tmp_path):
    (tmp_path / "strategy.py").write_text("mine")
    assert livebot("new", ".")[0] == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_it_names_what_a_restart_loses(check):
    status, said = check(
        """
        class State(StrategyState):
            saved: int = 0
        shared = []
        def init(self, env):
            self.bars, self.env, self.constant = 0, env, {"a": (1, 2)}
        def on_bar(self, bar, ma, env):
            self.state.saved += 1
            self.bars += 1
            self.shared.append(1)
            seen.add(bar.time)
            if self.bars == 200:
                env.open_long(100, stop_loss=bar.close * 0.9)
        """,
        top="seen = set()",
    )
    assert status == 2
    assert "A restart loses Sample.shared, seen in bot.py, self.bars, and it then traded differently" in said


def test_it_warns_of_a_missing_stop_a_misspelt_hook_refusals_and_a_teardown_that_never_ends(check):
    status, said = check(
        """
        def on_bar(self, bar, ma, env):
            if env.get_bar_index() == 7:
                env.open_long(100)
                env.open_long(5000)
        def on_order_filled(self, order, env):
            env.set_stop_loss(order.price * 0.9)
        def on_teardown(self, env):
            pass
        """,
        risk={"max_position_usd": 1000},
    )
    assert status == 0
    for warning in ("without a stop on sample bar 7", "Did you mean on_order_fill?", "max_position_usd", "a teardown"):
        assert warning in said


def test_numbers_that_come_back_in_another_type_are_not_lost_and_a_private_field_is(check):
    status, said = check(
        """
        class State(StrategyState):
            level: float = 50
            whole: float = 0
            _bars: int = 0
        def on_bar(self, bar, ma, env):
            self.state.level = numpy.float64(bar.close)
            self.state._bars += 1
            env.emit_event("whole", self.state.whole)
        """,
        top="import numpy",
    )
    assert status == 0
    assert "A restart loses self.state._bars, though" in said


def test_it_warns_of_an_exit_given_as_a_distance(check):
    _, said = check(
        """
        def on_bar(self, bar, ma, env):
            if env.get_bar_index() == 7:
                env.place_limit_order("sell", 60_000, 100, stop_loss=0.02, take_profit=50_000)
        """
    )
    assert "wrong side of their entry: 1, the first a short at 60000 with stop_loss=0.02." in said


def test_it_names_the_functions_of_a_module_that_are_never_called(livebot, tmp_path):
    livebot("new", ".")
    functions = [f"def {name}(ctx):\n    return ctx.decision()\n" for name in ("decide", "on_outcom", "on_order_fill")]
    (tmp_path / "strategy.py").write_text("".join(functions))
    status, said = livebot("check", "config.json")
    assert status == 0
    assert "Did you mean on_outcome?" in said and "on_order_fill, which is a hook of the class style" in said


def test_undeclared_and_unavailable_series_are_errors(check):
    status, said = check(
        """
        required_series = ["oi"]
        def on_bar(self, bar, ma, env):
            assert env.get_oi_close()
            env.get_current_funding_rate()
        """
    )
    assert status == 2
    assert "bot.json: required_series: " in said
    assert 'required_series = ("funding",)' in said


def test_test_parameters_and_overrides_reach_the_sample_run_and_a_crash_starts_in_the_strategy(check):
    body = """
        class Params(TypedParameters):
            a: int = 1
            b: int = 1
        def on_bar(self, bar, ma, env):
            raise KeyError(f"{self.params.a} {self.params.b}")
        """
    status, said = check(body, "--param", "b=3", strategy={"test_parameters": {"a": 2, "b": 2}})
    assert status == 2
    assert 'on sample bar 0.\nTraceback (most recent call last):\n  File "bot.py", line 9, in on_bar' in said
    assert "KeyError: '2 3'" in said

    status, said = check(body, strategy={"params": {"a": 1.5}, "test_parameters": {"a": 2}})
    assert status == 2
    assert "Error: bot.json: strategy.params.a: " in said and "Traceback" not in said


@pytest.mark.slow
@pytest.mark.parametrize("page", ["strategies.md", "function-style.md"])
def test_the_first_example_of_a_page_passes_its_check(page, livebot, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    livebot("new", ".")
    (tmp_path / "strategy.py").write_text(text.split("```python\n")[1].split("```")[0])
    status, said = livebot("check", "config.json")
    assert (status, {line.split()[0] for line in said.splitlines()}) == (0, {"ok"})


@pytest.mark.parametrize(
    ("formula", "status", "finding"),
    [
        ("bars.close - bars.close.mean()", 2, "'x' is refused as look-ahead"),
        ("bars.close - bars.close[0]", 0, "'x' on 1m is different on the 1,000 bars"),
    ],
)
def test_misleading_indicators_are_named(formula, status, finding, check):
    body = f"""
    def indicators(self, bars):
        return {{"x": {formula}}}

    def on_bar(self, bar, ma, env):
        env.get_indicator("x")
    """
    ended, said = check(body)
    assert ended == status and finding in said


@pytest.mark.parametrize(("guard", "finding"), [("eth and ", "It copes when a bar"), ("", "It fails when a bar")])
def test_a_missing_bar_of_another_symbol_is_rehearsed(guard, finding, check):
    body = f"""
    required_symbols = {{"ETH/USDT:USDT": 50}}

    def on_bar(self, bar, ma, env):
        eth = env.get_current_bar("ETH/USDT:USDT")
        assert len(env.get_history(50, symbol="ETH/USDT:USDT")) == 50
        if {guard}eth.close > eth.open and not env.get_position():
            env.open_long(100, stop_loss=bar.close * 0.99)
    """
    status, said = check(body)
    assert status == 0 and finding in said and "Restarts in the middle lost nothing" in said
