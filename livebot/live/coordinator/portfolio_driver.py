"""Takes every symbol's bars and callbacks through one `PortfolioStrategy`, a call at a time.

It does for all runners what a `StrategyDriver` does for one. The strategy's state is saved with the account, in the
same write as the ledgers that the call changed.
"""

import asyncio
from collections.abc import Set

import structlog

from livebot.book.book import Book
from livebot.book.history import History
from livebot.live.context import BotContext
from livebot.live.coordinator.coordinator import Coordinator
from livebot.live.core.ledger import PendingCallback
from livebot.live.core.runaway import PAUSE_REASON, RUNAWAY_ALERT, RunawayGuard
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.member import PortfolioMember
from livebot.live.runner.runner import LiveStrategyRunner as Runner
from livebot.live.runner.strategy_driver import BAR_WAIT, FAULTS_TO_PAUSE, STALL_SECONDS, stall_of
from livebot.live.snapshot.schema import PortfolioState
from livebot.live.tasks import BackgroundTasks
from livebot.risk.groups import leading_entry
from livebot.strategy.calls import (
    BarClosed,
    Batch,
    Call,
    Failure,
    OrderFilled,
    PortfolioUpdate,
    Reply,
    Started,
    StrategyBootstrap,
    StrategyEvent,
)
from livebot.strategy.command_buffer import check_new_id
from ports.market import TIMEFRAME_MS, ClosedBar
from ports.records import Event
from ports.waiting import wait_briefly

log = structlog.get_logger()

PORTFOLIO = "portfolio"  # the instance's name, where a runner's would stand

# At a start, the strategy waits for all symbols while they keep coming. One that never does must not hold up exits.
_LOAD_PATIENCE_SECONDS = 30.0
_LOOK_AGAIN_SECONDS = 0.1

_Bars = dict[str, ClosedBar]  # by symbol
_Callback = tuple[str, PendingCallback]  # with its symbol


class PortfolioDriver:
    def __init__(self, bot: BotContext, registry: RunnerRegistry, coordinator: Coordinator) -> None:
        self._bot, self._registry, self._coordinator = bot, registry, coordinator
        self._saved = bot.account.portfolio = bot.account.portfolio or PortfolioState()
        self._bar_ms = TIMEFRAME_MS[bot.settings.timeframe]
        self._tasks = BackgroundTasks(self._on_error)
        self._members: dict[str, PortfolioMember] = {}
        self._runners: dict[str, Runner] = {}
        self._changed: dict[str, None] = {}  # the symbols of which the strategy's instance has old news
        self._with_callbacks: set[str] = set()
        self._with_bars: set[str] = set()
        self._loading: set[str] = set()
        self._load_timer: asyncio.TimerHandle | None = None
        self._awake = self._started = self._calling = self._stalled = False
        self._fault: str | None = None
        self._failures = 0
        self._waited_at: int | None = None  # the close after which a late fill has waited for bars
        self._runaway = RunawayGuard()
        self._paused = asyncio.Event()  # set when the calls have run out
        bot.runner_observers.append(self._on_change)

    def restart(self, *, reset_state: bool) -> None:
        """Go on with the bot's new strategy host."""
        if reset_state:
            self._saved.strategy_state = None
        self._started, self._stalled, self._failures = False, False, 0
        self._proceed()

    def bootstrap(self) -> StrategyBootstrap:
        settings, update = self._bot.settings, self._update(self._time())
        for symbol, member in self._members.items():
            update.symbols[symbol] = member.update(update.time, self._saved.bar_index, with_history=True)
        state = self._saved.strategy_state
        return StrategyBootstrap("", settings.directions[0], settings.timeframe, History(), state, update)

    @property
    def idle(self) -> bool:
        return not self._calling and self._coordinator.idle

    async def settled(self, runner: Runner) -> None:
        """Wait until the runner's bars and callbacks are answered, and the orders that follow are too."""
        await runner.settled()
        while not self.idle or self._owes_answer_to(runner):
            await (wait_briefly(self._paused, _LOOK_AGAIN_SECONDS) if self._coordinator.idle else asyncio.sleep(0))
            await runner.settled()

    def close(self) -> None:
        self._tasks.close()
        if self._load_timer:
            self._load_timer.cancel()

    def _owes_answer_to(self, runner: Runner) -> bool:
        if self._stalled or self._bot.stopping:
            return False
        return bool(runner.history.waiting or runner.view.callbacks_waiting or runner.commands.entries_wait)

    # Following the runners

    def _on_change(self, symbol: str) -> None:
        self._changed[symbol] = None
        runner = next(iter(self._registry.of(symbol)), None)
        if runner and runner.member:
            self._runners[symbol], self._members[symbol] = runner, runner.member
            runner.member.started, runner.member.fault = self._started, self._fault
        else:
            self._runners.pop(symbol, None)
            self._members.pop(symbol, None)
        member = self._members.get(symbol)
        if runner and member and member.pass_over_bars(self._saved.closed_at):
            runner.sync_soon()
        _keep(self._with_callbacks, symbol, bool(member and member.next_callback))
        _keep(self._with_bars, symbol, bool(member and member.history.waiting))
        if not self._awake:
            self._follow_loading(symbol, member)
        self._proceed()

    def _follow_loading(self, symbol: str, member: PortfolioMember | None) -> None:
        if member and not member.is_ready:
            self._loading.add(symbol)
        elif symbol in self._loading:
            self._loading.remove(symbol)
            if self._load_timer:
                self._load_timer.cancel()
            if self._loading:
                self._load_timer = self._bot.loop.call_later(_LOAD_PATIENCE_SECONDS, self._wake)
            else:
                self._wake()

    def _wake(self) -> None:
        self._awake = True
        if self._saved.closed_at > self._bot.port.now() + self._bar_ms:  # it was saved under a wrong clock
            self._saved.closed_at = 0
        self._coordinator.closes.begin(self._proceed)
        self._proceed()

    # Choosing the next call

    def _proceed(self) -> None:
        if not self._calling and self._has_work():
            self._calling = True
            self._tasks.start(self._call_until_done())

    def _has_work(self) -> bool:
        if self._stalled:
            return False
        if self._with_callbacks and (self._awake or self._saved.strategy_state is not None):
            return True
        return self._awake and not self._bot.stopping and (not self._started or self._next_close() is not None)

    def _next_close(self) -> int | None:
        """When the oldest waiting bars opened, if their close is complete."""
        complete = self._coordinator.closes.newest
        if complete + self._bar_ms <= self._saved.closed_at:
            return None
        time = min((self._members[symbol].history.waiting[0].bar.time for symbol in self._with_bars), default=None)
        return time if time is not None and time <= complete else None

    async def _call_until_done(self) -> None:
        try:
            while self._has_work():
                self._coordinator.review()  # before the strategy hears of a refusal, which is then gone
                close = self._next_close() if self._awake and not self._bot.stopping else None
                first = self._first_callback()
                if not self._started and self._saved.strategy_state is None:
                    await self._call(Started())
                elif first and (close is None or first[1].time < close + self._bar_ms):
                    await self._deliver(*first)
                elif close is not None:
                    await self._call(BarClosed(), bars=self._bars_at(close))
                else:
                    await self._call(Started())
        finally:
            self._calling = False
            self._paused.set()
            self._paused = asyncio.Event()

    def _first_callback(self) -> _Callback | None:
        waiting = ((symbol, each) for symbol in self._with_callbacks if (each := self._members[symbol].next_callback))
        return min(waiting, key=lambda item: (item[1].time, item[0]), default=None)

    def _bars_at(self, time: int) -> _Bars:
        firsts = ((symbol, self._members[symbol].history.waiting[0]) for symbol in sorted(self._with_bars))
        return {symbol: closed for symbol, closed in firsts if closed.bar.time == time}

    async def _deliver(self, symbol: str, callback: PendingCallback) -> None:
        closed_at = self._saved.closed_at
        if callback.found_late and callback.time >= closed_at + self._bar_ms and self._waited_at != closed_at:
            self._waited_at = closed_at
            await asyncio.sleep(BAR_WAIT)
        else:
            await self._call(callback.event, callback=(symbol, callback))

    # Calling

    async def _call(self, event: StrategyEvent, callback: _Callback | None = None, bars: _Bars | None = None) -> None:
        host, bars = self._bot.host, bars or {}
        members, runners = dict(self._members), dict(self._runners)
        call = self._prepare(event, callback, bars)
        answering = host.call(call, self.bootstrap)
        for symbol, closed in bars.items():
            members[symbol].history.market.append(closed)  # while the strategy thinks
        answer = await answering
        if host is not self._bot.host:  # the strategy was reloaded meanwhile, and is asked again
            return
        present = {symbol: runner for symbol, runner in runners.items() if self._runners.get(symbol) is runner}
        answer = self._checked(answer, members) if isinstance(answer, Reply) else answer
        if isinstance(answer, Failure) and answer.kind in ("host", "state", "absent"):
            self._stall(answer)
        else:
            self._take(answer, call, present, callback, bars)

    def _prepare(self, event: StrategyEvent, callback: _Callback | None, bars: _Bars) -> Call:
        members, bar_index = self._members, self._saved.bar_index + bool(bars)
        update = self._update(next(iter(bars.values())).bar.time if bars else self._time())
        update.subject, heard = callback or ("", None)
        if not self._started:  # its bootstrap brings every history
            self._bot.host.forget(PORTFOLIO)
            for member in members.values():
                member.note_history_sent()
        changed, self._changed = self._changed, {}
        update.left = [symbol for symbol in changed if symbol not in members]
        for symbol in members if bars else dict.fromkeys([*changed, update.subject]):
            if symbol in members:
                hearing = heard if symbol == update.subject else None
                update.symbols[symbol] = members[symbol].update(update.time, bar_index, bars.get(symbol), hearing)
        price = members[update.subject].price_at(event) if callback else None
        return Call(PORTFOLIO, event, Book(), bar_index, price=price, portfolio=update)

    def _time(self) -> int:
        if self._saved.closed_at:
            return self._saved.closed_at - self._bar_ms
        return max((runner.view.last_bar_time or 0 for runner in self._runners.values()), default=0)

    def _update(self, time: int) -> PortfolioUpdate:
        bot = self._bot
        free = {pool: bot.free_margin(pool) for pool in bot.margins}
        return PortfolioUpdate(time, balances=dict(bot.balances), free_margins=free, unrealised=bot.exposure.unrealised)

    def _checked(self, reply: Reply, members: dict[str, PortfolioMember]) -> Reply | Failure:
        try:
            for batch in reply.batches:
                for symbol in batch.keys() & members.keys():
                    for command in batch[symbol]:
                        check_new_id(command, members[symbol].last_id)
        except ValueError as error:
            self._bot.host.forget(PORTFOLIO)
            return Failure("raised", f"its reply was refused: {error}")
        return reply

    # Taking the answer

    def _take(
        self, answer: Reply | Failure, call: Call, runners: dict[str, Runner], callback: _Callback | None, bars: _Bars
    ) -> None:
        """The answer, the strategy's new state and the end of the bars or the callback are saved as one change."""
        saved, members, event = self._saved, self._members, call.event
        subject, heard = callback or ("", None)
        if bars:
            saved.closed_at, saved.bar_index = next(iter(bars.values())).bar.time + self._bar_ms, call.bar_index
        time = saved.closed_at if bars else heard.time if heard else self._bot.port.now()
        batches = _still_possible(answer.batches, runners.keys()) if isinstance(answer, Reply) else []
        told = dict.fromkeys(symbol for batch in batches for symbol in batch)
        involved = [runners[symbol] for symbol in {subject: None} | told if symbol in runners]
        self._bot.snapshot.touch()
        with self._coordinator.as_one_change(involved):
            self._note_standing(fault=None)
            calls = {symbol: members[symbol].call_for(event, bars.get(symbol), symbol == subject) for symbol in told}
            for symbol in bars.keys() & runners.keys():
                members[symbol].finish_bar()
            if heard and subject in runners:
                members[subject].finish_callback(heard)
            if isinstance(answer, Reply):
                self._on_reply(answer, call, subject)
                own_time = {subject, *bars}
                contexts = {
                    runners[symbol]: members[symbol].context_of(each, time, self._time(), symbol in own_time)
                    for symbol, each in calls.items()
                }
                by_runner = [{runners[symbol]: each for symbol, each in batch.items()} for batch in batches]
                self._coordinator.carry_out(by_runner, contexts)
            else:
                self._on_failure(answer)
            if isinstance(event, OrderFilled) and subject in runners:
                members[subject].ensure_stop(event.order, answer)
        for symbol in sorted(self._with_bars | bars.keys()) if bars else ():  # some may have come during the call
            self._on_change(symbol)
            if symbol in runners and symbol not in told:
                runners[symbol].sync_soon()

    def _on_reply(self, reply: Reply, call: Call, subject: str) -> None:
        self._saved.strategy_state = reply.state
        if isinstance(call.event, BarClosed):
            self._failures = 0
        first = min(self._members, default="") if reply.figures else ""
        for symbol in [*(call.portfolio.symbols if call.portfolio else ()), *reply.reasons]:
            if member := self._members.get(symbol):
                member.reason, member.figures = reply.reasons.get(symbol, reply.reason), {}
        if first and reply.figures:
            self._members[first].figures = reply.figures
        commands = [
            (symbol, command, self._members[symbol].price_at(None) or 0.0)
            for batch in (reply.batches[1:] if subject else ())
            for symbol in batch.keys() & self._members.keys()
            for command in batch[symbol]
        ]
        if self._runaway.is_shown_across(subject, call.event, commands, self._bot.loop.time()):
            self._pause(PAUSE_REASON, RUNAWAY_ALERT)

    def _on_failure(self, failure: Failure) -> None:
        bot, data = self._bot, {"kind": failure.kind, "message": failure.message}
        bot.record(PORTFOLIO, [Event("strategy_failed", bot.port.now(), data)])
        bot.alarms.once(bot.alert("strategy_failed", f"A strategy call changed nothing: {failure.message}"))
        self._failures += 1
        if self._failures >= FAULTS_TO_PAUSE:
            self._failures = 0
            message = f"Entries are paused after {FAULTS_TO_PAUSE} failed calls. The last: {failure.message}"
            self._pause(f"the strategy failed {FAULTS_TO_PAUSE} times", message)

    def _pause(self, reason: str, message: str) -> None:
        bot, running = self._bot, [runner for runner in self._runners.values() if not runner.view.halt]
        bot.account.halt = bot.account.halt or reason
        for runner in running:
            runner.control.halt(reason)
        if running:
            bot.alarms.once(bot.alert("strategy_paused", message), str(bot.port.now()))

    def _stall(self, failure: Failure) -> None:
        """The strategy cannot be run. Bars and callbacks wait until it can, and stops are kept up meanwhile."""
        bot, self._stalled = self._bot, True
        bot.loop.call_later(STALL_SECONDS, self._try_again)
        if bot.stopping:
            return
        fault, kind, message = stall_of(failure)
        if fault != self._fault and failure.kind != "absent":
            bot.alarms.once(bot.alert(kind, message))
        self._note_standing(fault)
        for member in list(self._members.values()):
            member.do_without_strategy(failure)

    def _note_standing(self, fault: str | None) -> None:
        if not self._started or fault != self._fault:
            self._started, self._fault = True, fault
            for symbol, member in self._members.items():
                member.started, member.fault = True, fault
                self._runners[symbol].sync_soon()

    def _try_again(self) -> None:
        self._stalled = False
        self._proceed()

    def _on_error(self, error: BaseException) -> None:
        bot, self._stalled = self._bot, True
        log.error("runner_failed", runner=PORTFOLIO, exc_info=error)
        bot.alarms.once(bot.alert("runner_failed", f"A fault in livebot itself: {error!r}"))
        bot.host.forget(PORTFOLIO)
        bot.loop.call_later(STALL_SECONDS, self._try_again)


def _still_possible(batches: list[Batch], symbols: Set[str]) -> list[Batch]:
    """A symbol may have left during the call. Half a group must not go ahead for that, though its exits do."""
    return [
        {
            symbol: commands[1:] if leading_entry(commands) and not batch.keys() <= symbols else commands
            for symbol, commands in batch.items()
            if symbol in symbols
        }
        for batch in batches
    ]


def _keep(symbols: set[str], symbol: str, belongs: bool) -> None:
    if belongs:
        symbols.add(symbol)
    else:
        symbols.discard(symbol)
