"""Venues that have no profile, through real ccxt.

The market rows are ccxt's recordings. These hold no bars or funding, which are made up here in each venue's shape.
"""

import asyncio
import json
import os
import time
from decimal import Decimal
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from livebot.config import load_config
from livebot.errors import UserError
from livebot.simulator import Simulator, loop_clock
from ports.durations import DAY_MS, HOUR_MS
from ports.exchange import SUPPORTED, Credentials, Needs, UnsupportedVenue, open_exchange, unavailable_series
from ports.execution import ReadFailed
from tests.support.exchange import Heard, running
from tests.support.process import Bot
from tests.support.virtual_time import in_virtual_time

MINUTE = 60_000
PAGE = 120  # rows, fewer than ccxt believes. The newest are kept
SYMBOLS = {"krakenfutures": "LTC/USD:USD", "kucoinfutures": "BTC/USDT:USDT"}
recorded = pytest.mark.parametrize("venue_id", [pytest.param(each, marks=pytest.mark.reference) for each in SYMBOLS])


def price(at):
    return 100 + abs(at // MINUTE % 40 - 20) / 2


class Recorded:
    """A transport, or a web handler, that answers as the venue."""

    def __init__(self, venue_id, clock):
        file = Path(os.environ["LIVEBOT_REFERENCE"], "exchanges", "ccxt-recordings", f"{venue_id}.json")
        self.market = json.loads(file.read_text())["market"]["info"]
        self.clock, self.fault = clock, None
        self._answer = self._kraken if venue_id == "krakenfutures" else self._kucoin

    def now(self):
        return int(self.clock() * 1000)

    async def request(self, method, url, headers, body):
        return self.fault or (200, {}, json.dumps(self._answer(URL(url).path, URL(url).query)))

    async def handle(self, request):
        return web.json_response(self._answer(request.path, request.query))

    def _times(self, start, end, step):
        return range(start + -start % step, min(end, self.now()) + 1, step)

    def _bars(self, start, end):
        for at in self._times(start, end, MINUTE)[-PAGE:]:
            first, last = price(at - MINUTE), price(at)
            yield [at, first, max(first, last), min(first, last), last, 5_000]

    def _kraken(self, path, query):
        if path.endswith("/instruments"):
            return {"result": "success", "instruments": [self.market]}
        if "/tickers" in path:
            ticker = {"symbol": self.market["symbol"], "last": price(self.now()), "vol24h": 1}
            return {"result": "success", "tickers": [ticker], "ticker": ticker}
        if path.endswith("/historicalfundingrates"):
            times = self._times(self.now() - 5 * DAY_MS, self.now(), HOUR_MS)
            stamps = (time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(at / 1000)) for at in times)
            return {"result": "success", "rates": [{"timestamp": at, "relativeFundingRate": 0.0001} for at in stamps]}
        bars = self._bars(int(query["from"]) * 1000, int(query["to"]) * 1000)
        names = "time", "open", "high", "low", "close", "volume"
        return {"candles": [dict(zip(names, bar, strict=True)) for bar in bars]}

    def _kucoin(self, path, query):
        market = self.market | {"nextFundingRateTime": 1, "lastTradePrice": price(self.now())}  # the first was cut
        if path.endswith("/timestamp"):
            data = self.now()
        elif path.endswith("/contracts/active"):
            data = [market]
        elif path.endswith("/ticker"):
            data = {"symbol": market["symbol"], "price": str(price(self.now()))}
        elif path.endswith("/funding-rates"):
            times = self._times(int(query["from"]), int(query["to"]), HOUR_MS)[-20:]
            data = [{"symbol": market["symbol"], "fundingRate": 0.0001, "timepoint": at} for at in times]
        else:
            data = list(self._bars(int(query["from"]), int(query["to"])))
        return {"code": "200000", "data": data}


def opening(venue_id):
    venue = Recorded(venue_id, loop_clock(1_798_848_020.0))
    return venue, open_exchange(venue_id, transport=venue, wall_clock=venue.clock)


@recorded
@in_virtual_time
async def test_rules_bars_and_funding_come_whole_and_in_the_base_coin(venue_id):
    symbol = SYMBOLS[venue_id]
    tick, step, volume = ("0.01", "0.01", 5_000) if venue_id == "krakenfutures" else ("0.1", "0.001", 5)
    async with opening(venue_id)[1] as exchange:
        rules, forming = exchange.rules(symbol), exchange.now() // MINUTE * MINUTE
        assert (exchange.symbols(), rules.tick, rules.step) == ([symbol], Decimal(tick), Decimal(step))
        bars = await exchange.data.candles(symbol, "1m", forming - DAY_MS, exchange.now())
        assert [bar.time for bar in bars] == list(range(forming - DAY_MS, forming, MINUTE))
        assert {(bar.close - price(bar.time), bar.volume) for bar in bars} == {(0, volume)}
        span = forming - 4 * DAY_MS, forming - 2 * DAY_MS
        assert await exchange.data.series("funding", symbol, "1m", *span) == [
            (at, 0.0001) for at in range(*span, HOUR_MS)
        ]
        assert await exchange.data.last_price(symbol) == price(exchange.now())


@recorded
@in_virtual_time
async def test_each_bar_is_polled_once_it_has_closed_and_an_outage_loses_none(venue_id):
    (venue, opened), heard, symbol = opening(venue_id), Heard(), SYMBOLS[venue_id]
    async with opened as exchange:
        forming = exchange.now() // MINUTE * MINUTE
        feed = exchange.feed("1m")
        feed.subscribe(symbol, after=None, warmup=300)
        async with running(feed.run(heard)):
            await asyncio.sleep(39)
            assert (len(heard.history[symbol]), heard.closed(symbol)) == (300, [])
            await asyncio.sleep(6)
            assert [each.bar.time for each in heard.closed(symbol)] == [forming]
            for venue.fault in (200, {}, "{}"), (429, {}, "slow down"), (502, {}, "<h1>Bad gateway</h1>"), None:
                await asyncio.sleep(120)
    assert [each.bar.time for each in heard.closed(symbol)] == [forming + count * MINUTE for count in range(9)]
    assert (heard.gaps, heard.faults[-1]) == ([], (symbol, None))


@pytest.mark.reference
@in_virtual_time
async def test_an_error_in_a_successful_reply_keeps_the_venues_words():
    venue, opened = opening("kucoinfutures")
    async with opened as exchange:
        venue.fault = 200, {}, '{"code":"400100","msg":"Parameter error"}'
        with pytest.raises(ReadFailed, match=r"400100.*Parameter error"):
            await exchange.data.last_candles("BTC/USDT:USDT", "1m", 5)


@pytest.mark.slow
@pytest.mark.reference
async def test_download_backtest_and_paper_mode_as_commands(tmp_path):
    async with RawTestServer(Recorded("kucoinfutures", time.time).handle) as server:
        exchange = {"id": "kucoinfutures", "base_url": str(server.make_url(""))}
        changes = {"exchange": exchange, "mode": "paper", "symbols": ["BTC/USDT:USDT"]}
        strategy = {"builtin": "dip_ladder", "params": {"step_pct": 1}}
        bot = Bot(Simulator(), "", tmp_path, strategy=strategy, **changes)
        bot.secrets.clear()
        try:
            downloaded = await bot.cli(
                "download", "--data", str(tmp_path / "data"), "--timerange", time.strftime("%Y%m%d-", time.gmtime())
            )
            assert downloaded.status == 0, downloaded.stderr
            tested = await bot.cli("backtest", "--data", str(tmp_path / "data"))
            assert tested.status == 0, tested.stderr
            await bot.start()
            await bot.runner(lambda runner: runner["last_bar_time"])
        finally:
            bot.close()


@pytest.mark.parametrize(
    ("exchange", "mode", "message"),
    [
        ({"id": "gate"}, "live", f"paper mode only. To trade, use one of {', '.join(SUPPORTED)}"),
        ({"id": "nowhere"}, "paper", "is not supported"),
        ({"id": "bitvavo"}, "paper", "another ccxt venue that has perpetuals"),
        ({"id": "kucoinfutures", "demo": True}, "paper", "no demo hosts"),
    ],
)
def test_what_a_config_refuses(tmp_path, exchange, mode, message):
    config = {"name": "bot", "mode": mode, "exchange": exchange, "symbols": ["BTCUSDT"], "timeframe": "1m"}
    (file := tmp_path / "bot.json").write_text(json.dumps(config | {"strategy": {"builtin": "breakout"}}))
    with pytest.raises(UserError, match=message):
        load_config(file)


async def test_keys_are_refused_and_so_is_what_needs_a_profile():
    with pytest.raises(UnsupportedVenue, match=", ".join(SUPPORTED)):
        await open_exchange("gate", Credentials("key", "secret"), transport=object()).__aenter__()
    assert len(unavailable_series("gate", Needs(series={"5m": ("oi", "lsr", "liq_long")}), "3m")) == 4
    assert unavailable_series("gate", Needs(), "1w")
