"""Small files that hold too much, and other files that must be refused in plain words."""

import gzip
import json
import os
import zipfile

import polars as pl
import pytest

from livebot.data import unpacking
from livebot.data.candles import read_candles
from livebot.data.timerange import EARLIEST, TimeRange
from livebot.errors import UserError

START = 1_768_341_600_000
ROW = f"{START},1,1,1,1,0\n".encode()
LIMIT = "expands to over 100 times its size"


def flat_candles(count):
    """A market in which nothing trades, which compresses better than any other."""
    prices = dict.fromkeys(("open", "high", "low", "close"), 61234.5)
    return pl.select(time=pl.int_range(START, START + count * 60_000, 60_000), **prices, volume=0.0)


@pytest.mark.parametrize(("name", "content"), [("a.csv.gz", ROW), ("a.json.gz", b" "), ("a.parquet.gz", b"\0")])
def test_a_gzip_of_eight_gigabytes_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(gzip.compress(content * ((4 << 20) // len(content))) * 2048)
    with pytest.raises(UserError, match=LIMIT):
        read_candles(tmp_path / name)


def test_a_zip_is_refused_by_the_size_that_it_states(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"\n" * (48 << 20))
    with pytest.raises(UserError, match=LIMIT):
        read_candles(tmp_path / "a.zip")


@pytest.mark.parametrize(("name", "write"), [("a.parquet", "write_parquet"), ("a.feather", "write_ipc")])
def test_a_small_file_of_millions_of_rows_is_refused(tmp_path, name, write):
    getattr(pl.select(time=pl.repeat(START, 4_000_000)), write)(tmp_path / name, compression="zstd")
    with pytest.raises(UserError, match=LIMIT):
        read_candles(tmp_path / name)


@pytest.mark.parametrize(("name", "write"), [("a.csv.gz", "write_csv"), ("a.json.gz", "write_json")])
def test_the_flattest_market_stays_under_the_limit_at_any_length(tmp_path, monkeypatch, name, write):
    monkeypatch.setattr(unpacking, "_FREE_BYTES", 0)
    (tmp_path / name).write_bytes(gzip.compress(getattr(flat_candles(30_000), write)().encode()))
    assert len(read_candles(tmp_path / name)) == 30_000


@pytest.mark.parametrize("before", [b"", ROW * 200])
def test_an_endless_line_is_refused(tmp_path, before):
    (tmp_path / "a.csv").write_bytes(before + b"1" * (3 << 20))
    with pytest.raises(UserError, match="a line has over 100,000 characters"):
        read_candles(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("field", "value", "message"), [("flag_bits", 1, "needs a password"), ("compress_type", 9, "not supported")]
)
def test_a_zip_that_cannot_be_opened_says_why(tmp_path, field, value, message):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", ROW)
        setattr(archive.getinfo("a.csv"), field, value)
    with pytest.raises(UserError, match=message):
        read_candles(tmp_path / "a.zip")


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.csv")
    with pytest.raises(UserError, match="not a regular file"):
        read_candles(tmp_path / "a.csv")


@pytest.mark.parametrize("cell", ["[1]", '{"a": 1}', "[" * 900 + "]" * 900], ids=["list", "object", "deep"])
def test_a_json_cell_that_is_nested_is_refused(tmp_path, cell):
    (tmp_path / "a.json").write_text(f"[[{START}, 1, 1, 1, {cell}, 0]]")
    with pytest.raises(UserError, match="is not a number"):
        read_candles(tmp_path / "a.json")


def test_an_extra_column_may_be_nested(tmp_path):
    flat_candles(3).with_columns(info=pl.struct("open")).write_json(tmp_path / "a.json")
    assert len(read_candles(tmp_path / "a.json")) == 3


def test_objects_that_share_no_names_are_refused(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{str(number): 1} for number in range(30_000)]))
    with pytest.raises(UserError, match=LIMIT):
        read_candles(tmp_path / "a.json")


def test_a_time_range_keeps_to_the_years_of_data():
    assert {TimeRange.parse(text).start for text in ("00010101-99991231", "19700101-")} == {EARLIEST}
    for text in ("-19991231", "99990101-"):
        with pytest.raises(UserError, match="2000 to 2099"):
            TimeRange.parse(text)
