import asyncio
import json

import polars as pl
import pytest

from livebot.cli.commands.download import download as download_command
from livebot.config import load_config
from livebot.data.candles import read_candles
from livebot.data.download import Download, series_needed
from livebot.data.load import load_data, load_for
from livebot.data.timerange import TimeRange, show_time
from livebot.errors import UserError
from livebot.simulator import Simulator, loop_clock
from livebot.strategy.calls import StrategyInfo
from ports.exchange import SUPPORTED
from ports.execution import ReadFailed
from ports.terms import BASE_FEES, MarginTier
from tests.support.exchange import ETH, open_on
from tests.support.process import bot_on
from tests.support.virtual_time import in_virtual_time

PLAIN = StrategyInfo("plain", "1")
MINUTE, DAY = 60_000, 86_400_000


def simulator(venue="binanceusdm", history=4000, **settings):
    return Simulator(venue, ["ETHUSDT"], history=history, wall=loop_clock(1_798_848_020.0), **settings)


async def download(sim, folder, start=0, info=PLAIN, timeframe="1m", progress=lambda done, total: None):
    async with open_on(sim) as exchange:
        job = Download(exchange.data, folder, sim.venue, TimeRange(start), exchange.now())
        return await job.run(list(series_needed([ETH], timeframe, info)), progress)


def since_yesterday(sim):
    """On a real clock, the default 90 days would wait for the rate limit."""
    return show_time(sim.market().tape.start - DAY)[:10] + "-"


async def venue_bars(sim):
    async with open_on(sim) as exchange:
        return await exchange.data.candles(ETH, "1m", 0, exchange.now())


@pytest.mark.not_on("hyperliquid", because="it publishes no open interest")
@pytest.mark.parametrize("venue", SUPPORTED)
@in_virtual_time
async def test_a_download_has_all_that_the_strategy_declares(tmp_path, venue):
    sim = simulator(venue, timeframe="5m")
    info = StrategyInfo("s", "1", required_timeframes={"4h": 10}, required_series={"5m": ("oi", "lsr", "volume_24h")})
    start = sim.market().tape.start - 2 * DAY

    await download(sim, tmp_path, start, info, "5m")

    data = load_data(tmp_path, [ETH], "5m", timerange=TimeRange(start), info=info)[ETH]
    assert (data.warmup, len(data.bars), data.notes) == (999, 999 + 2 * 288, ())
    assert data.aux["5m"]["oi"].value[-1] == pytest.approx(
        sim.market().open_interest(sim.market().tape.start), rel=0.01
    )


@pytest.mark.not_on("hyperliquid", because="a hole is a bar without trades")
@pytest.mark.parametrize("venue", SUPPORTED)
@in_virtual_time
async def test_a_later_run_adds_only_what_is_missing(tmp_path, venue):
    sim = simulator(venue)
    now = sim.market().tape.start
    sim.hide_bars(now - 100 * MINUTE, now - 91 * MINUTE)
    first, _ = await download(sim, tmp_path, now - 60 * MINUTE)
    sim.market().tape.holes.clear()
    for _ in range(5):
        await asyncio.sleep(60)
        sim.close_bar()

    second, _ = await download(sim, tmp_path)

    assert "10 missing" in first.notes[0]
    assert (first.total, second.total, second.notes) == (1490, 4005, [])
    assert list(read_candles(tmp_path / "ETHUSDT-1m.parquet")) == await venue_bars(sim)


@in_virtual_time
async def test_a_broken_download_keeps_what_arrived_and_resumes(tmp_path):
    sim = simulator()

    def break_down(done, total):
        sim.faults.outage()

    async with open_on(sim) as exchange:
        job = Download(exchange.data, tmp_path, sim.venue, TimeRange(), exchange.now())
        with pytest.raises(ReadFailed):
            await job.run(list(series_needed([ETH], "1m", PLAIN))[:1], break_down)
    kept = len(read_candles(tmp_path / "ETHUSDT-1m.parquet"))
    sim.faults.lift()
    candles, _ = await download(sim, tmp_path)

    assert 0 < kept < 4000
    assert (candles.added, candles.total) == (4000 - kept, 4000)


@pytest.mark.not_on("hyperliquid", because="it keeps only 5,000 bars")
@pytest.mark.slow
@pytest.mark.parametrize("venue", SUPPORTED)
@in_virtual_time
async def test_a_long_download_stays_within_the_rate_limits(tmp_path, venue):
    sim = simulator(venue, history=700_000)

    candles, _ = await download(sim, tmp_path, sim.market().tape.start - 690_000 * MINUTE)

    assert candles.total == 691_440
    assert (sim.throttle.refusals, sim.throttle.bans) == (0, 0)


@in_virtual_time
async def test_a_file_that_is_not_its_own_is_left_alone(tmp_path):
    path = tmp_path / "ETHUSDT-1m.parquet"
    await download(simulator("bybit", 10), tmp_path)
    (tmp_path / "ETHUSDT-funding.parquet").unlink()
    pl.read_parquet(path).write_parquet(tmp_path / "plain")
    foreign = {"holds data of bybit": path.read_bytes(), "not written by": (tmp_path / "plain").read_bytes()}

    for message, content in (foreign | {"cannot be read": b"PAR1"}).items():
        path.write_bytes(content)
        with pytest.raises(UserError, match=message):
            await download(simulator(history=10), tmp_path)
        assert path.read_bytes() == content


@pytest.mark.slow
@pytest.mark.parametrize("venue", SUPPORTED)
async def test_the_command_fills_a_folder_that_backtest_reads(tmp_path, venue):
    sim = Simulator(venue, ["ETHUSDT", "BTCUSDT"], history=3000)
    async with bot_on(sim, tmp_path, strategy={"builtin": "dip_ladder"}) as bot:
        fetched = await bot.cli("download", "--timerange", since_yesterday(sim))
        tested = await bot.cli("backtest", "--data", tmp_path / "data" / venue, "--json")
        bot.configure(symbols=["NOPEUSDT"])
        refused = await bot.cli("download")

    assert (fetched.status, tested.status, refused.status) == (0, 0, 2), fetched.stderr + tested.stderr
    assert "BTCUSDT-funding.parquet" in fetched.stdout
    assert "trades" in json.loads(tested.stdout)
    assert "symbols: " in refused.stderr


@pytest.mark.slow
async def test_open_interest_comes_from_a_simulator_that_has_run_ahead_of_the_clock(tmp_path):
    sim = Simulator("binanceusdm", ["ETHUSDT"], timeframe="1h", history=1000, head_start=86_400)
    strategy = {"builtin": "oi_short_ladder"}
    async with bot_on(sim, tmp_path, timeframe="1h", directions=["short"], strategy=strategy) as bot:
        await bot.cli("download")
    (file,) = tmp_path.glob("data/*/*-oi.parquet")
    assert pl.read_parquet(file).height > 29 * 24


@pytest.mark.parametrize(
    ("venue", "key", "note"),
    [
        ("bybit", None, None),
        ("binanceusdm", "right", None),
        ("binanceusdm", None, "only to a key"),
        ("binanceusdm", "wrong", "could not be read"),
    ],
)
async def test_the_command_saves_the_markets_terms_and_finer_bars(tmp_path, monkeypatch, capfd, venue, key, note):
    sim = Simulator(venue, ["ETHUSDT"], history=600)
    if key:
        monkeypatch.setenv("LIVEBOT_API_KEY", sim.api_key)
        monkeypatch.setenv("LIVEBOT_API_SECRET", sim.api_secret if key == "right" else "not-the-right-secret")
    async with sim.serve() as url:
        config = {"name": "a", "exchange": {"id": venue, "base_url": url}, "symbols": [ETH], "timeframe": "5m"}
        (tmp_path / "bot.json").write_text(json.dumps(config | {"strategy": {"builtin": "dip_ladder"}}))
        await asyncio.to_thread(download_command, tmp_path / "bot.json", timerange=since_yesterday(sim), detail="1m")
    data = load_for(load_config(tmp_path / "bot.json"), tmp_path / "data" / venue, detail="1m")[ETH]

    listed, err = sim.market().instrument, capfd.readouterr().err
    assert (data.terms.rules.tick, data.terms.rules.step) == (listed.tick, listed.step)
    assert data.terms.fees == BASE_FEES[venue]
    assert len(data.detail) >= 5 * (len(data.bars) - 1)
    if note:
        assert not data.terms.tiers and note in err and "taken as 0.5%" in err
    else:
        assert "tiers" not in err
        assert data.terms.tiers == tuple(
            MarginTier(each.cap, each.leverage, float(each.maintenance_rate)) for each in listed.brackets
        )
