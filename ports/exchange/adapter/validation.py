"""What a venue says of the account and its markets, checked before anything relies on it.

Each check returns what it was given, or raises `ImpossibleValue`. The checks refuse only what cannot be true, since a
read that keeps failing also keeps the bot from trading.
"""

from collections.abc import Callable
from decimal import Decimal

from ports.exchange.adapter.events import AccountEvent, BalanceUpdate, Trade
from ports.exchange.adapter.parsing import ImpossibleValue
from ports.execution import Fill, FundingPayment, Margin, OrderReport, OrderRequest, PositionReport
from ports.rules import MarketRules
from ports.terms import MarginTier

_LARGEST = Decimal("1e20")
_SMALLEST = Decimal("1e-20")


def valid_event(event: AccountEvent, contract_size: Callable[[str], Decimal]) -> AccountEvent:
    match event:
        case Trade():
            valid_fill(event.fill, contract_size(event.fill.symbol))
        case OrderReport():
            valid_report(event)
        case BalanceUpdate():
            finite("a balance", event.balance)
    return event


def valid_fill(fill: Fill, contract_size: Decimal) -> Fill:
    _require(fill.trade_id not in ("", "None", None), "a fill without an id")
    _positive("a fill's quantity", fill.quantity)
    _positive("a fill's price", fill.price)
    finite("a fill's fee", fill.fee)
    if abs(fill.fee) > fill.quantity * contract_size * fill.price:
        raise ImpossibleValue(f"a fee of {fill.fee} on a fill of {fill.quantity} at {fill.price}")
    _time("a fill's time", fill.time, least=1)
    return fill


def valid_report(report: OrderReport) -> OrderReport:
    order = report.request
    _require(isinstance(order.client_id, str), "an order whose client id is not text")
    # Among the stops that people place by hand, one for the whole position has no size, and a trailing one no price.
    sizeless = order.conditional or (order.reduces and report.status == "done")
    (_not_negative if sizeless else _positive)("an order's quantity", order.quantity)
    if order.price is not None:
        (_not_negative if order.conditional else _positive)("an order's price", order.price)
    _not_negative("an order's filled quantity", report.filled)
    if 0 < order.quantity < report.filled:
        raise ImpossibleValue(f"{report.filled} filled of an order for {order.quantity}")
    _time("an order's time", report.time)
    return report


def valid_answer(order: OrderRequest, report: OrderReport) -> OrderReport:
    """For a report that was given in answer to a request about this order."""
    found = valid_report(report).request
    _require((found.client_id, found.symbol) == (order.client_id, order.symbol), "another order than was asked about")
    if report.status == "open":
        _require(bool(found.quantity or not order.quantity), "an open order that has lost its quantity")
        _require(bool(found.price or not order.price), "an open order that has lost its price")
    return report


def valid_position(position: PositionReport) -> PositionReport:
    if finite("a position's quantity", position.quantity):
        _positive("a position's entry price", position.entry_price)
        if position.leg == ("short" if position.quantity > 0 else "long"):
            raise ImpossibleValue(f"{position.quantity} as the quantity of a {position.leg} position")
    _time("a position's time", position.time)
    return position


def valid_funding(payment: FundingPayment) -> FundingPayment:
    finite("a funding payment", payment.amount)
    _time("a funding payment's time", payment.time, least=1)
    return payment


def valid_margin(margin: Margin) -> Margin:
    """An account can be in debt, so either figure may be negative."""
    finite("the account's balance", margin.balance)
    finite("the available margin", margin.available)
    return margin


def valid_rules(rules: MarketRules) -> MarketRules:
    _positive("the tick", rules.tick)
    _positive("the step", rules.step)
    _not_negative("the least quantity", rules.min_quantity)
    _not_negative("the least order value", rules.min_notional)
    _not_negative("the lowest price", rules.min_price)
    for cap in rules.max_limit_quantity, rules.max_market_quantity:
        _require(finite("a size cap", cap) >= max(rules.step, rules.min_quantity), f"{cap} as a size cap")
    if (highest := rules.max_price) is not None:
        _require(finite("the highest price", highest) > max(rules.min_price, rules.tick), f"{highest} as highest price")
    _require(rules.highest_buy is None or rules.highest_buy > 1, f"{rules.highest_buy} as the top of the price band")
    _require(rules.lowest_sell is None or rules.lowest_sell < 1, f"{rules.lowest_sell} as the foot of the price band")
    _require(rules.max_open_orders is None or rules.max_open_orders > 0, f"{rules.max_open_orders} open orders at most")
    return rules


def valid_tier(tier: MarginTier) -> MarginTier:
    _require(tier.notional_cap > 0 and tier.max_leverage >= 1 and 0 <= tier.maintenance_rate < 1, f"the tier {tier}")
    return tier


def agree(what: str, first: Decimal, second: Decimal) -> None:
    """For a figure that a message gives twice, give or take its rounding."""
    if abs(first - second) * 100 > abs(second):
        raise ImpossibleValue(f"both {first} and {second} as {what}")


def finite(what: str, number: Decimal) -> Decimal:
    if not (number.is_finite() and abs(number) < _LARGEST):
        raise ImpossibleValue(f"{number} as {what}")
    return number


def _positive(what: str, number: Decimal) -> None:
    if finite(what, number) < _SMALLEST:
        raise ImpossibleValue(f"{number} as {what}")


def _not_negative(what: str, number: Decimal) -> None:
    if finite(what, number) < 0:
        raise ImpossibleValue(f"{number} as {what}")


def _time(what: str, time: int, least: int = 0) -> None:
    if not (isinstance(time, int) and time >= least):
        raise ImpossibleValue(f"{time!r} as {what}")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise ImpossibleValue(otherwise)
