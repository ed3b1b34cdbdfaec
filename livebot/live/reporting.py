"""Builds the status of a runner from its ledger."""

from livebot.live.ledger import Lot
from livebot.live.orders import Order
from livebot.live.runner import LiveStrategyRunner
from livebot.live.status import OrderStatus, PositionStatus, RunnerStatus


def runner_status(runner: LiveStrategyRunner, now: int) -> RunnerStatus:
    ledger, talk = runner.ledger, runner.conversation
    bar = talk.bars[-1].bar if talk.bars else ledger.bar
    waits = runner.core.entries_wait if runner.core.reconciled else "the exchange has not been read"
    waits = waits or (talk.warming_up if talk.has_history else None)
    return RunnerStatus(
        runner=runner.name,
        symbol=ledger.symbol,
        direction=ledger.direction,
        price=runner.price,
        last_bar_time=ledger.bar.time if ledger.bar else None,
        feed_age=max(now - bar.time - runner.core.bar_ms, 0) / 1000 if bar else None,
        feed_fault=runner.feed_fault,
        quantity=float(sum(ledger.legs().values())),
        uncovered=float(runner.uncovered),
        positions=[_position(runner, lot) for lot in ledger.lots.values() if lot.quantity],
        orders=[_order(order) for order in ledger.orders.values() if order.working],
        halt=ledger.halt or talk.refusal,
        blocked=waits or ("no conditional-order slot is free" if runner.plan.slots.wants_more else None),
        reason=talk.reason,
        figures=talk.figures,
    )


def _position(runner: LiveStrategyRunner, lot: Lot) -> PositionStatus:
    stop = None if lot.foreign else runner.core.stop_of(lot)
    return PositionStatus(
        id=lot.id,
        side=lot.side,
        quantity=float(lot.quantity),
        entry_price=lot.entry_price,
        entry_time=lot.filled_at,
        pnl=lot.pnl(runner.price or lot.entry_price),
        running_best=lot.running_best,
        stop_loss=stop.price if stop else None,
        take_profit=lot.take_profit.price if lot.take_profit else None,
        closing=bool(lot.closing),
        foreign=lot.foreign,
        tag=lot.tag,
        watched=[role for watched, role in runner.plan.watched if watched is lot],
    )


def _order(order: Order) -> OrderStatus:
    request = order.request
    return OrderStatus(
        client_id=request.client_id,
        role=order.role,
        kind=request.kind,
        side=request.side,
        quantity=float(request.quantity),
        filled=float(order.booked),
        price=float(request.price) if request.price else None,
        state=order.state.value,
    )
