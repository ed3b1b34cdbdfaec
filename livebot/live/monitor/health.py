"""All that keeps the bot from trading or protecting as it is configured to, in words for the operator."""

from livebot.live.context import BotContext
from livebot.live.registry import RunnerRegistry

BY_OPERATOR = "by the operator"  # how the reason for a halt ends if it is no fault

# Any other standing alert is a fault. The first two are as configured, and the rest are worded below.
_NOT_LISTED = {"no_stop", "levels_watched", "feed_stale", "daily_loss_limit", "settings_mismatch", "start_delayed"}


def faults(bot: BotContext, registry: RunnerRegistry) -> list[str]:
    standing = [alert for alert in bot.alarms.standing.values() if alert.kind not in _NOT_LISTED]
    found = [f"{alert.runner}: {alert.message}" if alert.runner else alert.message for alert in standing]
    found += {f"{runner.symbol}: {runner.view.feed_fault}": None for runner in registry if runner.view.feed_fault}
    runners_by_fault: dict[str, list[str]] = {}
    for runner in registry:
        halt = runner.view.halt
        halted = [f"Entries are halted, because {halt}."] if halt and not halt.endswith(BY_OPERATOR) else []
        for fault in (*halted, *runner.view.faults()):
            runners_by_fault.setdefault(fault, []).append(runner.name)
    for fault, (first, *others) in runners_by_fault.items():
        found.append(f"{first} and {len(others)} more: {fault}" if others else f"{first}: {fault}")
    return found
