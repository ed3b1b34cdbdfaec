"""Hyperliquid's own perpetuals, traded through an API wallet."""

from ports.exchange.adapter.api import Venue
from ports.exchange.venues.hyperliquid import rest, signing
from ports.exchange.venues.hyperliquid.account import HyperliquidAccount
from ports.exchange.venues.hyperliquid.market_list import HyperliquidMarkets
from ports.exchange.venues.hyperliquid.public import TIMEFRAMES, HyperliquidPublic

VENUE = Venue(
    ccxt_id="hyperliquid",
    name="Hyperliquid",
    hosts=rest.hosts,
    # Given a key, ccxt would approve a fee for itself and make itself the account's referrer.
    ccxt_keys=lambda credentials: {},
    wallet_key=signing.usable_key,
    private_keys=(),
    limits=rest.LIMITS,
    ban_seconds=(0, 0),
    timeframes=TIMEFRAMES,
    series={},
    liquidations=False,
    prepare=rest.prepare,
    rows=rest.rows,
    failure=rest.failure,
    usage=lambda request, headers: (),
    markets=HyperliquidMarkets,
    public=HyperliquidPublic,
    account=HyperliquidAccount,
)
