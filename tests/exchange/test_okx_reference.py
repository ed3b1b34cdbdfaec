"""The OKX adapter reads every example payload."""

from decimal import Decimal

import pytest

from ports.exchange.adapter.events import Kline, StreamExpired, SubscriptionReply
from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import Failure
from ports.execution import Cause, OrderRequest
from ports.market import Bar
from tests.exchange.test_reference_payloads import Examples, T

pytestmark = pytest.mark.reference

ID = "ETH-USDT-SWAP"
ENTRY = OrderRequest("lbL1e1", ID, "limit", "long", False, Decimal(20), Decimal(2490))
STOP = OrderRequest("lbL1s1", ID, "stop", "long", True, Decimal(20), Decimal(2400))
BAR = Bar(T, 2500, 2504, 2498, 2502, 1200)


async def check_public(okx):
    public = okx.public
    [market] = await okx.answer(okx.venue.markets(public.client).read(), "rest-instruments")
    assert (market.rules.symbol, market.contract_size) == ("ETH/USDT:USDT", Decimal("0.1"))
    assert market.rules.max_market_quantity == 15_000
    assert (await okx.answer(public.candles(ID, "1m", None, None, 2), "rest-candles"))[0] == BAR
    assert await okx.answer(public.funding_history(ID, T, T), "rest-funding-history") == [(T, 0.00008)]
    assert await okx.answer(public.series("oi", ID, "5m", T, T), "rest-open-interest") == [(T, 4e6)]
    assert await okx.answer(public.series("lsr", ID, "5m", T, T), "rest-long-short") == [(T, 1.5)]
    assert public.events(okx["ws-candle-closed"]) == [Kline(public.kline_topic(ID, "1m"), BAR, True)]
    control = okx["ws-control"]
    assert [event for frame in control.values() for event in public.events(frame)] == [SubscriptionReply(1, True)]
    ending = [name for name, frame in control.items() if StreamExpired() in okx.account.events(frame)]
    assert ending == ["connection_count_error", "upgrade_notice"]


async def check_replies(okx):
    account = okx.account
    place, place_stop = (account.request("place", each, hedge=True) for each in (ENTRY, STOP))

    def judged(request, name):
        return okx.venue.failure(request, 200, {}, okx[name], T)

    assert (judged(place, "rest-order-ack"), judged(place_stop, "rest-algo-ack")) == (None, None)
    assert judged(place, "rest-order-rejected").kind is Cause.INVALID
    assert judged(word(account.ccxt.fetch_order("1", "ETH/USDT:USDT")), "rest-error").kind is Cause.NOT_OPEN
    other = account.request("place", OrderRequest("lbL1e2", ID, "market", "long", False, Decimal(1)), hedge=True)
    verdicts = account.unbatch(account.batch([other, place]), okx["rest-batch-partial"])
    assert [isinstance(each, Failure) for each in verdicts] == [True, False]
    assert (await okx.answer(account.look_up(ENTRY), "rest-order")).request == ENTRY
    fired = await okx.answer(account.look_up(STOP), "rest-algo-order", "rest-error")
    assert (fired.request, fired.status, fired.order_id) == (STOP, "firing", "4100000000000000007")
    [position] = await okx.answer(account.positions(), "rest-positions")
    assert (position.leg, position.quantity, position.entry_price) == ("long", 20, 2490)
    [listed] = await okx.answer(account.trades(ID, T), "rest-fills")
    assert (listed.fill.trade_id, listed.fill.fee, listed.fill.time) == ("900001", Decimal("0.996"), T + 90_000)
    [forced] = await okx.answer(account.trades(ID, T), "rest-fills-liquidation")
    assert (forced.fill.forced, forced.fill.trade_id) == ("liquidation", "-700001")


def check_events(okx):
    def events(name):
        return okx.account.events(okx[name])

    assert [(each.request, each.status) for each in events("ws-order-live")] == [(ENTRY, "open")]
    trade, report = events("ws-order-filled")
    assert (trade.fill.client_id, trade.fill.fee, report.status) == ("lbL1e1", Decimal("0.996"), "done")
    assert okx.account.late_refusal(*events("ws-order-postonly-cancelled")) is Cause.CROSSED
    stages = [*events("ws-algo-live"), *events("ws-algo-effective")]
    trade, report = events("ws-order-stop-child-filled")
    assert [(each.request, each.status) for each in (*stages, report)] == [
        (STOP, s) for s in ("open", "firing", "done")
    ]
    assert (trade.fill.client_id, report.filled, events("ws-positions")) == ("lbL1s1", 20, [])


async def test_every_payload():
    okx = Examples("okx", "okx-payloads")
    await check_public(okx)
    await check_replies(okx)
    check_events(okx)
    assert okx.unread == set()
