"""A bot waits a bounded time for the bars of the symbols that its strategy reads."""

import asyncio

import pytest

from livebot import Strategy
from livebot.live.close_barrier import PATIENCE_SECONDS
from livebot.live.joined_feed import JoinedFeed
from livebot.research.compare.recording import data_of
from livebot.simulator import Instrument
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.markets import market_for
from livebot.testing import make_bars
from ports.exchange import SUPPORTED
from ports.journal import RecordedBar
from ports.market import ClosedBar
from tests.support.exchange import running
from tests.support.parity import Setup, random_bars
from tests.support.stage import Puppet, staged
from tests.support.virtual_time import in_virtual_time

BTC, ETH, SOL = "BTC/USDT:USDT", "ETH/USDT:USDT", "SOL/USDT:USDT"
INFO = StrategyInfo("s", "1", required_symbols={BTC: 5})
BARS = [ClosedBar(bar) for bar in make_bars(range(1, 301))]


class Ends:
    """The venue's feed and the trader's sink, on either side of a `JoinedFeed`."""

    def __init__(self):
        self.subscribed, self.delivered = {}, {}
        self.feed = JoinedFeed(self, [BTC], INFO, "1m", pytest.fail)

    def subscribe(self, symbol, *, after, warmup):
        self.subscribed[symbol] = after

    def unsubscribe(self, symbol):
        del self.subscribed[symbol]

    async def run(self, sink):
        await asyncio.Future()

    def on_bars(self, symbol, bars):
        self.delivered.setdefault(symbol, []).extend(bars)

    on_history = on_bars

    async def start(self, *symbols):
        await asyncio.sleep(0)
        for symbol in symbols:
            self.feed.subscribe(symbol, after=None, warmup=5)
        for symbol in reversed(self.subscribed):
            self.feed.on_history(symbol, BARS[:5])

    def view(self, symbol=ETH):
        market = market_for(INFO, symbol, "1m")
        for closed in self.delivered[symbol]:
            market.append(closed)
        return market


@in_virtual_time
async def test_a_bar_waits_for_the_other_symbols_and_no_longer():
    ends = Ends()
    async with running(ends.feed.run(ends)):
        await ends.start(ETH)
        ends.feed.on_bars(ETH, BARS[5:6])
        await asyncio.sleep(PATIENCE_SECONDS - 1)
        assert len(ends.delivered[ETH]) == 5
        ends.feed.on_bars(BTC, BARS[5:7])
        assert ends.view().of(BTC).bar == BARS[5].bar and BTC not in ends.delivered


@in_virtual_time
async def test_a_late_bar_is_missing_at_its_close_and_in_the_history_afterwards():
    ends = Ends()
    async with running(ends.feed.run(ends)):
        await ends.start(ETH)
        ends.feed.on_bars(ETH, BARS[5:6])
        await asyncio.sleep(PATIENCE_SECONDS + 0.1)
        assert ends.view().bar == BARS[5].bar and ends.view().of(BTC).bar is None
        ends.feed.on_bars(BTC, BARS[5:7])
        ends.feed.on_bars(ETH, BARS[6:7])
        assert ends.view().of(BTC).history(9) == [closed.bar for closed in BARS[:6]]
        recorded = data_of((RecordedBar(closed=closed, warmup=False) for closed in ends.delivered[ETH]), 0, 60_000)
        assert list(recorded.others[BTC].bars) == [closed.bar for closed in BARS[:7]]


@in_virtual_time
async def test_a_symbol_with_a_feed_fault_reads_as_missing():
    ends = Ends()
    async with running(ends.feed.run(ends)):
        await ends.start(ETH)
        ends.feed.on_feed_fault(BTC, "its 4h bars cannot be read")
        ends.feed.on_bars(BTC, BARS[5:6])
        ends.feed.on_bars(ETH, BARS[5:6])
        assert BTC in ends.view().entry_refusal


@in_virtual_time
async def test_a_symbol_that_joins_later_gets_the_history_and_one_that_leaves_is_still_read():
    ends = Ends()
    async with running(ends.feed.run(ends)):
        await ends.start(ETH, BTC)
        ends.feed.unsubscribe(BTC)
        for closed in BARS[5:]:
            ends.feed.on_bars(ETH, [closed])
            ends.feed.on_bars(BTC, [closed])
        ends.feed.subscribe(SOL, after=None, warmup=5)
        ends.feed.on_history(SOL, BARS[-5:])
        assert len(ends.delivered[BTC]) == 5 and BTC in ends.subscribed
        assert ends.view(SOL).of(BTC).history(999) == [closed.bar for closed in BARS[:-1]]


async def start_reading_btc(stage, monkeypatch):
    monkeypatch.setattr(Puppet, "required_symbols", {BTC: 8})
    instruments = [Instrument.of("ETHUSDT", 100, step="0.01"), Instrument.of("BTCUSDT", 50_000)]
    return await stage.start(sim={"instruments": instruments}, symbols=[ETH])


@pytest.mark.parametrize("venue", SUPPORTED)
@staged
async def test_a_restarted_bot_has_the_other_symbol_for_the_bars_that_it_missed(stage, monkeypatch):
    seen = {}

    def read(env):
        seen[env.get_current_bar().time] = env.get_current_bar(BTC).time, len(env.get_history(8, symbol=BTC))

    stage.every_bar = read
    _, bot = await start_reading_btc(stage, monkeypatch)
    await stage.wait(61)
    bot.kill()
    await stage.wait(181)
    await bot.start()
    await stage.wait(61)
    assert len(seen) == 5 and all(read == (time, 8) for time, read in seen.items())


@pytest.mark.parametrize("venue", SUPPORTED)
@staged
async def test_without_the_other_symbols_bar_it_exits_but_does_not_enter(stage, monkeypatch):
    sim, bot = await start_reading_btc(stage, monkeypatch)
    await stage.go_long(1, stop_loss=90)
    assert stage.position() == 1
    bot.trader._feed._feed.unsubscribe(BTC)  # as if the venue had stopped sending it

    await stage.bar(lambda env: (env.close_all_positions(), env.open_long(100, stop_loss=90)))
    await asyncio.sleep(PATIENCE_SECONDS + 1)
    assert (stage.position(), sim.open_orders()) == (0, [])
    await stage.wait(130)
    assert BTC in bot.trader.status().runners[0].blocked and bot.alerted("symbol_missing")


class FollowsBtc(Strategy):
    warmup_bars = 10
    required_symbols = {BTC: 10}  # noqa: RUF012
    required_timeframes = {"5m": 3}  # noqa: RUF012
    timeframes_at_close = ("5m",)

    def indicators(self, bars):
        return {"range": bars.high - bars.low + bars.close / 10}

    def on_bar(self, bar, ma, env):
        env.close_all_positions()
        if (closing := env.get_closing_bar("5m")) and env.get_closing_bar("5m", BTC):
            read = env.get_indicator("range", "5m", BTC, back=2) + env.get_indicator("range", symbol=BTC, back=9)
            env.open_long(read + 20 * (closing.high - closing.low), stop_loss=bar.close * 0.9)


@pytest.mark.parametrize("venue", SUPPORTED[:2])
@in_virtual_time
async def test_all_three_modes_read_the_same(tmp_path, venue):
    setup = Setup(FollowsBtc, tmp_path, venue=venue, history=40, only_read=("BTCUSDT",))
    await setup.run(random_bars(1, 17), "paper", "live")
    predicted = setup.predicted(await setup.backtest())
    assert len(predicted) == 3 and setup.made("paper") == predicted == setup.made("live")


class Weekly(Strategy):
    warmup_bars = 2

    def on_bar(self, bar, ma, env):
        env.close_all_positions()
        env.open_long(500, stop_loss=bar.close * 0.9, tag=str(bar.time // 86_400_000 % 7))


@pytest.mark.parametrize("venue", SUPPORTED[:2])
@in_virtual_time
async def test_a_bot_trades_on_weeks_that_open_on_monday(tmp_path, venue):
    setup = Setup(Weekly, tmp_path, venue=venue, timeframe="1w", history=5)
    await setup.run(random_bars(1, 3), "paper", "live")
    predicted = [trade for trade in (await setup.backtest()).trades if trade.exit_reason == "close"]
    for trades in (predicted, *(book.trades.values() for book in setup.notebooks.values())):
        assert [trade.tag for trade in trades] == ["4", "4"]  # day 0 was a Thursday
