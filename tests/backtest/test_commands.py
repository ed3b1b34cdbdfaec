"""`livebot backtest` and `livebot sweep`, with their real confined workers."""

import json
import signal
import subprocess
import sys

import msgspec
import pytest

from livebot.cli.main import main
from livebot.config.overrides import parse_grid, parse_params
from livebot.errors import UserError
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


@pytest.fixture
def livebot(tmp_path, monkeypatch, capfd):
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


def test_json_is_alone_on_stdout_and_follows_the_range_funding_and_overrides(livebot, tmp_path):
    (tmp_path / "rates.csv").write_text("time,rate\n2024-01-03 00:00,0.001\n2024-01-04 00:00,0.001\n")
    options = "--json", "--timerange", "20240102-20240106", "--param", "size=220", "--funding", "rates.csv"
    status, out, err = livebot("backtest", *options)
    printed = json.loads(out)
    assert (status, list(printed)) == (0, ["metrics", "trades"])
    assert [(each["entry_price"], each["exit_price"], each["pnl"]) for each in printed["trades"]] == [(110, 140, 60)]
    assert printed["metrics"]["net_profit"] == pytest.approx(60 - 0.44)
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
        (["sweep"], "Nothing to sweep"),
        (["sweep", "--param", "size=1,2", "--rank-by", "luck"], "--rank-by"),
        (["sweep", "--param", "size=1:1000:1", "--param", "trouble=1:1000:1"], "1,000,000 combinations"),
    ],
)
def test_a_mistake_is_named(livebot, call, message):
    status, out, err = livebot(*call)
    assert (status, out) == (2, "")
    assert message in err


def test_a_sweep_ranks_in_sample_and_shows_how_each_did_out_of_it(livebot):
    grid = {"grid": {"buy": [False, True]}}
    status, out, _ = livebot("sweep", "--json", "--jobs", "2", "--param", "size=100,200,5000", sweep=grid)
    results = json.loads(out)["results"]
    profits = [[each[part]["metrics"]["net_profit"] for part in ("in_sample", "out_of_sample")] for each in results[:4]]
    assert (status, results[0]["params"]) == (0, {"buy": True, "size": 200})
    assert profits == [[200, -100], [100, -50], [-100, 50], [-200, 100]]
    assert [each["error"] for each in results[4:]] == ["strategy.params: that is too much"] * 2


def test_a_sweep_names_a_parameter_that_changes_nothing(livebot):
    status, _, err = livebot("sweep", "--jobs", "1", "--param", "trouble=pass,None", "--param", "size=100,200")
    assert status == 0
    assert "trouble changed no result" in err and "size changed" not in err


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


def test_one_crashing_combination_leaves_the_others_ranked(livebot):
    status, out, err = livebot("sweep", "--jobs", "1", "--param", "trouble=1/0,pass")
    assert status == 0
    assert out.splitlines()[-1].split()[:3] == ["1", "pass", "100.00"]
    assert "ZeroDivisionError" in err


def test_values_are_json_or_text_and_ranges_are_exact():
    assert parse_params(["a=1", "b=x=y", "c=[1, 2]", "d=true"]) == {"a": 1, "b": "x=y", "c": [1, 2], "d": True}
    grid = parse_grid(["a=0.1:0.3:0.1", "b=2:7:2", "c=fast, 2", "d=[1,2],[3]", "e=BTC/USDT:USDT"])
    assert grid == {"a": [0.1, 0.2, 0.3], "b": [2, 4, 6], "c": ["fast", 2], "d": [[1, 2], [3]], "e": ["BTC/USDT:USDT"]}
    with pytest.raises(UserError, match="FIRST:LAST:STEP"):
        parse_grid(["a=1:2:0"])


@pytest.fixture
def scheduler():
    """A scheduler and two worker processes on loopback."""
    pytest.importorskip("distributed")
    code = """if __name__ == "__main__":
        from distributed import LocalCluster
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            print(cluster.scheduler_address, flush=True)
            input()"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        yield cluster.stdout.readline().strip()
        cluster.communicate("\n")


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_results_and_confines_the_strategy_too(livebot, scheduler, tmp_path):
    options = (
        "--json",
        "--param",
        "size=100:500:100",
        "--param",
        f"trouble=pass,open(*{str(tmp_path / 'leak w')!r}.split())",
    )
    local, clustered = livebot("sweep", *options), livebot("sweep", *options, "--scheduler", scheduler)
    assert clustered[:2] == local[:2]
    assert ["PermissionError" in each.get("error", "") for each in json.loads(local[1])["results"]] == [0] * 5 + [1] * 5
    assert not (tmp_path / "leak").exists()


@pytest.mark.slow
def test_ctrl_c_ends_a_long_sweep(livebot, tmp_path):
    livebot("backtest")  # writes the config
    slow = "trouble=import time; print('busy'); time.sleep(0.05)"
    options = "sweep", "bot.json", "--data", "data", "--param", "size=1:1000:1", "--param", slow
    code = "import signal; signal.signal(2, signal.default_int_handler); from livebot.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", code, *options], stderr=subprocess.PIPE, text=True) as sweep:
        try:
            next(line for line in sweep.stderr if "busy" in line)
            sweep.send_signal(signal.SIGINT)
            sweep.communicate(timeout=30)
        finally:
            sweep.kill()
    assert sweep.returncode == 130


def test_a_file_beside_the_strategy_cannot_take_the_name_of_a_module_that_the_run_needs(livebot, tmp_path):
    (tmp_path / "numpy.py").write_text("")
    (tmp_path / "hold.py").write_text("import numpy\n" + STRATEGY)
    status, _, err = livebot("backtest")
    assert status == 2
    assert "numpy, beside the strategy, has the name of a library module" in err
