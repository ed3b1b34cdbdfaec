import os
from pathlib import Path

import pytest

from livebot.data.candles import read_candles, read_source
from livebot.data.load import load_data
from livebot.data.series import read_funding
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from ports.market import Bar

pytestmark = pytest.mark.reference

FOLDER = Path(os.environ.get("LIVEBOT_REFERENCE", "")) / "market-data"
FOUND = FOLDER / "as-found"
ZONELESS_FUNDING = FOUND / "BTC-USDT_binance_2020-01-01_2024-01-01_funding_history.csv"
HOUR = 3_600_000


@pytest.mark.parametrize(
    ("name", "count", "first_time", "step", "first_close"),
    [
        ("futures-um-klines-BTCUSDT-1h-2024-10-28.zip", 24, 1730073600000, HOUR, 67835.2),
        ("spot-klines-BTCUSDT-1h-2024-10-28.zip", 24, 1730073600000, HOUR, 67859.91),
        ("ADABTC-1m-2021-11-27.csv", 10, 1637971200000, 60_000, 0.00002854),
        ("DOGEUSDT-1s-2025-01-01.csv", 3, 1735689600000, 1000, 0.316),
        ("XRP_USDT_USDT-1h-futures.json.gz", 100, 1637110800000, HOUR, 1.07925),
        ("XRP_USDT_USDT-1h-futures.feather", 100, 1637110800000, HOUR, 1.07925),
        ("XRP_USDT_USDT-5m-futures.feather", 1999, 1636934400000, 300_000, 1.1941),
        ("BINANCE_BTCUSDT.P, 60.csv", 500, 1672531200000, HOUR, 16527),
        ("btc-perp-20211231-20220201_1m.csv", 500, 1640991660000, 60_000, 46377),
    ],
)
def test_candles_as_found(name, count, first_time, step, first_close):
    bars = read_candles(FOUND / name)

    assert bars.time.tolist() == [first_time + i * step for i in range(count)]
    assert bars.close[0] == first_close


def test_a_charting_export_equals_the_clean_file():
    found, clean = read_candles(FOUND / "BINANCE_BTCUSDT.P, 60.csv"), read_candles(FOLDER / "BTCUSDT-1h.csv")

    assert list(found) == list(clean[:500])


def test_a_day_given_twice_is_refused_unless_the_range_leaves_it_out():
    path = FOUND / "Binance_BTCUSDT_d.csv"
    with pytest.raises(UserError, match=r"2017-12-18 00:00 appears twice.*line 1503.*line 1504"):
        read_candles(path)

    bars = read_source([path], TimeRange.parse("20180101-")).bars

    assert bars.time.tolist() == [1502928000000 + day * 24 * HOUR for day in range(1624)]
    assert next(iter(bars)) == Bar(1502928000000, 4469.93, 4485.39, 4200.74, 4285.08, 647.86)


def test_funding_in_an_unnamed_zone_is_refused_until_the_zone_is_named(tmp_path):
    with pytest.raises(UserError, match="time zone"):
        read_funding([ZONELESS_FUNDING])
    (tmp_path / "named.csv").write_text(ZONELESS_FUNDING.read_text().replace("Date", "Date (UTC+3)"))

    assert read_funding([tmp_path / "named.csv"]).time.tolist() == [1577836800000 + i * 8 * HOUR for i in range(300)]


@pytest.mark.parametrize(
    ("path", "count"), [(FOUND / "XRP_USDT_USDT-8h-funding_rate.feather", 91), (FOLDER / "BTCUSDT-funding.csv", 1095)]
)
def test_late_funding_stamps_belong_to_their_hour(path, count):
    rates = read_funding([path])

    assert (len(rates), rates.value[0], set(rates.time % (8 * HOUR))) == (count, 0.0001, {0})


@pytest.mark.parametrize("timeframe", ["15m", "1h"])
def test_resampled_minutes_equal_the_venues_own_bars(timeframe):
    made = {bar.time: bar for bar in read_candles(FOLDER / "ETHUSDT-1m.csv", timeframe)}

    for bar in read_candles(FOLDER / f"ETHUSDT-{timeframe}.csv"):
        ours = made[bar.time]
        assert (ours.open, ours.high, ours.low, ours.close) == (bar.open, bar.high, bar.low, bar.close)


def test_a_folder_that_holds_one_series_in_two_formats():
    data = load_data(FOUND, ["XRP/USDT:USDT"], "1h")["XRP/USDT:USDT"]

    assert (len(data.bars), len(data.funding)) == (100, 91)
