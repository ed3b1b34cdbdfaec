"""What a venue package parses its market list and its streams into."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from ports.execution import Fill, OrderReport
from ports.market import Bar
from ports.rules import MarketRules


class Market(Struct, frozen=True, gc=False):
    id: str
    rules: MarketRules
    listed: int
    contract_size: Decimal = Decimal(1)  # in the base coin
    departed: bool = False  # delisted, whether or not the venue's list still shows it


class UnusableMarket(Struct, frozen=True, gc=False):
    """A contract that is listed, but that livebot cannot trade."""

    id: str
    reason: str
    symbol: str = ""  # ccxt's, where a config might name it so


Listing = list[Market | UnusableMarket]


class Trade(Struct, frozen=True, gc=False):
    """A fill whose fee is still in the asset that paid it."""

    fill: Fill
    fee_asset: str | None


class BalanceUpdate(Struct, frozen=True, gc=False):
    asset: str  # or SHARED_POOL
    balance: Decimal


class VenueNotice(Struct, frozen=True):
    kind: str
    message: str


class StreamExpired(Struct, frozen=True):
    pass


class EventMissed(Struct, frozen=True):
    """Something happened that only a read of the account can tell."""


AccountEvent = Trade | OrderReport | BalanceUpdate | VenueNotice | StreamExpired | EventMissed


class Kline(Struct, frozen=True, gc=False):
    topic: str
    bar: Bar
    closed: bool


class Liquidation(Struct, frozen=True, gc=False):
    topic: str
    series: Literal["liq_long", "liq_short"]
    value: float  # in the quote currency
    time: int


class SubscriptionReply(Struct, frozen=True):
    """To a subscription."""

    id: int
    granted: bool


MarketEvent = Kline | Liquidation | SubscriptionReply
