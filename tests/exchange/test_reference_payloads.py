"""The adapters read every example payload. Each file needs a check here, so a new one fails until it has one."""

import os
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import orjson
import pytest

from ports.exchange import Credentials, find_venue
from ports.exchange.adapter.events import BalanceUpdate, Kline, Market, StreamExpired, SubscriptionReply
from ports.exchange.connection.ccxt_bridge import carry_out
from ports.exchange.connection.messages import Failure, FailureKind, Request
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.records import SymbolSettings
from ports.execution import Cause, Margin, OrderRequest
from ports.market import Bar

pytestmark = pytest.mark.reference

T = 1_798_848_000_000
ID = "ETHUSDT"


class Examples:
    """A venue's adapter on a transport that answers with the example files, in turn."""

    def __init__(self, venue_id, folder):
        self.venue = find_venue(venue_id)
        self._folder = Path(os.environ["LIVEBOT_REFERENCE"], "exchanges", folder)
        self.unread = {path.stem for path in self._folder.glob("*.json")}
        self._replies = []
        transport = SimpleNamespace(request=self._request)
        client = RestClient(self.venue, Credentials("key", "secret", "passphrase"), transport, lambda: T / 1000)
        self.public, self.account = self.venue.public(client), self.venue.account(client)

    def __getitem__(self, name):
        self.unread.discard(name)
        return orjson.loads((self._folder / f"{name}.json").read_bytes())

    async def answer(self, call, *replies):
        self._replies = [self[reply] if isinstance(reply, str) else reply for reply in replies]
        result = await call
        assert not self._replies
        return result

    def failure(self, body, status=200):
        return self.venue.failure(Request("", "GET", "", {}, {}), status, {}, body, T)

    async def _request(self, *_):
        return 200, {}, orjson.dumps(self._replies.pop(0))


def state(report):
    return report.request, report.status, report.filled


def facts(trade):
    fill = trade.fill
    return fill.client_id, fill.side, fill.leg, fill.quantity, fill.price, fill.fee, fill.forced


async def test_binance():
    examples = Examples("binanceusdm", "binance-usdm-payloads")
    await binance_market_data(examples)
    await binance_orders(examples)
    await binance_account(examples)
    binance_user_stream(examples)
    binance_errors(examples)
    assert examples.unread == set()


RUNG = OrderRequest("lb-a1-entry-1", ID, "limit", "long", False, Decimal("0.4"), Decimal(2480))
ENTRY = OrderRequest("lb-a1-entry-0", ID, "market", "long", False, Decimal("0.5"))
STOP = OrderRequest("lb-a1-stop-1", ID, "stop", "long", True, Decimal("0.5"), Decimal(2450))


async def binance_market_data(examples):
    public, answer = examples.public, examples.answer
    markets = await answer(usable_markets(public), "rest-exchange-info")
    rows = examples["rest-exchange-info"]["symbols"]
    assert [market.rules.symbol for market in markets] == [f"{row['baseAsset']}/USDT:USDT" for row in rows]
    assert [market.rules.closed_because for market in markets] == [None, None, None, "its status is SETTLING"]
    rules = markets[0].rules
    assert (rules.tick, rules.step, rules.min_notional, rules.max_market_quantity) == (
        Decimal("0.01"),
        Decimal("0.001"),
        20,
        2000,
    )
    assert await answer(carry_out(public.client.ccxt.fetch_time(), public.client.read), "rest-time") == T + 412
    bar = Bar(T - 120_000, 2501.1, 2503.4, 2499.8, 2502, 812.4)
    assert (await answer(public.candles(ID, "1m", None, None, 3), "rest-klines"))[0] == bar
    assert await answer(public.series("oi", ID, "5m", T, T), "rest-open-interest-hist") == [(T, 2e6)]
    assert await answer(public.series("lsr", ID, "5m", T, T), "rest-long-short-ratio") == [(T, 1.5)]
    assert await answer(public.funding_history(ID, T, T), "rest-funding-rate") == [(T, 0.00008)]
    assert await answer(public.funding_rate(ID), "rest-premium-index") == 0.0001

    topic = "ethusdt@kline_1m"
    assert [*public.events(examples["ws-kline-closed-combined"])] == [Kline(topic, bar, True)]
    assert [*public.events(examples["ws-kline-open"])] == [Kline(topic, bar, False)]
    assert public.events(examples["ws-kline-closed-no-trades"])[0].bar.volume == 0
    [liquidation] = public.events(examples["ws-force-order"])
    assert (liquidation.series, liquidation.value) == ("liq_long", pytest.approx(8000.32))
    exchange = examples["ws-subscribe"]
    assert public.subscription(exchange["request"]["params"], 1, wanted=True) == exchange["request"]
    assert [*public.events(exchange["reply"])] == [SubscriptionReply(1, True)]
    for never_subscribed in "ws-mark-price", "ws-contract-info":
        assert not public.events(examples[never_subscribed])


async def binance_orders(examples):
    account, answer = examples.account, examples.answer
    for name, action, order, status, filled in [
        ("rest-order-new-limit", "place", RUNG, "open", 0),
        ("rest-order-new-market", "place", ENTRY, "done", Decimal("0.5")),
        ("rest-order-cancel", "cancel", RUNG, "done", 0),
        ("rest-algo-new", "place", STOP, "open", 0),
        ("rest-algo-cancel", "cancel", STOP, "done", 0),
    ]:
        assert examples.failure(examples[name]) is None
        assert state(account.report(action, order, examples[name])) == (order, status, filled)
    assert account.read_order(examples["rest-order-modify"]).request.price == 2485
    for name, cause in ("rest-batch-place", Cause.INVALID), ("rest-batch-cancel", Cause.NOT_OPEN):
        batch = account.batch([account.request("place", RUNG, hedge=True)] * 2)
        first, second = account.unbatch(batch, examples[name])
        assert (account.read_order(first).request, second.kind) == (RUNG, cause)

    placed = examples["wsapi-order-place"]
    frame = account.socket_frame(account.request("place", RUNG, hedge=True), 1)
    assert (frame["method"], frame["params"].keys()) == ("order.place", placed["request"]["params"].keys())
    number, reply, usage = account.socket_reply(placed["reply"])
    assert (number, account.read_order(reply).request, [each.used for each in usage]) == (1, RUNG, [6, 1, 1])
    assert account.socket_reply(examples["wsapi-error"])[1] == Failure(Cause.INVALID, "-2019 Margin is insufficient.")

    assert state(await answer(account.look_up(ENTRY), "rest-order-query")) == (ENTRY, "done", Decimal("0.5"))
    fired = await answer(account.look_up(STOP), "rest-algo-query-finished")
    assert (*state(fired), fired.order_id) == (STOP, "done", Decimal("0.5"), "8389766100000000103")
    listed = await answer(account.open_orders([ID]), "rest-open-orders", "rest-algo-open")
    assert [report.request for report in listed] == [RUNG, STOP]


async def binance_account(examples):
    account, answer = examples.account, examples.answer
    positions = await answer(account.positions(), "rest-position-risk-v3")
    assert [(each.leg, each.quantity) for each in positions] == [("long", Decimal("0.5")), ("short", Decimal("-0.2"))]
    [trade] = await answer(account.trades(ID, T), "rest-user-trades")
    assert facts(trade) == (None, "buy", "long", Decimal("0.5"), Decimal("2502.4"), Decimal("0.6256"), None)
    assert (await answer(account.funding(T), "rest-income"))[0].amount == Decimal("-0.1252")
    [row] = examples["rest-balance-v3"]  # the account's rows differ in this one name
    wallet = {"assets": [row | {"walletBalance": row["balance"]}]}
    margin = await answer(account.margin("USDT"), "rest-account-config", wallet)
    assert margin == Margin("USDT", Decimal("9999.3744"), Decimal("9454.4144"))
    tiers = await answer(examples.public.margin_tiers(ID), "rest-leverage-bracket")
    assert [(tier.max_leverage, tier.notional_cap) for tier in tiers] == [(150, 3e5), (50, 3e6)]
    settings = await answer(account.settings(ID), "rest-symbol-config")
    assert settings == SymbolSettings(hedge=True, leverage=5, margin="cross")
    await answer(account.set_leverage(ID, 5), "rest-leverage")
    assert (await answer(account.stream_url("/private/ws"), "rest-listen-key")).endswith(
        "/private/ws?listenKey=" + "ExampleListenKey" * 4
    )
    for never_requested in "rest-cancel-all", "rest-countdown-cancel-all", "rest-funding-info":
        assert examples.failure(examples[never_requested]) is None


def binance_user_stream(examples):
    def events(name):
        return [*examples.account.events(examples[name])]

    assert [state(each) for each in events("user-order-new")] == [(RUNG, "open", 0)]
    assert [state(each) for each in events("user-order-canceled")] == [(RUNG, "done", 0)]
    assert events("user-order-amended")[0].request.price == 2485
    assert (
        events("user-order-expired-reduce-only")[0].reason
        == "EXPIRED with reason 4: other exits already cover the position"
    )
    trade, report = events("user-order-partial-fill")
    assert facts(trade) == (RUNG.client_id, "buy", "long", Decimal("0.15"), 2480, Decimal("0.0744"), None)
    assert state(report) == (RUNG, "open", Decimal("0.15"))
    assert facts(events("user-order-liquidation")[0])[1:] == (
        "sell",
        "long",
        Decimal("0.5"),
        2016,
        Decimal("12.6"),
        "liquidation",
    )
    assert [state(each) for each in events("user-algo-new")] == [(STOP, "open", 0)]
    assert [(each.status, each.reason) for each in events("user-algo-rejected")] == [("done", "Reduce Only reject")]
    frames = examples["user-algo-trigger-sequence"]
    firing, trade, fired, done = (event for frame in frames for event in examples.account.events(frame))
    assert [state(each) for each in (firing, fired, done)] == [(STOP, "firing", 0)] * 2 + [
        (STOP, "done", Decimal("0.5"))
    ]
    assert (trade.fill.client_id, trade.fill.order_id) == (STOP.client_id, done.order_id)
    assert events("user-account-update-order") == [BalanceUpdate("USDT", Decimal("9999.3744"))]
    assert events("user-account-update-funding") == [BalanceUpdate("USDT", Decimal("9999.2492"))]
    assert events("user-listen-key-expired") == [StreamExpired()]
    assert events("user-trade-lite") == events("user-account-config-update") == []


def binance_errors(examples):
    failures = {
        each["body"].get("code"): examples.failure(each["body"], each["http"]) for each in examples["rest-errors"]
    }
    assert {code for code, each in failures.items() if each.kind is FailureKind.UNKNOWN} == {-1000, -1007, -4116, None}
    assert failures[-1003].wait == 120
    kinds = [failures[code].kind for code in (-2021, -4045, -2015, -1021, -4046)]
    assert kinds == [Cause.CROSSED, Cause.NO_SLOT, Cause.ACCOUNT, FailureKind.CLOCK, FailureKind.UNCHANGED]


async def test_bybit():
    examples = Examples("bybit", "bybit-payloads")
    await bybit_market_data(examples)
    await bybit_account(examples)
    assert examples.unread == set()


async def bybit_market_data(examples):
    public, answer = examples.public, examples.answer
    [market] = await answer(usable_markets(public), "rest-instruments")
    assert market.rules.symbol == "ETH/USDT:USDT"
    assert (market.rules.step, market.rules.max_limit_quantity, market.rules.max_market_quantity) == (
        Decimal("0.01"),
        8000,
        1500,
    )
    bar = Bar(T, 2500, 2504, 2498, 2502, 120)
    assert (await answer(public.candles(ID, "1m", None, None, 2), "rest-kline"))[0] == bar
    assert await answer(public.series("oi", ID, "5m", T, T), "rest-open-interest") == [(T, 400_000)]
    assert await answer(public.series("lsr", ID, "5m", T, T), "rest-long-short") == [(T, pytest.approx(1.5))]
    assert await answer(public.funding_history(ID, T, T), "rest-funding-history") == [(T, 0.00008)]
    assert public.events(examples["ws-kline-closed"]) == [Kline(public.kline_topic(ID, "1m"), bar, True)]
    answers = [event for frame in examples["ws-control"].values() for event in public.events(frame)]
    assert answers == [SubscriptionReply(1, True), SubscriptionReply(2, False)]


async def bybit_account(examples):
    account, answer = examples.account, examples.answer
    rung = OrderRequest("lbL1e1", ID, "limit", "long", False, Decimal(2), Decimal(2490))
    stop = OrderRequest("lbL1s1", ID, "stop", "long", True, Decimal(2), Decimal(2400))
    assert examples.failure(examples["rest-order-ack"]) is None
    assert examples.failure(examples["rest-error"]).kind is FailureKind.POSITION_MODE
    taken, refused = account.unbatch(None, examples["rest-batch-partial"])
    assert (taken["orderLinkId"], refused.kind) == ("lbL1e1", Cause.INVALID)
    last_page = {"retCode": 0, "retMsg": "OK", "result": {"list": [], "nextPageCursor": ""}}
    listed = await answer(account.open_orders([ID]), "rest-open-orders", last_page)
    assert (state(listed[0]), listed[1].request.price) == ((stop, "open", 0), 2480)
    positions = await answer(account.positions(), "rest-positions")
    assert [(each.leg, each.quantity, each.entry_price) for each in positions] == [("long", 2, 2490), ("short", 0, 0)]
    [trade] = await answer(account.trades(ID, T), "rest-executions", "rest-positions")
    assert facts(trade) == ("lbL1e1", "buy", "long", 2, 2490, Decimal("0.996"), None)

    def events(name):
        return [*account.events(examples[name])]

    assert events("ws-execution") == [trade]
    assert facts(*events("ws-execution-liquidation")) == ("", "sell", "long", 2, 2241, Decimal("2.4651"), "liquidation")
    assert state(*events("ws-order-new")) == (rung, "open", 0)
    assert account.late_refusal(*events("ws-order-postonly-cancelled")) is Cause.CROSSED
    assert state(*events("ws-order-stop-untriggered")) == (stop, "open", 0)
    assert state(*events("ws-order-stop-filled")) == (stop, "done", 2)
    assert events("ws-position") == []
    assert not [event for frame in examples["ws-control"].values() for event in account.events(frame)]


async def usable_markets(public):
    return [row for row in await public.client.venue.markets(public.client).read() if isinstance(row, Market)]
