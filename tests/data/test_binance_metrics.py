"""Each reading here is the number of five-minute periods from `DAY_BEFORE` to the moment that it was taken."""

import zipfile

import pytest

from livebot.data.load import load_data
from livebot.data.timerange import show_time
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo

BTC = "BTC/USDT:USDT"
PERIOD, DAY = 300_000, 86_400_000
DAY_BEFORE = 1_782_259_200_000  # 2026-06-24, the last day whose labels are the ends of periods
HEADER = (
    "create_time,symbol,sum_open_interest,sum_open_interest_value,count_toptrader_long_short_ratio,"
    "sum_toptrader_long_short_ratio,count_long_short_ratio,sum_taker_long_short_vol_ratio"
)


def rows(periods, *, by_start, origin=DAY_BEFORE):
    return [f"{show_time(origin + (n - by_start) * PERIOD)}:00,BTCUSDT,{n},9,9,9,{n / 1000},9" for n in periods]


def dump(folder, day, lines):
    folder = folder / "futures/um/daily/metrics/BTCUSDT"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"BTCUSDT-metrics-{day}.zip", "w") as archive:
        archive.writestr(f"BTCUSDT-metrics-{day}.csv", "\n".join([HEADER, *lines]))


def readings(folder, timeframe="5m", kind="oi", origin=DAY_BEFORE):
    """By the number of periods to the close of their bar."""
    (folder / "BTCUSDT.csv").write_text("\n".join(f"{origin + n * 60_000},1,1,1,1,1" for n in range(2880)))
    info = StrategyInfo("s", "1", required_series={timeframe: (kind,)})
    points = load_data(folder, [BTC], timeframe, info=info)[BTC].aux[timeframe][kind]
    return {(time - origin) // PERIOD + {"5m": 1, "1h": 12}[timeframe]: value for time, value in points}


@pytest.mark.parametrize(("timeframe", "periods"), [("5m", 1), ("1h", 12)])
@pytest.mark.parametrize("joined", [False, True])
def test_a_reading_is_on_the_bar_that_closed_as_it_was_taken_across_the_change(tmp_path, timeframe, periods, joined):
    old, new = rows(range(1, 289), by_start=False), rows(range(289, 577), by_start=True)
    dump(tmp_path, "2026-06-24", old + new if joined else old)
    if not joined:
        dump(tmp_path, "2026-06-25", new[::-1])
    closes = range(periods, 577, periods)
    assert readings(tmp_path, timeframe) == {n: n for n in closes}
    assert readings(tmp_path, timeframe, "lsr") == {n: n / 1000 for n in closes}


@pytest.mark.parametrize(
    ("days", "periods", "by_start"),
    [
        (-400, range(1, 289), True),
        (100, range(1, 289), False),
        (-400, range(50, 60), False),
        (100, range(50, 60), True),
    ],
)
def test_a_files_labels_tell_its_labelling_and_otherwise_its_date(tmp_path, days, periods, by_start):
    origin = DAY_BEFORE + days * DAY
    dump(tmp_path, show_time(origin)[:10], rows(periods, by_start=by_start, origin=origin))
    assert readings(tmp_path, origin=origin) == {n: n for n in periods}


def test_blanks_and_zeros_are_missing_and_late_stamps_and_repeats_do_no_harm(tmp_path):
    lines = ["00:00:00,BTCUSDT,,,,,,", "00:05:00,BTCUSDT,0E-16,0E-16,,,,", *["00:10:02,BTCUSDT,3,9,,,,"] * 2]
    dump(tmp_path, "2026-06-24", [f"2026-06-24 {line}" for line in lines])
    dump(tmp_path, "2026-06-25", rows([289, 290], by_start=True))
    assert readings(tmp_path) == {3: 3, 289: 289, 290: 290}
    assert readings(tmp_path, kind="lsr") == {289: 0.289, 290: 0.29}


def test_dumps_fill_in_before_a_series_own_file(tmp_path):
    dump(tmp_path, "2026-06-24", rows([1, 2, 3], by_start=False))
    (tmp_path / "BTCUSDT-5m-oi.csv").write_text(f"time,oi\n{DAY_BEFORE + 2 * PERIOD},30\n{DAY_BEFORE + 3 * PERIOD},40")
    assert readings(tmp_path) == {1: 1, 2: 2, 3: 30, 4: 40}


def test_they_are_too_coarse_for_one_minute_bars(tmp_path):
    dump(tmp_path, "2026-06-24", rows([1, 2, 3], by_start=False))
    with pytest.raises(UserError, match="every 5m, but the strategy needs it every 1m"):
        readings(tmp_path, "1m")
