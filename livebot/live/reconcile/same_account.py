"""Keys may rotate, but the account must stay. Another account shows itself by knowing nothing of the snapshot."""

from livebot.errors import UserError
from livebot.live.context import BotContext
from livebot.live.registry import RunnerRegistry
from ports.execution import OrderReport, PositionReport


async def check_same_account(
    bot: BotContext, registry: RunnerRegistry, positions: list[PositionReport], orders: list[OrderReport]
) -> None:
    witnesses = [runner for runner in registry if runner.reconciliation.can_identify_account]
    known = not witnesses or any(bot.ids.own(report.request.client_id) for report in orders)
    for runner in witnesses:
        known = known or await runner.reconciliation.is_known_to_account(positions)
    if not known:
        raise UserError(
            "The saved state belongs to another account: the API key has changed, and this account knows none of the "
            f"orders and positions saved for {', '.join(runner.name for runner in witnesses)}. "
            "Use a key of that account, or give this one a state_dir of its own."
        )
    bot.account.key_id = bot.settings.key_id
    bot.snapshot.touch()
