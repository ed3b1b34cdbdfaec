"""A market's rules, tiers and fees, the finer bars of `--detail`, and files of another symbol."""

import json
from decimal import Decimal

import msgspec
import pytest

from livebot.config import load_config
from livebot.data.load import load_for
from livebot.data.terms import save_terms
from livebot.errors import UserError
from livebot.testing import START, make_bars
from ports.rules import MarketRules
from ports.terms import FeeRates, MarginTier, MarketTerms

BTC = "BTC/USDT:USDT"
RULES = MarketRules(BTC, *map(Decimal, ("0.1", "0.001", "0.001", "100", "1000", "120")))
TERMS = MarketTerms(RULES, (MarginTier(300_000, 100, 0.004), MarginTier(3e6, 50, 0.01)), FeeRates(0.0001, 0.0003))


def write_bars(path, bars, symbol=None):
    rows = [[*msgspec.structs.astuple(bar), *filter(None, [symbol])] for bar in bars]
    header = "time,open,high,low,close,volume" + ",symbol" * bool(symbol)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    write_bars(tmp_path / "data/BTCUSDT-5m.csv", make_bars([100, 105, 110], "5m"))
    return tmp_path / "data"


@pytest.fixture
def load(tmp_path, folder):
    def call(path=folder, *, venue="binanceusdm", backtest=None, **options):
        config = {"name": "a", "exchange": {"id": venue}, "symbols": ["BTCUSDT"], "timeframe": "5m"}
        config |= {"strategy": {"builtin": "breakout"}, "backtest": backtest or {}}
        (tmp_path / "bot.json").write_text(json.dumps(config))
        return load_for(load_config(tmp_path / "bot.json"), path, **options)[BTC]

    return call


def test_saved_terms_reach_the_backtest_from_a_folder_or_a_file_in_it(load, folder):
    closed = msgspec.structs.replace(RULES, closed_because="it is delisted")
    save_terms(folder, BTC, "binanceusdm", msgspec.structs.replace(TERMS, rules=closed))
    for data in (load(), load(folder / "BTCUSDT-5m.csv")):
        assert data.terms == TERMS
        assert not [note for note in data.notes if "funding" not in note]


def test_a_later_download_without_tiers_keeps_the_earlier_ones(load, folder):
    save_terms(folder, BTC, "binanceusdm", TERMS)
    save_terms(folder, BTC, "binanceusdm", MarketTerms(RULES, (), TERMS.fees))
    assert load().terms == TERMS


def test_data_without_terms_opens_with_notes_and_the_venues_base_fees(load):
    data = load(venue="bybit")
    assert data.terms == MarketTerms(fees=FeeRates(0.0002, 0.00055))
    assert "lot step and minimum size are not applied" in data.notes[-2]
    assert "taken as 0.5%" in data.notes[-1]


def test_the_config_supplies_and_replaces_rules_and_fees(load, folder):
    backtest = {"taker_rate": 0.0004, "markets": {"BTCUSDT": {"tick": "0.5", "step": 0.01, "min_notional": "20"}}}
    alone = load(backtest=backtest).terms
    save_terms(folder, BTC, "binanceusdm", TERMS)
    over = load(backtest=backtest).terms
    for rules in (alone.rules, over.rules):
        assert (rules.tick, rules.step, rules.min_notional) == (Decimal("0.5"), Decimal("0.01"), 20)
    assert (alone.fees, over.fees) == (FeeRates(0.0002, 0.0004), FeeRates(0.0001, 0.0004))
    assert over.rules.max_market_quantity == 120


@pytest.mark.parametrize("market", [{"tick": "0"}, {"step": "NaN"}, {"tick": "a"}, {"tik": "1"}, {"step": True}])
def test_a_wrong_market_in_the_config_is_named(load, market):
    with pytest.raises(UserError, match=r"backtest\.markets\.BTCUSDT\."):
        load(backtest={"markets": {"BTCUSDT": market}})


def test_another_venues_terms_are_named_and_its_fees_are_not_charged(load, folder):
    save_terms(folder, BTC, "binanceusdm", TERMS)
    data = load(venue="bybit")
    assert data.terms.fees == FeeRates(0.0002, 0.00055)
    assert "those of binanceusdm" in data.notes[-1]


@pytest.mark.parametrize(
    ("old", "new"), [('"0.1"', '"0"'), ('"0.1"', '"NaN"'), ("0.004", "4"), ("0.0003", "0.03"), ("{", "")]
)
def test_a_damaged_terms_file_is_refused(load, folder, old, new):
    save_terms(folder, BTC, "binanceusdm", TERMS)
    file = folder / "BTCUSDT-terms.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UserError, match=r"Cannot read .*BTCUSDT-terms\.json"):
        load()


@pytest.mark.parametrize(
    ("name", "column", "named"),
    [
        ("DOGEUSDT-5m.csv", None, "DOGEUSDT"),
        ("dogeusdt5m.csv", None, "dogeusdt"),
        ("XRP_USDT_USDT-5m-futures.csv", None, "XRP_USDT"),
        ("BINANCE_ETHUSDT.P, 5.csv", None, "ETHUSDT"),
        ("ADABTC-5m.csv", None, "ADABTC"),
        ("BTCDOMUSDT-5m.csv", None, "BTCDOMUSDT"),
        ("BTCUSDT-5m.csv", "ETH/USDT", "ETH/USDT"),
    ],
)
def test_a_file_of_another_coin_gets_a_message_that_names_both(load, tmp_path, name, column, named):
    with pytest.raises(UserError, match=f"holds {named}, but the config trades {BTC}"):
        load(write_bars(tmp_path / name, make_bars([1, 2], "5m"), column))


@pytest.mark.parametrize(
    "name", ["candles", "prices_usd", "btc-perp_5m", "Binance_BTCUSDT_d", "XBTUSD", "BTC-USDT-SWAP", "BTC_binance_usdt"]
)
def test_a_file_of_the_same_coin_or_of_none_is_read(load, tmp_path, name):
    assert len(load(write_bars(tmp_path / f"{name}.csv", make_bars([1, 2], "5m"))).bars) == 2


def test_detail_comes_from_the_file_that_the_bars_were_made_of(load, tmp_path):
    data = load(write_bars(tmp_path / "fine.csv", make_bars(range(100, 112), "1m")), detail="1")
    assert (len(data.bars), len(data.detail), data.detail.time[0]) == (2, 10, START)


def test_detail_is_kept_only_for_the_bars_that_it_adds_up_to(load, folder):
    minutes = [100] * 5 + [101, 102, 103, 104, 105] + [106, 120, 108, 109, 110]
    write_bars(folder / "BTCUSDT-1m.csv", make_bars(minutes, "1m"))
    data = load(detail="1m")
    assert data.detail.close.tolist() == minutes[:10]
    assert any("1 of 3 bars have no 1m bars" in note for note in data.notes)


@pytest.mark.parametrize(("detail", "message"), [("1m", "download --detail 1m"), ("3m", "Use one of 1m"), ("x", "'x'")])
def test_detail_that_cannot_be_had_is_refused(load, detail, message):
    with pytest.raises(UserError, match=message):
        load(detail=detail)
