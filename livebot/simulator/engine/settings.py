"""Changes of leverage, margin mode and position mode, with the conditions that venues put on them."""

from collections.abc import Collection

from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO
from livebot.simulator.engine.refusals import Refused


def set_leverage(account: MarginAccount, market: Market, leverage: int) -> None:
    cap = market.instrument.notional_cap(leverage)
    if leverage < 1 or not cap:
        raise Refused("bad_leverage")
    if leverage > (account.leverage_cap or leverage):
        raise Refused("leverage_cap")
    exposure = sum((market.exposure(leg) for leg in market.legs), ZERO)
    if exposure > cap:
        raise Refused("position_limit")
    if leverage < market.leverage and exposure / leverage - exposure / market.leverage > account.available:
        raise Refused("margin")
    market.leverage = leverage
    account.reassess(market)


def set_hedge(markets: Collection[Market], hedge: bool) -> None:
    _require_idle(markets)
    for market in markets:
        market.hedge = hedge


def set_isolated(markets: Collection[Market], isolated: bool) -> None:
    _require_idle(markets)
    for market in markets:
        market.isolated = isolated


def _require_idle(markets: Collection[Market]) -> None:
    if any(market.orders for market in markets):
        raise Refused("has_orders")
    if any(market.has_position for market in markets):
        raise Refused("has_position")
