"""The shipped alert rules and Grafana queries, on a real Prometheus that scrapes a real bot."""

import asyncio
import contextlib
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import aiohttp
import pytest
import yaml

from livebot.simulator import Simulator
from tests.support.process import bot_on

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")]

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus-rules.yaml"
TOKEN = "planted-dashboard-token"


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.asynccontextmanager
async def prometheus_scraping(target, folder):
    """Gives a function that waits until a query has a result."""
    job = {"job_name": "livebot", "authorization": {"credentials": TOKEN}, "static_configs": [{"targets": [target]}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = folder / "prometheus.yml"
    config.write_text(yaml.dump({"global": pace, "rule_files": [str(RULES)], "scrape_configs": [job]}))
    promtool("check", "config", config)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address={address}"
    server = await asyncio.create_subprocess_exec("prometheus", *options, "--log.level=warn")

    async def until_found(query):
        for _ in range(300):
            with contextlib.suppress(aiohttp.ClientError):
                reply = await (await http.get("/api/v1/query", params={"query": query})).json()
                assert reply["status"] == "success", reply
                if reply["data"]["result"]:
                    return reply["data"]["result"]
            await asyncio.sleep(0.2)
        pytest.fail(f"{query} has no result")

    try:
        async with aiohttp.ClientSession(f"http://{address}") as http:
            until_found.url = f"http://{address}"
            yield until_found
    finally:
        server.kill()
        await server.wait()


def test_a_fill_that_is_covered_at_once_does_not_fire_and_a_bare_position_does(tmp_path):
    def firing(minutes, alerts):
        return {"eval_time": f"{minutes}m", "alertname": "LivebotPositionWithoutStop", "exp_alerts": alerts}

    labels = {"instance": "a", "runner": "r", "severity": "critical"}
    alert = {"exp_labels": labels, "exp_annotations": {"summary": "r at a holds 2 without a stop."}}
    series = {"series": 'livebot_uncovered_quantity{instance="a",runner="r"}', "values": "0 2 0 2 2"}
    case = {"interval": "1m", "input_series": [series], "alert_rule_test": [firing(1, []), firing(4, [alert])]}
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "test.yml")


async def test_the_rules_and_panels_work_on_what_a_bot_exports(tmp_path):
    sim = Simulator(symbols={"SOLUSDT": 150}, head_start=3600)
    queries = [rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
    panels = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
    drawn = [target["expr"].replace("$instance", ".*") for panel in panels for target in panel["targets"]]
    settings = {"dashboard": {"port": 0}, "secrets": {"LIVEBOT_DASHBOARD_TOKEN": TOKEN}}
    async with bot_on(sim, tmp_path, **settings) as bot:
        bot.configure(alerts={"webhook": f"{bot.url}/no-such-hook"})
        await bot.start()
        await bot.do("open_long", 300)
        target = bot.child.logged("dashboard_listening")[0]["url"].removeprefix("http://")
        async with prometheus_scraping(target, tmp_path) as until_found:
            await until_found('ALERTS{alertname="LivebotPositionWithoutStop", runner="SOL/USDT:USDT/long"}')
            for query in [*drawn, *set(re.findall(r"livebot_\w+", " ".join(queries)))]:
                await until_found(query)
            alerts = await asyncio.to_thread(promtool, "query", "instant", until_found.url, "ALERTS")
            assert "LivebotPositionWithoutStop" in alerts
            assert "LivebotDown" not in alerts

            sim.faults.outage()
            await until_found('ALERTS{alertname="LivebotExchangeUnreadable"}')
            bot.kill()
            await until_found('ALERTS{alertname="LivebotDown"}')
