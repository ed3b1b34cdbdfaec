"""Conditions that need a person if they last. It looks after each reconciliation, so an outage raises one alert."""

from collections.abc import Iterator

from livebot.live.account import Account
from livebot.live.orders import State
from livebot.live.reading import describe
from livebot.live.roster import Roster
from livebot.live.runner import LiveStrategyRunner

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
    "feed_stale": 15.0,  # after an outage the feed takes a moment longer than the account
}


class Watchdog:
    def __init__(self, account: Account, roster: Roster) -> None:
        self._account, self._roster = account, roster
        self._since: dict[tuple[str, str | None], float] = {}

    def look(self) -> None:
        account, now = self._account, self._account.loop.time()
        before, self._since = self._since, {}
        for runner, kind, message in self._conditions():
            key = (kind, runner.name if runner else None)
            self._since[key] = before.get(key, now)
            if now >= self._since[key] + _PATIENCE[kind] and key not in account.alarms.standing:
                account.alarms.begin((runner or account).alert(kind, message))
        for kind, name in before.keys() - self._since.keys():
            account.alarms.end(kind, name)

    def _conditions(self) -> Iterator[tuple[LiveStrategyRunner | None, str, str]]:
        stale = {runner.ledger.symbol: runner.feed_fault for runner in self._roster if runner.feed_fault}
        if stale:
            symbol, fault = next(iter(stale.items()))
            others = f" and {len(stale) - 1} more" if len(stale) > 1 else ""
            yield None, "feed_stale", f"No bars for {symbol}{others} ({fault}). Entries wait, and stops stay."
        account = self._account
        if account.loss_unjudged:
            yield None, "loss_limit_unjudged", f"Entries wait, because {account.loss_unjudged}."
        elif account.balance_fault:
            yield None, "balance_unread", f"The balance that the strategy sees is out of date: {account.balance_fault}."
        if watching := [r.name for r in self._roster if any(role == "take_profit" for _, role in r.plan.watched)]:
            others = f" and {len(watching) - 1} more" if len(watching) > 1 else ""
            message = f"Some take-profits of {watching[0]}{others} cannot rest on the exchange."
            yield None, "levels_watched", f"{message} The bot watches them, so they work only while it runs."
        for runner in self._roster:
            for kind, message in _conditions_of(runner, self._account):
                yield runner, kind, message


def _conditions_of(runner: LiveStrategyRunner, account: Account) -> Iterator[tuple[str, str]]:
    ledger = runner.ledger
    own = [lot for lot in ledger.own_lots() if lot.quantity]
    if runner.own_uncovered:
        if all(runner.core.stop_of(lot) for lot in own):
            yield "uncovered", f"{runner.own_uncovered} of the position has no stop on the exchange."
        else:
            yield "no_stop", "The strategy holds a position and has asked for no stop."
    elif runner.plan.wants_cover:
        why = "no conditional-order slot is free" if runner.plan.slots.wants_move else runner.core.stop_refusal
        if why:
            yield (
                "stop_not_moved",
                f"A stop cannot be moved ({why}). The old one still rests, and the bot keeps trying.",
            )
    if any(order.state is State.IN_DOUBT or order.unbooked for order in ledger.orders.values()):
        yield "order_unsettled", "The venue has not shown what became of an order. Entries wait until it does."
    if not runner.reading.agrees:
        found = describe(runner.reading.legs)
        yield "position_mismatch", f"The exchange shows {found}, which its fills do not explain. Entries wait."
    elif any(lot.foreign for lot in ledger.lots.values()):
        yield "foreign_position", "The exchange holds a position that this bot did not open. Entries wait."
    if runner.rival:
        yield "rival_bot", f"Entries wait, because {runner.rival}. Those orders are left alone."
    if closed := account.port.rules(ledger.symbol).closed_because:
        yield "symbol_closed", f"No new positions can be opened: {closed}."
