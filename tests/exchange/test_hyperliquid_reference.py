"""The Hyperliquid adapter reads every example payload, and both ends agree with the SDK's signatures."""

import os
from decimal import Decimal
from pathlib import Path

import msgspec
import orjson
import pytest

from livebot.simulator.venues.hyperliquid.actions import Envelope
from livebot.simulator.venues.hyperliquid.signatures import signer_of
from ports.exchange import Credentials, find_venue
from ports.exchange.adapter.events import Kline, SubscriptionReply, Trade
from ports.exchange.connection.messages import FailureKind, Request
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.hyperliquid import parse, rest
from ports.exchange.venues.hyperliquid.action_budget import ActionBudget
from ports.exchange.venues.hyperliquid.signing import Signer
from ports.execution import Cause, OrderRequest

pytestmark = pytest.mark.reference

ACCOUNT = "0x" + "a1" * 20
STOP = OrderRequest("5c" * 16, "ETH", "stop", "long", True, Decimal("0.5"), Decimal(3000))
CHECKS = {}


def folder():
    return Path(os.environ["LIVEBOT_REFERENCE"], "exchanges", "hyperliquid-payloads")


class Adapter:
    """The real parts, on a transport that gives every request the same reply."""

    def __init__(self, example):
        self.reply = example.get("reply")
        venue = find_venue("hyperliquid")
        self.client = RestClient(venue, Credentials(ACCOUNT, "0x" + "01" * 32), self, lambda: 1_684_710_000.0)
        self.markets, self.public = venue.markets(self.client), venue.public(self.client)
        self.account = venue.account(self.client)
        self.account._wallet._approved = True

    async def request(self, *_):
        return 200, {}, orjson.dumps(self.reply)


def reads(*names):
    return lambda check: CHECKS.update(dict.fromkeys(names, check))


def kind_of(reply):
    failure = rest.failure(Request("private", "POST", "exchange", {"action": {"type": "order"}}, {}), 200, {}, reply, 0)
    return failure and failure.kind


async def test_every_payload_is_read():
    files = {path.stem: path for path in folder().glob("*.json")}
    assert files.keys() == CHECKS.keys()
    for stem, path in files.items():
        example = orjson.loads(path.read_bytes())
        await CHECKS[stem](Adapter(example), example)


@reads("signing-vectors")
async def _(adapter, example):
    for vector in example["vectors"]:
        for network in "mainnet", "testnet":
            signer = Signer(example["privateKey"], testnet=network == "testnet")
            signature = signer.sign(vector["action"], vector["nonce"], vector["vaultAddress"], vector["expiresAfter"])
            assert (signer.address, signature) == (example["address"], {name: vector[network][name] for name in "rsv"})
            if vector["action"]["type"] in (
                "order",
                "cancel",
                "cancelByCloid",
                "scheduleCancel",
                "updateLeverage",
                "noop",
            ):
                envelope = msgspec.convert(vector | {"signature": signature}, Envelope)
                assert signer_of(envelope, testnet=network == "testnet") == example["address"]


@reads("exchange-replies")
async def _(adapter, example):
    del example["filled_with_children"]  # livebot attaches no orders
    assert {name: kind for name, case in example.items() if (kind := kind_of(case["reply"]))} == {
        "cancel_unknown": Cause.NOT_OPEN,
        "below_minimum": Cause.INVALID,
        "bad_signer": Cause.ACCOUNT,
        "schedule_cancel_refused": FailureKind.UNKNOWN,
    }
    assert parse.placed(STOP, example["filled"]["reply"], 1).filled == 1


@reads("made-up-refusals")
async def _(adapter, example):
    with pytest.raises(ValueError, match="unpack"):  # an unknown outcome, since livebot sends orders singly
        kind_of(example.pop("mixed_batch"))
    clock = FailureKind.CLOCK
    assert list(map(kind_of, example.values())) == [Cause.INVALID, Cause.BUSY, clock, clock, FailureKind.RATE_LIMIT]


@reads("info-meta", "info-meta-and-contexts-testnet")
async def _(adapter, example):
    testnet = isinstance(adapter.reply, list)
    if not testnet:
        adapter.reply = [adapter.reply, [{"markPx": "1.0"}] * len(adapter.reply["universe"])]
    markets = {market.id: market for market in await adapter.markets.read()}
    assert [market.departed for market in markets.values()] == [
        bool(row.get("isDelisted")) for row in adapter.reply[0]["universe"]
    ]
    assert (markets["BTC"].rules.symbol, markets["BTC"].rules.step) == ("BTC/USDC:USDC", Decimal("0.00001"))
    assert adapter.client.ccxt.market("BTC/USDC:USDC")["baseId"] == ("3" if testnet else "0")
    tiers = {coin: await adapter.public.margin_tiers(coin) for coin in markets}
    assert (tiers["BTC"][0].max_leverage, tiers["BTC"][0].notional_cap) == (40, 10_000 if testnet else 150e6)
    if testnet:
        assert (await adapter.public.tickers(None))["BTC"].last > 0


@reads("info-active-asset-data")
async def _(adapter, example):
    settings = await adapter.account.settings("HYPE")
    assert (settings.leverage, settings.margin) == (10, "cross")


@reads("info-agents")
async def _(adapter, example):
    assert (await adapter.account._wallet._agents())["0x" + "b2" * 20] == 1767776120478


@reads("info-rate-limit")
async def _(adapter, example):
    await (budget := ActionBudget(adapter.client, ACCOUNT)).read()
    assert budget.left == 170043731737 - 36589831368


@reads("info-candles")
async def _(adapter, example):
    bars = await adapter.public.candles("kPEPE", "1h", 1684699200000, 1684706400000, 10)
    assert [bar.close for bar in bars] == [0.001604, 0.001591, 0.001605]


@reads("info-funding-history")
async def _(adapter, example):
    assert (await adapter.public.funding_history("BTC", 0, 2**41))[0] == (1683849600048, -0.00061334)


@reads("info-user-funding-daily")
async def _(adapter, example):
    assert (await adapter.account.funding(0))[0].amount == Decimal("0.145796")
    assert await adapter.account.funding(1681948800000) == []


@reads("info-fills-by-time")
async def _(adapter, example):
    fills = [trade.fill for trade in await adapter.account.trades("ETH", 0)]
    assert [(fill.side, fill.fee) for fill in fills] == [("buy", Decimal("0.004845")), ("sell", Decimal("0.004841"))]


@reads("info-fills-builder-and-liquidation")
async def _(adapter, example):
    built, liquidated, *_ = (parse.trade(row, ACCOUNT).fill for row in example["reply"])
    assert (built.fee, built.forced, liquidated.forced) == (Decimal("0.012896"), None, "liquidation")


@reads("info-historical-orders", "info-historical-orders-repeated")
async def _(adapter, example):
    for row in example["reply"]:
        report = parse.looked_up({"status": "order", "order": row})
        assert (report.status, report.filled) == ("open" if row["status"] == "open" else "done", 0)


@reads("info-open-orders-stop-entry")
async def _(adapter, example):
    [order] = [report.request for report in await adapter.account.open_orders([])]
    assert (order.kind, order.reduces, order.price) == ("stop", False, Decimal("0.6"))


@reads("info-open-orders-tpsl")
async def _(adapter, example):
    assert [each.request.kind for each in await adapter.account.open_orders([])] == ["take_profit", "stop", "limit"]


@reads("info-order-status")
async def _(adapter, example):
    filled, unknown, post_only, hip3 = (parse.looked_up(case["reply"]) for case in example.values())
    assert (filled.request.kind, filled.filled, unknown) == ("market", Decimal("0.0025"), None)
    assert (post_only.request.post_only, hip3.request.symbol) == (True, "xyz:XYZ100")


@reads("info-state-cross", "info-state-hip3", "info-state-isolated")
async def _(adapter, example):
    first = (await adapter.account.positions())[0]
    assert first.quantity == {"SOL": Decimal("-0.5"), "flx:CRCL": Decimal("0.13"), "HYPE": -4}[first.symbol]
    margin = parse.standard_margin(example["reply"], "USDC")
    assert first.symbol != "HYPE" or (margin.balance, margin.available) == (Decimal("76.813617"), Decimal("57.6421"))


@reads("info-spot-state")
async def _(adapter, example):
    assert parse.unified_margin(example["reply"], "USDC").balance == Decimal("1.2908594")


@reads("made-up-stop-life")
async def _(adapter, example):
    assert parse.placed(STOP, example["reply"], 1).status == "open"
    adapter.reply = example["look_up_resting"]
    assert (await adapter.account.look_up(STOP)).request == STOP
    rests, fires, trade, _, ends = (event for frame in example["frames"] for event in adapter.account.events(frame))
    assert [each.status for each in (rests, fires, ends)] == ["open", "firing", "done"]
    assert trade.fill.client_id == STOP.client_id
    assert parse.looked_up(example["look_up_filled"], STOP) == ends


@reads("made-up-ws-user")
async def _(adapter, example):
    events = [event for frame in example.values() for event in adapter.account.events(frame)]
    assert [event.fill.forced for event in events if isinstance(event, Trade)] == [None]


@reads("made-up-ws-control")
async def _(adapter, example):
    assert orjson.loads(rest.HEARTBEAT[1]) == example["ping"]
    assert not any(adapter.account.events(frame) for frame in example.values() if "channel" in frame)
    adapter.public.subscription(["1m BTC"], 4, wanted=True)
    assert adapter.public.events(example["already_subscribed"]) == (SubscriptionReply(4, True),)


@reads("ws-candle")
async def _(adapter, example):
    assert adapter.public.subscription(["1m BTC"], 1, wanted=True) == [example["sent"]]
    reply, *bars = (event for frame in example["received"] for event in adapter.public.events(frame))
    assert reply == SubscriptionReply(1, True)
    assert [(type(each), each.bar.close, each.closed) for each in bars] == [
        (Kline, 64099, False),
        (Kline, 64100, False),
    ]
