"""Each thing that livebot needs of ccxt beyond its unified API. A new ccxt that changes one fails here."""

import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from ports.exchange import find_venue
from ports.exchange.connection import ccxt_bridge as bridge
from ports.exchange.connection.ccxt_bridge import CcxtError, answer, ccxt_market, word
from ports.exchange.connection.rest_client import RestClient

NOW = 1_798_848_020_000


def exchange_for(venue, prepare=lambda request: request):
    options = find_venue(venue).ccxt_options
    return bridge.new_exchange(venue, streams=True, demo=False, options=options, now=lambda: NOW, prepare=prepare)


def test_ccxt_is_loaded_late_and_alone():
    script = """
import sys
from ports.exchange import SUPPORTED, Needs, unavailable_series
for venue in SUPPORTED:
    unavailable_series(venue, Needs(), "1m")
assert not {"ccxt", "aiohttp", "websockets"} & set(sys.modules)

from ports.exchange.connection.ccxt_import import exchange_class
for venue in SUPPORTED:
    exchange = exchange_class(venue, streams=True)()
    exchange.hash(exchange.packb({}), "keccak")  # these two import more of ccxt when first called
assert not [name for name in sys.modules if "kraken" in name]

import ccxt.pro
assert ccxt.pro.kraken().id in ccxt.pro.exchanges and ccxt.bybit().id in ccxt.exchanges, "the real ones still work"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_request_stops_at_fetch2_before_it_is_signed():
    request = word(exchange_for("bybit").fetch_positions(params={"cursor": None}))
    assert (request.api, request.method, request.path) == ("private", "GET", "v5/position/list")
    assert request.params == {"category": "linear", "settleCoin": "USDT", "limit": 200}
    assert request.cost[bridge.CCXT_LIMIT] > 0


def test_a_signature_bears_the_venues_time():
    exchange = exchange_for("bybit")
    exchange.apiKey, exchange.secret = "key", "secret"
    url, headers, body = bridge.sign(exchange, word(exchange.privateGetV5AccountInfo()))
    assert (url, headers["X-BAPI-TIMESTAMP"], body) == ("https://api.bybit.com/v5/account/info?", str(NOW), None)


def test_nothing_is_rounded_and_an_unlisted_contract_can_be_named():
    exchange = exchange_for("bybit")
    market = ccxt_market(exchange, "GONEUSDT")
    market["precision"] = {"price": 1.0, "amount": 1.0}
    params = word(exchange.create_order(market["symbol"], "limit", "buy", "0.000000015", "100.50")).params
    assert (params["symbol"], params["qty"], params["price"]) == ("GONEUSDT", "0.000000015", "100.5")


def test_exchanges_share_no_markets_or_options():
    first, second = exchange_for("bybit"), exchange_for("bybit")
    ccxt_market(first, "ETHUSDT")
    first.options["recvWindow"] = 1
    assert (second.markets, second.markets_by_id, second.options["recvWindow"]) == ({}, {}, 5_000)


async def test_a_call_runs_on_the_replies_that_it_is_given():
    assert await answer(exchange_for("bybit").fetch_time(), {"time": NOW}) == NOW


def test_an_error_of_ccxts_is_no_verdict_on_an_order():
    with pytest.raises(CcxtError, match="BadSymbol"):
        word(exchange_for("bybit").create_order("NONE/USDT:USDT", "market", "buy", 1))


@pytest.mark.parametrize(
    ("venue", "demo", "expected"),
    [
        ("binanceusdm", False, ["fapi.binance.com", *["fstream.binance.com"] * 2, "ws-fapi.binance.com"]),
        (
            "binanceusdm",
            True,
            ["demo-fapi.binance.com", *["fstream.binancefuture.com"] * 2, "testnet.binancefuture.com"],
        ),
        ("bybit", False, ["api.bybit.com", "stream.bybit.com", "stream.bybit.com", None]),
        ("bybit", True, ["api-demo.bybit.com", "stream.bybit.com", "stream-demo.bybit.com", None]),
    ],
)
async def test_the_hosts_that_ccxt_names(venue, demo, expected):
    client = RestClient(find_venue(venue), None, None, lambda: NOW / 1000, demo=demo)
    rest, hosts = bridge.sign(client.ccxt, word(client.ccxt.fetch_time()))[0], client.hosts
    urls = [rest, hosts.market_stream, *hosts.account_streams, hosts.order_socket]
    assert [urlsplit(url).hostname for url in urls] == expected
