"""`livebot backtest`, with its real confined worker."""

import json

import pytest

from livebot.testing import make_bars
from tests.support.commands import CLOSES, STRATEGY, commands


@pytest.fixture
def livebot(tmp_path, monkeypatch, capfd):
    return commands(tmp_path, monkeypatch, capfd)


def test_json_is_alone_on_stdout_and_follows_the_range_funding_and_overrides(livebot, tmp_path):
    (tmp_path / "rates.csv").write_text("time,rate\n2024-01-03 00:00,0.001\n2024-01-04 00:00,0.001\n")
    options = "--json", "--timerange", "20240102-20240106", "--param", "size=220", "--funding", "rates.csv"
    status, out, err = livebot("backtest", *options)
    printed = json.loads(out)
    assert (status, list(printed)) == (0, ["metrics", "trades", "warnings"])
    assert [(each["entry_price"], each["exit_price"], each["pnl"]) for each in printed["trades"]] == [(110, 140, 60)]
    assert printed["metrics"]["net_profit"] == pytest.approx(
        60 - 2 * 120 * 0.001
    )  # it entered just after the first settlement
    assert "entering" in err


def test_tables_and_a_report_cover_every_symbol_and_direction(livebot, tmp_path):
    changes = {"symbols": ["BTCUSDT", "ETHUSDT"], "directions": ["long", "short"]}
    status, out, err = livebot("backtest", "--report", "run.html", **changes)
    assert status == 0
    starts = {line.split("  ")[0] for line in out.splitlines()}
    assert starts >= {"2024", "2024-01", "2024-W02", "BTC/USDT:USDT long", "ETH/USDT:USDT long", "Sharpe ratio"}
    assert "20 entries were refused" in err
    assert "ETH/USDT:USDT" in (tmp_path / "run.html").read_text()


def test_the_strategy_runs_confined_and_its_crash_is_one_message(livebot, tmp_path):
    status, out, err = livebot("backtest", "--param", f"trouble=open({str(tmp_path / 'leak')!r}, 'w')")
    assert (status, out) == (2, "")
    assert "PermissionError" in err
    assert 'hold.py", line' in err
    assert not (tmp_path / "leak").exists()


def test_a_result_that_the_strategy_has_altered_is_refused(livebot):
    forge = "import msgspec; trades = env._funds.account.trades; env.close_position(); "
    forge += "trades and trades.append(msgspec.structs.replace(trades[0], exit_time=10**18))"
    status, out, err = livebot("backtest", "--param", f"trouble={forge}")
    assert (status, out) == (2, "")
    assert "does not fit its data" in err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (["backtest", "--param", "sise=1"], "strategy.params.sise"),
        (["backtest", "--param", "size"], "not NAME=VALUE"),
        (["backtest", "--report", "nowhere/run.html"], "--report"),
    ],
)
def test_a_mistake_is_named(livebot, call, message):
    status, out, err = livebot(*call)
    assert (status, out) == (2, "")
    assert message in err


def test_events_are_written_and_a_series_that_a_bot_would_lack_is_named(livebot, tmp_path):
    trouble = "trouble=env.emit_event('rate', env.get_current_funding_rate())"
    status, _, err = livebot("backtest", "--events", "events.jsonl", "--param", trouble)
    events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    assert (status, [event["type"] for event in events]) == (0, ["rate"] * len(CLOSES))
    assert 'required_series = ("funding",)' in err and "Only the first" not in err


@pytest.mark.slow
def test_it_says_when_events_were_left_out(livebot, tmp_path):
    (tmp_path / "data" / "BTCUSDT-1d.csv").write_text(
        "\n".join(f"{bar.time},1,1,1,1,1" for bar in make_bars([1] * 101, "1d"))
    )
    _, _, err = livebot(
        "backtest", "--events", "e.jsonl", "--param", "trouble=for _ in range(1000): env.emit_event('x')"
    )
    assert "Only the first 100,000 of 101,000 events" in err
    assert (tmp_path / "e.jsonl").read_text().count("\n") == 100_000


def test_a_file_beside_the_strategy_cannot_take_the_name_of_a_module_that_the_run_needs(livebot, tmp_path):
    (tmp_path / "numpy.py").write_text("")
    (tmp_path / "hold.py").write_text("import numpy\n" + STRATEGY)
    status, _, err = livebot("backtest")
    assert status == 2
    assert "numpy, beside the strategy, has the name of a library module" in err
