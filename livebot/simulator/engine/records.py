"""Orders, fills, positions and payments as the venue holds them."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from livebot.simulator.engine.refusals import Cause

ZERO = Decimal(0)

Side = Literal["buy", "sell"]
Leg = Literal["net", "long", "short"]  # "net" is the only position of one-way mode
OrderRole = Literal["entry", "stop", "take_profit", "limit_exit", "close"]
Status = Literal["open", "filled", "cancelled", "expired", "rejected"]
TimeInForce = Literal["gtc", "ioc", "fok", "post_only"]
Forced = Literal["liquidation", "adl", "delisting"]
Ender = Literal["client", "fill", "manual", "venue", "countdown", "deadline", "reduce_only", "self_trade"]
PaymentKind = Literal["profit", "fee", "funding", "insurance", "transfer"]
EndedBy = Ender | Forced | Cause


class Order(Struct, kw_only=True, gc=False):
    """Any order. One with a `trigger` waits until that is touched, and then works like the others."""

    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal | None = None
    bounded: bool = False  # a market order, whose price only limits its slippage
    leg: Leg = "net"
    client_id: str = ""
    reduce_only: bool = False
    time_in_force: TimeInForce = "gtc"
    good_till: int = 0
    trigger: Decimal | None = None
    rising: bool = False  # the price has to rise to the trigger
    by_mark: bool = False
    price_protect: bool = False
    close_all: bool = False  # sized to the position when it fires
    close_on_trigger: bool = False
    ends_with_position: bool = False  # cancelled when its position closes
    origin: Literal["client", "manual"] | Forced = "client"

    id: int = 0  # counted over the account
    number: int = 0  # counted per symbol, once the order reaches the book
    status: Status = "open"
    ended_by: EndedBy | None = None
    filled: Decimal = ZERO
    value: Decimal = ZERO  # of what has filled
    fee: Decimal = ZERO
    profit: Decimal = ZERO
    last_price: Decimal = ZERO  # of the market, when the order was placed
    created: int = 0
    updated: int = 0
    triggered: int = 0
    amend_id: str = ""

    @property
    def remaining(self) -> Decimal:
        return self.quantity - self.filled

    @property
    def average_price(self) -> Decimal:
        return self.value / self.filled if self.filled else ZERO

    @property
    def at_market(self) -> bool:
        return self.price is None or self.bounded

    @property
    def waiting(self) -> bool:
        return self.trigger is not None and not self.triggered

    @property
    def reducing(self) -> bool:
        """Whether it can only shrink a position."""
        return self.reduce_only or self.close_all or self.leg == ("long" if self.side == "sell" else "short")

    @property
    def role(self) -> OrderRole:
        if not self.reducing:
            return "entry"
        if self.trigger is not None:
            return "stop" if self.rising == (self.side == "buy") else "take_profit"
        return "close" if self.at_market else "limit_exit"


class Fill(Struct, frozen=True, kw_only=True, gc=False):
    id: int  # counted over the account
    number: int  # counted per symbol
    order: Order  # as it stood just after this fill
    price: Decimal
    quantity: Decimal
    fee: Decimal
    profit: Decimal  # realised, before the fee
    closed: Decimal  # how much of the quantity shrank a position
    held: Decimal  # the signed position before it
    maker: bool
    time: int
    seen_at: float  # on the clock that lagging reads go by


class Position(Struct, gc=False):
    symbol: str
    leg: Leg
    size: Decimal = ZERO  # negative when short
    entry_price: Decimal = ZERO
    realised: Decimal = ZERO
    opened: int = 0
    updated: int = 0
    last_fill: int = 0


class Payment(Struct, frozen=True, gc=False):
    """A change to the wallet. One for funding also says what it was charged on."""

    id: int
    kind: PaymentKind
    symbol: str
    amount: Decimal
    time: int
    fill_number: int = 0
    size: Decimal = ZERO
    price: Decimal = ZERO
    rate: Decimal = ZERO
    coin: str = "USDT"


class OrderEvent(Struct, frozen=True, gc=False):
    """One step in an order's life. "working" follows "triggered" unless the order is refused there.

    Every order's last event is "ended", and `order.ended_by` says who or what ended it.
    """

    kind: Literal["accepted", "amended", "triggered", "working", "filled", "ended"]
    order: Order
    fill: Fill | None = None
