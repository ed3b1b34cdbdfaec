"""Bybit's USDT perpetuals, on a unified trading account."""

from ports.exchange.adapter.api import Venue
from ports.exchange.connection.messages import Hosts
from ports.exchange.venues.bybit import rest
from ports.exchange.venues.bybit.account import BybitAccount
from ports.exchange.venues.bybit.market_list import read_markets
from ports.exchange.venues.bybit.public import SERIES, TIMEFRAMES, BybitPublic

VENUE = Venue(
    ccxt_id="bybit",
    name="Bybit",
    hosts=Hosts(
        rest="https://api.bybit.com",
        market_stream="wss://stream.bybit.com/v5/public/linear",
        account_streams=("wss://stream.bybit.com/v5/private",),
    ),
    demo_hosts=Hosts(
        rest="https://api-demo.bybit.com",
        market_stream="wss://stream.bybit.com/v5/public/linear",
        account_streams=("wss://stream-demo.bybit.com/v5/private",),
    ),
    private_keys=("RSA",),
    limits=rest.LIMITS,
    ban_seconds=(rest.BAN_SECONDS, rest.BAN_SECONDS),
    timeframes=TIMEFRAMES,
    series=SERIES,
    ccxt_settings=rest.ccxt_settings,
    time_request=rest.public("time", category=None),
    read_time=lambda reply: int(reply["time"]),
    failure=rest.failure,
    usage=rest.usage,
    read_markets=read_markets,
    public=BybitPublic,
    account=BybitAccount,
)
