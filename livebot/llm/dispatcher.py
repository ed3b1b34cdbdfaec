"""Carries out one cycle's proposals through the runners' coordinator: all closes, then one entry at a time."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from livebot.book.book import Direction
from livebot.book.commands import ClosePosition, Command
from livebot.config import Config
from livebot.config.llm import LimitsConfig
from livebot.live.runner.runner import LiveStrategyRunner
from livebot.live.status import RunnerStatus
from livebot.live.trader import Trader
from livebot.llm.faults import CycleFaults
from livebot.llm.market.briefing import Briefing
from livebot.llm.orders import Enter, position_tag
from livebot.llm.outcomes import confirm, reject
from livebot.llm.portfolio import Portfolio, portfolio_of, positions_of
from livebot.llm.proposals.limits import ApprovedEntry, judge_close, judge_entry
from livebot.llm.proposals.screening import Proposal, ProposedEntry, Rejection
from ports.decisions import CycleRecord, DecisionRecord
from ports.exchange import Exchange
from ports.execution import ReadFailed, Side
from ports.journal import Journal, JournalError
from ports.records import Event, Trade
from ports.rules import exact
from ports.waiting import poll_until

_WAIT_SECONDS = 15.0  # for a runner to start, or an order to show its result
_ANSWER_SECONDS = 2.0  # more, for an attempt that is under way as an entry expires
_READ_SECONDS = 10.0
_POLL_SECONDS = 0.02
_TRADES_READ = 200  # enough for the limits on churn


class _Declined(Exception):
    def __init__(self, why: str, detail: str) -> None:
        self.rejection = Rejection(why, detail)


class DecisionContext(Struct, frozen=True):
    """A cycle, and what the model was shown in it. Its proposals may concern nothing else."""

    cycle: CycleRecord
    briefing: Briefing
    positions: Collection[tuple[str, str]]  # each as its symbol and id
    expires: float  # by the host's wall clock, which runs on while the host sleeps


class ProposalDispatcher:
    def __init__(
        self,
        config: Config,
        limits: LimitsConfig,
        trader: Trader,
        exchange: Exchange,
        journal: Journal,
        faults: CycleFaults,
    ) -> None:
        self._config = config
        self._limits = limits
        self._trader = trader
        self._exchange = exchange
        self._journal = journal
        self._faults = faults
        self._blocked = False  # at some point of this cycle
        self._refusals: dict[str, str] = {}  # the latest of each runner
        trader.event_observers.append(self._on_event)

    async def account(self, settle: str | None = None) -> Portfolio:
        """With `settle`, a live account's margin is read from the exchange."""
        margin = await self._exchange.port.margin(settle) if settle and self._config.mode == "live" else None
        # A trade reaches the journal a moment after it ends, perhaps during this read.
        seen = [*self._newest_trades(), *await self._journal.last_trades(_TRADES_READ), *self._newest_trades()]
        trades = {(each.symbol, each.position_id, each.exit_time, each.size_usd): each for each in seen}
        return portfolio_of(self._trader.status(), sorted(trades.values(), key=lambda each: -each.exit_time), margin)

    async def shown_account(self, briefing: Briefing) -> Portfolio:
        """For the prompt, where the last known margin will do if the exchange does not give it."""
        try:
            async with asyncio.timeout(_READ_SECONDS):
                account = await self.account(briefing.settle)
        except (ReadFailed, TimeoutError) as error:
            self._cannot_judge(error)
            account = await self.account()
        else:
            if account.equity <= 0:
                self._report_blocked(f"The account has no margin for {briefing.settle} contracts")
        # A position that has appeared since the briefing has no market data yet.
        return replace(account, positions=[each for each in account.positions if each.symbol in briefing.coins])

    async def carry_out(self, proposals: Sequence[Proposal], context: DecisionContext) -> None:
        """Each proposal's result is written into its decision in the cycle's record."""
        pairs = list(zip(proposals, context.cycle.decisions, strict=True))
        closes = [self._close(each.closes, decision, context) for each, decision in pairs if each.closes]
        await asyncio.gather(*closes)
        for proposal, decision in pairs:
            if proposal.terms:
                self._journal.cycle(context.cycle)
                try:
                    await self._enter(proposal.terms, decision, context)
                except _Declined as declined:
                    reject(decision, declined.rejection)

    def end_cycle(self) -> None:
        """Clear the fault only after a whole cycle without it, so that a read that keeps failing alerts once."""
        if not self._blocked:
            self._faults.report("llm_limits", None)
        self._blocked = False

    async def _close(self, side: Side, decision: DecisionRecord, context: DecisionContext) -> None:
        status = self._trader.status()
        held = [each for each in positions_of(status) if (each.symbol, each.side) == (decision.symbol, side)]
        unseen = Rejection("stale", "the position appeared after the model was asked")
        verdicts = {
            each.id: judge_close(each, status.time, self._limits)
            if (each.symbol, each.id) in context.positions
            else unseen
            for each in held
        }
        closing = [position_id for position_id, rejection in verdicts.items() if rejection is None]
        if not closing:
            reject(decision, next(filter(None, verdicts.values()), Rejection("no_position", "it has just ended")))
            return
        # The position's own runner, which an earlier config may have given another direction.
        for runner in status.runners:
            if runner.symbol == decision.symbol and any(each.side == side for each in runner.positions):
                await self._exit(closing, runner, decision, context.cycle)

    async def _enter(self, terms: ProposedEntry, decision: DecisionRecord, context: DecisionContext) -> None:
        symbol = decision.symbol
        if barred := context.briefing.entry_barred(symbol):
            raise _Declined(barred.why, barred.detail)
        # Judged before the leverage is touched, and again afterwards, since that takes time.
        approved = await self._judge(terms, decision, context)
        runner = await self._ready_runner(symbol, terms.side)
        if problem := await self._trader.set_leverage(symbol, approved.terms.leverage):
            raise _Declined("leverage", problem)
        approved = await self._judge(terms, decision, context)
        terms = approved.terms
        decision.leverage, decision.size_usd = terms.leverage, float(terms.size_usd)
        decision.stop_loss, decision.take_profit = float(terms.stop_loss), float(terms.take_profit)
        decision.detail = "; ".join(approved.changes)
        order = Enter(
            terms.side,
            decision.size_usd,
            decision.stop_loss,
            decision.take_profit,
            float(approved.worst_price),
            position_tag(context.cycle.time, terms.leverage),
            expires=time.time() + _WAIT_SECONDS,
        )
        await self._open(order, runner, decision, context.cycle)

    async def _ready_runner(self, symbol: str, side: Side) -> RunnerStatus:
        directions = self._config.directions
        direction: Direction = "net" if "net" in directions else side
        if direction not in directions:
            raise _Declined("direction", f"this bot opens no {side} positions")

        def find() -> RunnerStatus | None:
            runners = self._trader.status().runners
            return next((each for each in runners if (each.symbol, each.direction) == (symbol, direction)), None)

        await _until(lambda: (each := find()) is None or bool(each.halt or each.feed_fault) or not _waiting(each))
        if (runner := find()) is None:
            raise _Declined("halted", "the symbol has no runner")
        if runner.halt:
            raise _Declined("halted", runner.halt)
        if reason := runner.feed_fault or _waiting(runner):
            raise _Declined("blocked", reason)
        return runner

    async def _judge(self, terms: ProposedEntry, decision: DecisionRecord, context: DecisionContext) -> ApprovedEntry:
        rules = self._exchange.rules(decision.symbol)
        try:
            async with asyncio.timeout(_READ_SECONDS):
                account = await self.account(rules.settle)
                decision.price = price = await self._exchange.data.last_price(decision.symbol)
        except (ReadFailed, JournalError, TimeoutError) as error:
            self._cannot_judge(error)
            raise _Declined("missing_data", f"the price or the account could not be read. {error}") from None
        if time.time() > context.expires:
            raise _Declined("stale", "the market data that it rests on has grown too old")
        sent = [each for each in context.cycle.decisions if each.command_id and each.action.startswith("open")]
        if any(each.result == "unconfirmed" for each in sent):
            raise _Declined("blocked", "an earlier entry is unconfirmed, so the margin that is left is unknown")
        entered = sum(each.result == "filled" for each in sent)
        verdict = judge_entry(terms, exact(price), rules, account, self._limits, entered)
        if isinstance(verdict, Rejection):
            raise _Declined(verdict.why, verdict.detail)
        return verdict

    def _cannot_judge(self, error: Exception) -> None:
        why = str(error) or f"no answer within {_READ_SECONDS:g} s"
        self._report_blocked(f"The limits cannot be judged ({why})")

    def _report_blocked(self, cause: str) -> None:
        self._blocked = True
        self._faults.report("llm_limits", f"{cause}, so entries are blocked.", at_once=True)

    async def _exit(
        self, position_ids: list[str], runner: RunnerStatus, decision: DecisionRecord, cycle: CycleRecord
    ) -> None:
        """It names its positions, so it cannot close a later one."""
        self._mark_sent(runner, decision, cycle)
        await self._command([ClosePosition(each, "model") for each in position_ids], runner, decision)
        await _until(lambda: self._has_ended(runner, decision, cycle))
        if decision.result == "sent":
            decision.result = "unconfirmed"

    async def _open(self, order: Enter, runner: RunnerStatus, decision: DecisionRecord, cycle: CycleRecord) -> None:
        """Withdraw the entry if it goes stale while it waits. A blocked runner might send it minutes later."""

        def ended() -> bool:
            if decision.result == "sent" and (reason := self._refusals.get(runner.runner)):
                decision.result, decision.detail = "failed", reason
            return self._has_ended(runner, decision, cycle)

        def lapsed() -> str | None:
            live = self._live(runner)
            return None if self._filling(runner) else order.outdated(live.view.status().price if live else None)

        live = self._live(runner)
        if live is None:
            raise _Declined("halted", "the symbol has no runner")
        self._mark_sent(runner, decision, cycle)
        if reason := "a position is open on this symbol" if live.view.holds_position else lapsed():
            decision.result, decision.detail = "failed", reason
            return
        position_id = live.commands.new_position_id()
        await self._command([order.command(position_id)], runner, decision)
        await _until(lambda: ended() or bool(lapsed()), spare=_ANSWER_SECONDS)
        if not ended() and (reason := lapsed()):
            await self._command([ClosePosition(position_id, "withdrawn")], runner, decision)
            if not ended() and not self._filling(runner):
                decision.result, decision.detail = "failed", reason
        if decision.result == "sent":
            decision.result = "unconfirmed"

    def _mark_sent(self, runner: RunnerStatus, decision: DecisionRecord, cycle: CycleRecord) -> None:
        decision.command_id, decision.result = f"llm-{cycle.time}-{decision.action}-{runner.runner}", "sent"
        self._refusals.pop(runner.runner, None)

    def _has_ended(self, runner: RunnerStatus, decision: DecisionRecord, cycle: CycleRecord) -> bool:
        if decision.result != "sent":
            return True
        positions = positions_of(self._trader.status())
        return not self._filling(runner) and confirm(decision, cycle, positions, self._newest_trades())

    async def _command(self, commands: list[Command], runner: RunnerStatus, decision: DecisionRecord) -> None:
        if live := self._live(runner):
            self._trader.coordinator.carry_out([{live: commands}])
            if not await self._trader.save():
                decision.detail = "the command was taken, but the bot's state cannot be saved"

    def _live(self, runner: RunnerStatus) -> LiveStrategyRunner | None:
        return next((each for each in self._trader.runners.of(runner.symbol) if each.name == runner.runner), None)

    def _filling(self, runner: RunnerStatus) -> bool:
        """Whether an entry is on its way to the venue, or has fills yet to be booked."""
        return any(each.view.entry_is_filling for each in self._trader.runners if each.name == runner.runner)

    def _newest_trades(self) -> list[Trade]:
        """Those that the journal may not have yet."""
        return [trade for runner in self._trader.runners for trade in runner.view.unjournaled_trades()]

    def _on_event(self, runner: str, event: Event) -> None:
        if event.type == "market_entry_rejected":
            self._refusals[runner] = str(event.data["reason"])


def _waiting(runner: RunnerStatus) -> str | None:
    return runner.blocked or ("the runner has no bar yet" if runner.last_bar_time is None else None)


async def _until(condition: Callable[[], bool], spare: float = 0) -> None:
    await poll_until(condition, _WAIT_SECONDS + spare, every=_POLL_SECONDS)
