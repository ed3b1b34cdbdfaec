"""Bybit's USDT perpetuals, on a unified trading account."""

from ports.exchange.adapter.api import Venue
from ports.exchange.venues.bybit import rest
from ports.exchange.venues.bybit.account import BybitAccount
from ports.exchange.venues.bybit.market_list import BybitMarkets
from ports.exchange.venues.bybit.public import SERIES, TIMEFRAMES, BybitPublic

VENUE = Venue(
    ccxt_id="bybit",
    name="Bybit",
    hosts=rest.hosts,
    ccxt_options=rest.CCXT_OPTIONS,
    private_keys=("RSA",),
    limits=rest.LIMITS,
    ban_seconds=(rest.BAN_SECONDS, rest.BAN_SECONDS),
    timeframes=TIMEFRAMES,
    series=SERIES,
    prepare=rest.prepare,
    rows=lambda request, reply: reply["result"]["list"],
    next_page=rest.next_page,
    failure=rest.failure,
    usage=rest.usage,
    markets=BybitMarkets,
    public=BybitPublic,
    account=BybitAccount,
)
