import asyncio
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import msgspec
import pytest

from ports.decisions import CycleRecord, DecisionRecord
from ports.durations import DAY_MS, MINUTE_MS
from ports.execution import FundingPayment
from ports.journal import (
    EventEntry,
    FillEntry,
    Journal,
    JournalError,
    JournalReader,
    Profit,
    RecordedBar,
    TradeEntry,
)
from ports.market import Bar, ClosedBar, MarketContext
from ports.records import Event
from tests.support.exchange import running, until
from tests.support.fleet import BTC, NOW, a_fill, a_trade

RUNNER = f"{BTC}/long"
BAR = ClosedBar(Bar(NOW, 0.1 + 0.2, 1e-9, 1 / 3, 60000.1, 5.0), MarketContext(funding=[(NOW, 0.0001)]))
EVENT = Event("note", NOW, {"text": 'a "quote", a NUL \0 and 🚀'})
PAYMENT = FundingPayment("f1", BTC, Decimal("-0.06"), NOW)


def a_cycle(number=1, state="done"):
    decisions = [DecisionRecord(BTC, "open_long", "filled")]
    return CycleRecord(number, NOW, state, "model", system_prompt="rules", user_prompt="prices", decisions=decisions)


def record_one_of_each(journal):
    journal.fill(RUNNER, a_fill(), "entry")
    journal.trade(RUNNER, "p1/1", a_trade())
    journal.event(RUNNER, EVENT)
    journal.funding(PAYMENT)
    journal.bar(BTC, BAR, warmup=False)
    journal.equity(NOW, 10_000.0, 10_005.0)
    journal.cycle(a_cycle())


def assert_one_of_each(path):
    with JournalReader(path) as reader:
        assert [*reader.fills()] == [FillEntry(RUNNER, "entry", a_fill())]
        assert [*reader.trades()] == [TradeEntry(RUNNER, a_trade())]
        assert [*reader.events()] == [EventEntry(RUNNER, EVENT)]
        assert [*reader.funding()] == [PAYMENT]
        assert [*reader.bars(BTC, "1m")] == [RecordedBar(BAR, warmup=False)]
        assert reader.equity(10) == [(NOW, 10_000.0, 10_005.0)]
        assert reader.cycle(1) == a_cycle()
        assert reader.profit() == Profit(1, 1, 5.0, 0.5, -0.5)


async def test_records_come_back_exactly_and_once_however_often_written(journal, alerts):
    record_one_of_each(journal)
    record_one_of_each(journal)
    assert await journal.commit()
    restarted = Journal(journal.path, "1m", alerts)
    restarted.bar(BTC, ClosedBar(BAR.bar), warmup=True)
    record_one_of_each(restarted)
    await restarted.close()
    assert_one_of_each(journal.path)


async def test_late_funding_is_shared_once_by_the_trades_that_were_open_at_its_time(journal):
    held = {"entry_time": NOW - 5, "exit_time": NOW + 5, "side": "long", "symbol": BTC, "entry_price": 100.0}
    held |= {"size_usd": 100.0, "funding": 0.0, "net_pnl": 1.5, "commission": 0.0}
    others = [{"exit_time": NOW - 1}, {"entry_time": NOW + 1}, {"side": "short"}, {"symbol": "ETH/USDT:USDT"}]
    for number, terms in enumerate([{}, {"size_usd": 300.0, "exit_time": NOW + DAY_MS}, *others]):
        journal.trade(RUNNER, str(number), msgspec.structs.replace(a_trade(), **held | terms))
    for _ in range(2):
        journal.late_funding(FundingPayment("f1", BTC, Decimal(-4), NOW, "long"))
        journal.late_funding(FundingPayment("somebody else's", BTC, Decimal(-9), NOW - DAY_MS))
        assert await journal.commit()
    with JournalReader(journal.path) as reader:
        shares = [(each.trade.funding, each.trade.net_pnl) for each in reader.trades()]
        assert sorted(shares) == [(-3, -1.5), (-1, 0.5), *[(0, 1.5)] * 4]
        assert (reader.profit(), reader.profit(NOW + 1).funding) == (Profit(6, 5, 5.0, 0.0, -4.0), -3)


async def test_a_journal_of_version_1_still_reads_and_takes_records(journal):
    with closing(sqlite3.connect(journal.path)) as db:
        db.executescript((Path(__file__).parent / "samples/journal-v1.sql").read_text())
    assert_one_of_each(journal.path)
    journal.trade(RUNNER, "p2/1", a_trade(-1.0))
    assert [trade.net_pnl for trade in await journal.last_trades(5)] == [-1.0, 5.0]


async def test_recording_touches_no_file_and_the_files_are_the_owners_alone(journal, tmp_path):
    record_one_of_each(journal)
    assert not journal.path.exists()
    await journal.commit()
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * 3


async def test_a_bot_that_is_never_idle_is_still_recorded(journal, monkeypatch):
    monkeypatch.setattr("ports.journal.writer._GATHER_SECONDS", 0.001)
    backlog_when_asked = []
    async with running(journal.run(idle=lambda: backlog_when_asked.append(journal.backlog))):
        await until(journal.path.exists)
        await journal.commit()
        journal.funding(PAYMENT)
        await until(lambda: not journal.backlog)
    assert backlog_when_asked == [1] * 8
    await journal.commit()
    assert await journal.read(lambda reader: [*reader.funding()]) == [PAYMENT]


async def test_events_of_one_moment_keep_their_order_and_an_unwritable_one_costs_only_itself(journal):
    loop = []
    loop.append(loop)
    for data in ("b", loop, "a", "\ud800", "c"):
        journal.event(RUNNER, Event("note", NOW, data))
    assert await journal.commit()
    assert await journal.read(lambda reader: [entry.event.data for entry in reader.events()]) == ["b", "a", "c"]


async def test_a_cycle_is_logged_as_it_was_and_its_last_writing_stands(journal):
    cycle = a_cycle(state="asking")
    journal.cycle(cycle)
    cycle.decisions[0].result = "failed"
    assert (await journal.last_cycles(5))[0].decisions[0].result == "filled"
    journal.cycle(cycle)
    journal.cycle(a_cycle(10_001))
    assert [(c.number, c.decisions[0].result) for c in await journal.last_cycles(5)] == [
        (10_001, "filled"),
        (1, "failed"),
    ]
    assert await journal.read(lambda reader: [reader.cycle(n).user_prompt for n in (1, 10_001)]) == ["", "prices"]


async def test_ranges_profit_and_thinned_equity(journal):
    for day in range(10):
        journal.trade(RUNNER if day % 2 else "other", str(day), a_trade(day - 2.0, NOW + day * DAY_MS))
    for minute in range(6000):
        journal.equity(NOW + minute * MINUTE_MS, 0.0, float(minute))
    await journal.commit()
    with JournalReader(journal.path) as reader:
        assert [entry.trade.net_pnl for entry in reader.trades(NOW + DAY_MS, NOW + 3 * DAY_MS)] == [-1.0, 0.0]
        assert [entry.trade.net_pnl for entry in reader.trades(runner=RUNNER, last=2)] == [7.0, 5.0]
        assert reader.profit() == Profit(10, 7, 25.0, 5.0, -5.0)
        assert reader.profit(NOW + 8 * DAY_MS).net_pnl == 7.0
        assert [equity for _, _, equity in reader.equity(4)] == [0, 2000, 4000, 5999]
        assert reader.equity(4, since=NOW + 30 * DAY_MS) == []


async def test_no_query_of_the_dashboard_scans_or_sorts_a_table(journal):
    record_one_of_each(journal)
    await journal.commit()
    with JournalReader(journal.path) as reader:
        queries = []
        reader._db.set_trace_callback(queries.append)
        for records in (reader.trades(last=5), reader.trades(runner=RUNNER, last=5), reader.events(last=5)):
            next(records)
        next(reader.bars(BTC, "1m")), next(reader.fills()), reader.equity(5), reader.profit()
        reader._db.set_trace_callback(None)
        steps = [row[3] for query in queries for row in reader._db.execute(f"EXPLAIN QUERY PLAN {query}")]
    assert len(queries) == 7
    assert {step for step in steps if "SCAN" in step or "TEMP" in step} <= {
        "SCAN step",
        "SCAN span",
        "SCAN CONSTANT ROW",
    }


async def test_a_cancelled_commit_loses_nothing(journal):
    await journal.commit()
    for number in range(600):
        journal.fill(RUNNER, a_fill(str(number)), "entry")
    async with running(journal.commit()):
        await asyncio.sleep(0)
    assert await journal.commit()
    assert await journal.read(lambda reader: len([*reader.fills()])) == 600


FULL_DISK = """
import asyncio, resource, sys
from pathlib import Path
from ports.journal import Journal
from ports.records import Event, Trade

class Alerts:
    def send(self, alert):
        print(alert.message)

async def main():
    journal = Journal(Path(sys.argv[1]), "1m", Alerts())
    assert await journal.commit()
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, unlimited[1]))
    journal.trade("r", "1", Trade("p1", "long", 1, 1, 2, 1, 1, None, None, "stop", 0, 0, 0, 0, 0))
    for number in range(25_000):
        journal.event("r", Event("note", number))
    assert [await journal.commit(), await journal.commit()] == [False, False]
    assert journal.fault and journal.backlog == 20_001
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert await journal.commit() and not journal.fault
    assert len(await journal.last_trades(5)) == 1

asyncio.run(main())
"""


def test_a_full_disk_is_one_alert_and_bounded_memory_and_the_backlog_is_written_later(tmp_path):
    command = [sys.executable, "-c", FULL_DISK, tmp_path / "journal.sqlite"]
    failed, recovered = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert "cannot be written" in failed
    assert "5000 events" in recovered


async def test_the_history_of_hundreds_of_symbols_arrives_at_once_and_none_is_lost(journal):
    history = [ClosedBar(Bar(NOW + MINUTE_MS * minute, 1.0, 2.0, 0.5, 1.5, 3.0)) for minute in range(999)]
    for number in range(210):
        for closed in history:
            journal.bar(f"COIN{number}", closed, warmup=True)
    assert await journal.commit()
    with JournalReader(journal.path) as reader:
        for symbol in ("COIN0", "COIN209"):
            assert [*reader.bars(symbol, "1m")] == [RecordedBar(closed, warmup=True) for closed in history]


async def test_a_damaged_journal_is_set_aside_and_a_new_one_begins(journal, alerts, tmp_path):
    journal.path.write_bytes(b"not a database" * 100)
    with pytest.raises(JournalError, match="cannot be read"), JournalReader(journal.path):
        pass
    record_one_of_each(journal)
    assert [await journal.commit(), await journal.commit()] == [False, True]
    assert_one_of_each(journal.path)
    (aside,) = tmp_path.glob("*.damaged-*")
    assert aside.read_bytes() == b"not a database" * 100
    assert [str(aside) in alert.message for alert in alerts.recent] == [True]


async def test_a_journal_from_a_later_release_is_left_alone(journal):
    with closing(sqlite3.connect(journal.path)) as db:
        db.execute("PRAGMA user_version = 99")
    record_one_of_each(journal)
    assert not await journal.commit()
    assert "format 99" in journal.fault
    with pytest.raises(JournalError, match="Upgrade livebot"), JournalReader(journal.path):
        pass


async def test_secrets_are_masked_in_text_and_numbers_are_left_alone(tmp_path, alerts):
    secret = str(NOW)[:8]
    journal = Journal(tmp_path / "journal.sqlite", "1m", alerts, mask=lambda text: text.replace(secret, "*"))
    journal.event(RUNNER, Event("note", NOW, {secret: [f"key {secret}"]}))
    journal.trade(RUNNER, "1", a_trade(exit_reason=secret))
    journal.cycle(CycleRecord(1, NOW, "done", "m", reply=secret, user_prompt=secret))
    await journal.close()
    with JournalReader(journal.path) as reader:
        assert [entry.event for entry in reader.events()] == [Event("note", NOW, {"*": ["key *"]})]
        assert [entry.trade for entry in reader.trades()] == [a_trade(exit_reason="*")]
        assert reader.cycle(1) == CycleRecord(1, NOW, "done", "m", reply="*", user_prompt="*")


async def test_a_disk_that_comes_and_goes_alerts_once_and_again_if_it_stays_away(tmp_path, alerts, monkeypatch):
    folder = tmp_path / "state"
    journal = Journal(folder / "journal.sqlite", "1m", alerts)
    for _ in range(3):
        assert not await journal.commit()
        folder.mkdir()
        assert await journal.commit()
        await journal._in_thread(journal._disconnect)
        shutil.rmtree(folder)
    assert not await journal.commit()
    assert len(alerts.recent) == 1
    monkeypatch.setattr(journal, "_quiet_until", 0.0)
    await journal.commit()
    await journal.close()
    assert len(alerts.recent) == 2


async def test_a_journal_deleted_under_its_writer_is_a_fault_and_begins_anew(journal, alerts):
    await journal.commit()
    for file in journal.path.parent.glob(f"{journal.path.name}*"):
        file.unlink()
    journal.trade("runner", "key", a_trade())
    assert not await journal.commit()
    assert [alert.kind for alert in alerts.recent] == ["journal_failed"]
    assert len(await journal.last_trades(5)) == 1


async def test_a_disk_that_does_not_answer_is_a_fault_while_it_lasts(journal, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr("ports.journal.writer._OVERDUE_SECONDS", 0.001)
    monkeypatch.setattr(journal, "_write", lambda _: answers.wait(60))
    committing = asyncio.create_task(journal.commit())
    await until(lambda: journal.fault)
    answers.set()
    assert (await committing, journal.fault) == (True, None)
