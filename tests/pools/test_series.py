"""What a strategy declares of a pool, and what it then sees, in every mode."""

import asyncio
import math
import subprocess
import sys
from contextlib import asynccontextmanager
from decimal import Decimal
from types import ModuleType

import pytest
from msgspec.structs import replace

from livebot import InvalidConfig, PoolPrice, PoolSwapCandles, Series, Strategy, run_backtest
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.book.pools import PoolHistory
from livebot.data import pools as pool_files
from livebot.data.dataset import Candles, SymbolData
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.live.pool_feed import PoolFeed, PoolFollower
from livebot.research.compare.recording import data_of
from livebot.strategies.pool_basis import PoolBasis
from livebot.strategy.adapter import strategy_of
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.markets import market_for
from livebot.strategy.symbol_params import admit_all
from livebot.testing import START, StrategyTester, make_bars
from ports.journal import RecordedBar
from ports.market import Bar, ClosedBar, MarketContext
from ports.pools import PoolUnreadable
from tests.support.parity import Setup, random_bars
from tests.support.virtual_time import in_virtual_time

MINUTE = 60_000
TERMS = {"chain": "eip155:1", "pool": "0x" + "Aa" * 20, "asset": "0x" + "Bb" * 20, "timeframe": "1m", "window": 3}
DEX = PoolPrice(**TERMS, availability_lag_seconds=120)


class Watcher(Strategy):
    def __init__(self, source=DEX):
        self.required_pools, self.seen, self.refusals = {"dex": source}, [], []

    def on_bar(self, bar, ma, env):
        self.seen.append(env.get_pool_series("dex"))
        env.open_long(10)

    def on_order_rejected(self, order, env):
        self.refusals.append(order.reason)


def points(*minutes, source=DEX):
    return [source.flat_point(START + minute * MINUTE, 100 + minute) for minute in minutes]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"chain": "base"}, "eip155:8453"),
        ({"pool": "0x" + "a" * 64}, "Uniswap V4"),
        ({"asset": "WETH"}, "asset is 'WETH'"),
        ({"timeframe": "3m"}, "one of 1m"),
        ({"window": 8761}, "from 1 to 8,760"),
        ({"availability_lag_seconds": 0}, "from 30"),
        ({"max_age_seconds": 359}, "which is 360"),
    ],
)
def test_a_wrong_declaration_names_its_fault(changes, said):
    with pytest.raises(ValueError, match=said):
        PoolPrice(**TERMS | changes)


def test_a_backtest_shows_each_point_after_its_lag_and_takes_no_entry_on_a_stale_series():
    watcher = Watcher()

    run_backtest(watcher, make_bars([100] * 8), direction="long", pools={DEX: points(-3, -2, -1, 0, 1, 5, 6, 7)})

    assert [each.latest.value - 100 for each in watcher.seen] == [-1, 0, 1, 1, 1, 1, 5, 6]
    assert [each.complete for each in watcher.seen] == [True] * 4 + [False] * 4
    assert watcher.seen[0].values == [Decimal(97), Decimal(98), Decimal(99)]
    assert watcher.seen[-1].gaps == [(START + MINUTE, START + 5 * MINUTE)]
    assert watcher.refusals == ["pool series 'dex' has no point within its max_age_seconds"] * 2
    with pytest.raises(ValueError, match="Declare PoolSwapCandles"):
        _ = watcher.seen[0].highs


def test_the_function_style_gets_pools_among_its_prices():
    candles, seen, module = PoolSwapCandles(**TERMS), [], ModuleType("basis")
    module.data_dependencies = lambda params: [candles, Series(2)]
    module.decide = lambda ctx: seen.append((ctx.prices, ctx.pool(TERMS["asset"]))) or ctx.decision()
    tester = StrategyTester(strategy_of(module, "basis")())

    for price in range(1, 100):
        tester.bar(100, pools={candles.asset: price})

    (first, bars), pool = seen[-1]
    assert (first, pool.highs, pool.volumes, pool.complete) == (pool, [97, 98, 99], [0] * 3, True)
    assert bars.values == [100, 100]
    module.data_dependencies = lambda params: [candles, DEX]
    with pytest.raises(InvalidConfig, match="an asset may have one"):
        StrategyTester(strategy_of(module, "basis")())


def test_each_symbol_may_read_a_pool_of_its_own_under_one_name():
    other = "0x" + "cc" * 20

    info = admit_all(PoolBasis, {}, {"SOL/USDT:USDT": {"pool": other}}, "1m")

    sol, eth = (market_for(info, symbol, "1m").pools.sources for symbol in ("SOL/USDT:USDT", "ETH/USDT:USDT"))
    assert (sol["spot"].pool, eth["spot"].pool) == (other, PoolBasis.Params().pool)
    assert [*info.required_pools.values()] == [*eth.values(), *sol.values()]

    watchers = {"SOL/USDT:USDT": Watcher(replace(DEX, pool=other)), "ETH/USDT:USDT": Watcher()}
    own = {symbol: watcher.required_pools for symbol, watcher in watchers.items()}
    shared = StrategyInfo("", "", symbol_pools=own)
    pools = {
        each["dex"].key: PoolHistory([DEX.flat_point(START - MINUTE, price)])
        for each, price in zip(own.values(), (150, 2500), strict=True)
    }
    data = dict.fromkeys(watchers, SymbolData(Candles.of(make_bars([100])), pools=pools))
    cast = [(watcher, RunnerSpec(symbol, "long", "1m", {}, {}, info=shared)) for symbol, watcher in watchers.items()]
    replay(cast, data, BacktestSettings())
    assert [watcher.seen[0].values for watcher in watchers.values()] == [[150], [2500]]


def test_compare_hides_a_point_that_the_bot_read_late():
    served = [points(-3, -2, -1), [], points(0, 1)]
    recorded = [
        RecordedBar(ClosedBar(Bar(START + index * MINUTE, 1, 1, 1, 1, 1), MarketContext(pools={DEX.key: each})), False)
        for index, each in enumerate(served)
    ]

    history = data_of(recorded, 0, MINUTE).pools[DEX.key]

    windows = [history.points[history.span(DEX, START + close * MINUTE)] for close in (1, 2, 3)]
    assert windows == [points(-3, -2, -1), points(-3, -2, -1), points(-1, 0, 1)]


class WavyPool:
    """A `PoolReader` whose price is a function of time."""

    def __init__(self, source, now):
        self.source, self.now, self.read, self.down = source, now, [], False

    async def head_time(self):
        if self.down:
            raise PoolUnreadable("the node is down")
        return self.now() // 12_000 * 12_000

    async def pages(self, boundaries):
        self.read += boundaries
        await asyncio.sleep(1)
        yield [self.source.flat_point(time, 2500 + 10 * math.sin(time / MINUTE / 2)) for time in boundaries]


async def download(monkeypatch, folder, reader, span):
    @asynccontextmanager
    async def open_pool(name, source):
        yield reader

    monkeypatch.setattr(pool_files, "open_pool", open_pool)
    folder.mkdir(exist_ok=True)
    archive = pool_files.archive_of(folder, reader.source)
    await pool_files.download_pool(archive, "dex", reader.source, span, lambda *_: None)


@in_virtual_time
async def test_a_download_reads_only_what_is_available_and_missing(tmp_path, monkeypatch):
    source = PoolSwapCandles(**TERMS, availability_lag_seconds=120)
    reader, notes = WavyPool(source, lambda: START + 10 * MINUTE), []
    with pytest.raises(UserError, match="Run `livebot download`"):
        pool_files.load_pools(tmp_path, {"dex": source}, TimeRange(START, START + MINUTE), notes)

    await download(monkeypatch, tmp_path, reader, TimeRange(START + 3 * MINUTE, START + 5 * MINUTE))
    await download(monkeypatch, tmp_path, reader, TimeRange(START))

    assert sorted(reader.read) == list(range(START - 4 * MINUTE, START + 9 * MINUTE, MINUTE))
    loaded = pool_files.load_pools(tmp_path, {"dex": source}, TimeRange(START, START + 12 * MINUTE), notes)
    assert [loaded[source.key].points] == [page async for page in reader.pages(sorted(reader.read))]
    assert "lacks 2 of 15 points" in notes[0]


@in_virtual_time
async def test_a_follower_reports_an_outage_once_and_then_fills_its_window():
    def now():
        return START + int(asyncio.get_running_loop().time() * 1000)

    reader, failures = WavyPool(DEX, now), []
    follower = PoolFollower(DEX, reader, "1m", now)
    following = asyncio.create_task(follower.run(failures.append))
    for reader.down in (False, True, False):
        await asyncio.sleep(600)
    following.cancel()

    assert (len(failures), follower.failure) == (1, None)
    assert [point.source_time for point in follower.due(0, now())] == list(DEX.window_at(now()))
    assert len(reader.read) == len(set(reader.read))


class PoolSetup(Setup):
    def with_pools(self, feed, exchange, info):
        (source,) = info.required_pools.values()
        self.reader = WavyPool(source, self.sim.clock.now)
        follower = PoolFollower(source, self.reader, self.timeframe, exchange.now)
        self.tasks.append(asyncio.create_task(follower.run(pytest.fail)))
        return PoolFeed(feed, [follower], info, self.timeframe)

    async def close_bar(self, **terms):
        """On time, since a pool is read just before a close."""
        await asyncio.sleep((self.sim.market().tape.start + self.step - self.sim.clock.now() - 50) / 1000)
        self.sim.close_bar(**terms)
        await asyncio.sleep(3)


@pytest.mark.slow
@in_virtual_time
async def test_the_basis_example_trades_alike_in_all_three_modes(tmp_path, monkeypatch):
    setup = PoolSetup(PoolBasis, tmp_path, {"lookback": 5, "entry_pct": 0.2}, ("net",), history=20)
    setup.tasks = []
    await setup.run(random_bars(1, 25), "paper", "live")
    for task in setup.tasks:
        task.cancel()
    await download(monkeypatch, tmp_path / "data", setup.reader, TimeRange(setup.start))

    predicted = setup.predicted(await setup.backtest())

    assert {trade[1] for trade in predicted} == {"long", "short"}
    assert setup.made("paper") == setup.made("live") == predicted


def test_the_basis_example_shorts_a_premium_until_it_closes():
    tester = StrategyTester(PoolBasis(), params={"lookback": 3})
    for spot in (100, 100, 100, 100, 100, 99):
        assert not tester.positions
        tester.bar(100, pools={"spot": spot})
    assert [(position.side, position.stop_loss) for position in tester.positions] == [("short", 102)]

    tester.bar(100, pools={"spot": 100})
    assert [trade.exit_reason for trade in tester.trades] == ["basis_closed"]


def test_a_bot_without_pools_never_imports_the_extra():
    modules = "livebot.daemon.lifecycle, livebot.data.download, livebot.data.load, livebot.check.online"
    script = f"import sys, {modules}; assert not {{'ports.chain', 'eth_abi', 'eth_utils'}} & sys.modules.keys()"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
