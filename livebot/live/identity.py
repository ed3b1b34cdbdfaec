"""Keys may rotate, but the account must stay. Another account shows itself by knowing nothing of the snapshot."""

from livebot.errors import UserError
from livebot.live.account import Account
from livebot.live.ledger import Ledger
from livebot.live.roster import Roster
from ports.execution import LiveExecutionPort, OrderReport, PositionReport


async def check_same_account(
    account: Account, roster: Roster, positions: list[PositionReport], orders: list[OrderReport]
) -> None:
    ledgers = [runner.ledger for runner in roster if _has_evidence(runner.ledger)]
    known = not ledgers or any(account.ids.own(report.request.client_id) for report in orders)
    for ledger in ledgers:
        known = known or await _is_known(ledger, account.port, positions)
    if not known:
        raise UserError(
            "The saved state belongs to another account: the API key has changed, and this account knows none of the "
            f"orders and positions saved for {', '.join(ledger.name for ledger in ledgers)}. "
            "Use a key of that account, or give this one a state_dir of its own."
        )
    account.state.key_id = account.settings.key_id
    account.saver.touch()


def _has_evidence(ledger: Ledger) -> bool:
    return any(lot.quantity for lot in ledger.own_lots()) or any(order.rests for order in ledger.orders.values())


async def _is_known(ledger: Ledger, port: LiveExecutionPort, positions: list[PositionReport]) -> bool:
    for order in list(ledger.orders.values()):
        if await port.look_up(order.request):
            return True
    if ledger.last_fill_time:
        fills = await port.fills(ledger.symbol, ledger.last_fill_time)
        if any(fill.time == ledger.last_fill_time for fill in fills):
            return True
    held = {(position.leg, position.quantity) for position in positions if position.symbol == ledger.symbol}
    return not ledger.orders and held >= ledger.legs().items()
