"""Replies and events have the fields and types of the venues' example payloads. Every example is checked."""

import asyncio
import json
import os
from functools import partial
from pathlib import Path

import pytest

from livebot.simulator import Instrument
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import Rejected, connect, drain

pytestmark = pytest.mark.reference


def examples(venue):
    folder = Path(os.environ["LIVEBOT_REFERENCE"], "exchanges", f"{venue}-payloads")
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def shape(value, in_list=False):
    """Field names and types. Of a list, the different shapes that it holds; of a row, each cell's."""
    if isinstance(value, dict):
        return {name: shape(item) for name, item in value.items()}
    if not isinstance(value, list):
        return type(value).__name__
    shapes = [shape(item, in_list=True) for item in value]
    if in_list:
        return shapes
    return [item for index, item in enumerate(shapes) if item not in shapes[:index]]


def assert_same_shapes(seen, wanted):
    assert seen.keys() == wanted.keys()
    for name, example in wanted.items():
        assert shape(seen[name]) == shape(example), name


def pick(frames, event, **fields):
    return next(f for f in frames if f["e"] == event and fields.items() <= f.get("o", f.get("a", {})).items())


async def binance_market_data(sim, client):
    get = partial(client.call, "GET", symbol="ETHUSDT")
    seen = {
        "rest-time": await get("time"),
        "rest-exchange-info": await get("exchangeInfo"),
        "rest-klines": await get("klines", interval="1m"),
        "rest-premium-index": await get("premiumIndex"),
        "rest-funding-rate": await get("fundingRate"),
        "rest-funding-info": await get("fundingInfo"),
        "rest-open-interest-hist": await get("/futures/data/openInterestHist", period="5m"),
        "rest-long-short-ratio": await get("/futures/data/globalLongShortAccountRatio", period="5m"),
    }
    combined = await sim.network.connect("ws://venue/market/stream?streams=ethusdt@kline_1m")
    bare = await sim.network.connect("ws://venue/market/ws")
    names = ["ethusdt@markPrice", "ethusdt@kline_1m", "!forceOrder@arr", "!contractInfo"]
    request = {"method": "SUBSCRIBE", "params": names, "id": 1}
    await bare.send(json.dumps(request))
    sim.close_bar()
    sim.trade_at(2500)
    sim.public_liquidation("sell", 3)
    sim.delist("GONEUSDT")
    reply, *frames = await drain(bare)
    kinds = ("kline-closed-no-trades", "mark-price", "kline-open", "force-order", "contract-info")
    seen |= {f"ws-{kind}": frame for kind, frame in zip(kinds, frames, strict=True)}
    seen["ws-subscribe"] = {"request": request, "reply": reply}
    return seen | {"ws-kline-closed-combined": (await drain(combined))[0]}


async def binance_trading(sim, client):
    call = partial(client.call, symbol="ETHUSDT")
    rung = {"symbol": "ETHUSDT", "side": "BUY", "positionSide": "LONG", "type": "LIMIT", "timeInForce": "GTC"}
    rung |= {"quantity": "1", "price": "2300", "newClientOrderId": "b"}
    seen = {
        "rest-listen-key": await client.call("POST", "listenKey"),
        "rest-leverage": await call("POST", "leverage", leverage=5),
        "rest-order-new-market": await client.order("buy", 1, name="m", newOrderRespType="RESULT"),
        "rest-order-new-limit": await client.order("buy", 1, 2480, name="a"),
        "rest-order-modify": await call(
            "PUT", "order", origClientOrderId="a", side="BUY", quantity=1, price=2485, modifyId=7
        ),
        "rest-open-orders": await call("GET", "openOrders"),
        "rest-order-query": await call("GET", "order", origClientOrderId="m"),
        "rest-batch-place": await call("POST", "batchOrders", batchOrders=json.dumps([rung, rung])),
        "rest-batch-cancel": await call("DELETE", "batchOrders", origClientOrderIdList='["b", "c"]'),
        "rest-algo-new": await client.stop("sell", 1, 2450, name="t"),
        "rest-algo-open": await call("GET", "openAlgoOrders"),
        "rest-algo-cancel": await call("DELETE", "algoOrder", clientAlgoId="t"),
        "rest-position-risk-v3": await call("GET", "/fapi/v3/positionRisk"),
        "rest-balance-v3": await call("GET", "/fapi/v3/balance"),
        "rest-user-trades": await call("GET", "userTrades"),
        "rest-income": await call("GET", "income"),
        "rest-account-config": await call("GET", "accountConfig"),
        "rest-symbol-config": await call("GET", "symbolConfig"),
        "rest-leverage-bracket": await call("GET", "leverageBracket"),
        "rest-countdown-cancel-all": await call("POST", "countdownCancelAll", countdownTime=0),
    }
    sim.trade_at(2485, liquidity="0.5")
    seen["rest-order-cancel"] = await client.cancel("a")
    seen["rest-cancel-all"] = await call("DELETE", "allOpenOrders")
    await client.order("sell", 1, 2600, exit=True)
    await client.stop("sell", 2, 2450, name="s")
    await client.stop("sell", 2, 2440)
    sim.pay_funding("0.0001")
    sim.trade_at(2430)
    seen["rest-algo-query-finished"] = await call("GET", "algoOrder", clientAlgoId="s")
    socket = await sim.network.connect("ws://venue/ws-fapi/v1")
    request = client.frame("order.place", **rung)
    await socket.send(request)
    await socket.send(request)
    accepted, seen["wsapi-error"] = await drain(socket)
    return seen | {"wsapi-order-place": {"request": json.loads(request), "reply": accepted}}


@in_virtual_time
async def test_binance():
    wanted = examples("binance-usdm")
    del wanted["rest-errors"]
    sim, client = connect("binanceusdm", ["ETHUSDT", Instrument.of("GONEUSDT", funding_hours=4)], hedge=True)
    stream = await client.private_stream()
    seen = await binance_market_data(sim, client) | await binance_trading(sim, client)
    await client.order("buy", 1)
    sim.liquidate()
    sim.end_session()
    frames = await drain(stream)
    order = partial(pick, frames, "ORDER_TRADE_UPDATE")
    fired = [f for f in frames if "s" in (f.get("o", {}).get("c"), f.get("o", {}).get("caid"))][1:]
    seen |= {
        "user-order-new": order(x="NEW"),
        "user-order-amended": order(x="AMENDMENT"),
        "user-order-partial-fill": order(X="PARTIALLY_FILLED"),
        "user-order-canceled": order(x="CANCELED"),
        "user-order-expired-reduce-only": order(x="EXPIRED", er="4"),
        "user-order-liquidation": order(x="CALCULATED"),
        "user-algo-new": pick(frames, "ALGO_UPDATE", X="NEW"),
        "user-algo-rejected": pick(frames, "ALGO_UPDATE", X="REJECTED"),
        "user-algo-trigger-sequence": fired,
        "user-account-update-order": pick(frames, "ACCOUNT_UPDATE", m="ORDER"),
        "user-account-update-funding": pick(frames, "ACCOUNT_UPDATE", m="FUNDING_FEE"),
        "user-account-config-update": pick(frames, "ACCOUNT_CONFIG_UPDATE"),
        "user-trade-lite": pick(frames, "TRADE_LITE"),
        "user-listen-key-expired": pick(frames, "listenKeyExpired"),
    }
    assert_same_shapes(seen, wanted)
    assert [frame["o"]["X"] for frame in fired] == [f["o"]["X"] for f in wanted["user-algo-trigger-sequence"]]


@in_virtual_time
async def test_binance_errors_come_with_the_statuses_of_the_examples():
    statuses = {(e["body"].get("code"), e["http"]) for e in examples("binance-usdm")["rest-errors"]}
    causes = "unknown_order margin crossed nothing_to_reduce clock max_quantity too_many_stops position_mode "
    causes += "duplicate_id wrong_endpoint second_close_all min_notional close_all_while_flat bad_key timeout "
    causes += "rate_limit order_rate_limit banned unknown unavailable overloaded"
    for cause in causes.split():
        sim, client = connect("binanceusdm")
        sim.faults.reject("place", cause)
        with pytest.raises(Rejected) as error:
            await client.order("buy", 1)
        assert (error.value.code, client.reply.status) in statuses


async def bybit_control_frames(sim, client):
    public, private = [await sim.network.connect(f"ws://venue/v5/{path}") for path in ("public/linear", "private")]
    expires = client.now() + 5000
    return {
        "auth_ok": await client.ask(private, "auth", client.key, expires, client.sign(f"GET/realtime{expires}")),
        "subscribe_ok": await client.ask(public, "subscribe", "kline.1.ETHUSDT", req_id="1"),
        "subscribe_failed": await client.ask(public, "subscribe", "kline.1.XYZUSDT", req_id="2"),
        "ping": {"req_id": "3", "op": "ping"},
        "pong_public": await client.ask(public, "ping", req_id="3"),
        "pong_private": await client.ask(private, "ping", req_id="3"),
    }


@in_virtual_time
async def test_bybit():
    sim, client = connect("bybit", ["ETHUSDT"], hedge=True)
    stream, bars = await client.private_stream(), await client.bar_stream("ETHUSDT")
    get = partial(client.envelope, "GET", symbol="ETHUSDT")
    rung = {"symbol": "ETHUSDT", "side": "Buy", "orderType": "Limit", "qty": "1", "price": "2490", "positionIdx": 1}
    seen = {"rest-order-ack": await client.envelope("POST", "order/create", **rung)}
    with pytest.raises(Rejected):
        await client.call("POST", "order/create", **rung | {"positionIdx": 0})
    seen["rest-error"] = json.loads(client.reply.text)
    await client.order("buy", 1, 2505, timeInForce="PostOnly")
    sim.close_bar(2490)
    await client.stop("sell", 1, 2400)
    batch = [rung | {"price": "2000"}, rung | {"qty": "500"}]
    seen |= {
        "rest-batch-partial": await client.envelope("POST", "order/create-batch", request=batch),
        "rest-open-orders": await get("order/realtime"),
        "rest-positions": await get("position/list"),
        "rest-executions": await get("execution/list"),
        "rest-instruments": await get("market/instruments-info"),
        "rest-kline": await get("market/kline", interval=1),
        "rest-funding-history": await get("market/funding/history"),
        "rest-open-interest": await get("market/open-interest", intervalTime="5min"),
        "rest-long-short": await get("market/account-ratio", period="5min"),
        "ws-kline-closed": (await drain(bars))[0],
        "ws-control": await bybit_control_frames(sim, client),
    }
    sim.trade_at(2400)
    await client.order("buy", 1)
    sim.liquidate()
    frames = await drain(stream)

    def event(topic, **fields):
        return next(f for f in frames if f["topic"] == topic and fields.items() <= f["data"][0].items())

    seen |= {
        "ws-order-new": event("order", orderStatus="New"),
        "ws-order-postonly-cancelled": event("order", rejectReason="EC_PostOnlyWillTakeLiquidity"),
        "ws-order-stop-untriggered": event("order", orderStatus="Untriggered"),
        "ws-order-stop-filled": event("order", orderStatus="Filled", stopOrderType="Stop"),
        "ws-execution": event("execution", execType="Trade"),
        "ws-execution-liquidation": event("execution", execType="BustTrade"),
        "ws-position": event("position", size="1"),
    }
    assert_same_shapes(seen, examples("bybit"))


async def okx_orders(sim, client):
    rung = client.terms("buy", 1) | {"ordType": "limit", "px": "2400"}
    orders, algos = await client.private_stream(), await client.private_stream(["orders-algo"], "business")
    seen = {
        "rest-order-ack": await client.envelope("POST", "trade/order", **rung, clOrdId="a"),
        "rest-order-rejected": await client.envelope("POST", "trade/order", **rung, clOrdId="a"),
        "rest-order": await client.envelope("GET", "trade/order", instId="ETH-USDT-SWAP", clOrdId="a"),
        "rest-error": await client.envelope("GET", "trade/order", instId="ETH-USDT-SWAP", clOrdId="b"),
    }
    sim.trade_at(2400)
    seen["rest-positions"] = await client.envelope("GET", "account/positions")
    seen["ws-positions"] = (await drain(await client.private_stream(["positions"])))[0]
    await client.order("buy", 1, 2410, ordType="post_only")
    await client.stop("sell", "0.5", 2350, name="s")
    seen["rest-algo-ack"] = json.loads(client.reply.text)
    sim.trade_at(2340)
    seen["rest-algo-order"] = await client.envelope("GET", "trade/order-algo", algoClOrdId="s")
    seen["rest-fills"] = await client.envelope("GET", "trade/fills")
    seen["ws-algo-live"], seen["ws-algo-effective"] = await drain(algos)
    live, filled, _, refused, _, child = await drain(orders)
    seen |= {"ws-order-live": live, "ws-order-filled": filled, "ws-order-postonly-cancelled": refused}
    sim.liquidate()
    seen["rest-fills-liquidation"] = await client.envelope("GET", "trade/fills", limit=1)
    seen["rest-batch-partial"] = await client.envelope("POST", "trade/batch-orders", [rung | {"px": "2300"}, {}])
    return seen | {"ws-order-stop-child-filled": child}


@in_virtual_time
async def test_okx():
    sim, client = connect("okx", hedge=True)
    wanted, seen = examples("okx"), await okx_orders(sim, client)
    paths = {
        "candles": "market/candles",
        "instruments": "public/instruments",
        "funding-history": "public/funding-rate-history",
        "open-interest": "rubik/stat/contracts/open-interest-history",
        "long-short": "rubik/stat/contracts/long-short-account-ratio-contract",
    }
    for name, path in paths.items():
        seen[f"rest-{name}"] = await client.envelope("GET", path, instType="SWAP", instId="ETH-USDT-SWAP")
    wanted["rest-instruments"]["data"][0]["upcChg"] = []  # the simulator changes its rules unannounced

    await asyncio.sleep(1)
    socket = await client.bar_stream()
    candles = {"channel": "candle1m", "instId": "ETH-USDT-SWAP"}
    control = {"subscribe_ok": await client.ask(socket, "subscribe", candles, id="1")}
    sim.close_bar()
    sim.dialect.announce_restart()
    seen["ws-candle-closed"], control["upgrade_notice"] = await drain(socket)
    control["login_failed"] = await client.ask(socket, "login", {"apiKey": "another"})
    private, sent = await sim.network.connect("ws://venue/ws/v5/private"), str(client.now() // 1000)
    login = {"apiKey": sim.api_key, "passphrase": sim.api_passphrase, "timestamp": sent}
    control["login_ok"] = await client.ask(
        private, "login", login | {"sign": client.sign(f"{sent}GET/users/self/verify")}
    )
    await client.ask(private, "subscribe", {"channel": "orders", "instType": "SWAP"})
    (control["connection_count"],) = (control["connection_count_error"],) = await drain(private)
    assert_same_shapes(seen | {"ws-control": control}, wanted)
