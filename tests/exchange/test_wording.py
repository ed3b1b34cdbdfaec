"""What livebot words itself, beside what ccxt would send for the same operation, and what ccxt words for Bybit."""

import re
from decimal import Decimal
from itertools import product
from types import SimpleNamespace

import orjson
import pytest

from ports.exchange import Credentials, find_venue
from ports.exchange.connection.ccxt_bridge import ccxt_market, sign, word
from ports.exchange.connection.rest_client import RestClient
from ports.execution import OrderRequest

ID, CLIENT_ID = "ETHUSDT", "lb1"
KINDS = [
    ("market", {}),
    ("limit", {}),
    ("limit", {"post_only": True}),
    ("limit", {"immediate": True}),
    ("stop", {}),
    ("take_profit", {}),
]
ORDERS = [
    OrderRequest(
        CLIENT_ID, ID, kind, side, reduces, Decimal("0.50"), None if kind == "market" else Decimal("2400.10"), **flags
    )
    for (kind, flags), side, reduces in product(KINDS, ("long", "short"), (False, True))
]

# Binance: each parameter that differs, as (action, name, livebot's, ccxt's), and why.
DIFFERENCES = {
    ("place", "newOrderRespType", None, "RESULT"): (
        "An order that rests needs only the default reply, which does not wait for the matching engine. "
        "The algo service has no result to give."
    ),
    ("place", "reduceOnly", "true", True): "A batch takes every value as text. On the wire the two are the same.",
    ("cancel", "symbol", None, ID): "The algo service finds an order by its id alone, and documents no symbol.",
}


def account_on(venue_id):
    venue = find_venue(venue_id)
    account = venue.account(RestClient(venue, Credentials("key", "secret"), None, lambda: 1_798_848_020))
    types = ["LIMIT", "MARKET", "STOP_MARKET", "TAKE_PROFIT_MARKET"]
    ccxt_market(account.ccxt, ID).update(info={"orderTypes": types}, precision={"price": 0.01, "amount": 0.01})
    return account


def ccxt_call(ccxt, action, order, hedge):
    params = {"clientOrderId": order.client_id}
    if action == "cancel":
        return ccxt.cancel_order(None, ID, params | {"trigger": order.conditional})
    params |= {"positionSide": order.position_side.upper()} if hedge else {"reduceOnly": True} if order.reduces else {}
    params |= {"postOnly": True} if order.post_only else {"timeInForce": "IOC"} if order.immediate else {}
    if order.conditional:
        params["stopLossPrice" if order.kind == "stop" else "takeProfitPrice"] = float(order.price)
    price = float(order.price) if order.kind == "limit" else None
    return ccxt.create_order(ID, "limit" if price else "market", order.side, float(order.quantity), price, params)


async def test_binances_orders_differ_from_ccxts_only_as_listed():
    account, found = account_on("binanceusdm"), set()
    for action, order, hedge in product(("place", "cancel"), ORDERS, (False, True)):
        ours = account.request(action, order, hedge=hedge)
        theirs = word(ccxt_call(account.ccxt, action, order, hedge))
        addresses = {sign(account.ccxt, each)[0].partition("?")[0] for each in (ours, theirs)}
        assert (ours.method, len(addresses)) == (theirs.method, 1)
        pairs = {name: (ours.params.get(name), theirs.params.get(name)) for name in ours.params | theirs.params}
        found |= {(action, name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]}
        if order.kind == "market" or order.immediate:
            assert action == "cancel" or ours.params["newOrderRespType"] == "RESULT"
    assert found == DIFFERENCES.keys()


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
async def test_a_batch_goes_where_ccxt_sends_it_and_holds_the_single_orders(venue):
    account = account_on(venue)
    single = account.request("place", ORDERS[4], hedge=False)
    ours = account.batch([single, single])
    item = {"symbol": ID, "type": "limit", "side": "buy", "amount": 0.5, "price": 2400.1}
    theirs = word(account.ccxt.create_orders([item | {"params": {"clientOrderId": CLIENT_ID}}] * 2))
    assert (ours.api, ours.method, ours.path, *ours.params) == (theirs.api, theirs.method, theirs.path, *theirs.params)
    name, extra = (
        ("request", {"positionIdx": 0}) if venue == "bybit" else ("batchOrders", {"newOrderRespType": "RESULT"})
    )
    assert [each | extra for each in ours.params[name]] == [each | extra for each in theirs.params[name]]


async def test_binances_order_frames_are_signed_as_ccxt_signs_them():
    account = account_on("binanceusdm")
    account.ccxt.milliseconds = account.client.clock.endpoint = lambda: 1_798_848_020_000
    account.ccxt.options["recvWindow"] = None  # ccxt sends the window, and livebot relies on Binance's default of 5 s
    for order in ORDERS:
        request = account.request("place", order, hedge=False)
        frame = account.socket_frame(request, 1)
        assert frame["method"] == ("algoOrder.place" if order.conditional else "order.place")
        assert frame["params"] == account.ccxt.sign_params(dict(request.params))


async def test_what_ccxt_words_for_bybit():
    """ccxt passes on a parameter that it does not know, and a stop would then be a market order."""
    account = account_on("bybit")
    named = {"category": "linear", "symbol": ID, "orderLinkId": CLIENT_ID}
    for order, hedge in product(ORDERS, (False, True)):
        expected = named | {"side": order.side.title(), "orderType": "Market", "qty": "0.5"}
        expected["positionIdx"] = {"long": 1, "short": 2}[order.position_side] if hedge else 0
        expected |= {"reduceOnly": True} if order.reduces else {}
        if order.kind == "limit":  # Bybit's default is GTC
            expected |= {"orderType": "Limit", "price": "2400.1"}
            expected |= {"timeInForce": "PostOnly"} if order.post_only else {}
            expected |= {"timeInForce": "IOC"} if order.immediate else {}
        elif order.conditional:
            trigger = {"triggerPrice": "2400.1", "triggerBy": "LastPrice"}
            rising = (order.kind, order.side) in (("stop", "buy"), ("take_profit", "sell"))
            expected |= trigger | {"triggerDirection": 1 if rising else 2, "closeOnTrigger": order.reduces}
            assert worded(account, "amend", order, hedge) == ("v5/order/amend", named | trigger | {"qty": "0.5"})
        assert worded(account, "place", order, hedge) == ("v5/order/create", expected)
        assert worded(account, "cancel", order, hedge) == ("v5/order/cancel", named)


def worded(account, action, order, hedge):
    request = account.request(action, order, hedge=hedge)
    return request.path, request.params


class Sent(BaseException):
    pass


async def first_frame(exchange, call):
    """The address and frame with which one of ccxt.pro's `watch_*` calls would begin."""

    def watch(url, _, frame=None, *more):
        raise Sent(url, frame)

    exchange.watch = exchange.watch_multiple = watch
    exchange.client = lambda url: SimpleNamespace(
        reusableFuture=lambda _: None, future=lambda _: None, subscriptions={}
    )
    with pytest.raises(Sent) as sent:
        await call()
    return sent.value.args


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
async def test_bars_and_liquidations_are_subscribed_as_ccxt_does(venue):
    client = account_on(venue).client
    ccxt, public = client.ccxt, client.venue.public(client)
    ccxt.markets[ID]["lowercaseId"] = ID.lower()
    ccxt.markets[ID]["settle"] = "USDT"
    for topic, call in [
        (public.kline_topic(ID, "4h"), lambda: ccxt.watch_ohlcv(ID, "4h")),
        (public.liquidation_topic(ID), lambda: ccxt.watch_liquidations(ID)),
    ]:
        url, frame = await first_frame(ccxt, call)
        number = int(frame.get("id") or frame["req_id"])
        frame.pop("callerMethodName", None)  # ccxt lets one of its own parameters slip into Bybit's frame
        assert public.subscription([topic], number, wanted=True) == frame | (
            {"req_id": str(number)} if "req_id" in frame else {}
        )
        # On Binance, ccxt numbers its connections under /ws. livebot takes the documented /stream.
        assert client.hosts.market_stream == re.sub(r"/ws/\d+$", "/stream", url)


async def test_bybits_login_is_ccxts():
    account, frames = account_on("bybit"), []
    account.ccxt.milliseconds = account.client.clock.endpoint = lambda: 1_798_848_020_000
    [url] = account.client.hosts.account_streams

    async def send(text):
        frames.append(orjson.loads(text))

    async def recv():
        return orjson.dumps({"op": frames[-1]["op"], "success": True})

    await account.log_in(SimpleNamespace(send=send, recv=recv), url)
    _, theirs = await first_frame(account.ccxt, lambda: account.ccxt.authenticate(url))
    key, expires, signature = theirs["args"]
    assert frames[0] == {"op": "auth", "args": [key, int(expires), signature]}  # Bybit's own example has a number
    assert await account.ccxt.get_url_by_market_type(ID, True) == url


async def test_a_stop_whose_trigger_ccxt_would_pass_on_unread_is_never_worded():
    account = account_on("bybit")
    account.ccxt.create_order = lambda *terms: account.ccxt.privatePostV5OrderCreate(terms[-1])
    account.order_params = lambda *_, hedge: {"stopLossPrice": "2400"}
    with pytest.raises(ValueError, match="does not know this venue's trigger"):
        account.request("place", ORDERS[-1], hedge=False)
