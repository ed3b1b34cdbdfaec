import pytest

from livebot.data.load import load_data
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo

HOUR = 3_600_000
DAY = 24 * HOUR
NEW_YEAR = 1_767_225_600_000
BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"


def write_bars(path, hours, price=100, step=HOUR):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (f"{NEW_YEAR + i * step},{price},{price + 1},{price - 1},{price},2\n" for i in hours)
    path.write_text("time,open,high,low,close,volume\n" + "".join(rows))
    return path


def write_points(path, name, points):
    path.write_text(f"time,{name}\n" + "".join(f"{NEW_YEAR + offset},{value}\n" for offset, value in points))
    return path


def test_a_gap_is_reported_and_not_filled(tmp_path):
    path = write_bars(tmp_path / "a.csv", [0, 1, 2, 6, 7])

    data = load_data(path, [BTC], "1h")[BTC]

    assert [bar.time for bar in data.bars] == [NEW_YEAR + i * HOUR for i in (0, 1, 2, 6, 7)]
    assert "3 missing: 2026-01-01 03:00 until 2026-01-01 06:00" in data.notes[0]


def test_a_gap_inside_a_resampled_bar_is_reported(tmp_path):
    data = load_data(write_bars(tmp_path / "a.csv", [0, 1, 3, 4, 5, 6, 7]), [BTC], "4h")[BTC]

    assert [bar.volume for bar in data.bars] == [6, 8]
    assert "1 missing: 2026-01-01 02:00" in data.notes[0]


def test_a_time_range_keeps_earlier_bars_as_warm_up_and_excludes_its_end(tmp_path):
    path = write_bars(tmp_path / "a.csv", [0, *range(5, 96)])

    data = load_data(path, [BTC], "1h", timerange=TimeRange.parse("20260102-20260103"))[BTC]

    assert (data.warmup, data.bars.time[data.warmup], data.bars.time[-1]) == (20, NEW_YEAR + DAY, NEW_YEAR + 47 * HOUR)
    assert not any("gap" in note for note in data.notes)


def test_a_time_range_beyond_the_data_is_reported(tmp_path):
    path = write_bars(tmp_path / "a.csv", range(30))

    assert "covers only" in load_data(path, [BTC], "1h", timerange=TimeRange.parse("-20260110"))[BTC].notes[0]
    with pytest.raises(UserError, match="runs from 2026-01-01 00:00 to 2026-01-02 05:00"):
        load_data(path, [BTC], "1h", timerange=TimeRange.parse("2026-02-01-"))


@pytest.mark.parametrize("text", ["2026", "20261301-", "20260201-20260101", "20260101"])
def test_a_bad_time_range_is_refused(text):
    with pytest.raises(UserError, match="--timerange"):
        TimeRange.parse(text)


def test_a_folder_gives_each_symbol_its_own_files(tmp_path):
    write_bars(tmp_path / "BTCUSDT-1h-2026-01-01.csv", range(24))
    write_bars(tmp_path / "BTCUSDT-1h-2026-01-02.csv", range(24, 48))
    write_bars(tmp_path / "1000BTCUSDT-1h.csv", range(48), price=7)
    write_bars(tmp_path / "ETH_USDT-1h.csv", range(48), price=8)
    write_bars(tmp_path / "futures/ETH_USDT_USDT-1h-mark.csv", range(48), price=9)
    write_bars(tmp_path / "futures/ETH_USDT_USDT-30m-futures.csv", range(96), price=20, step=HOUR // 2)
    write_bars(tmp_path / "futures/ETH_USDT_USDT-1h-futures.csv", range(48), price=20)
    write_points(tmp_path / "btc-usdt funding.csv", "rate", [(0, 0.0001), (8 * HOUR + 7, 0.0002)])

    data = load_data(tmp_path, [BTC, ETH], "2h")

    assert [(len(d.bars), set(d.bars.close)) for d in data.values()] == [(24, {100}), (24, {20})]
    assert list(data[BTC].funding) == [(NEW_YEAR, 0.0001), (NEW_YEAR + 8 * HOUR, 0.0002)]
    assert "funding rates, 4 missing" in data[BTC].notes[0]
    assert "no funding rates" in data[ETH].notes[0]


def test_a_file_that_is_not_needed_is_not_read(tmp_path):
    write_bars(tmp_path / "BTCUSDT-1h.csv", range(8))
    (tmp_path / "BTCUSDT notes.txt").write_text("no data")
    write_bars(tmp_path / "old/BTCUSDT-4h.csv", range(8), price=-1)

    assert len(load_data(tmp_path, [BTC], "4h")[BTC].bars) == 2


def test_declared_series_are_loaded_and_resampled(tmp_path):
    write_bars(tmp_path / "BTCUSDT-1h.csv", range(72))
    write_points(tmp_path / "BTCUSDT-30m-oi.csv", "oi", [(i * HOUR // 2, "" if i > 3 else i) for i in range(6)])
    write_points(tmp_path / "BTCUSDT-liq_long.csv", "value", [(60_000, 5), (120_000, 6), (HOUR, 1)])
    info = StrategyInfo(
        "s", "1", required_timeframes={"4h": 2}, required_series={"1h": ("oi", "liq_long", "volume_24h")}
    )

    data = load_data(tmp_path, [BTC], "1h", timerange=TimeRange.parse("20260102-"), info=info)[BTC]

    assert (data.timeframes["4h"].time[0], len(data.timeframes["4h"])) == (NEW_YEAR + 16 * HOUR, 14)
    assert list(data.aux["1h"]["oi"]) == [(NEW_YEAR, 1), (NEW_YEAR + HOUR, 3)]
    assert list(data.aux["1h"]["liq_long"]) == [(NEW_YEAR, 11), (NEW_YEAR + HOUR, 1)]
    assert next(iter(data.volume_24h)) == (NEW_YEAR + 23 * HOUR, 24 * 2 * 100)
    assert set(data.volume_24h.value) == {4800}


def test_coarser_open_interest_would_look_ahead_and_is_refused(tmp_path):
    write_bars(tmp_path / "BTCUSDT-1h.csv", range(12))
    write_points(tmp_path / "BTCUSDT-oi.csv", "oi", [(0, 1), (4 * HOUR, 2), (8 * HOUR, 3)])

    with pytest.raises(UserError, match="oi every 4h"):
        load_data(tmp_path, [BTC], "1h", info=StrategyInfo("s", "1", required_series={"1h": ("oi",)}))


@pytest.mark.parametrize(
    ("place", "symbols", "series", "message"),
    [
        ("nowhere", [BTC], (), "does not exist"),
        ("BTCUSDT-1h.csv", [BTC, ETH], (), "Give a folder"),
        ("", [BTC, ETH], (), "no 1h candles for ETH/USDT:USDT.*ETHUSDT-1h.csv"),
        ("", [BTC], ("oi",), "BTCUSDT-1h-oi.csv"),
        ("BTCUSDT-1h.csv", [BTC], ("funding",), "--funding FILE"),
    ],
)
def test_missing_data_is_an_error_that_names_the_fix(tmp_path, place, symbols, series, message):
    write_bars(tmp_path / "BTCUSDT-1h.csv", range(4))

    with pytest.raises(UserError, match=message):
        load_data(tmp_path / place, symbols, "1h", info=StrategyInfo("s", "1", required_series={"1h": series}))
