"""`POST /exchange`: signed actions. The reply comes once the action has run, so it is the result."""

from collections.abc import Callable
from decimal import Decimal

from livebot.simulator.dialect.params import Operations
from livebot.simulator.engine import settings
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Order, TimeInForce
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.venues.hyperliquid import actions, errors, shapes
from livebot.simulator.venues.hyperliquid.actions import Action, Envelope, OrderTerms
from livebot.simulator.venues.hyperliquid.signatures import signer_of
from livebot.simulator.venues.hyperliquid.venue import HyperliquidVenue
from livebot.simulator.wire.messages import Json, plain

_TIME_IN_FORCE: dict[str, TimeInForce] = {"Gtc": "gtc", "Ioc": "ioc", "Alo": "post_only"}
_MARKET_CAPS = ((25, 30_000_000), (20, 5_000_000), (10, 2_000_000), (0, 500_000))  # by the highest leverage
_TRIGGER_SLIPPAGE = Decimal("0.1")
_REFERENCE_BAND = Decimal("0.8")
_MOST_ORDERS = 1_000
_EXPIRY_PENALTY = 5


def operations(venue: HyperliquidVenue, action: Action) -> Operations:
    symbols = list(venue.engine.markets)

    def named(item: OrderTerms | actions.ByOid | actions.ByCloid | actions.Change) -> tuple[str, str | None]:
        asset = item.order.asset if isinstance(item, actions.Change) else item.asset
        symbol = symbols[asset] if asset < len(symbols) else None
        if isinstance(item, OrderTerms):
            return f"place_{_order(venue, item, symbol or '').role}", symbol
        return "amend" if isinstance(item, actions.Change) else "cancel", symbol

    return [named(item) for item in actions.items(action)] or [("configure", None)]


def execute(venue: HyperliquidVenue, envelope: Envelope) -> Json:
    """Raises if the action is refused as a whole."""
    wallets, now = venue.wallets, venue.clock.wall()
    try:
        signer = signer_of(envelope, testnet=venue.testnet)
    except ValueError:
        raise errors.refusal("Unable to recover signer.") from None
    wallets.authorise(signer, envelope.vault_address, now, revoked=venue.faults.key_revoked)
    wallets.check_nonce(signer, envelope.nonce, now)
    if venue.quirks.refused_action_uses_nonce:
        wallets.use_nonce(signer, envelope.nonce)
    response = _respond(venue, envelope)
    if not venue.quirks.refused_action_uses_nonce:
        wallets.use_nonce(signer, envelope.nonce)
    return {"status": "ok", "response": response}


def _respond(venue: HyperliquidVenue, envelope: Envelope) -> Json:
    action, now = envelope.action, venue.clock.wall()
    count = len(actions.items(action)) or 1
    if envelope.expires_after is not None and now > envelope.expires_after:
        venue.budget.used += _EXPIRY_PENALTY * count
        raise Refused("clock")
    if spent := venue.budget.spend(count, now, cancels=isinstance(action, actions.Cancel | actions.CancelByCloid)):
        if not (isinstance(action, actions.Place) and venue.quirks.refusals_come_as_items):
            raise errors.refusal(spent)
        return _statuses("order", [{"error": spent}])
    match action:
        case actions.Place():
            return _statuses("order", _place_all(venue, action))
        case actions.Cancel() | actions.CancelByCloid():
            return _statuses("cancel", [_cancel(venue, item, fast=action.fast) for item in action.cancels])
        case actions.BatchModify():
            return _statuses("order", [_modify(venue, each, always=action.always_place) for each in action.modifies])
        case actions.Modify() if error := _modify(venue, action, always=action.always_place).get("error"):
            raise errors.refusal(error)
        case actions.UpdateLeverage():
            _configure(venue, action)
        case actions.SetReferrer():
            venue.referrer = action.code
        case actions.ScheduleCancel():
            traded = f"Required: $1000000. Traded: ${venue.budget.volume:.2f}."
            raise errors.refusal(f"Cannot set scheduled cancel time until enough volume traded. {traded}")
    return {"type": "default"}


def _statuses(kind: str, statuses: list[Json] | list[Json | str]) -> Json:
    return {"type": kind, "data": {"statuses": statuses}}


def _order(venue: HyperliquidVenue, terms: OrderTerms, symbol: str) -> Order:
    order = Order(
        symbol=symbol,
        side="buy" if terms.buys else "sell",
        quantity=Decimal(terms.size),
        price=Decimal(terms.price),
        client_id=(terms.cloid or "").removeprefix("0x"),
        reduce_only=terms.reduce_only,
    )
    if limit := terms.type.limit:
        order.time_in_force, order.bounded = _TIME_IN_FORCE[limit.tif], limit.tif == "Ioc"
    elif trigger := terms.type.trigger:
        order.trigger, order.by_mark, order.bounded = Decimal(trigger.trigger_px), True, trigger.is_market
        order.rising = (trigger.tpsl == "sl") == terms.buys
        order.time_in_force = "ioc" if trigger.is_market and not venue.quirks.fired_remainder_rests else "gtc"
    return order


def _place_all(venue: HyperliquidVenue, action: actions.Place) -> list[Json]:
    """A fault that is found before execution gives one error for the whole batch."""
    if action.builder:
        raise errors.refusal("Builder fee has not been approved.")
    if action.grouping != "na":
        raise errors.refusal("The simulator has no take-profit or stop-loss attached to an order or a position.")
    if not action.orders:
        return [{"error": "Orders are empty."}]
    for terms in action.orders:
        market, price = venue.asset(terms.asset), Decimal(terms.price)
        if not terms.type.trigger and abs(price - market.mark) > market.mark * _REFERENCE_BAND:
            return [{"error": errors.FAR_FROM_REFERENCE}]
        if price and price % market.instrument.tick_at(price):
            return [_item_error(market, terms.asset, Refused("tick"))]
    return [_place(venue, terms) for terms in action.orders]


def _item_error(market: Market, asset: int, refused: Refused) -> Json:
    """Raises again what is about the whole request."""
    error = errors.translate(refused)
    if error.status != 200 or refused.cause in ("clock", "bad_key", "signature", "no_permission"):
        raise refused
    book = f"{plain(market.price)}@{plain(market.price + market.instrument.tick_at(market.price))}"
    return {"error": f"{error.message.replace('{bbo}', book)} asset={asset}"}


def _place(venue: HyperliquidVenue, terms: OrderTerms, admit: Callable[[Order], None] | None = None) -> Json:
    market = venue.asset(terms.asset)
    order = _order(venue, terms, market.symbol)
    try:
        if admit:
            admit(order)
        else:
            venue.faults.raise_rejection(f"place_{order.role}", market.symbol)
        _check(venue, market, order)
        venue.engine.place(order)
    except Refused as refused:
        if errors.translate(refused).message == errors.UPGRADING and not venue.quirks.refusals_come_as_items:
            raise
        if errors.STATUSES.get(refused.cause, "").endswith("Rejected"):  # these are kept, and can be looked up
            venue.engine.reject(order, refused.cause)
        return _item_error(market, terms.asset, refused)
    if order.status == "open":
        return {"resting": shapes.ids(order)}
    if order.filled:
        traded = {"totalSz": shapes.number(order.filled), "avgPx": shapes.number(order.average_price)}
        return {"filled": traded | shapes.ids(order)}
    flat = order.ended_by in ("nothing_to_reduce", "exits_in_the_way", "reduce_only")
    return _item_error(market, terms.asset, Refused("nothing_to_reduce" if flat else "no_liquidity"))


def _check(venue: HyperliquidVenue, market: Market, order: Order) -> None:
    assert order.price is not None
    quirks, way = venue.quirks, 1 if order.side == "buy" else -1
    if venue.upgrading and order.time_in_force != "post_only":
        raise Refused("maintenance")
    if len(venue.history.open) >= _MOST_ORDERS:
        raise Refused("too_many_orders")
    cap = next(value for least, value in _MARKET_CAPS if market.instrument.brackets[0].leverage >= least)
    at_market = order.bounded and (order.waiting or quirks.ioc_value_cap == "market")
    if order.quantity * order.price > cap * (1 if at_market else 10):
        raise Refused("max_quantity")
    if order.quantity % market.instrument.step:
        raise Refused("step")
    if order.trigger is None:
        if (order.price - market.mark) * way > market.mark * Decimal(str(quirks.oracle_band)):
            raise Refused("price_band")
    elif order.bounded:
        if (order.price - order.trigger) * way < 0:
            raise Refused("crossed")
        furthest = market.instrument.on_tick(order.trigger * (1 + way * _TRIGGER_SLIPPAGE))
        if (order.price - furthest) * way > 0 or not quirks.trigger_limit_narrows:
            order.price = furthest


def named_orders(venue: HyperliquidVenue, oid: int | str) -> list[Order]:
    if isinstance(oid, int):
        return venue.history.with_id(oid - shapes.FIRST_OID)
    return venue.history.with_client_id(oid[-32:].lower())


def _open_order(venue: HyperliquidVenue, market: Market, oid: int | str) -> Order | None:
    """A cancel runs early in its block, so it may overtake the order that it is meant for."""
    seen = venue.history.read(named_orders(venue, oid), venue.faults.lag_of("cancels"))
    return next((market.orders[order.id] for order in seen if order.id in market.orders), None)


def _cancel(venue: HyperliquidVenue, item: actions.ByOid | actions.ByCloid, *, fast: bool) -> Json | str:
    market = venue.asset(item.asset)
    try:
        venue.faults.raise_rejection("cancel", market.symbol)
        if not (order := _open_order(venue, market, item.oid)):
            raise Refused("unknown_order")
        if fast and order.waiting:
            return {"error": "Fast cancels are not allowed for trigger orders."}
        venue.engine.cancel(order)
    except Refused as refused:
        return _item_error(market, item.asset, refused)
    return "success"


def _modify(venue: HyperliquidVenue, change: actions.Change, *, always: bool) -> Json:
    """A cancel and a new order. With `always`, the new one is placed even if the old one has gone."""
    market = venue.asset(change.order.asset)
    old = _open_order(venue, market, change.oid)

    def admit(new: Order) -> None:
        venue.faults.raise_rejection("amend", market.symbol)
        if not always:
            if old is None:
                raise Refused("unlisted", words="Cannot modify canceled or filled order")
            if new.waiting or new.bounded:
                raise Refused("unlisted", words="Only an order that would rest can be modified.")
            new.time_in_force = "post_only"
        if old and (venue.quirks.modify_cancels_first or not venue.quirks.open_orders_share_ids):
            venue.engine.cancel(old)

    status = _place(venue, change.order, admit)
    if old and old.status == "open" and "error" not in status:
        venue.engine.cancel(old)
    return status


def _configure(venue: HyperliquidVenue, action: actions.UpdateLeverage) -> None:
    market = venue.asset(action.asset)
    venue.faults.raise_rejection("configure", market.symbol)
    if market.isolated == action.is_cross and market.has_position:
        raise Refused("has_position")
    settings.set_leverage(venue.engine.account, market, action.leverage)
    market.isolated = not action.is_cross
