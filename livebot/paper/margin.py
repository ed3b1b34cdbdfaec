"""The paper account's positions and orders, as the margin rules see them."""

from livebot.paper.state import PaperMarket, PaperState
from livebot.risk import margin
from livebot.risk.margin import Leg
from ports.execution import OrderRequest, Side

Legs = dict[tuple[str, Side], Leg]


def legs_of(state: PaperState) -> Legs:
    return {
        (symbol, side): leg
        for symbol, market in state.markets.items()
        if market.active
        for side, leg in _legs_on(symbol, market).items()
    }


def _legs_on(symbol: str, market: PaperMarket) -> dict[Side, Leg]:
    rules, legs = market.margin_rules, {}
    for side, held in market.legs.items():
        sign, price = 1 if side == "long" else -1, market.price or float(held.cost / held.quantity)
        legs[side] = Leg(symbol, rules, sign * float(held.quantity), sign * float(held.cost), price)
    for order in market.orders.values():
        if (request := order.request).kind == "limit" and not request.reduces:
            leg = legs.setdefault(request.position_side, Leg(symbol, rules, 0.0, 0.0, order.price))
            leg.resting_usd += float(request.quantity) * order.price
    return legs


def free_margin(state: PaperState) -> float:
    return margin.free_margin(float(state.wallet), legs_of(state).values())


def entry_refusal(state: PaperState, request: OrderRequest, price: float, fee_rate: float) -> str | None:
    legs = legs_of(state)
    own, free = (
        legs.get((request.symbol, request.position_side)),
        margin.free_margin(float(state.wallet), legs.values()),
    )
    rules, open_usd = state.markets[request.symbol].margin_rules, own.value + own.resting_usd if own else 0.0
    return margin.margin_refusal(rules, float(request.quantity) * price, fee_rate, open_usd, free)


def liquidation_price(state: PaperState, symbol: str, side: Side) -> float | None:
    if side not in state.markets[symbol].legs:
        return None
    others = legs_of(state)
    return margin.liquidation_price(others.pop((symbol, side)), float(state.wallet), others.values())
