"""All that keeps the bot from trading or protecting as it is configured to, in words for the operator."""

from collections.abc import Iterator

from livebot.live.account import Account
from livebot.live.control import BY_OPERATOR
from livebot.live.reconciler import Reconciler
from livebot.live.roster import Roster
from livebot.live.runner import SETTINGS_UNREAD, LiveStrategyRunner

# Any other standing alert is a fault. The first two are as configured, and the rest are worded below.
_NOT_LISTED = {"no_stop", "levels_watched", "feed_stale", "daily_loss_limit", "settings_mismatch", "start_delayed"}
_REFUSALS_TO_FAULT = 3
_REFUSALS_COUNT_SECONDS = 3600.0


def faults(account: Account, roster: Roster) -> list[str]:
    standing = [alert for alert in account.alarms.standing.values() if alert.kind not in _NOT_LISTED]
    found = [f"{alert.runner}: {alert.message}" if alert.runner else alert.message for alert in standing]
    found += [f"{symbol}: {rs[0].feed_fault}" for symbol, rs in roster.by_symbol.items() if rs[0].feed_fault]
    runners_by_fault: dict[str, list[str]] = {}
    for runner in roster:
        for fault in _faults_of(runner, account):
            runners_by_fault.setdefault(fault, []).append(runner.name)
    for fault, (first, *others) in runners_by_fault.items():
        found.append(f"{first} and {len(others)} more: {fault}" if others else f"{first}: {fault}")
    return found


def _faults_of(runner: LiveStrategyRunner, account: Account) -> Iterator[str]:
    if (halt := runner.ledger.halt) and not halt.endswith(BY_OPERATOR):
        yield f"Entries are halted, because {halt}."
    if (fault := runner.conversation.fault or runner.settings_fault) and fault != SETTINGS_UNREAD:
        yield f"Entries wait: {fault.rstrip('.')}."
    recent = [why for at, why in runner.core.entry_refusals if account.loop.time() < at + _REFUSALS_COUNT_SECONDS]
    if len(recent) >= _REFUSALS_TO_FAULT:
        yield f"The venue refuses every entry: {recent[-1]}"


def start_obstacle(account: Account, roster: Roster, reconciler: Reconciler) -> str | None:
    """The first thing that the start is waiting for. It names a symbol where it can, so progress changes it."""
    if reconciler.failing_since is not None:
        return f"the account cannot be read ({reconciler.last_failure})"
    for runner in roster:
        if not runner.core.reconciled:
            return f"{runner.name} has not been checked against the exchange"
    if account.balance_fault:
        return account.balance_fault
    for runner in roster:
        if not runner.settings_are_read:
            return f"on {runner.ledger.symbol}, {runner.settings_fault}"
    if reconciler.stream_since is None:
        return "the account's stream has not connected"
    for runner in roster:
        if not runner.conversation.has_history:
            return f"{runner.ledger.symbol} has no bars ({runner.feed_fault or 'they are being read'})"
        if not runner.conversation.started:
            return f"the strategy has not answered for {runner.name}"
    return account.saver.fault
