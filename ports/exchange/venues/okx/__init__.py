"""OKX's USDT perpetual swaps."""

from ports.exchange.adapter.api import Venue
from ports.exchange.venues.okx import errors, rest
from ports.exchange.venues.okx.account import OkxAccount
from ports.exchange.venues.okx.market_list import OkxMarkets
from ports.exchange.venues.okx.public import SERIES, TIMEFRAMES, OkxPublic

VENUE = Venue(
    ccxt_id="okx",
    name="OKX",
    hosts=rest.hosts,
    ccxt_options=rest.CCXT_OPTIONS,
    needs_passphrase=True,
    private_keys=(),
    limits=rest.LIMITS,
    ban_seconds=(errors.PAUSE, errors.PAUSE),
    timeframes=TIMEFRAMES,
    series=SERIES,
    liquidations=False,
    prepare=rest.prepare,
    headers=rest.deadline,
    rows=lambda request, reply: reply["data"],
    next_page=rest.next_page,
    failure=errors.failure,
    usage=lambda request, headers: (),
    read_frame=rest.read_frame,
    markets=OkxMarkets,
    public=OkxPublic,
    account=OkxAccount,
)
