import pytest

from livebot.daemon.assembly import open_journal
from livebot.data.timerange import ALL_TIME, TimeRange
from livebot.errors import UserError
from livebot.research.compare.recording import history_span, read_record
from livebot.strategy.calls import StrategyInfo
from ports.decisions import CycleRecord, DecisionRecord
from ports.journal import JournalReader
from ports.market import Bar, ClosedBar
from ports.records import Event
from tests.ops.test_journal import PAYMENT, RUNNER
from tests.support.exchange import running, until
from tests.support.fleet import BTC, ETH, NOW, a_fill, a_trade, write_config

STEP = 60_000


@pytest.fixture
async def journal(tmp_path, alerts):
    """As a bot with no `journal` section has it."""
    journal = open_journal(write_config(tmp_path, timeframe="1m"), alerts)
    yield journal
    await journal.close()


def record_bars(journal, symbol, minutes):
    for minute in minutes:
        journal.bar(symbol, ClosedBar(Bar(NOW + minute * STEP, 1.0, 2.0, 0.5, 1.5, 3.0)), warmup=False)


def read(journal, query):
    with JournalReader(journal.path) as reader:
        return query(reader)


async def run_until(journal, holds):
    assert await journal.commit()
    async with running(journal.run()):
        await until(lambda: read(journal, holds))


async def test_old_bars_events_and_idle_cycles_go_by_default_and_money_stays(journal):
    record_bars(journal, BTC, range(26_000))
    record_bars(journal, ETH, range(10))  # since taken out of the config
    kept_from = NOW + 6_000 * STEP
    journal.fill(RUNNER, a_fill(), "entry")
    journal.trade(RUNNER, "p1/1", a_trade())
    journal.funding(PAYMENT)
    journal.equity(NOW, 1.0, 2.0)
    for time in (kept_from - 1, kept_from):
        journal.event(RUNNER, Event("note", time))
    for number, result in enumerate(["noted", "filled", "rejected", "noted"], 1):
        journal.cycle(CycleRecord(number, NOW, "done", "m", decisions=[DecisionRecord(BTC, "open_long", result)]))

    await run_until(journal, lambda reader: len(reader.cycles(9)) < 4)

    with JournalReader(journal.path) as reader:
        times = [each.closed.bar.time for each in reader.bars(BTC, "1m")]
        assert (len(times), times[0], reader.kept_from()) == (20_000, kept_from, kept_from)
        assert [*reader.bars(ETH, "1m")] == []
        assert [entry.event.time for entry in reader.events()] == [kept_from]
        assert [cycle.number for cycle in reader.cycles(9)] == [4, 2]
        assert [len([*kept]) for kept in (reader.fills(), reader.trades(), reader.funding(), reader.equity(9))] == [
            1
        ] * 4


async def test_a_replay_of_pruned_bars_starts_once_the_strategy_has_its_history_again(journal):
    def replay(span=ALL_TIME, **declared):
        record = read_record(journal.path, [BTC], "1m", span, history_span(StrategyInfo("s", "1", **declared), "1m"))
        return record.cut_at, record.data[BTC].warmup

    record_bars(journal, BTC, range(20_100))
    await journal.commit()
    assert replay() == (None, 0)

    await run_until(journal, JournalReader.kept_from)

    assert replay() == (NOW + 1_101 * STEP, 1_001)
    assert replay(required_timeframes={"1h": 49}) == (NOW + 3_100 * STEP, 3_000)
    assert replay(TimeRange(NOW + 5_100 * STEP)) == (None, 5_000)
    with pytest.raises(UserError, match=r"raise journal\.keep_bars"):
        replay(required_timeframes={"1d": 200})
