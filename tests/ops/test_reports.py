import asyncio
import contextlib

import pytest

from livebot.daemon import reporting
from livebot.daemon.alerting import build_alerts
from livebot.daemon.reporting import Reporter
from livebot.errors import UserError
from ports.alerts import reports
from ports.durations import DAY_MS
from ports.records import Alert
from tests.support.exchange import running, until
from tests.support.fleet import BTC, NOW, Fleet, a_fill, a_trade, write_config


@pytest.fixture
def reporting_bot(tmp_path, receivers, journal, monkeypatch):
    monkeypatch.setattr(reporting, "LOOK_SECONDS", 0.01)
    monkeypatch.setattr(reports, "PAUSE_SECONDS", 0.01)

    @contextlib.asynccontextmanager
    async def start(*wanted):
        alerts, fleet, looks = build_alerts(write_config(tmp_path, alerts=receivers.config)), Fleet(), []
        reporter = Reporter(["daily", *wanted], journal, alerts, lambda: looks.append(1) or fleet.summary())
        async with running(alerts.run()), running(reporter.run()):
            await until(lambda: looks)
            yield fleet

    return start


def told(receivers):
    return [line for message in receivers.got["telegram"] for line in message["text"].splitlines()[1:]]


async def test_fills_and_trades_are_told_once_and_only_to_chats(reporting_bot, journal, receivers):
    journal.fill("r", a_fill("from before the start"), "stop")
    async with reporting_bot("fills", "trades"):
        for _ in range(2):
            journal.fill("r", a_fill(), "entry")
            await journal.commit()
        journal.trade("r", "1", a_trade())
        await journal.commit()
        await until(lambda: len(told(receivers)) == 2 and receivers.got["discord"] and receivers.got["slack"])
    assert told(receivers) == [
        f"Bought 0.01 {BTC} at 60000.1 (entry)",
        f"Closed {BTC} long: +5.00 net, 100 to 101 (take_profit)",
    ]
    assert receivers.got["webhook"] == []


async def test_a_day_is_summed_up_after_midnight(reporting_bot, journal, receivers):
    async with reporting_bot() as fleet:
        for key, time in enumerate((NOW - DAY_MS, NOW, NOW + 1)):
            journal.trade("r", str(key), a_trade(time=time))
        await journal.commit()
        fleet.state.time += DAY_MS
        await until(lambda: told(receivers))
    assert told(receivers) == ["2026-01-01 UTC: +10.00 net on 2 closed, fees 1.00, funding -1.00. Equity 10,000.25"]


async def test_a_flood_of_reports_is_one_message_and_waits_for_an_alert(tmp_path, receivers):
    alerts = build_alerts(write_config(tmp_path, alerts=receivers.config))
    for number in range(5000):
        alerts.report(f"fill {number}")
    alerts.send(Alert("uncovered", "No stop.", NOW))
    async with running(alerts.run()):
        await until(lambda: len(receivers.got["telegram"]) == 2)
    first, second = (message["text"] for message in receivers.got["telegram"])
    assert ("No stop." in first, "And 4988 more" in second) == (True, True)


async def test_a_report_that_hangs_holds_up_no_alert(tmp_path, receivers):
    alerts = build_alerts(write_config(tmp_path, alerts=receivers.config))
    receivers.hung.add("telegram")
    alerts.report("a fill")
    async with running(alerts.run()):
        await until(lambda: receivers.calls["telegram"])
        await asyncio.sleep(0)
        receivers.hung.clear()
        alerts.send(Alert("uncovered", "No stop.", NOW))
        await until(lambda: receivers.got["telegram"])
    assert "No stop." in receivers.got["telegram"][0]["text"]


async def test_telegram_posts_to_the_topic_of_a_listed_chat(tmp_path, receivers):
    telegram = receivers.config["telegram"] | {"chat_ids": [7, -100], "topics": {"-100": 42}}
    await build_alerts(write_config(tmp_path, alerts={"telegram": telegram})).try_channels()
    assert {sent["chat_id"]: sent.get("message_thread_id") for sent in receivers.got["telegram"]} == {7: None, -100: 42}
    with pytest.raises(UserError, match="not in chat_ids"):
        write_config(tmp_path, alerts={"telegram": telegram | {"chat_ids": [7]}})
