"""No request, however wrong, gets anything but an answer in the venue's own form."""

from contextlib import suppress
from random import Random

import pytest

from livebot.simulator.venues.binance.routes import route as binance
from livebot.simulator.venues.bybit.routes import route as bybit
from livebot.simulator.venues.okx.routes import route as okx
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import Rejected, connect

ODD = ["", "0", "-1", "1e400", "NaN", "9" * 19, "9" * 40, "x", "[]", "[1]", "[{}]", "{", "示", 1.5, True, [], {}, [{}]]
SOUND = {
    "symbol": "ETHUSDT",
    "limit": 5,
    "price": "2400",
    "triggerPrice": "2300",
    "reduceOnly": None,
    "startTime": None,
    "endTime": None,
    "orderId": None,
}
BINANCE = SOUND | {
    "side": "BUY",
    "type": "LIMIT",
    "timeInForce": "GTC",
    "quantity": 2,
    "interval": "1h",
    "period": "5m",
    "leverage": 5,
    "origClientOrderId": "a",
    "clientAlgoId": "s",
    "algoType": "CONDITIONAL",
    "countdownTime": 0,
    "marginType": "ISOLATED",
    "dualSidePosition": "true",
    "batchOrders": "[{}]",
    "orderIdList": "[1]",
    "fromId": None,
}
BYBIT = SOUND | {
    "side": "Buy",
    "orderType": "Limit",
    "qty": "2",
    "triggerDirection": 2,
    "interval": 60,
    "intervalTime": "5min",
    "period": "5min",
    "orderLinkId": "a",
    "accountType": "UNIFIED",
    "buyLeverage": "5",
    "sellLeverage": "5",
    "mode": 3,
    "setMarginMode": "REGULAR_MARGIN",
    "request": [{}],
    "cursor": None,
    "start": None,
    "end": None,
}
OKX = {
    **dict.fromkeys(("ordId", "algoId", "after", "before", "begin", "end", "reduceOnly", "closeFraction", "posSide")),
    **dict.fromkeys(("tdMode", "mgnMode"), "cross"),
    "instId": "ETH-USDT-SWAP",
    "instType": "SWAP",
    "instFamily": "ETH-USDT",
    "limit": 5,
    "state": "canceled",
    "side": "sell",
    "ordType": "conditional",
    "sz": "2",
    "px": "2400",
    "slTriggerPx": "2300",
    "slOrdPx": "-1",
    "clOrdId": "a",
    "algoClOrdId": "s",
    "newSz": "3",
    "items": None,
    "bar": "1H",
    "period": "5m",
    "lever": "5",
    "posMode": "net_mode",
    "timeOut": "0",
}


@pytest.mark.parametrize(
    ("venue", "routes", "sound"),
    [("binanceusdm", binance.routes, BINANCE), ("bybit", bybit.routes, BYBIT), ("okx", okx.routes, OKX)],
)
@in_virtual_time
async def test_reads_succeed_and_nothing_crashes(venue, routes, sound):
    random = Random(0)
    for name in (name for name in routes if " " in name):  # REST only
        sim, client = connect(venue, history=100, rate_limits=False)
        await client.order("buy", 1)
        await client.order("buy", 1, 2450, name="a")
        await client.stop("sell", 1, 2300, name="s")
        sim.pay_funding("0.0001")
        method, path = name.replace(" /v5/", " ").split()
        if method == "GET":
            await client.call(method, path, **sound)
        for key in [*sound] * 2:
            with suppress(Rejected):
                await client.call(method, path, **sound | {key: random.choice(ODD)})
