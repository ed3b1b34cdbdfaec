"""Binance USD-M futures."""

from ports.exchange.adapter.api import Venue
from ports.exchange.venues.binance import rest
from ports.exchange.venues.binance.account import BinanceAccount
from ports.exchange.venues.binance.market_list import BinanceMarkets
from ports.exchange.venues.binance.public import SERIES, BinancePublic

VENUE = Venue(
    ccxt_id="binanceusdm",
    name="Binance",
    hosts=rest.hosts,
    ccxt_options=rest.CCXT_OPTIONS,
    private_keys=("Ed25519", "RSA"),
    limits=rest.LIMITS,
    ban_seconds=(rest.SHORTEST_BAN, rest.LONGEST_BAN),
    series=SERIES,
    prepare=rest.prepare,
    rows=rest.reply_rows,
    next_page=rest.next_page,
    failure=rest.failure,
    usage=rest.usage,
    markets=BinanceMarkets,
    public=BinancePublic,
    account=BinanceAccount,
)
