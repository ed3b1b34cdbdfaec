"""The actions that `/exchange` takes. Fields stand in the order in which the venue packs them to check a signature.

The venue parses the JSON and packs it anew in its own form. So a trailing zero, an unknown field or a flag that is
false passes the parser and then recovers a stranger's address, as it does there.
"""

import re
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from livebot.simulator.wire.messages import plain

Number = Annotated[str, Meta(pattern=r"^[0-9]{1,20}(\.[0-9]{1,8})?\Z")]
Cloid = Annotated[str, Meta(pattern=r"^(0x)?[0-9a-fA-F]{32}\Z")]
Word = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{1,64}\Z")]
Address = Annotated[str, Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
Count = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
CLOID = re.compile(r"[0-9a-f]{32}")


def _number(text: str) -> str:
    return plain(Decimal(text))


def _cloid(text: str) -> str:
    return f"0x{text[-32:].lower()}"


class _Packed(Struct, omit_defaults=True, rename="camel"):
    pass


class LimitType(_Packed):
    tif: Literal["Gtc", "Alo", "Ioc"]


class TriggerType(_Packed):
    is_market: bool
    trigger_px: Number
    tpsl: Literal["sl", "tp"]

    def __post_init__(self) -> None:
        self.trigger_px = _number(self.trigger_px)


class OrderType(_Packed):
    limit: LimitType | None = None
    trigger: TriggerType | None = None

    def __post_init__(self) -> None:
        if (self.limit is None) == (self.trigger is None):
            raise ValueError("an order is a limit or a trigger")


class OrderTerms(_Packed):
    asset: Count = field(name="a")
    buys: bool = field(name="b")
    price: Number = field(name="p")
    size: Number = field(name="s")
    reduce_only: bool = field(name="r")
    type: OrderType = field(name="t")
    cloid: Cloid | None = field(name="c", default=None)

    def __post_init__(self) -> None:
        self.price, self.size = _number(self.price), _number(self.size)
        self.cloid = self.cloid and _cloid(self.cloid)


class Builder(_Packed):
    b: Address
    f: Count


class ByOid(_Packed):
    asset: Count = field(name="a")
    oid: Count = field(name="o")


class ByCloid(_Packed):
    asset: Count
    oid: Cloid = field(name="cloid")

    def __post_init__(self) -> None:
        self.oid = _cloid(self.oid)


class Change(_Packed):
    oid: Count | Cloid
    order: OrderTerms


class Place(_Packed, tag="order"):
    orders: list[OrderTerms]
    grouping: Literal["na", "normalTpsl", "positionTpsl"]
    builder: Builder | None = None


class Cancel(_Packed, tag="cancel"):
    cancels: list[ByOid]
    fast: bool = field(name="f", default=False)


class CancelByCloid(_Packed, tag="cancelByCloid"):
    cancels: list[ByCloid]
    fast: bool = field(name="f", default=False)


class Modify(Change, tag="modify"):
    always_place: bool = field(name="a", default=False)


class BatchModify(_Packed, tag="batchModify"):
    modifies: list[Change]
    always_place: bool = field(name="a", default=False)


class UpdateLeverage(_Packed, tag="updateLeverage"):
    asset: Count
    is_cross: bool
    leverage: Count


class ScheduleCancel(_Packed, tag="scheduleCancel"):
    time: Count | None = None


class SetReferrer(_Packed, tag="setReferrer"):
    code: str


class Noop(_Packed, tag="noop"):
    pass


Action = Place | Cancel | CancelByCloid | Modify | BatchModify | UpdateLeverage | ScheduleCancel | SetReferrer | Noop


class Signature(Struct):
    r: Word
    s: Word
    v: Literal[27, 28]


class Envelope(_Packed):
    action: Action
    nonce: Count
    signature: Signature
    vault_address: Address | None = None
    expires_after: Count | None = None


def items(action: Action) -> list[OrderTerms] | list[ByOid] | list[ByCloid] | list[Change]:
    """The orders, cancels or changes in an action, each of which counts against the rate limits."""
    match action:
        case Place():
            return action.orders
        case Cancel() | CancelByCloid():
            return action.cancels
        case BatchModify():
            return action.modifies
        case Modify():
            return [Change(action.oid, action.order)]
    return list[Change]()
