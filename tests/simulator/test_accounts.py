"""Other collateral, transfers, restrictions and filters, as each venue shows and enforces them."""

import json

import pytest

from livebot.simulator import Collateral, Instrument
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import CODED_VENUES, connect, drain, refusal

each_venue = pytest.mark.parametrize("venue", CODED_VENUES)
LOG = "account/transaction-log"
COINS = {"USDC": 1_000, "BTC": Collateral.of("0.1", price=60_000, ratio="0.9")}


async def wallet(client):
    return (await client.rows("account/wallet-balance", accountType="UNIFIED"))[0]


@each_venue
@in_virtual_time
async def test_other_coins_bear_a_loss_until_they_are_used_up(venue):
    sim, client = connect(venue, balance=0, collateral=COINS, taker_rate=0)
    sim.trade_at(100, "ETHUSDT")
    await client.order("buy", 500)
    sim.trade_at(97, "ETHUSDT")
    if venue == "bybit":
        row = await wallet(client)
        assert (row["totalEquity"], row["totalMarginBalance"]) == ("5500", "4900")
        assert {coin["coin"]: coin["equity"] for coin in row["coin"]} == {"USDT": "-1500", "USDC": "1000", "BTC": "0.1"}
    elif venue == "okx":
        (row,) = await client.call("GET", "account/balance")
        assert (row["totalEq"], row["adjEq"]) == ("5500", "4900")
        assert {coin["ccy"]: coin["eq"] for coin in row["details"]} == {"USDT": "-1500", "USDC": "1000", "BTC": "0.1"}
    else:
        row = await client.call("GET", "/fapi/v3/account")
        assert (float(row["totalWalletBalance"]), float(row["totalMarginBalance"])) == (6_400, 4_900)
        assert [float(asset["walletBalance"]) for asset in row["assets"]] == [0, 1_000, 0.1]
        assert (await client.call("GET", "accountConfig"))["multiAssetsMargin"]
    sim.revalue("BTC", 50_000)
    assert (sim.equity, sim.position("ETHUSDT")) == (4_000, 500)
    sim.trade_at(80, "ETHUSDT")
    assert (sim.fills()[-1].order.origin, sim.position("ETHUSDT")) == ("liquidation", 0)
    assert 0 <= sim.equity < 200


@pytest.mark.parametrize(
    ("venue", "mode", "code"),
    [
        ("binanceusdm", {"multi_assets": False}, -2019),
        ("bybit", {"isolated": True}, 110007),
        ("okx", {"multi_assets": False}, 51008),
    ],
)
@in_virtual_time
async def test_in_some_modes_only_usdt_is_margin(venue, mode, code):
    sim, client = connect(venue, balance=0, collateral=COINS, **mode)
    assert (sim.equity, await refusal(client.order("buy", 1))) == (0, code)


@pytest.mark.parametrize(("blank", "equity"), [("margin", "10000"), ("all", "")])
@in_virtual_time
async def test_bybit_leaves_totals_blank_in_isolated_mode(blank, equity):
    _, client = connect("bybit", quirks={"isolated_totals_blank": blank})
    await client.call("POST", "account/set-margin-mode", setMarginMode="ISOLATED_MARGIN")
    row = await wallet(client)
    assert (row["totalMarginBalance"], row["totalEquity"], row["coin"][0]["walletBalance"]) == ("", equity, "10000")


@each_venue
@in_virtual_time
async def test_transfers_are_pushed_and_listed(venue):
    sim, client = connect(venue, balance=0, multi_assets=True)
    socket = await client.private_stream(*{"bybit": [["wallet"]], "okx": [["account"]]}.get(venue, ()))
    sim.transfer(500, "USDC")
    sim.transfer(-100)
    frames = await drain(socket)
    if venue == "bybit":
        assert [frame["data"][0]["totalWalletBalance"] for frame in frames] == ["500", "400"]
        rows = [(row["type"], row["currency"], row["change"]) for row in await client.rows(LOG, category="")]
        assert rows == [("TRANSFER_OUT", "USDT", "-100"), ("TRANSFER_IN", "USDC", "500")]
    elif venue == "okx":
        assert [frame["data"][0]["totalEq"] for frame in frames] == ["0", "500", "400"]
        rows = await client.call("GET", "account/bills", type=1)
        assert [(row["ccy"], row["balChg"]) for row in rows] == [("USDT", "-100"), ("USDC", "500")]
    else:
        told = [(frame["a"]["m"], frame["a"]["B"][0]["a"], frame["a"]["B"][0]["bc"]) for frame in frames]
        assert told == [("DEPOSIT", "USDC", "500"), ("WITHDRAW", "USDT", "-100")]
        rows = await client.call("GET", "income", incomeType="TRANSFER", endTime=sim.clock.now())
        assert [(row["asset"], float(row["income"])) for row in rows] == [("USDC", 500), ("USDT", -100)]
    assert (sim.equity, sim.realised_profit) == (400, 0)


@pytest.mark.parametrize(("venue", "codes"), [("binanceusdm", (-4421, -4408)), ("bybit", (110013, 110023))])
@in_virtual_time
async def test_restrictions_that_no_list_shows(venue, codes):
    sim, client = connect(venue)

    def set_leverage(times):
        if venue == "bybit":
            sides = dict.fromkeys(("buyLeverage", "sellLeverage"), str(times))
            return client.call("POST", "position/set-leverage", symbol="ETHUSDT", **sides)
        return client.call("POST", "leverage", symbol="ETHUSDT", leverage=times)

    await client.order("buy", 1)
    sim.cap_leverage(5)
    sim.restrict_to_exits()
    assert (await refusal(set_leverage(7)), await refusal(client.order("buy", 1))) == codes
    await set_leverage(5)
    await client.order("sell", 1, exit=True)
    assert (sim.market("ETHUSDT").leverage, sim.position("ETHUSDT")) == (5, 0)


@pytest.mark.parametrize(
    ("rules", "terms", "code"),
    [
        ({"min_price": 60}, (1, 50), -4013),
        ({"market_step": "0.1"}, (0.15, 90), -4023),
        ({"min_market_quantity": 1}, (0.5, 90), -4004),
        ({"trigger_band": "0.05"}, (1, 90), -4211),
        ({"max_orders": 1}, (1, 90), -2025),
    ],
)
@in_virtual_time
async def test_filters_hold_for_stops(rules, terms, code):
    sim, client = connect("binanceusdm")
    sim.trade_at(100, "ETHUSDT")
    await client.order("buy", 2)
    await client.stop("sell", *terms)
    sim.change_rules("ETHUSDT", **rules)
    assert await refusal(client.stop("sell", *terms)) == code


@in_virtual_time
async def test_binance_lists_its_filters_and_tradfi_contracts():
    sim, client = connect("binanceusdm")
    sim.list_symbol(Instrument.of("TSLAUSDT", 400, tradfi=True, min_price=20, market_step=1, max_orders=50))
    listed = (await client.call("GET", "exchangeInfo"))["symbols"][-1]
    filters = {row["filterType"]: row for row in listed["filters"]}
    assert listed["contractType"] == "TRADIFI_PERPETUAL"
    assert (filters["PRICE_FILTER"]["minPrice"], filters["MARKET_LOT_SIZE"]["stepSize"]) == ("20", "1")
    assert filters["MAX_NUM_ORDERS"]["limit"] == 50
    assert await refusal(client.order("buy", 1, symbol="TSLAUSDT")) == -4411


@in_virtual_time
async def test_binance_does_as_it_was_recorded_to():
    sim, client = connect("binanceusdm")
    key = (await client.call("POST", "listenKey"))["listenKey"]
    silent, heard = await sim.network.connect(f"ws://venue/private/ws/{key}"), await client.private_stream()
    orders = await sim.network.connect("ws://venue/ws-fapi/v1")
    await orders.send(client.frame("order.place", symbol="ETHUSDT", side="BUY", type="MARKET", quantity="1"))
    await orders.send(client.frame("v2/account.balance"))
    assert [reply["rateLimits"][0]["limit"] for reply in await drain(orders)] == [-1, 2400]
    assert (await drain(silent), client.fills_in(await drain(heard))) == ([], [1])

    market = await sim.network.connect("ws://venue/market/ws")
    for size in (4_089, 4_088):
        await market.send(json.dumps({"method": "SUBSCRIBE", "params": ["ethusdt@kline_1m"], "id": size}).ljust(size))
    assert await drain(market) == [{"result": None, "id": 4_088}]


@in_virtual_time
async def test_bybit_words_its_errors_as_reported():
    _, client = connect("bybit")
    assert await refusal(client.order("sell", 1, positionIdx=2)) == 10001
    assert "position idx(2) not match position mode(0)" in client.reply.text
    await client.order("buy", 1, 50, name="rung")
    assert await refusal(client.call("POST", "order/amend", symbol="ETHUSDT", orderLinkId="rung", qty="1")) == 10001
    assert "remains unchanged" in client.reply.text
