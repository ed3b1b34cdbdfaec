"""Carries out one decision on many runners. From each runner's desired book on, an order takes its usual way.

All of a decision's commands are recorded in one turn of the event loop, so one write of the snapshot has them all.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from livebot.book.apply import order_id_given_by
from livebot.book.commands import Command
from livebot.live.context import BotContext
from livebot.live.coordinator.closes import CloseWatch
from livebot.live.core.desired_book import CallContext
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.runner import LiveStrategyRunner as Runner
from livebot.live.snapshot.schema import EntryGroup
from livebot.risk.groups import UNWOUND, group_refusal, leading_entry, refused_with
from ports.records import Event

RunnerBatch = Mapping[Runner, list[Command]]

_CLOSES_FIRST = "positions and orders on other symbols are being closed first"


class Coordinator:
    def __init__(self, bot: BotContext, registry: RunnerRegistry) -> None:
        self.closes = CloseWatch(registry)
        self._bot, self._registry = bot, registry
        # The entries that wait for other runners to shed what they have given up, and those runners.
        self._held: list[tuple[dict[Runner, list[str]], list[Runner]]] = []
        self._review_is_due = self._closed = False
        bot.runner_observers.append(self._on_change)

    @property
    def idle(self) -> bool:
        return not self._review_is_due

    @contextmanager
    def as_one_change(self, runners: Iterable[Runner]) -> Iterator[None]:
        """No runner plans before the block ends. They then do so in the order given."""
        with ExitStack() as locks:
            for runner in reversed(list(runners)):
                locks.enter_context(runner.commands.changing())
            yield

    def carry_out(self, batches: Sequence[RunnerBatch], contexts: Mapping[Runner, CallContext] | None = None) -> None:
        """In a batch, a runner's entry comes first. A batch with entries for several runners is a group.

        Entries are judged as if the decision's closes and cancels were done, and so are sent only when they are.
        """
        runners = dict.fromkeys(runner for batch in batches for runner in batch)
        with self.as_one_change(runners):
            contexts = contexts or {runner: runner.commands.context_now() for runner in runners}
            entries: dict[Runner, list[str]] = {}
            for batch in batches:
                for runner, order_id in self._apply(batch, contexts).items():
                    entries.setdefault(runner, []).append(order_id)
            shedding = [runner for runner in runners if runner.commands.is_shedding]
            if held := {runner: ids for runner, ids in entries.items() if shedding not in ([], [runner])}:
                self._held.append((held, shedding))
                for runner in held:
                    runner.commands.entries_wait = _CLOSES_FIRST

    def review(self) -> None:
        """Unwind the groups that have lost a leg, and let go the entries that need wait no longer."""
        self._review_is_due = False
        account = self._bot.account
        if account.groups and not self._closed:
            account.groups = [group for group in account.groups if self._follow(group)]
        if self._held and not self._closed:
            self._release_entries()

    def close(self) -> None:
        self._closed = True
        self.closes.close()

    def _apply(self, batch: RunnerBatch, contexts: Mapping[Runner, CallContext]) -> dict[Runner, str]:
        """Returns the ids of the entries that went ahead."""
        legs = {runner: entry for runner, commands in batch.items() if (entry := leading_entry(commands))}
        refusal = None
        if len(legs) > 1:
            refusal = group_refusal(runner.commands.leg(entry, contexts[runner]) for runner, entry in legs.items())
        for runner, commands in batch.items():
            context = contexts[runner]
            runner.commands.apply(commands, replace(context, refusal=refusal) if refusal else context)
        ids = {runner: order_id_given_by(entry) for runner, entry in legs.items() if not refusal}
        if len(ids) > 1:
            self._bot.account.groups.append(EntryGroup({runner.symbol: each for runner, each in ids.items()}))
        return ids

    def _on_change(self, symbol: str) -> None:
        self.closes.look_at(symbol)
        if (self._held or self._bot.account.groups) and not self._review_is_due:
            self._review_is_due = True
            self._bot.loop.call_soon(self.review)

    def _follow(self, group: EntryGroup) -> bool:
        """False once the group needs no more watching. A refusal shows in the callback that is saved with it."""
        legs = [(runner, order_id) for symbol, order_id in group.legs.items() for runner in self._registry.of(symbol)]
        for runner, order_id in legs:
            if not group.broken and (reason := runner.commands.rejection_of(order_id)):
                self._break(group, runner, reason)
        if not group.broken:
            return any(runner.commands.is_wanted(order_id) for runner, order_id in legs)
        left = [runner.commands.unwind(order_id, group.broken) for runner, order_id in legs]
        return any(left)

    def _break(self, group: EntryGroup, runner: Runner, reason: str) -> None:
        bot, group.broken = self._bot, refused_with(runner.symbol, reason)
        bot.snapshot.touch()
        bot.record(runner.name, [Event(UNWOUND, bot.port.now(), {"symbols": list(group.legs), "reason": reason})])
        others = ", ".join(symbol for symbol in group.legs if symbol != runner.symbol)
        message = f"An entry of a group failed ({reason}). The group's entries on {others} are cancelled or closed."
        bot.alarms.once(runner.view.alert(UNWOUND, message), group.legs[runner.symbol])

    def _release_entries(self) -> None:
        before = [runner for entries, _ in self._held for runner in entries]
        self._held = [
            ({runner: ids for runner, ids in entries.items() if any(map(runner.commands.is_wanted, ids))}, shedding)
            for entries, shedding in self._held
            if entries and any(runner.commands.is_shedding for runner in shedding)
        ]
        still = {runner for entries, _ in self._held for runner in entries}
        for runner in before:
            if runner not in still:
                runner.commands.entries_wait = None
                runner.sync()
