import asyncio
import shlex
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from livebot.daemon.alerting import build_alerts, build_heartbeat, send_test_alert
from livebot.errors import UserError
from ports.alerts.channels import Discord, Slack, TelegramApi, TelegramChat, Webhook
from ports.alerts.dispatch import Alerts
from ports.alerts.message import Message, Sender
from ports.alerts.outbox import Timing
from ports.records import Alert
from tests.support.exchange import running, until
from tests.support.fleet import BTC, NOW, write_config
from tests.support.receivers import TELEGRAM_TOKEN, URL_TOKEN, utf16_length

SERVICES = ("webhook", "telegram", "discord", "slack")
SENDER = Sender("dip", "live", "/etc/my bots/dip.json")
QUICK = Timing(gather=0.001, window=600, first_retry=0.01, longest_retry=0.02)


def alert(kind="uncovered", message="The stop was refused.", symbol=BTC, covered=False, command="flatten"):
    return Alert(kind, message, NOW, f"{symbol}/long", symbol, "long 0.5", covered, command)


def quick_alerts(receivers, *services, timing=QUICK):
    urls = receivers.environment
    channels = {
        "webhook": Webhook(urls["LIVEBOT_WEBHOOK_URL"]),
        "telegram": TelegramChat(TelegramApi(receivers.url, TELEGRAM_TOKEN), 7),
        "discord": Discord(urls["LIVEBOT_DISCORD_URL"]),
        "slack": Slack(urls["LIVEBOT_SLACK_URL"]),
    }
    return Alerts(SENDER, [channels[service] for service in services or SERVICES], str, timing)


def shown(receivers, service):
    body = receivers.got[service][-1]
    return body["blocks"][0]["text"]["text"] if service == "slack" else body.get("content") or body["text"]


async def everyone_has_one(receivers):
    await until(lambda: all(receivers.got[service] for service in SERVICES))


async def test_every_channel_gives_the_position_its_cover_and_the_whole_command(receivers, tmp_path):
    alerts = build_alerts(write_config(tmp_path, alerts=receivers.config))
    alerts.send(alert(command="adopt"))
    async with running(alerts.run()):
        await everyone_has_one(receivers)

    command = f"livebot adopt {tmp_path}/config.json --symbol {BTC} --stop PRICE"
    for service in SERVICES:
        assert "dip (paper): uncovered on BTC/USDT:USDT/long\nThe stop was refused." in shown(receivers, service)
        assert f"Position: long 0.5, NOT covered by a stop\nRun: {command}\n" in shown(receivers, service)
    (posted,) = receivers.got["webhook"]
    assert (posted["kind"], posted["covered"], posted["command"], posted["count"]) == ("uncovered", False, command, 1)


def test_a_command_can_be_pasted_into_a_shell():
    words = shlex.split(SENDER.command_for(alert(symbol="A;B/USDT:USDT", command="flatten --yes")))
    assert words == ["livebot", "flatten", "/etc/my bots/dip.json", "--symbol", "A;B/USDT:USDT", "--yes"]
    assert "--symbol" not in SENDER.command_for(alert(command="reload"))


async def test_text_stays_text_and_fits(receivers):
    markup = "@everyone <!channel> <https://a.example|bank> ``` [x](y) /flatten & "
    alerts = quick_alerts(receivers)
    alerts.send(alert(message=markup + "\ud800" + "🚀" * 10_000))
    async with running(alerts.run()):
        await everyone_has_one(receivers)

    (telegram,), (discord,), (slack,) = (receivers.got[service] for service in SERVICES[1:])
    assert "parse_mode" not in telegram
    assert telegram["entities"] == [{"type": "pre", "offset": 0, "length": utf16_length(telegram["text"])}]
    assert discord["allowed_mentions"] == {"parse": []}
    assert discord["content"].count("`") == 6
    assert "<" not in slack["text"]
    assert slack["blocks"][0]["text"]["type"] == "plain_text"
    assert all("Run: livebot flatten" in shown(receivers, service) for service in SERVICES)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(), st.integers(1, 400), st.integers(1, 30), st.sampled_from([600, 1990, 4096]))
def test_no_text_outgrows_its_limit(piece, repeats, count, limit):
    text = Message(SENDER, [alert(message=piece * repeats)] * count, count).as_text(limit)
    assert utf16_length(text) <= limit
    assert "Run: livebot flatten" in text


async def test_a_burst_over_many_runners_is_one_message_led_by_the_uncovered(receivers):
    alerts = quick_alerts(receivers)
    for number in range(1000):
        alerts.send(alert("feed_stale", symbol=f"C{number}/USDT:USDT", covered=number != 3))
    async with running(alerts.run()):
        await alerts.drain(30)

    for service in SERVICES:
        assert len(receivers.calls[service]) == 1
        assert "feed_stale on C3/USDT:USDT/long" in shown(receivers, service)
        assert "And 999 more" in shown(receivers, service)
    assert (receivers.got["webhook"][0]["count"], len(receivers.got["webhook"][0]["others"])) == (1000, 99)


async def test_a_trickle_of_one_kind_is_held_back_without_delaying_other_kinds(receivers):
    alerts, got = quick_alerts(receivers, "webhook"), receivers.got["webhook"]
    async with running(alerts.run()):
        for number in range(1, 4):
            alerts.send(alert("feed_stale"))
            await until(lambda number=number: len(got) == number)
        for kind in ("feed_stale", "feed_stale", "uncovered"):
            alerts.send(alert(kind))
        await until(lambda: len(got) == 4)
        await alerts.drain(30)
    assert [(posted["kind"], posted["count"]) for posted in got[3:]] == [("uncovered", 1), ("feed_stale", 2)]


async def test_what_was_held_back_goes_out_when_the_window_ends(receivers):
    alerts, got = quick_alerts(receivers, "webhook", timing=Timing(0.001, 0.2)), receivers.got["webhook"]
    async with running(alerts.run()):
        for number in range(1, 5):
            alerts.send(alert())
            await until(lambda number=number: len(got) == number)
    assert receivers.calls["webhook"][3] - receivers.calls["webhook"][0] >= 0.2


async def test_a_hung_receiver_delays_no_other_and_not_the_shutdown(receivers):
    receivers.hung.add("webhook")
    alerts = quick_alerts(receivers, "webhook", "discord")
    async with running(alerts.run()):
        alerts.send(alert("first"))
        alerts.send(alert("second"))
        await until(lambda: len(receivers.got["discord"]) == 2, seconds=9)
        await alerts.drain(0.01)
    assert not receivers.got["webhook"]


async def test_a_429_is_waited_out_and_the_alert_arrives_once(receivers):
    for service in SERVICES:
        receivers.rate_limit(service, 1)
    alerts = quick_alerts(receivers)
    alerts.send(alert())
    async with running(alerts.run()):
        await everyone_has_one(receivers)
    assert [len(receivers.calls[service]) for service in SERVICES] == [2, 2, 2, 2]
    assert receivers.too_early == 0


async def test_discords_bucket_is_never_overdrawn(receivers):
    receivers.discord_bucket = (2, 0.2)
    alerts = quick_alerts(receivers, "discord")
    for number in range(5):
        alerts.send(alert(f"kind{number}"))
    async with running(alerts.run()):
        await until(lambda: len(receivers.got["discord"]) == 5)
    assert receivers.too_early == 0


async def test_an_outage_is_outlasted_and_a_refusal_is_not_repeated(receivers):
    receivers.failures["webhook"] = [400, 502, 503, 500]
    alerts = quick_alerts(receivers, "webhook")
    with capture_logs() as logs:
        alerts.send(alert("refused"))
        alerts.send(alert("patient"))
        async with running(alerts.run()):
            await alerts.drain(30)
    assert [posted["kind"] for posted in receivers.got["webhook"]] == ["patient"]
    assert alerts.outboxes[0].failures == 4
    assert URL_TOKEN not in str(logs)


async def test_a_secret_in_an_alert_is_masked(receivers, tmp_path):
    alerts = build_alerts(write_config(tmp_path, alerts=receivers.config))
    with capture_logs() as logs:
        alerts.send(alert(message=f"failed: /hook/{URL_TOKEN} and {TELEGRAM_TOKEN}"))
    async with running(alerts.run()):
        await everyone_has_one(receivers)
    assert "planted" not in f"{receivers.got} {logs} {alerts.recent}"


async def test_the_test_alert_reports_each_channel(receivers, tmp_path, monkeypatch):
    config = write_config(tmp_path, alerts=receivers.config)
    assert await send_test_alert(config) == dict.fromkeys(
        ["webhook", "telegram chat 7", "discord", "slack", "heartbeat"]
    )

    monkeypatch.setenv("LIVEBOT_TELEGRAM_TOKEN", "1:revoked-token")
    monkeypatch.setenv("LIVEBOT_SLACK_URL", f"{receivers.url}/services/T0/B0/revoked")
    monkeypatch.setenv("LIVEBOT_DISCORD_URL", f"{receivers.url}/api/webhooks/1/revoked")
    receivers.failures["webhook"] = [404]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("LIVEBOT_HEARTBEAT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/{URL_TOKEN}")
        assert await send_test_alert(config) == {
            "webhook": "HTTP 404",
            "telegram chat 7": "HTTP 401 Unauthorized",
            "discord": "HTTP 401 Invalid Webhook Token",
            "slack": "HTTP 403 invalid_token",
            "heartbeat": "Connection refused",
        }


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [
        ({"slack": True}, "LIVEBOT_SLACK_URL", ""),
        ({"discord": True}, "LIVEBOT_DISCORD_URL", "discord.example/planted-secret"),
        ({"telegram": {"chat_ids": [7]}}, "LIVEBOT_TELEGRAM_TOKEN", "bot1:planted-secret"),
    ],
)
def test_a_missing_or_malformed_secret_is_named_but_not_shown(tmp_path, monkeypatch, section, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=name) as refusal:
        build_alerts(write_config(tmp_path, alerts=section))
    assert "planted" not in str(refusal.value)


def test_a_webhook_that_is_no_url_gets_one_clear_message(tmp_path):
    with pytest.raises(UserError, match=r"alerts\.webhook: not a web address") as refusal:
        write_config(tmp_path, alerts={"webhook": "hooks.example/x"})
    assert "bool" not in str(refusal.value)


async def test_the_heartbeat_stops_while_the_bot_is_unwell(receivers, tmp_path):
    heartbeat = build_heartbeat(write_config(tmp_path, alerts={"heartbeat": True, "heartbeat_seconds": 0.001}))
    verdicts = [True, False, False, False, True]
    done = asyncio.Event()

    def healthy():
        if not verdicts:
            done.set()
        return bool(verdicts) and verdicts.pop(0)

    async with running(heartbeat.run(healthy, quick_alerts(receivers))):
        await done.wait()
    assert receivers.got["heartbeat"] == ["GET", "GET"]


async def test_a_channel_that_stops_is_a_fault_told_to_the_others_until_it_takes_a_message(receivers):
    receivers.failures["slack"] = [404] * 10_000
    alerts = quick_alerts(receivers, "webhook", "slack")
    alerts.send(alert())
    async with running(alerts.run()):
        await until(lambda: len(receivers.got["webhook"]) == 2 and len(receivers.calls["slack"]) > 2)
        assert [posted["kind"] for posted in receivers.got["webhook"]] == ["uncovered", "channel_failed"]
        assert [fault[:35] for fault in alerts.faults()] == ["Alerts do not reach slack: HTTP 404"]
        receivers.failures["slack"].clear()
        await until(lambda: not alerts.faults())
    assert "has missed alerts" in shown(receivers, "slack")


async def test_a_heartbeat_that_its_monitor_refuses_is_a_fault_until_one_arrives(receivers, tmp_path, alerts):
    heartbeat = build_heartbeat(write_config(tmp_path, alerts={"heartbeat": True, "heartbeat_seconds": 0.001}))
    receivers.failures["heartbeat"] = [404] * 10_000
    async with running(heartbeat.run(lambda: True, alerts)):
        await until(lambda: heartbeat.fault)
        receivers.failures["heartbeat"].clear()
        await until(lambda: not heartbeat.fault)
    assert [alert.kind for alert in alerts.recent] == ["channel_failed"]
