import csv
import io
import stat
from decimal import Decimal

import pytest

from livebot.cli.main import build_app
from livebot.errors import UserError
from ports.durations import DAY_MS
from ports.execution import FundingPayment
from tests.support.fleet import BTC, NOW, a_fill, a_trade, write_config

RUNNER = f"{BTC}/long"


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path)
    return lambda *options: build_app(logs=False)(["export", "config.json", *options], standalone_mode=False)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def test_four_files_hold_the_days_asked_for(journal, export, tmp_path):
    midnight = NOW - NOW % DAY_MS
    for number, time in enumerate((midnight - 1, midnight, NOW + 1234, midnight + DAY_MS)):
        journal.fill(RUNNER, a_fill(str(number), time, fee=Decimal("-1E-8")), "entry")
        journal.trade(RUNNER, str(number), a_trade(-2.5, time))
        journal.funding(FundingPayment(str(number), BTC, Decimal("-0.06"), time))
    await journal.commit()

    export("--timerange", "20260101-20260102")

    folder = tmp_path / "export/dip"
    assert {file.name: len(rows(file)) for file in folder.iterdir()} == dict.fromkeys(
        ["fills.csv", "trades.csv", "fees.csv", "funding.csv"], 2
    )
    assert rows(folder / "fees.csv")[1] == {
        "time_utc": "2026-01-01 12:00:01.234",
        "symbol": BTC,
        "fee": "-0.00000001",
        "currency": "USDT",
        "trade_id": "2",
    }
    assert [rows(folder / "fills.csv")[0][column] for column in ("quantity", "price")] == ["0.010", "60000.1"]
    assert rows(folder / "trades.csv")[0]["net_pnl"] == "-2.5"
    assert rows(folder / "funding.csv")[0]["amount"] == "-0.06"
    assert stat.S_IMODE((folder / "fills.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("tag", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;=1+1", "a;'=1+1"),
        ("a\n+1", "a\n'+1"),
        ('dip-2, "deep" 跌', 'dip-2, "deep" 跌'),
    ],
)
async def test_a_strategys_text_is_no_formula(journal, export, capsys, tag, cell):
    journal.trade(RUNNER, "1", a_trade(tag=tag, exit_reason=tag))
    await journal.commit()
    export("--print", "trades")
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["tag"], row["exit_reason"]) == (cell, cell)


async def test_mistakes_are_named(journal, export):
    with pytest.raises(UserError, match="There is no journal"):
        export()
    await journal.commit()
    with pytest.raises(UserError, match="Give --out a folder"):
        export("--out", "config.json")
