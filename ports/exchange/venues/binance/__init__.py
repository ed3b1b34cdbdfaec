"""Binance USD-M futures."""

from ports.exchange.adapter.api import Venue
from ports.exchange.connection.messages import Hosts
from ports.exchange.venues.binance import rest
from ports.exchange.venues.binance.account import BinanceAccount
from ports.exchange.venues.binance.market_list import read_markets
from ports.exchange.venues.binance.public import SERIES, BinancePublic

VENUE = Venue(
    ccxt_id="binanceusdm",
    name="Binance",
    hosts=Hosts(
        rest="https://fapi.binance.com",
        market_stream="wss://fstream.binance.com/market/stream",
        account_streams=("wss://fstream.binance.com/private/ws",),
        order_socket="wss://ws-fapi.binance.com/ws-fapi/v1",
    ),
    demo_hosts=Hosts(
        rest="https://demo-fapi.binance.com",
        market_stream="wss://demo-fstream.binance.com/market/stream",
        account_streams=("wss://demo-fstream.binance.com/private/ws",),
        order_socket="wss://testnet.binancefuture.com/ws-fapi/v1",
    ),
    private_keys=("Ed25519", "RSA"),
    limits=rest.LIMITS,
    ban_seconds=(rest.SHORTEST_BAN, rest.LONGEST_BAN),
    series=SERIES,
    ccxt_settings=rest.ccxt_settings,
    time_request=rest.public("time"),
    read_time=lambda reply: int(reply["serverTime"]),
    failure=rest.failure,
    usage=rest.usage,
    read_markets=read_markets,
    public=BinancePublic,
    account=BinanceAccount,
)
