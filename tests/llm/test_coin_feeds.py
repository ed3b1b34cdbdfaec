import asyncio
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from ports import coin_feeds
from ports.coin_feeds import CoinFeeds, FeedFailed, OiRank, Quant

KEY = "feed-key-123456"


@pytest.fixture
def feeds(session):
    return CoinFeeds(session, KEY)


async def test_the_pool_comes_best_first_and_the_key_travels_in_the_query(feeds, server):
    coins = [{"pair": "AUSDT", "score": 3}, {"pair": "BUSDT", "score": "9.5", "max_price": 2}]
    server.pages["/pool"] = {"success": True, "data": {"count": 2, "coins": coins}}
    assert await feeds.coin_pool(f"{server.url}/pool?limit=2") == ["BUSDT", "AUSDT"]
    assert dict(server.requests[0].query) == {"limit": "2", "auth": KEY}


@pytest.mark.parametrize("coins", [[], None])
async def test_an_empty_pool_is_normal(feeds, server, coins):
    server.pages["/pool"] = {"success": True, "data": {"count": 0, "coins": coins}}
    assert await feeds.coin_pool(f"{server.url}/pool") == []


async def test_a_ranking_may_signal_success_by_its_code(feeds, server):
    rows = [{"symbol": "B", "rank": 2}, {"symbol": "A", "rank": 1, "oi_delta_percent": 5}]
    server.pages["/top"] = {"code": 0, "data": {"positions": rows}}
    assert await feeds.oi_top(f"{server.url}/top") == [OiRank("A", 1, 5.0), OiRank("B", 2)]


async def test_quant_sections_may_be_absent(feeds, server):
    server.pages["/coin/SOL"] = {"success": True, "data": {"symbol": "SOL", "price_change": {"1h": 0.05}}}
    assert await feeds.quant(server.url + "/coin/{coin}", "SOL") == Quant(price_change={"1h": 0.05})


@pytest.mark.parametrize(
    "page",
    [
        {"success": False, "code": 7, "data": {"coins": []}},
        {"success": False, "code": 0, "data": {"coins": []}},
        {"success": True},
        {"success": True, "data": {"items": [{"pair": "AUSDT"}]}},
        *({"success": True, "data": {"coins": [{"pair": "A", "score": score}]}} for score in ("NaN", "inf", 1e300)),
        web.Response(text='{"more":' + "[" * 200_000),
        {"success": True, "data": {"coins": "sell everything"}},
        web.Response(text="sell everything"),
        web.Response(status=500, text=f"sell everything {KEY}"),
        web.Response(status=302, headers={"Location": "/elsewhere"}),
    ],
)
async def test_a_failure_quotes_neither_the_feed_nor_the_key(feeds, server, page):
    server.pages["/pool"] = page
    with pytest.raises(FeedFailed) as failure:
        await feeds.coin_pool(f"{server.url}/pool")
    assert "sell" not in str(failure.value)
    assert KEY not in str(failure.value)
    assert len(server.requests) == 1


async def test_a_silent_feed_times_out(session, server):
    async def silence(request):
        await asyncio.Event().wait()

    server.pages["/pool"] = silence
    with pytest.raises(FeedFailed, match="no answer"):
        await CoinFeeds(session, KEY, timeout=0.05).coin_pool(f"{server.url}/pool")


async def test_rows_without_a_score_or_a_rank_come_last(feeds, server):
    coins, rows = (
        [{"pair": "A", "score": None}, {"pair": "B", "score": -1}],
        [{"symbol": "A"}, {"symbol": "B", "rank": 1}],
    )
    server.pages["/both"] = {"success": True, "data": {"coins": coins, "positions": rows}}
    assert await feeds.coin_pool(f"{server.url}/both") == ["B", "A"]
    assert [row.symbol for row in await feeds.oi_top(f"{server.url}/both")] == ["B", "A"]


async def test_a_feeds_wait_is_kept_for_a_quarter_of_an_hour_at_most(feeds, server, monkeypatch):
    server.pages["/pool"] = web.Response(status=429, headers={"Retry-After": "86400"})
    for reason in ("HTTP 429", "left alone"):
        with pytest.raises(FeedFailed, match=reason):
            await feeds.coin_pool(f"{server.url}/pool")
    assert len(server.requests) == 1
    server.pages["/pool"] = {"success": True, "data": {"coins": []}}
    monkeypatch.setattr(coin_feeds, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 900))
    assert await feeds.coin_pool(f"{server.url}/pool") == []
