import asyncio
import json
import re

import pytest

from livebot.cli.main import main
from livebot.simulator import Simulator
from tests.support.receivers import URL_TOKEN, Receivers


@pytest.fixture
async def check(tmp_path, monkeypatch, capsys):
    sim = Simulator("binanceusdm", symbols={"BTCUSDT": 60_000})
    monkeypatch.setattr("livebot.logs.configure_logging", lambda **_: None)
    for name, value in sim.secrets.items():
        monkeypatch.setenv(name, value)

    def status_of(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["check", str(tmp_path / "bot.json"), *arguments])
        return ending.value.code

    async def run(*options, **changes):
        config = {
            "name": "x",
            "mode": "live",
            "exchange": {"id": "binanceusdm", "base_url": url},
            "symbols": ["BTCUSDT"],
            "timeframe": "1m",
            "strategy": {"builtin": "trend_follower"},
            "risk": {"max_position_usd": 1000},
        }
        (tmp_path / "bot.json").write_text(json.dumps(config | changes))
        return await asyncio.to_thread(status_of, *options), "".join(capsys.readouterr())

    async with sim.serve() as url:
        run.sim, run.url = sim, url
        yield run


async def test_it_reads_the_account_and_changes_nothing(check, tmp_path):
    status, said = await check("--online", leverage=3)
    assert status == 0
    assert "is free, of 10,000.00 in margin" in said and "to 3x" in said
    assert {request.operation.partition("_")[0] for request in check.sim.requests} == {"read"}
    assert [file.name for file in tmp_path.iterdir()] == ["bot.json"]


async def test_small_sizes_a_one_way_account_and_too_much_leverage_are_errors(check):
    status, said = await check("--online", "--param", "size_usd=2", directions=["long", "short"], leverage=200)
    assert status == 2
    for problem in ("the strategy asked for 2.00", "need an account in hedge mode", "leverage: BTC/USDT:USDT allows"):
        assert problem in said


async def test_a_test_alert_reaches_every_channel_once(check, monkeypatch):
    async with Receivers() as receivers:
        for name, value in receivers.environment.items():
            monkeypatch.setenv(name, value)
        status, said = await check("--test-alert", alerts=receivers.config)
    assert status == 0 and URL_TOKEN not in said
    for channel in ("webhook", "telegram", "discord", "slack"):
        assert f"A test alert went through {channel}" in said
        assert len(receivers.got[channel]) == 1


@pytest.mark.slow
async def test_an_unknown_symbol_a_wrong_key_and_a_deaf_webhook_are_named(check, monkeypatch):
    status, said = await check("--online", symbols=["NOPEUSDT"])
    assert status == 2 and "symbols: " in said and "NOPE" in said
    status, said = await check("--test-alert", alerts={"webhook": f"{check.url}/no-such-hook"})
    assert status == 1 and "The test alert did not get through" in said
    monkeypatch.setenv("LIVEBOT_API_KEY", "made-up-key-that-is-wrong")
    status, said = await check("--online")
    assert status == 2 and "refuses LIVEBOT_API_KEY" in said and "made-up" not in said


async def test_a_coin_too_young_for_the_warm_up_is_a_warning(check):
    assert "warmup_bars" not in (await check("--online"))[1]
    young = Simulator("binanceusdm", symbols={"BTCUSDT": 60_000}, history=5)
    async with young.serve() as url:
        status, said = await check("--online", mode="paper", exchange={"id": "binanceusdm", "base_url": url})
    assert status == 0
    assert re.search(r"BTC/USDT:USDT has \d 1m bars, and warmup_bars is \d+", said)
