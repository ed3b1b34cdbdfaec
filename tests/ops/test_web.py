import asyncio
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from livebot.errors import UserError
from livebot.redaction import conceal
from livebot.totals import totals, totals_by
from livebot.web.dashboard import read_token, server
from livebot.web.dashboard.server import WebServer
from livebot.web.status_cache import StatusCache
from ports.decisions import CycleRecord
from ports.durations import DAY_MS
from ports.records import Alert, Event
from tests.support.exchange import running, until
from tests.support.fleet import BTC, ETH, NOW, Fleet, a_runner, a_trade, backend_of, write_config

TOKEN = "planted-dashboard-token"
OWNER = {"Authorization": f"Bearer {TOKEN}"}
GUARDED = [
    *(("GET", path) for path in ("/metrics", "/api/overview", "/api/runner", "/api/history", "/api/cycles/1")),
    *(("GET", f"/api/{path}") for path in ("chart", "results", "log/trades", "log/alerts")),
    *(("POST", path) for path in ("/api/command", "/api/consequences")),
]


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
async def http(tmp_path, fleet, journal, alerts):
    config = write_config(tmp_path, dashboard={"port": 0, "origins": ["https://Bot.example.com:443/"]})
    web = WebServer(
        config,
        TOKEN,
        backend_of(fleet, journal, alerts, budget=lambda: {"weight": 0.25}),
    )
    await journal.commit()
    async with running(web.run()):
        await web.listening.wait()
        assert web.url.startswith("http://127.0.0.1:")
        async with aiohttp.ClientSession(web.url) as session:

            async def http(method, path, headers=OWNER, **options):
                async with session.request(method, path, headers=headers, **options) as response:
                    await response.read()
                    return response

            http.url = web.url
            yield http


@pytest.mark.parametrize("value", ["", "short", "sixteen-or-more-but-not-äscii"])
def test_the_token_has_no_default_and_must_be_strong(monkeypatch, value):
    monkeypatch.setenv("LIVEBOT_DASHBOARD_TOKEN", value)
    with pytest.raises(UserError, match="LIVEBOT_DASHBOARD_TOKEN"):
        read_token()


async def test_nothing_is_shown_or_done_without_the_token(http, fleet):
    for headers in (
        {},
        {"Authorization": "Bearer "},
        {"Authorization": f"Bearer {TOKEN}é"},
        {"Cookie": f"token={TOKEN}"},
    ):
        for method, path in GUARDED:
            assert (
                await http(method, f"{path}?token={TOKEN}", headers, json={"action": "flatten", "symbol": None})
            ).status == 401
    assert fleet.commands == []


async def test_other_origins_and_host_names_are_refused_even_with_the_token(http, fleet):
    rebound = {"Host": "other.example", "Origin": "http://other.example"}
    for headers in ({"Origin": "https://other.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, rebound):
        assert (
            await http("POST", "/api/command", OWNER | headers, json={"action": "flatten", "symbol": None})
        ).status == 403
    assert fleet.commands == []

    proxied = {"Host": "bot.example.com", "Origin": "https://bot.example.com"}
    for headers in ({"Origin": http.url}, {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, proxied):
        assert (
            await http("POST", "/api/command", OWNER | headers, json={"action": "pause", "symbol": ETH})
        ).status == 200
    assert (await http("GET", "/metrics", OWNER | {"Host": "livebot-dip.default.svc"})).status == 200


async def test_the_page_may_load_nothing_from_elsewhere_and_cannot_be_framed(http):
    policy = (await http("GET", "/", {})).headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "frame-ancestors 'none'" in policy


async def test_a_malformed_request_does_nothing(http, fleet):
    for body in (
        b"",
        b"{}",
        b'{"action": "flatten"}',
        b'{"action": "flatten", "sybmol": "BTCUSDT"}',
        b'{"symbol": 1}',
        b"\xff",
    ):
        assert (await http("POST", "/api/command", data=body)).status == 400
    assert (await http("POST", "/api/command", json={"action": "flatten", "symbol": ""})).status == 400
    assert (await http("POST", "/api/command", json={"action": "flatten", "symbol": "SOL/USDT:USDT"})).status == 409
    assert (await http("GET", "/api/command")).status == 405
    assert (await http("GET", "/api/runner?name=nobody")).status == 404
    assert (await http("GET", "/api/history?days=-1")).status == 400
    assert (await http("GET", "/api/cycles/7")).status == 404
    assert fleet.commands == []


async def test_healthz_follows_progress_and_faults_and_tells_strangers_no_more(http, fleet, journal):
    async def health(headers=OWNER):
        response = await http("GET", "/healthz", headers)
        return response.status, await response.json()

    assert await health({}) == (200, {"healthy": True})
    fleet.age = 200
    assert await health({}) == (503, {"healthy": False})
    fleet.state.ready, fleet.state.faults, journal.fault = False, ["no bars"], "disk full"
    assert len((await health())[1]["faults"]) == 4


async def test_prometheus_can_read_the_metrics(http, fleet):
    odd = 'Q"\\/USDT:USDT'
    fleet.runners = [a_runner(BTC, 0.5, uncovered=0.2), a_runner(odd, feed_age=None)]
    for seconds in (0.001, 0.004, 99):
        fleet.latency_observers[0]("fill_to_stop", seconds)

    families = text_string_to_metric_families(await (await http("GET", "/metrics")).text())
    samples = {(s.name.removeprefix("livebot_"), *s.labels.values()): s.value for f in families for s in f.samples}

    assert samples["uncovered_quantity", f"{BTC}/long"] == 0.2
    assert samples["uncovered_quantity", f"{odd}/long"] == 0
    assert samples["uncovered_usd",] == 20
    assert samples["feed_age_seconds", f"{BTC}/long"] == 12
    assert samples["rate_budget_used_ratio", "weight"] == 0.25
    assert [samples["fill_to_stop_seconds_bucket", le] for le in ("0.0005", "0.001", "15.0", "+Inf")] == [0, 1, 2, 3]
    assert (samples["fill_to_stop_seconds_count",], samples["healthy",]) == (3, 1)


async def test_no_reply_holds_a_secret(http, fleet, journal):
    conceal("planted-api-key")
    leak = "refused: planted-api-key"
    fleet.runners = [a_runner(BTC, blocked=leak, feed_fault=leak, halt=leak)]
    fleet.state.faults = [leak]
    journal.event(f"{BTC}/long", Event("order_rejected", NOW, {"reason": leak}))
    await journal.commit()
    for path in ("/healthz", "/api/overview", f"/api/runner?name={BTC}/long", "/api/log/events"):
        text = await (await http("GET", path)).text()
        assert "refused" in text
        assert "planted" not in text


async def test_looking_at_a_thousand_runners_waits_for_trading_and_yields_to_it():
    fleet = Fleet(*(a_runner(f"C{number}/USDT:USDT", 1.0) for number in range(1000)))
    fleet.busy = True
    looking = asyncio.create_task(StatusCache(fleet).runners())
    await asyncio.sleep(0)
    assert fleet.looked_at == 0

    fleet.busy = False
    while not looking.done():
        before = fleet.looked_at
        await asyncio.sleep(0)
        assert fleet.looked_at - before <= 25
    assert len(looking.result()) == 1000


async def test_a_taken_port_is_one_alert_and_is_tried_again(tmp_path, fleet, journal, alerts, monkeypatch):
    monkeypatch.setattr(server, "_RETRY_SECONDS", 0.001)
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        config = write_config(tmp_path, dashboard={"port": squatter.getsockname()[1]})
        web = WebServer(config, TOKEN, backend_of(fleet, journal, alerts, dict))
        async with running(web.run()):
            await until(lambda: alerts.recent)
            squatter.close()
            await until(web.listening.is_set)
    assert [alert.kind for alert in alerts.recent] == ["dashboard_failed"]


async def fetch(http, path, **query):
    return await (await http("GET", f"/api/{path}", params=query)).json()


@pytest.mark.parametrize("log", ["trades", "events", "alerts", "cycles"])
async def test_paging_gives_each_record_once_even_those_of_one_moment(http, journal, alerts, log):
    def record(number, time):
        journal.trade("r", str(number), a_trade(time=time, position_id=str(number)))
        journal.event("r", Event(str(number), time))
        alerts.send(Alert("test", str(number), time))
        journal.cycle(CycleRecord(number, time, "done", "m"))

    for number in range(130):
        record(number, NOW + number // 70 * DAY_MS)
    await journal.commit()
    pages = [await fetch(http, f"log/{log}")]
    record(999, NOW + 2 * DAY_MS)
    await journal.commit()
    while pages[-1]["older"]:
        pages.append(await fetch(http, f"log/{log}", **pages[-1]["older"]))

    assert [len(page["rows"]) for page in pages] == [50, 50, 30]
    assert len({str(row) for page in pages for row in page["rows"]}) == 130
    assert len((await fetch(http, f"log/{log}", since=NOW + DAY_MS + 1))["rows"]) == 1
    assert (await fetch(http, f"log/{log}", until=NOW))["rows"] == []


async def test_results_are_the_backtests_totals_and_follow_new_trades(http, journal):
    trades = [a_trade(5.0), a_trade(-2.0, NOW + DAY_MS, symbol=ETH, exit_reason="stop_loss"), a_trade(1.0, NOW + 1)]
    for count, trade in enumerate(trades, 1):
        journal.trade("r", str(count), trade)
        await journal.commit()
        found = await fetch(http, "results")
        assert found["total"] == totals(trades[:count])
    for grouping in ("day", "symbol", "exit_reason"):
        assert dict(found[grouping]) == totals_by(grouping, trades)
    assert (await fetch(http, "results", since=NOW + DAY_MS // 2))["total"]["net_profit"] == -2


async def test_alerts_are_still_shown_when_the_journal_is_gone(http, journal, alerts):
    alerts.send(Alert("journal_failed", "The disk is gone.", NOW))
    journal.path.unlink()
    assert (await http("GET", "/api/log/trades")).status == 503
    assert [row["kind"] for row in (await fetch(http, "log/alerts"))["rows"]] == ["journal_failed"]
