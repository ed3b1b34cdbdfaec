"""`livebot sweep`, with its real confined workers."""

import json
import signal
import subprocess
import sys
from itertools import pairwise

import pytest

from livebot.backtest.messages import MetricsReply
from livebot.config.overrides import parse_grid, parse_params
from livebot.errors import UserError
from livebot.research.sweep.search import OptunaSearch
from livebot.research.sweep.space import Space
from livebot.research.sweep.trials import Trial, idle_parameters, ranked
from livebot.testing import START, make_bars
from tests.support.commands import commands

DAY = 86_400_000


@pytest.fixture
def livebot(tmp_path, monkeypatch, capfd):
    return commands(tmp_path, monkeypatch, capfd)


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


def test_one_crashing_combination_leaves_the_others_ranked(livebot):
    status, out, err = livebot("sweep", "--jobs", "1", "--param", "trouble=1/0,pass")
    assert status == 0
    assert out.splitlines()[-1].split()[:3] == ["1", "pass", "100.00"]
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Nothing to sweep"),
        (["--param", "size=1,2", "--rank-by", "luck"], "--rank-by: 'luck' should be 'net_profit', "),
        (["--param", "size=1:1000:1", "--param", "trouble=1:1000:1"], "1,000,000 combinations"),
        (["--param", "size=1,2", "--trials", "0"], "--trials: 0 should be"),
        (["--param", "size=1,2", "--out-of-sample", "nan"], "--out-of-sample"),
        (["--param", "size=1,2", "--seed", "-1"], "--seed"),
        (["--param", "size=1,2", "--walk-forward", "9"], "10 bars are too few for 9 windows"),
        (["--param", "size=1,2", "--report", "nowhere/run.html"], "--report"),
        (["--param", "size=1,2", "--timerange", "20300101-"], "no bars in the --timerange"),
        (["--param", "size=1,2", "--detail", "1h"], "download --detail 1h"),
        (["--param", "size=2000:9000:1", "--trials", "5"], "that is too much"),
    ],
)
def test_a_mistake_is_named_before_any_backtest(livebot, options, message):
    status, out, err = livebot("sweep", *options)
    assert (status, out) == (2, "")
    assert message in err and "entering" not in err


@pytest.mark.parametrize("names", [20, 20_000])
def test_a_huge_grid_is_refused(livebot, names):
    status, _, err = livebot("sweep", sweep={"grid": {f"p{number}": [1, 2] for number in range(names)}})
    assert status == 2 and "may have 100,000" in err


def test_a_liquidated_run_ranks_below_every_other_that_ended():
    def trial(name, profit, trades=1, *, liquidated=False, later=False):
        metrics = {"net_profit": profit, "trades": trades, "liquidated": liquidated}
        return Trial({"name": name}, MetricsReply(metrics, []), MetricsReply({"liquidated": later}, []))

    trials = [
        Trial({"name": "failed"}, error="no"),
        trial("early", 900, liquidated=True),
        trial("late", 800, later=True),
    ]
    trials += [trial("idle", 0, 0), trial("loser", -5), trial("winner", 5)]
    order = [each.params["name"] for each in ranked(trials, "net_profit")]
    assert order == ["winner", "loser", "idle", "late", "early", "failed"]


def test_one_equal_pair_in_a_search_does_not_make_a_parameter_idle():
    points = [(1, 1), (2, 1), (3, 2), (4, 3), (5, 4), (6, 5)]
    trials = [Trial({"x": x, "y": y}, MetricsReply({"net_profit": y}, [])) for x, y in points]
    assert list(idle_parameters([trials])) == []


def write_days(folder, closes):
    rows = (f"{bar.time},{bar.open},{bar.high},{bar.low},{bar.close},1" for bar in make_bars(closes, "1d"))
    (folder / "data" / "BTCUSDT-1d.csv").write_text("\n".join(rows))


def test_a_run_that_a_dip_liquidates_ranks_last_and_is_marked(livebot, tmp_path):
    write_days(tmp_path, [100, 80, 100, 120, 140, 160, 180, 180, 180, 180])
    (tmp_path / "hold.py").write_text((tmp_path / "hold.py").read_text().replace("> 1000", "> 10_000"))
    backtest = {"initial_balance": 100}
    status, out, _ = livebot("sweep", "--param", "size=900,50", "--param", "buy=true", leverage=20, backtest=backtest)
    first, last = (line.split() for line in out.splitlines()[-2:])
    assert (status, first[1], last[1], last[-1]) == (0, "50", "900", "liquidated")


WALK = "--param", "buy=true,false", "--walk-forward", "3", "--out-of-sample", "50", "--jobs", "1"
UP_UP_DOWN_DOWN = [100, 105, 110, 100, 110, 120, 200, 150, 100, 100, 95, 90]


def test_walking_forward_trades_each_window_with_what_won_the_one_before(livebot, tmp_path):
    write_days(tmp_path, UP_UP_DOWN_DOWN)
    status, out, _ = livebot("sweep", "--json", *WALK)
    printed = json.loads(out)
    windows, metrics = printed["windows"], printed["metrics"]
    assert (status, [window["params"]["buy"] for window in windows]) == (0, [True, True, False])
    edges = [(each[part]["start"], each[part]["end"]) for each in windows for part in ("in_sample", "out_of_sample")]
    assert edges == [(START + day * DAY, START + (day + 3) * DAY) for day in (0, 3, 3, 6, 6, 9)]
    assert [trade["net_pnl"] for trade in printed["trades"]] == pytest.approx([20, -50, 10])
    balances = [window["out_of_sample"]["metrics"]["final_balance"] for window in windows]
    assert balances == pytest.approx([10_020, 9_970, 9_980])
    assert [metrics[key] for key in ("net_profit", "max_drawdown", "buy_and_hold_pct")] == pytest.approx([-20, 50, -10])


def test_a_crash_out_of_sample_ends_the_stitched_result_and_says_so(livebot, tmp_path):
    write_days(tmp_path, UP_UP_DOWN_DOWN)
    status, out, err = livebot("sweep", *WALK, "--param", "trouble=assert bar.close != 95")
    assert status == 0
    assert "stitched: 2024-01-04 00:00 to 2024-01-09 00:00" in out
    assert "The result ends before window 3" in err and "AssertionError" in err


def test_windows_begin_after_the_warm_up(livebot, tmp_path):
    write_days(tmp_path, [100] * 5 + UP_UP_DOWN_DOWN)
    (tmp_path / "hold.py").write_text((tmp_path / "hold.py").read_text() + "\n    warmup_bars = 5\n")
    windows = json.loads(livebot("sweep", "--json", *WALK)[1])["windows"]
    assert windows[0]["in_sample"]["start"] == START + 5 * DAY
    assert all(one["out_of_sample"]["end"] == two["out_of_sample"]["start"] for one, two in pairwise(windows))


def test_a_search_repeats_by_seed_whatever_the_number_of_jobs(livebot):
    def tried(*options):
        grid = {"size": "1:2000:0.25", "buy": [True, False], "trouble": [f"{number}" for number in range(50)]}
        status, out, _ = livebot("sweep", "--json", "--trials", "20", *options, sweep={"grid": grid})
        assert status == 0
        return json.loads(out)["results"]

    first = tried("--jobs", "1")
    assert len({repr(each["params"]) for each in first}) == 20
    assert first == tried("--jobs", "2") != tried("--jobs", "1", "--seed", "1")


def search(grid, trials, merit):
    searcher, tried = OptunaSearch(Space(grid), trials, seed=0, batch_size=8), []
    while batch := searcher.ask():
        searcher.tell([merit(**params) for params in batch])
        tried += [tuple(params.values()) for params in batch]
    return tried


def test_a_search_closes_in_on_the_best_of_a_million_combinations():
    def merit(x, y):
        return float("-inf") if x < 100 else -((x - 700) ** 2) - (y - 200) ** 2

    tried = search({"x": range(1000), "y": range(999, -1, -1)}, 120, merit)
    # Of 40 random picks, about one would land this near.
    assert sum(merit(*point) > -(100**2) for point in tried[-40:]) >= 10


def test_a_search_tries_no_combination_twice():
    tried = search({"x": range(10), "y": ["a", "b", [1]]}, 29, lambda x, y: x)
    assert len(set(map(repr, tried))) == len(tried) == 29


def test_a_search_without_optuna_says_how_to_get_it(livebot, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    status, _, err = livebot("sweep", "--param", "size=1:9:1", "--trials", "3")
    assert status == 2 and "'.[optuna]'" in err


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
def test_a_search_that_walks_forward_gives_the_local_results_on_a_cluster(livebot, scheduler):
    options = "--json", "--param", "size=100:900:1", "--trials", "12", "--walk-forward", "2"
    local, clustered = livebot("sweep", *options), livebot("sweep", *options, "--scheduler", scheduler)
    assert clustered[:2] == (0, local[1])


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
