"""`backtest` and `sweep` with a universe, on folders whose ranking is known."""

import json

import pytest

from livebot.data.folder import Folder
from livebot.testing import START
from tests.support.commands import commands

DAY = 86_400_000
DAILY = """
from livebot import Strategy


class Daily(Strategy):
    def init(self, env):
        self.seen = 0

    def get_state_snapshot(self):
        return {"seen": self.seen}

    def restore_state_snapshot(self, saved):
        self.seen = saved["seen"]

    def on_bar(self, bar, ma, env):
        self.seen += 1
        env.emit_event("saw", [env.symbol[0], bar.time // 86_400_000 - 19_723, self.seen])
        exec(env.get_param("do", ""))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Backtests coins, each given as its daily volumes. None is a day without a bar."""
    call = commands(tmp_path, monkeypatch, capfd)
    (tmp_path / "daily.py").write_text(DAILY)
    for old in (tmp_path / "data").iterdir():
        old.unlink()

    def backtest(coins, *options, do="", command="backtest", prices=None, symbols=(), strategy=None, **universe):
        for coin, volumes in coins.items():
            price, spread = (prices or {}).get(coin, (10, 0))
            rows = [
                f"{START + day * DAY},{price},{price + spread},{price},{price},{volume}"
                for day, volume in enumerate(volumes)
                if volume is not None
            ]
            (tmp_path / f"data/{coin}USDT-1d.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
        options += ("--json", "--events", "events.jsonl") if command == "backtest" else ()
        strategy = {"path": "daily.py", "params": {"do": do}} | (strategy or {})
        status, out, err = call(command, *options, symbols=symbols, universe={"top": 1} | universe, strategy=strategy)
        if status or command != "backtest":
            return status, out, err
        events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
        saw = [event["data"] for event in events if event["type"] == "saw"]
        return json.loads(out) | {"saw": saw, "days": " ".join(f"{coin}{day}" for coin, day, _ in saw), "notes": err}

    return backtest


def test_each_day_trades_the_leader_of_the_day_before_and_a_returning_symbol_starts_afresh(run):
    result = run({"A": [9, 9, 1, 9, 9, 9], "B": [5, 5, 5, 5, 5, 500]})
    assert result["saw"] == [["A", 1, 1], ["A", 2, 2], ["B", 3, 1], ["A", 4, 1], ["A", 5, 2]]
    assert "flatters the past" in result["warnings"][0]


def test_a_listing_joins_after_its_first_bar_and_a_delisting_ends_its_position(run):
    coins = {"A": [9, 9, 9], "B": [1] * 7, "C": [None] * 4 + [50] * 3}
    result = run(coins, do="env.get_position() or env.symbol[0] != 'A' or env.open_long(100)")
    assert result["days"] == "A1 A2 B4 C5 C6"
    assert [(trade["symbol"][0], trade["exit_time"]) for trade in result["trades"]] == [("A", START + 3 * DAY)]


def test_a_held_symbol_stays_until_it_is_flat_and_opens_nothing_more(run):
    do = "if env.symbol[0] == 'A':\n env.open_long(100)\n if self.seen == 3: env.close_position()"
    result = run({"A": [9, 1, 1, 1, 1, 1], "B": [5] * 6}, do=do)
    assert result["days"] == "A1 A2 B2 A3 B3 B4 B5"
    assert [(trade["entry_time"], trade["exit_time"]) for trade in result["trades"]] == [
        (START + 2 * DAY, START + 4 * DAY)
    ]


@pytest.mark.parametrize(
    ("universe", "days"),
    [
        ({}, "C1 C2 C3"),
        ({"exclude": ["c"]}, "A1 A2 A3"),
        ({"max_price": 50}, "A1 A2 A3"),
        ({"order": "lowest"}, "B1 B2 B3"),
        ({"order": "lowest", "min_price": 5}, "A1 A2 A3"),
        ({"order": "lowest", "min_volume_usd": 6}, "A1 A2 A3"),
        ({"rank_by": "volatility"}, "B1 B2 B3"),
        ({"rank_by": "volatility", "candidates": 2}, "A1 A2 A3"),
        ({"min_age_days": 2}, "C2 C3"),
        ({"lookback_days": 3}, "C3"),
    ],
)
def test_measures_and_filters(run, universe, days):
    prices = {"A": (10, 1), "B": (1, 1), "C": (100, 1)}
    assert run({coin: [5] * 4 for coin in prices}, prices=prices, **universe)["days"] == days


def test_funding_and_open_interest_count_only_once_they_are_known(run, tmp_path):
    hours = range(START, START + 4 * DAY, 3_600_000)
    for coin, early, late in (("A", 2, 2), ("B", 1, 9)):
        values = [(time, early if time < START + 2 * DAY else late) for time in hours]
        rates = [f"{time},{value / 10_000}" for time, value in values[::8]]
        (tmp_path / f"data/{coin}USDT-funding.csv").write_text("\n".join(["time,rate", *rates]))
        readings = [f"{time},{value}" for time, value in values]
        (tmp_path / f"data/{coin}USDT-1h-oi.csv").write_text("\n".join(["time,oi", *readings]))
    coins = {"A": [1] * 4, "B": [2] * 4}
    assert run(coins, rank_by="funding")["days"] == "A1 A2 B3"
    assert run(coins, rank_by="open_interest")["days"] == "A1 A2 B3"
    assert run(coins, min_open_interest_usd=15)["days"] == "A1 A2 B3"


def test_a_member_with_a_hole_in_its_bars_keeps_its_place(run):
    result = run({"A": [9, 9, None, 9, 9], "B": [5] * 5, "C": [1] * 5})
    assert result["days"] == "A1 A3 A4"
    assert "lacked the data to be ranked at 1 of 4 refreshes" in result["notes"]


def test_fixed_symbols_trade_throughout_and_a_weekly_list_changes_on_monday(run):
    result = run({"A": [9] + [1] * 8, "B": [5] * 9, "C": [0.1] * 9}, symbols=["CUSDT"], refresh="1w")
    assert result["days"] == "C0 A1 C1 A2 C2 A3 C3 A4 C4 A5 C5 A6 C6 B7 C7 B8 C8"


def test_symbol_params_replace_params_on_their_symbol_alone(run):
    own = {"symbol_params": {"BUSDT": {"do": "env.get_position() or env.open_long(200)"}}}
    result = run({"A": [9] * 3, "B": [5] * 3}, do="env.get_position() or env.open_long(100)", strategy=own, top=2)
    assert {trade["symbol"][0]: trade["size_usd"] for trade in result["trades"]} == {"A": 100, "B": 200}


@pytest.mark.parametrize("options", [(), ("--walk-forward", "2")])
def test_a_sweep_follows_the_universe_in_every_window(run, options):
    coins = {"A": [9] * 6, "B": [5] * 30, "C": [None] * 24 + [50] * 6}
    grid = ("--param", "do=env.open_long(100),pass", "--jobs", "1")
    status, out, err = run(coins, *grid, *options, command="sweep")
    assert status == 0, err
    assert "flatters the past" in out + err


@pytest.mark.parametrize(
    ("universe", "message"),
    [
        ({"min_price": 99}, "none of the 1 markets in --data passes the filters"),
        ({"exclude": ["A"]}, "has no 1d candles of a market that it allows"),
        ({"lookback_days": 9}, "lower universe.lookback_days"),
        ({"rank_by": "funding"}, "has no funding rates for A/USDT:USDT"),
        ({"refresh": "4h"}, "universe.refresh: 4h is not a whole number of 1d bars"),
        ({"top": 5, "candidates": 2}, "a top of 5 cannot be filled"),
    ],
)
def test_what_cannot_work_is_explained(run, universe, message):
    status, _, err = run({"A": [1] * 4}, **universe)
    assert status == 2 and message in err


def test_a_folder_knows_its_symbols_however_their_files_are_named(tmp_path):
    names = ["BTCUSDT-1h.csv", "futures/ETH_USDT_USDT-1h-futures.feather", "1000pepeusdt/2024-01.csv", "SOLUSDC.csv"]
    for name in (*names, "USDC_USDT_USDT-1h.csv", "XRPUSDT-funding.csv", "notes.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    coins = [symbol.partition(":")[0] for symbol in Folder(tmp_path).symbols()]
    assert coins == ["1000PEPE/USDT", "BTC/USDT", "ETH/USDT", "SOL/USDC", "USDC/USDT"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ETHUSDT": {"size": 5}}, "strategy.symbol_params: ETH/USDT:USDT is not among the symbols"),
        ({"BTCUSDT": {}, "BTC/USDT:USDT": {}}, "is there in two spellings"),
        ({"BTCUSDT": {"size": 5000}}, "bot.json: strategy.symbol_params.BTC/USDT:USDT: that is too much"),
        ({"BTCUSDT": {"sise": 5}}, "strategy.symbol_params.BTC/USDT:USDT.sise"),
    ],
)
def test_a_mistake_in_symbol_params_is_named(tmp_path, monkeypatch, capfd, given, message):
    call = commands(tmp_path, monkeypatch, capfd)
    status, _, err = call("backtest", strategy={"path": "hold.py", "symbol_params": given})
    assert status == 2 and message in err
