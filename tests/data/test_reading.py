import gzip
import json
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from livebot.data.candles import read_candles
from livebot.data.series import read_funding
from livebot.errors import UserError
from ports.market import Bar

HOUR = 3_600_000
START = 1_768_341_600_000  # 2026-01-13 22:00
BARS = [Bar(START + i * HOUR, 1200.5 + i, 1210.25 + i, 1190.0 + i, 1201.5 + i, 31_000.125 + i) for i in range(4)]
HEADER = ["time", "open", "high", "low", "close", "volume"]


def moment(time):
    return datetime.fromtimestamp(time / 1000, UTC)


def text(header=HEADER, time=str, number=str, sep=",", bars=BARS):
    rows = [[time(b.time), *map(number, (b.open, b.high, b.low, b.close, b.volume))] for b in bars]
    return "".join(sep.join(row) + "\n" for row in ([header] if header else []) + rows)


def dated(layout):
    return text(time=lambda time: moment(time).strftime(layout))


@pytest.fixture
def save(tmp_path):
    def save(content, name="bars.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


SAME_BARS = {
    "clean": text(),
    "no header": text(None),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "spaces": text(sep="  ").replace("  ", " "),
    "padded": text(sep=" , "),
    "quoted": text([f'"{name}"' for name in HEADER], '"{}"'.format, '"{}"'.format),
    "windows": "\ufeff" + text().replace("\n", "\r\n"),
    "old mac": text().replace("\n", "\r"),
    "capitals": text(["Open Time", "OPEN", "High", "Low", "Close Price", "Vol."]),
    "title": "BTCUSDT hourly candles\n\n" + text(),
    "title without header": "BTCUSDT hourly candles\n" + text(None),
    "dated title": "Source,Binance\nExported,2026-01-20 10:00\nRows,12345\n" + text(),
    "spreadsheet title": "Prices,,,,,\n,,,,,\n" + text(),
    "separator hint": "sep=;\n" + text(sep=";"),
    "empty rows": text().replace("\n", "\n\n,,,,,\n  \n"),
    "trailing separator": text().replace("\n", ",\n"),
    "newest first": text(bars=BARS[::-1]),
    "repeated rows": text(bars=BARS + BARS[1:3]),
    "dataframe index": text(["", *HEADER[1:]], lambda t: moment(t).isoformat(" ")),
    "row numbers": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(text().splitlines())),
    "seconds": text(time=lambda t: str(t // 1000)),
    "microseconds": text(time=lambda t: str(t * 1000)),
    "nanoseconds": text(time=lambda t: str(t * 10**6)),
    "mixed units": text(time=lambda t: f"{t / 1000}" if t == START else str(t)),
    "spreadsheet days": text(time=lambda t: f"{t / 86_400_000 + 25_569:.7f}"),
    "iso": dated("%Y-%m-%dT%H:%M:%SZ"),
    "pandas": dated("%Y-%m-%d %H:%M:%S.%f"),
    "no seconds": dated("%Y/%m/%d %H:%M"),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "month name": dated('"%a, %d %b %Y %H:%M:%S GMT"'),
    "year first, two digits": dated("%y-%m-%d %H:%M"),
    "day first, two digits": dated("%d.%m.%y %H:%M"),
    "compact": dated("%Y%m%d %H%M%S"),
    "offset": text(time=lambda t: moment(t).astimezone(timezone(-timedelta(hours=5.5))).isoformat()),
    "zone in heading": text(["Date (UTC+3)", *HEADER[1:]], lambda t: f"{moment(t + 3 * HOUR):%Y-%m-%d %H:%M}"),
    "date and time apart": text(["<DATE>", "<TIME>", *HEADER[1:]], lambda t: f"{moment(t):%Y.%m.%d,%H:%M}"),
    "date and time apart, no header": text(None, lambda t: f"{moment(t):%Y.%m.%d,%H:%M}"),
    "decimal comma": text(sep=";", number=lambda n: str(n).replace(".", ",")),
    "grouped digits": text(number=lambda n: f'"{n:,}"'),
    "grouped, decimal comma": text(sep=";", number=lambda n: f"{n:,}".translate(str.maketrans(",.", ".,"))),
    "quote volume first": text([*HEADER[:5], "Volume USDT", "Volume BTC"]).replace(",3100", ",9,3100"),
}


@pytest.mark.parametrize("name", SAME_BARS)
def test_a_file_as_people_save_it_gives_the_same_bars(save, name):
    assert list(read_candles(save(SAME_BARS[name]), "1h")) == BARS


@pytest.mark.parametrize("layout", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_days_in_a_row_settle_which_number_is_the_day(save, layout):
    early = text(time=lambda t: moment(t - 240 * HOUR).strftime(layout))

    assert read_candles(save(early)).time.tolist() == [bar.time - 240 * HOUR for bar in BARS]


def test_every_container_gives_the_same_bars(save, tmp_path):
    frame = pl.read_csv(text().encode())
    frame.write_parquet(tmp_path / "[a].parquet")
    as_dates = frame.with_columns(
        pl.from_epoch("time", "ms").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    )
    as_dates.rename({"time": "date"}).write_ipc(tmp_path / "a.feather", compression="lz4")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text(None))
    save(gzip.compress(json.dumps(frame.rows()).encode()), "a.json.gz")
    save(json.dumps(frame.to_dicts()), "a.json")
    save(json.dumps([[time, *map(str, rest)] for time, *rest in frame.rows()]), "reply.json")

    assert [list(read_candles(path)) for path in tmp_path.iterdir()] == [BARS] * 6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        (text(bars=[]), "no rows of data"),
        (text().encode("utf-16"), "UTF-8"),
        ("\n" + text().replace("1211.25", "oops"), "line 4, column 'high': 'oops' is not a number"),
        (text().replace("1211.25", ""), "line 3, column 'high': an empty cell"),
        (text().replace("1211.25", "nan"), "'nan' is not a number"),
        (text().replace("1211.25", "1100"), "line 3, column 'high': '1100' is not the highest"),
        (text().replace("31002", "31,002"), "more cells than"),
        (text().replace("1190.0", "0"), "is not a price above zero"),
        (text().replace("31000.125", "-1"), "negative volume"),
        (text().replace("close", "last"), "no column named 'close'"),
        (text().replace("time", "zeit"), "no column named 'time'"),
        (text() + "Total,1,1,1,1,1\n", "line 6, column 'time': 'Total' is not a time"),
        (
            text() + text(None, bars=BARS[:1]).replace("31000", "5"),
            "2026-01-13 22:00 appears twice.*line 2 and.*line 6",
        ),
        (text(time=lambda t: f"{moment(t - 250 * HOUR):%d/%m/%Y %H:%M}"), "'03/01/2026 12:00' could have the day or"),
        (text(sep=";", number=lambda n: f"{round(n):,}"), "could have a decimal comma or a thousands separator"),
        (text(time=lambda t: str(t + HOUR - 1)), "22:59:59.999 is not the start of a 1h bar"),
        (text(time=lambda t: str(START + (t - START) * 2)), "2h bars, which cannot make 1h bars"),
        (text(["symbol", *HEADER], lambda t: f"{'BTC' if t == START else 'ETH'},{t}"), r"mixes symbols \(BTC, ETH\)"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read_candles(save(content), "1h")


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.zip", "a.csv.gz", "a.json", "a.xlsx"])
def test_a_damaged_file_is_named(save, name):
    with pytest.raises(UserError, match=name):
        read_candles(save(b"not what its name says", name))


def test_resampling_leaves_out_partial_bars_at_the_ends(save):
    halves = [Bar(START + i * HOUR // 2, 10 + i, 20 + i, 5 + i, 11 + i, 0.1 * i) for i in range(1, 7)]

    assert list(read_candles(save(text(bars=halves)), "1h")) == [
        Bar(START + HOUR, 12, 23, 7, 14, 0.5),
        Bar(START + 2 * HOUR, 14, 25, 9, 16, 0.9),
    ]


MIDNIGHT = START + 2 * HOUR
RATES = [(MIDNIGHT, 0.0001), (MIDNIGHT + 8 * HOUR, -0.00025), (MIDNIGHT + 16 * HOUR, 0.0001)]


def funding(header="time,rate\n", time=str, rate=str):
    return header + "".join(f"{time(t)},{rate(r)}\n" for t, r in RATES)


@pytest.mark.parametrize(
    "content",
    [
        funding(),
        funding(""),
        funding(time=lambda t: t + 29),
        funding(rate=lambda r: f"{r * 100:g}%"),
        funding("time,Funding Rate (%)\n", rate=lambda r: f"{r * 100:g}"),
        funding("time,Funding Rate (%)\n", rate=lambda r: f"{r * 100:g}%"),
        funding("calc_time,funding_interval_hours,last_funding_rate\n", rate="8,{}".format),
        funding("date,open,high,low,close,volume\n", rate="{},0,0,0,0".format),
        funding("Symbol,Venue,Date UTC+3,Funding Rate\n", lambda t: f"BTC,x,{moment(t + 3 * HOUR):%Y-%m-%d %H:%M}"),
    ],
)
def test_funding_as_people_save_it(save, content):
    assert list(read_funding([save(content)])) == RATES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (funding(time=lambda t: f"{moment(t + 3 * HOUR):%Y-%m-%d %H:%M}"), "no time zone, and 2026-01-14 03:00"),
        (funding(rate=lambda r: f"{r * 100:g}"), "looks like a rate in percent"),
        (funding(rate=lambda r: str(r).replace(".", ",")), "more cells than"),
        (text(), "a candle's price, not a funding rate"),
    ],
)
def test_doubtful_funding_is_refused(save, content, message):
    with pytest.raises(UserError, match=message):
        read_funding([save(content)])


def test_a_file_of_several_pieces_keeps_its_rows_and_line_numbers(save):
    bars = [Bar(START + i * 60_000, 1200.5, 1210.25, 1190.0, 1201.5, i) for i in range(50_000)]
    content = text(bars=bars).replace("\n", "\n\n")

    assert list(read_candles(save(content))) == bars
    with pytest.raises(UserError, match="line 100001, column 'volume': 'x'"):
        read_candles(save(content.replace(",49999\n", ",x\n")))
