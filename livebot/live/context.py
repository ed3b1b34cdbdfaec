"""What all runners of a bot share."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

import structlog
from msgspec import Struct

from livebot.book.book import Direction
from livebot.live.alarms import KINDS, Alarms
from livebot.live.core.client_ids import ClientIds
from livebot.live.core.margin import MarginReading, estimated_liquidation
from livebot.live.core.state import RunnerState
from livebot.live.core.stop_facts import StopFacts
from livebot.live.planning.slots import Slots
from livebot.live.snapshot.schema import SavedBot
from livebot.live.snapshot.writer import SnapshotWriter
from livebot.risk.exposure import AccountExposure
from livebot.risk.limits import RiskLimits
from livebot.strategy.calls import QueueingHost, StrategyHost
from ports.execution import Accepted, Cause, LiveExecutionPort, MarginMode, Outcome, Rejected
from ports.records import Alert, AlertSink, Event, Recorder

log = structlog.get_logger()

GROUP_COMMIT_SECONDS = 0.01


class TraderSettings(Struct):
    """What a bot is to trade, and within which limits."""

    name: str
    symbols: Sequence[str]
    directions: Sequence[Direction]
    timeframe: str
    limits: RiskLimits = RiskLimits()
    leverage: int | None = None
    margin_mode: MarginMode | None = None
    resting_rungs: int | None = None  # paces a ladder: at most this many rungs rest, nearest first
    key_id: str = ""  # changes when the API key does
    drilled: StopFacts | None = None  # what the last drill with this key has shown
    chosen: Sequence[str] | None = None  # what is resumed of the saved universe. None for a bot without one


class Runner(Protocol):
    def sync_soon(self) -> None: ...

    def on_new_day(self) -> None: ...

    def on_stale_state(self) -> None: ...


class BotContext:
    def __init__(
        self,
        settings: TraderSettings,
        saved: SavedBot,
        port: LiveExecutionPort,
        host: StrategyHost,
        journal: Recorder,
        alerts: AlertSink,
    ) -> None:
        self.settings, self.port, self.host, self.journal = settings, port, host, journal
        self.account, self.store = saved.state.account, saved.store
        self.account.stale |= saved.damage is not None
        if self.account.key_id not in ("", settings.key_id):
            self.account.stop_facts = StopFacts()
        self.account.stop_facts.take_drill(settings.drilled or StopFacts())
        self.loop = asyncio.get_running_loop()
        self.ids = ClientIds(settings.name, self.account.epoch, saved.chance, packed=port.traits.hex_client_ids)
        self.alarms = Alarms(alerts)
        self.snapshot = SnapshotWriter(saved, journal, self._on_disk_fault, self._wait_for_other_answers)
        self.slots = Slots(port.traits)
        self.exposure = AccountExposure()
        self.latency_observers: list[Callable[[str, float], None]] = []
        self.event_observers: list[Callable[[str, Event], None]] = []
        self.runner_observers: list[Callable[[str], None]] = []  # given the symbol of a runner that may have changed
        self.runners: dict[Runner, None] = {}
        self.balances: dict[str, float] = {}  # by margin pool
        self.margins: dict[str, MarginReading] = {}  # by margin pool
        self.pools: dict[str, str] = {}  # by settlement currency
        self.balance_fault: str | None = "the account's margin has not been read"
        self.loss_unjudged: str | None = None
        self.key_fault: str | None = None
        self.stopping = False

    @property
    def balance(self) -> float:
        return sum(self.balances.values())

    def balance_for(self, settle: str) -> float:
        return self.balances.get(self.pools.get(settle, settle), 0.0)

    def free_margin(self, pool: str) -> float:
        reading, isolated = self.margins.get(pool), self.settings.margin_mode == "isolated"
        return reading.free(self.balances.get(pool, 0.0), self.exposure, isolated=isolated) if reading else 0.0

    def liquidation_price(self, state: RunnerState) -> float | None:
        if not state.ledger.positions:
            return None
        fills_booked, price = state.liquidation_read
        if fills_booked == state.fills_booked:
            return price
        own, isolated = state.gate.exposure, self.settings.margin_mode == "isolated"
        collateral = self.balance_for(state.rules.settle) + self.exposure.unrealised - own.unrealised
        return estimated_liquidation(state.ledger, own.leverage, collateral, isolated=isolated)

    @property
    def day_result(self) -> float:
        return self.account.day.result(self.exposure.unrealised)

    def roll_day(self) -> None:
        if self.account.day.is_over(now := self.port.now()):
            self.account.day.restart(now)
            for runner in self.runners:
                runner.on_new_day()
            self.snapshot.touch()

    def found_stale(self) -> None:
        if not self.account.stale:
            self.account.stale = True
            for runner in self.runners:
                runner.on_stale_state()
            message = (
                "The exchange has orders or fills of this bot that are newer than its saved state, so the state folder "
                "is an older copy. They are booked, and no entry from before this start is sent. Check the stops."
            )
            self.alarms.once(self.alert("stale_state", message))

    @property
    def entries_wait(self) -> str | None:
        return "the bot is stopping" if self.stopping else self.snapshot.fault or self.key_fault or self.loss_unjudged

    def alert(self, kind: str, message: str) -> Alert:
        return Alert(kind, message, self.port.now(), command=KINDS[kind])

    def record(self, runner: str, events: Sequence[Event]) -> None:
        for event in events:
            log.info("trading", runner=runner, type=event.type, data=event.data)
            self.journal.event(runner, event)
            for observer in self.event_observers:
                observer(runner, event)

    def note_change(self, symbol: str) -> None:
        for observer in self.runner_observers:
            observer(symbol)

    def observe_latency(self, name: str, seconds: float) -> None:
        for observer in self.latency_observers:
            observer(name, seconds)

    def record_equity(self) -> None:
        if self.balances:
            self.journal.equity(self.port.now(), self.balance, self.balance + self.exposure.unrealised)

    def sync_all(self) -> None:
        for runner in self.runners:
            runner.sync_soon()

    def set_key_fault(self, fault: str | None) -> None:
        if fault != self.key_fault:
            self.key_fault = fault
            self._set_fault("key_refused", fault and f"{fault}. Stops on the exchange stay, but nothing can change.")

    def note_outcome(self, outcome: Outcome) -> None:
        """A key may be allowed to read and not to trade, which only an order shows."""
        if isinstance(outcome, Accepted):
            self.alarms.end("key_refused")
        elif isinstance(outcome, Rejected) and outcome.cause is Cause.ACCOUNT:
            self.alarms.begin(self.alert("key_refused", f"The venue refuses this key's orders ({outcome.reason})."))

    async def _wait_for_other_answers(self) -> None:
        """Group commit: when many bars close together, their orders share one write instead of queueing for several."""
        if isinstance(self.host, QueueingHost):
            await self.host.drained(GROUP_COMMIT_SECONDS)

    def _on_disk_fault(self, fault: str | None) -> None:
        self._set_fault("disk_failed", fault and f"No entry is sent while {fault}. Stops and closes still work.")

    def _set_fault(self, kind: str, message: str | None) -> None:
        if message:
            self.alarms.begin(self.alert(kind, message))
        else:
            self.alarms.end(kind)
        self.sync_all()
