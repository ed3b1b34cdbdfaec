"""Conditions that need a person if they last. It looks after each reconciliation, so an outage raises one alert."""

from collections.abc import Iterator

from livebot.live.context import BotContext
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.runner import LiveStrategyRunner

# Seconds for which each condition must have been seen.
_PATIENCE = {
    "uncovered": 5.0,
    "no_stop": 5.0,
    "stop_not_moved": 15.0,
    "levels_watched": 15.0,
    "loss_limit_unjudged": 25.0,
    "balance_unread": 25.0,
    "order_unsettled": 25.0,
    "position_mismatch": 25.0,
    "foreign_position": 0.0,
    "rival_bot": 0.0,
    "symbol_closed": 0.0,
    "symbol_missing": 0.0,
    "feed_stale": 15.0,  # after an outage the feed takes a moment longer than the account
}


class Watchdog:
    def __init__(self, bot: BotContext, registry: RunnerRegistry) -> None:
        self._bot, self._registry = bot, registry
        self._since: dict[tuple[str, str | None], float] = {}

    def look(self) -> None:
        bot, now = self._bot, self._bot.loop.time()
        before, self._since = self._since, {}
        for runner, kind, message in self._conditions():
            key = (kind, runner.name if runner else None)
            self._since[key] = before.get(key, now)
            if now >= self._since[key] + _PATIENCE[kind] and key not in bot.alarms.standing:
                bot.alarms.begin((runner.view if runner else bot).alert(kind, message))
        for kind, name in before.keys() - self._since.keys():
            bot.alarms.end(kind, name)

    def _conditions(self) -> Iterator[tuple[LiveStrategyRunner | None, str, str]]:
        stale = {runner.symbol: runner.view.feed_fault for runner in self._registry if runner.view.feed_fault}
        if stale:
            symbol, fault = next(iter(stale.items()))
            others = f" and {len(stale) - 1} more" if len(stale) > 1 else ""
            yield None, "feed_stale", f"No bars for {symbol}{others} ({fault}). Entries wait, and stops stay."
        bot = self._bot
        if bot.loss_unjudged:
            yield None, "loss_limit_unjudged", f"Entries wait, because {bot.loss_unjudged}."
        elif bot.balance_fault:
            yield None, "balance_unread", f"The balance that the strategy sees is out of date: {bot.balance_fault}."
        if watching := [runner.name for runner in self._registry if runner.view.watches_take_profits]:
            others = f" and {len(watching) - 1} more" if len(watching) > 1 else ""
            message = f"Some take-profits of {watching[0]}{others} cannot rest on the exchange."
            yield None, "levels_watched", f"{message} The bot watches them, so they work only while it runs."
        for runner in self._registry:
            for kind, message in runner.view.conditions():
                yield runner, kind, message
