"""The decision cycle: after a closed bar, brief the model, read its reply, and have the dispatcher carry it out.

A crash repeats no decision. A process starts cycles only for bars that close after it is ready, and each command
is given once, straight to its runner's book.
"""

import asyncio
import time
from itertools import takewhile

import aiohttp
import structlog

from livebot.config import Config
from livebot.live.trader import Trader
from livebot.llm.dispatcher import DecisionContext, ProposalDispatcher
from livebot.llm.faults import CYCLES_BEFORE_FAULT, CycleFaults
from livebot.llm.market.briefing import Briefing, BriefingBuilder
from livebot.llm.outcomes import confirm, decision_of
from livebot.llm.portfolio import Portfolio, halts_of, positions_of, sides_of
from livebot.llm.prompts.system import system_prompt
from livebot.llm.prompts.user import PromptInputs, user_prompt
from livebot.llm.proposals.reply import InvalidReply, read_entries, read_reasoning
from livebot.llm.proposals.screening import UNREADABLE, screen
from livebot.llm.settings import chat_key, chat_settings, feed_key, llm_config
from livebot.llm.universe import LockSymbol, Universe
from livebot.redaction import redact
from ports.chat.client import ChatClient, ChatFailed, ChatRefused, ChatTimedOut
from ports.coin_feeds import CoinFeeds
from ports.decisions import CycleRecord
from ports.durations import DAY_MS
from ports.exchange import Exchange
from ports.journal import Journal, JournalError
from ports.market import TIMEFRAME_MS, bar_open
from ports.records import AlertSink
from ports.waiting import wait_briefly

log = structlog.get_logger()

_BAR_GRACE_MS = 10_000  # after this the clock starts the cycle, as when no coin has a runner
_CARRY_OUT_SECONDS = 300  # beyond the model's own deadline, after which no entry is sent
_CHARS_PER_TOKEN = 2  # prompts are mostly digits


class _Skipped(Exception):
    """The model is not asked: it has nothing to decide, or the day's tokens are spent."""


class Coordinator:
    """Make it before the trader runs. Raises `UserError` if the provider's key is missing."""

    def __init__(
        self, config: Config, trader: Trader, exchange: Exchange, journal: Journal, alerts: AlertSink, claim: LockSymbol
    ) -> None:
        self._config = config
        self._llm = llm = llm_config(config)
        self._chat_key, self._feed_key = chat_key(llm), feed_key()
        self._trader = trader
        self._exchange = exchange
        self._journal = journal
        self._faults = CycleFaults(alerts, exchange.now)
        self._dispatcher = ProposalDispatcher(config, llm.limits, trader, exchange, journal, self._faults)
        self._universe = Universe(trader, config.symbols, claim)
        self._bar_ms = TIMEFRAME_MS[config.timeframe]
        self._started = self._last_close = self._last_cycle = 0
        self._bar_closed = asyncio.Event()

    def faults(self) -> list[str]:
        """What keeps the strategy from trading as configured."""
        return self._faults.current()

    async def run(self) -> None:
        """Run one cycle at a time until cancelled. Of the bars that close during one, only the last starts another."""
        try:
            await self._run_cycles()
        except Exception as error:
            self._faults.report("llm_failing", f"Decision cycles are failing inside livebot: {error!r}.", at_once=True)
            raise

    async def _run_cycles(self) -> None:
        async with aiohttp.ClientSession() as session:
            chat = ChatClient(session, chat_settings(self._llm), self._chat_key)
            feeds = CoinFeeds(session, self._feed_key)
            briefer = BriefingBuilder(self._llm, self._config.symbols, self._config.timeframe, self._exchange, feeds)
            await self._trader.ready.wait()
            self._started = self._exchange.now() if self._trader.symbols else await briefer.venue_time()
            previous = await self._resume()
            self._last_cycle = max(self._started, previous.time if previous else 0)
            self._trader.coordinator.closes.begin(self._on_close)
            if not self._llm.needs_symbols:  # so that the first cycle has runners, and their bars to start it
                await self._brief(briefer, self._started)
            while True:
                cycle = self._after(previous, await self._next_close())
                try:
                    await self._run_cycle(cycle, previous, briefer, chat)
                finally:
                    self._dispatcher.end_cycle()
                    self._end(cycle)
                previous = cycle

    async def _resume(self) -> CycleRecord | None:
        newest = await self._journal.last_cycles(CYCLES_BEFORE_FAULT)
        for failed in reversed(list(takewhile(lambda each: each.state == "failed", newest))):
            self._report_failure(failed)  # a restart is no proof that it is mended
        cycle = await self._journal.read(lambda reader: reader.cycle(newest[0].number)) if newest else None
        if cycle and cycle.state in ("asking", "executing"):
            self._end(cycle)
            self._settle(cycle, await self._dispatcher.account())
        return cycle

    def _on_close(self) -> None:
        self._last_close = self._trader.coordinator.closes.newest + self._bar_ms
        self._bar_closed.set()

    async def _next_close(self) -> int:
        period = self._bar_ms * self._llm.every_bars
        while True:
            self._bar_closed.clear()
            close = bar_open(max(self._last_close, self._exchange.now() - _BAR_GRACE_MS), self._bar_ms)
            if close // period > self._last_cycle // period:
                self._last_cycle = close
                return close
            await wait_briefly(self._bar_closed, 1)

    def _after(self, previous: CycleRecord | None, close: int) -> CycleRecord:
        cycle = CycleRecord(previous.number + 1 if previous else 1, close, "asking", self._llm.model)
        if previous and previous.time // DAY_MS == close // DAY_MS:
            cycle.day_tokens = previous.day_tokens
        return cycle

    async def _run_cycle(
        self, cycle: CycleRecord, previous: CycleRecord | None, briefer: BriefingBuilder, chat: ChatClient
    ) -> None:
        try:
            context = await self._prepare(cycle, previous, briefer)
            await self._ask(cycle, chat)
            # Off the event loop, where a very long reply would hold up fills and stops.
            cycle.reasoning = await asyncio.to_thread(read_reasoning, cycle.reply)
            entries = await asyncio.to_thread(read_entries, cycle.reply, cycle.finish_reason)
        except _Skipped as reason:
            cycle.state, cycle.error = "skipped", str(reason)
            return
        except (ChatFailed, InvalidReply, JournalError) as error:
            cycle.state, cycle.error = "failed", redact(str(error))
            self._report_failure(cycle, at_once=isinstance(error, ChatRefused))
            return
        self._faults.report("llm_failing", None)
        offered = [*context.briefing.selection.sources, *context.briefing.held]
        proposals = screen(entries, offered, sides_of(positions_of(self._trader.status())))
        cycle.state, cycle.decisions = "executing", [decision_of(proposal) for proposal in proposals]
        self._journal.cycle(cycle)
        await self._journal.commit()
        await self._dispatcher.carry_out(proposals, context)
        cycle.state = "done"
        self._report_unusable(cycle)

    def _report_failure(self, cycle: CycleRecord, *, at_once: bool = False) -> None:
        self._faults.report("llm_failing", f"Decision cycles are failing. {cycle.error}", at_once=at_once)

    def _report_unusable(self, cycle: CycleRecord) -> None:
        """A reply may be sound JSON and still hold nothing that could ever be carried out."""
        unusable = cycle.decisions and all(each.why in UNREADABLE for each in cycle.decisions)
        trouble = f"The model's decisions cannot be read: {cycle.decisions[0].detail}." if unusable else None
        self._faults.report("llm_unreadable", trouble)

    async def _prepare(
        self, cycle: CycleRecord, previous: CycleRecord | None, briefer: BriefingBuilder
    ) -> DecisionContext:
        """Write the prompts."""
        if previous:
            self._settle(previous, await self._dispatcher.account())
        self._check_token_cap(cycle)
        briefing = await self._brief(briefer, cycle.time)
        expires = time.time() + self._llm.timeout_seconds + _CARRY_OUT_SECONDS
        self._faults.report_each("llm_data", briefing.troubles())
        cycle.candidates, cycle.notes = briefing.selection.sources, list(map(redact, briefing.selection.notes))
        account, halts = await self._dispatcher.shown_account(briefing), halts_of(self._trader.status())
        if not account.positions and not cycle.candidates.keys() - halts.keys():
            raise _Skipped(
                f"Nothing is held, and {'entries are halted' if cycle.candidates else 'no coin is offered'}."
            )
        if not account.positions and account.equity <= 0:
            raise _Skipped("Nothing is held, and the account has no margin.")
        inputs = PromptInputs(cycle.number, cycle.time - self._started, account, briefing, previous, halts)
        cycle.system_prompt = system_prompt(
            self._llm, account.equity, self._config.directions, self._config.risk.limits
        )
        cycle.user_prompt = user_prompt(self._llm, inputs)
        return DecisionContext(cycle, briefing, {(each.symbol, each.id) for each in account.positions}, expires)

    async def _brief(self, briefer: BriefingBuilder, close: int) -> Briefing:
        briefing = await briefer.brief(close, sides_of(positions_of(self._trader.status())))
        await self._universe.follow(briefing.selection)
        return briefing

    def _check_token_cap(self, cycle: CycleRecord) -> None:
        cap = self._llm.daily_token_cap
        if cap is None or cycle.day_tokens < cap:
            self._faults.report("llm_token_cap", None)
            return
        message = f"The day's {cycle.day_tokens:,} tokens have reached daily_token_cap. Cycles resume at 00:00 UTC."
        self._faults.report("llm_token_cap", message, at_once=True)
        raise _Skipped(message)

    async def _ask(self, cycle: CycleRecord, chat: ChatClient) -> None:
        # An estimate stands until the provider gives a count, since an unanswered question may be charged too.
        estimate = (len(cycle.system_prompt) + len(cycle.user_prompt)) // _CHARS_PER_TOKEN
        _count_tokens(cycle, estimate, 0)
        self._journal.cycle(cycle)
        await self._journal.commit()
        began = time.monotonic()
        try:
            answer = await chat.ask(cycle.system_prompt, cycle.user_prompt)
        except ChatFailed as error:
            if not isinstance(error, ChatTimedOut):
                _count_tokens(cycle, 0, 0)
            raise
        finally:
            cycle.seconds = round(time.monotonic() - began, 3)
        cycle.reply, cycle.thinking, cycle.finish_reason = answer.text, answer.thinking, answer.finish_reason
        written = (len(answer.text) + len(answer.thinking)) // _CHARS_PER_TOKEN
        _count_tokens(cycle, answer.input_tokens or estimate, answer.output_tokens or written)

    def _settle(self, cycle: CycleRecord, account: Portfolio) -> None:
        """Record the results that came after their cycle had ended."""
        pending = [decision for decision in cycle.decisions if decision.result == "unconfirmed"]
        if sum(confirm(decision, cycle, account.positions, account.trades) for decision in pending):
            self._journal.cycle(cycle)

    def _end(self, cycle: CycleRecord) -> None:
        if cycle.state in ("asking", "executing"):
            cycle.state = "interrupted"
        for decision in cycle.decisions:
            decision.detail = redact(decision.detail)
            if decision.result == "sent":
                decision.result = "unconfirmed"
        self._journal.cycle(cycle)
        results = [f"{each.symbol} {each.action}: {each.why or each.result}" for each in cycle.decisions]
        report = log.warning if cycle.state in ("failed", "interrupted") else log.info
        report("llm_cycle", number=cycle.number, state=cycle.state, error=cycle.error, decisions=results)


def _count_tokens(cycle: CycleRecord, read: int, written: int) -> None:
    cycle.day_tokens += read + written - cycle.input_tokens - cycle.output_tokens
    cycle.input_tokens, cycle.output_tokens = read, written
