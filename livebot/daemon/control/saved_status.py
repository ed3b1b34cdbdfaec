"""The status of a bot that is down, as far as its snapshot gives it."""

from pathlib import Path
from typing import Any

from msgspec import to_builtins

from livebot.daemon.control.operator import chosen_symbol
from livebot.errors import UserError
from livebot.live.core.ledger import Ledger, LivePosition
from livebot.live.runner.view import order_status
from livebot.live.snapshot.schema import load
from ports.rules import ZERO
from ports.snapshots import SnapshotError, SnapshotViewer


def saved_status(state_dir: Path, symbol: str | None, direction: str | None) -> dict[str, Any] | None:
    """In the shape of a running bot's, without what only the exchange can tell. None if nothing can be read."""
    symbol = chosen_symbol(symbol)
    try:
        viewer = SnapshotViewer(state_dir)
        state = load(viewer).state
    except (SnapshotError, UserError):
        return None
    return {
        "name": viewer.binding.bot,
        "mode": viewer.binding.mode,
        "venue": viewer.binding.venue,
        "saved_at": int(viewer.saved_at * 1000),
        "universe": to_builtins(state.account.universe),
        "runners": [
            _runner(each)
            for each in state.runners
            if symbol in (None, each.symbol) and direction in (None, each.direction)
        ],
    }


def _runner(ledger: Ledger) -> dict[str, Any]:
    return {
        "runner": ledger.name,
        "symbol": ledger.symbol,
        "direction": ledger.direction,
        "quantity": float(sum(ledger.legs().values(), ZERO)),
        "positions": [_position(held) for held in ledger.positions.values() if held.quantity],
        "orders": [to_builtins(order_status(order, ledger)) for order in ledger.orders.values() if order.working],
        "halt": ledger.halt,
        "finishing": bool(ledger.finishing),
    }


def _position(held: LivePosition) -> dict[str, Any]:
    return {
        "id": held.id,
        "side": held.side,
        "quantity": float(held.quantity),
        "entry_price": held.entry_price,
        "entry_time": held.filled_at,
        "stop_loss": held.stop.price if held.stop else None,
        "take_profit": held.take_profit.price if held.take_profit else None,
        "foreign": held.foreign,
        "tag": held.tag,
    }
