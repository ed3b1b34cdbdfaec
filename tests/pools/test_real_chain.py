"""Pools are read from real contracts on a local chain, by the reader and by the real commands."""

import asyncio
import json
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pytest
from aiohttp import web
from msgspec.structs import replace

from livebot import PoolPrice, PoolSwapCandles
from livebot.live.pool_feed import PoolFollower
from livebot.simulator import Simulator
from ports.chain import rpc
from ports.chain.reader import open_reader
from ports.pools import PoolRefused, PoolUnreadable
from tests.support.chain import CHAIN, KEY, Provider, errors, install, running_chain
from tests.support.process import bot_on

pytestmark = pytest.mark.slow

T = 1_700_000_040  # a whole minute


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    return install(tmp_path_factory.mktemp("npm"))


@pytest.fixture
def new_chain(tools):
    with ExitStack() as stack:
        yield lambda start=T - 30, *options: stack.enter_context(running_chain(*tools, start, *options))


@pytest.fixture
def chain(new_chain):
    chain = new_chain()
    chain.open_pool(2000)
    return chain


def source_on(chain, kind=PoolPrice, **changes):
    return kind(**{"chain": CHAIN, "pool": chain.pool, "asset": chain.coin, "timeframe": "1m", "window": 3} | changes)


async def read(url, source, first, last):
    async with open_reader(url, source) as reader:
        return [point async for page in reader.pages(range(first * 1000, last * 1000 + 1, 60_000)) for point in page]


def rounded(values):
    return [float(round(value, 6)) for value in values]


async def test_a_close_is_the_price_after_the_last_block_at_or_before_its_boundary(chain):
    shown = chain.deploy("ShortSlot0", ["address"], [chain.pool])
    for time, price in ((T + 59, 2100), (T + 60, 2200), (T + 61, 2300), (T + 241, 2400)):
        chain.trade(time, price)

    points = await read(chain.url, source_on(chain), T - 120, T + 240)
    inverse = await read(chain.url, source_on(chain, asset=chain.dollar), T, T)

    assert [point.source_time // 1000 - T for point in points] == [0, 60, 120, 180, 240]  # none before the pool
    assert rounded(point.value for point in points) == [2000, 2200, 2300, 2300, 2300]
    assert (points[0].quote, len(points[1].value.as_tuple().digits)) == (chain.dollar, 30)
    assert (inverse[0].quote, round(inverse[0].value, 15)) == (chain.coin, Decimal("0.0005"))
    assert await read(chain.url, source_on(chain, pool=shown), T, T + 240) == points


@pytest.mark.parametrize("maker", ["uniswap", "pancakeswap"])
async def test_candles_cover_every_swap_and_are_flat_without_one(new_chain, maker):
    chain = new_chain()
    chain.open_pool(2000, maker)
    volume = chain.trade(T + 10, 2150) + chain.trade(T + 20, 1900) + chain.trade(T + 60, 2050)
    chain.trade(T + 130, 2500, 2100)
    chain.mine(T + 200)

    points = await read(chain.url, source_on(chain, PoolSwapCandles), T, T + 180)
    inverse = await read(chain.url, source_on(chain, PoolSwapCandles, asset=chain.dollar), T + 60, T + 60)

    assert [rounded((each.open, each.high, each.low, each.value)) for each in points] == [
        [2000, 2150, 1900, 2050],
        [2050] * 4,
        [2050, 2500, 2050, 2100],
    ]
    assert ([each.volume for each in points[:2]], points[0].opened_at) == ([volume, 0], T * 1000)
    assert rounded((1 / inverse[0].high, 1 / inverse[0].low)) == [1900, 2150]


async def test_a_wrong_chain_contract_or_asset_is_refused_by_name(chain):
    nobody = "0x" + "ab" * 20
    for changes, said in (
        ({"pool": chain.deploy("ConstantProductPair")}, "is a Uniswap V2 or classic Aerodrome pool"),
        ({"pool": chain.coin}, "is a token"),
        ({"pool": nobody}, "is not a contract"),
        ({"asset": nobody}, f"and not the asset {nobody}"),
    ):
        with pytest.raises(PoolRefused, match=said):
            await read(chain.url, source_on(chain, **changes), T, T)
    with pytest.raises(PoolRefused, match="serves chain eip155:31337, and not eip155:8453"):
        await read(chain.url, replace(source_on(chain), chain="eip155:8453"), T, T)


async def test_a_node_without_old_state_is_told_from_other_failures(new_chain):
    chain = new_chain(T - 30, "--prune-history", "2")
    chain.open_pool(2000)
    for minute in range(20):
        chain.mine(T + 1 + 60 * minute)

    with pytest.raises(PoolRefused, match="Use an archive node"):
        await read(chain.url, source_on(chain), T, T + 60)


async def test_a_thousand_closes_take_a_few_requests_for_each_hundred(chain):
    dice, prices = Random(1), {}
    while chain.time <= T + 60_000:
        prices[chain.time + 1] = 2000 + len(prices) + 1
        chain.trade(chain.time + 1, prices[chain.time + 1])
        for _ in range(10):
            chain.mine(chain.time + dice.randrange(1, 400))

    async with Provider(chain).serve() as provider:
        points = await read(provider.url, source_on(chain), T, T + 999 * 60)

    expected = [max(price for at, price in prices.items() if at <= T + 60 * minute) for minute in range(1000)]
    assert rounded(point.value for point in points) == expected
    assert len(provider.requests) <= 100


async def test_a_providers_caps_change_no_point(chain):
    for step in range(1, 40):
        chain.trade(T + 20 * step, 2000 + step)
    source = source_on(chain, PoolSwapCandles)

    def capped(calls):
        query = calls[0]["params"][0] if calls[0]["method"] == "eth_getLogs" else None
        if len(calls) > 5:
            return web.json_response({"id": None, "error": {"code": -32600, "message": "batch too large"}})
        if query and int(query["toBlock"], 16) - int(query["fromBlock"], 16) >= 4:
            return errors(calls, "query exceeds max block range 4")
        if len(provider.requests) % 23 == 5:
            return web.Response(status=429, headers={"Retry-After": "0"})
        if len(provider.requests) % 23 == 15:
            return errors(calls, "project ID request rate exceeded")
        return web.Response(status=502) if len(provider.requests) == 9 else None

    async with Provider(chain).serve() as provider:
        provider.intercept = capped
        points = await read(provider.url, source, T + 60, T + 720)
        assert len(points) == 12 and points == await read(chain.url, source, T + 60, T + 720)

        nothing = [{"id": 0, "result": []}]
        provider.intercept = lambda calls: web.json_response(nothing) if calls[0]["method"] == "eth_getLogs" else None
        with pytest.raises(PoolUnreadable, match="do not lead to the price"):
            await read(provider.url, source, T + 60, T + 60)

        provider.intercept = lambda calls: errors(calls, f"unknown key {KEY}", -32000)
        with pytest.raises(PoolUnreadable, match=r"unknown key \[redacted\]"):
            await read(provider.url, source, T + 60, T + 60)


async def test_requests_grow_again_after_a_rate_limit(chain, monkeypatch):
    for minute in range(120):
        chain.mine(T + 1 + 60 * minute)
    monkeypatch.setattr(rpc, "_FIRST_PAUSE", 0.001)

    async with Provider(chain).serve() as provider:
        provider.intercept = lambda calls: web.Response(status=429) if len(provider.requests) in (2, 3) else None
        await read(provider.url, source_on(chain), T, T + 100 * 60)

    assert len(provider.requests[3]) == 1 < max(map(len, provider.requests[4:]))


async def test_a_reorganisation_within_the_lag_changes_nothing_that_is_served(chain):
    source, fork = source_on(chain, window=1), chain.rpc("evm_snapshot")
    chain.trade(T + 55, 9000)
    chain.mine(T + 305)
    async with open_reader(chain.url, source) as reader:
        follower = PoolFollower(source, reader, "1m", lambda: chain.time * 1000)
        following = asyncio.create_task(follower.run(pytest.fail))
        await follower.tried.wait()
        assert rounded(point.value for point in follower.due(0, (T + 360) * 1000)) == [2000]

        chain.rpc("evm_revert", fork)
        chain.trade(T + 56, 2100)
        chain.mine(T + 355)
        while not (served := follower.due(T * 1000, (T + 360) * 1000)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        following.cancel()

    assert rounded(point.value for point in served) == [2100]


STRATEGY = """
from livebot import PoolSwapCandles, Strategy

class Follower(Strategy):
    warmup_bars = 2
    required_pools = {{"dex": PoolSwapCandles(
        chain="eip155:31337", pool="{}", asset="{}", timeframe="1m", window=3,
        availability_lag_seconds=60, max_age_seconds=180,
    )}}

    def on_bar(self, bar, ma, env):
        series = env.get_pool_series("dex")
        if not series.complete or series.latest.value < 2050:
            env.close_all_positions()
        elif not env.get_position():
            env.open_long(500, stop_loss=bar.close * 0.9)
"""


@pytest.fixture
async def pool_bot(new_chain, tmp_path):
    """The pool's price has been 2100 since ten minutes before the simulator's forming bar, and is so for an hour."""
    sim = Simulator(symbols={"ETHUSDT": 2500}, history=30)
    now = sim.market().tape.start // 1000
    chain = new_chain(now - 7200)
    chain.open_pool(2000)
    chain.trade(now - 7000, 2001)
    chain.trade(now - 610, 2100)
    chain.mine(now + 3600)
    (tmp_path / "follower.py").write_text(STRATEGY.format(chain.pool, chain.coin))
    async with Provider(chain).serve() as provider:
        settings = {"strategy": {"path": "follower.py"}, "secrets": {"LIVEBOT_RPC_31337": provider.url}}
        async with bot_on(sim, tmp_path, **settings) as bot:
            yield bot, provider, chain


async def test_download_resumes_and_the_backtest_reads_it(pool_bot):
    bot, provider, _ = pool_bot
    yesterday = datetime.fromtimestamp(bot.sim.market().tape.start / 1000 - 86_400, UTC)
    data = ("--data", bot.folder / "data", "--timerange", f"{yesterday:%Y%m%d}-")

    def logs():
        return [calls for calls in provider.requests if calls[0]["method"] == "eth_getLogs"]

    provider.intercept = lambda calls: web.Response(status=401) if len(logs()) > 1 else None
    broken = await bot.cli("download", *data)
    assert broken.status and "LIVEBOT_RPC_31337" in broken.stderr and KEY not in broken.stderr
    provider.intercept = lambda calls: None
    resumed = await bot.cli("download", *data)
    new, total = next(line.split()[1:3] for line in resumed.stdout.splitlines() if line.startswith("pool-"))
    assert 0 < int(new) < int(total), resumed

    (trade,) = json.loads((await bot.cli("backtest", *data, "--json")).stdout)["trades"]
    assert (
        trade["entry_time"] // 60_000 - bot.sim.market().tape.start // 60_000 == -9
    )  # the boundary at -10, and the lag


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_a_bot_trades_on_the_pool_and_leaves_while_its_node_hangs(pool_bot, mode):
    bot, provider, _ = pool_bot
    bot.configure(mode=mode, backtest={"taker_rate": 0.0004})
    assert "Pool series 'dex' reads 2100" in (await bot.cli("check", "--online")).stdout
    await bot.start()
    await bot.next_bar()
    await bot.runner(lambda runner: runner["quantity"])

    provider.intercept = lambda calls: asyncio.sleep(3600)
    for _ in range(5):
        await bot.next_bar()
        await bot.caught_up()
    assert "max_age_seconds" in (await bot.runner(lambda runner: not runner["quantity"]))["blocked"]
    await bot.stop()

    found = json.loads((await bot.cli("compare", "--json")).stdout)
    assert (found["positions"], found["differences"]) == (1, [])
    saved = b"".join(file.read_bytes() for file in bot.folder.rglob("*") if file.is_file())
    assert KEY.encode() not in saved


async def test_a_wrong_pool_stops_a_start_unless_something_is_open(pool_bot):
    bot, provider, _ = pool_bot
    other_chain = {"id": 0, "result": "0x1"}
    provider.intercept = lambda calls: web.json_response(other_chain)
    refused = await bot.cli("run")
    assert refused.status == 2 and "serves chain eip155:1, and not eip155:31337" in refused.stderr

    provider.intercept = lambda calls: None
    await bot.start()
    await bot.next_bar()
    await bot.in_position()
    await bot.stop()
    provider.intercept = lambda calls: web.json_response(other_chain)
    await bot.start()
    await bot.until(lambda: bot.alerts("pool_unreadable"))
    assert (await bot.cli("teardown")).status == 0
    assert bot.sim.position() == 0
