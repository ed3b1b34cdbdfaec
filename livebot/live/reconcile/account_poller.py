"""Slow reads, off the order path: the account's settings, its margin and its funding payments."""

import asyncio

import structlog

from livebot.live.context import BotContext
from livebot.live.core.margin import MarginReading
from livebot.live.core.state import SETTINGS_UNREAD
from livebot.live.registry import RunnerRegistry
from livebot.live.tasks import all_of
from ports.execution import FundingPayment, ReadFailed, ReadsLeverage, ReadsPositionMode
from ports.rules import ZERO
from ports.waiting import wait_briefly

log = structlog.get_logger()

_RETRY_SECONDS = 3.0
_MISMATCH_RETRY_SECONDS = 60.0
_SETTINGS_SECONDS = 600.0
_FIRST_TURN_SECONDS = 60.0  # until then, what the last process spent still counts at the venue
_TURN_CHECK_SECONDS = 1.0
_MONEY_SECONDS = 60.0
_BALANCE_LIFE_SECONDS = 180.0
_FUNDING_EVERY_MS = 600_000
_FUNDING_OVERLAP_MS = 3_600_000


class AccountPoller:
    def __init__(self, bot: BotContext, registry: RunnerRegistry) -> None:
        self._bot, self._registry = bot, registry
        self.leverage: dict[str, int] = {}  # by symbol, where it is not the config's
        self.settings_obstacle: str | None = SETTINGS_UNREAD
        self._settings_due: dict[str, float] = {}
        self._pressing: set[str] = set()  # symbols whose settings are read as soon as they are due
        self._next_turn = bot.loop.time() + _FIRST_TURN_SECONDS  # of the others
        self._settings_wanted = asyncio.Event()
        self._balance_read_at = 0.0
        self._funding_read_at = 0
        self._wallet_moved = asyncio.Event()
        bot.runner_observers.append(self._on_runner_change)

    def symbol_added(self, symbol: str) -> None:
        self._settings_due.pop(symbol, None)
        wanted = self.leverage.get(symbol, self._bot.settings.leverage)
        read = {runner.view.last_read_leverage for runner in self._registry.of(symbol)}
        if None in read or (wanted and read != {wanted}):  # the strategy must not be shown a leverage that is not set
            self._pressing.add(symbol)
        self._settings_wanted.set()
        if self._bot.port.rules(symbol).settle not in self._bot.pools:  # its margin has not been read
            self._wallet_moved.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_money())  # first, since every symbol needs it
            tasks.create_task(self._keep_settings())

    # Settings

    async def prepare(self, symbol: str) -> str | None:
        """Set and read back the symbol's settings. Entries wait while they are not as wanted."""
        bot, settings = self._bot, self._bot.settings
        leverage = self.leverage.get(symbol, settings.leverage)
        hedge = len(self._registry.of(symbol)) > 1
        fault = await bot.port.prepare(symbol, hedge=hedge, leverage=leverage, margin=settings.margin_mode)
        if isinstance(bot.port, ReadsPositionMode) and (hedged := bot.port.is_hedged(symbol)) is not None:
            bot.account.stop_facts.note_position_mode(hedge=hedged)  # before any entry relies on the other mode's facts
        self._settings_due[symbol] = bot.loop.time() + (_MISMATCH_RETRY_SECONDS if fault else _SETTINGS_SECONDS)
        (self._pressing.add if fault else self._pressing.discard)(symbol)
        self.settings_obstacle = f"the settings of only {len(self._settings_due)} symbols have been read"
        for runner in self._registry.of(symbol):
            runner.on_leverage(bot.port.leverage(symbol) if isinstance(bot.port, ReadsLeverage) else leverage)
            runner.on_settings(fault)
            if fault:
                bot.alarms.begin(runner.view.alert("settings_mismatch", f"Entries wait: {fault}"))
            else:
                bot.alarms.end("settings_mismatch", runner.name)
        return fault

    async def _keep_settings(self) -> None:
        while True:
            self._settings_wanted.clear()
            now = self._bot.loop.time()
            due = [symbol for symbol in self._registry.by_symbol if self._settings_due.get(symbol, 0) <= now]
            chosen = self._choose(due)
            if not all(await all_of(self._try_prepare(symbol) for symbol in chosen)):
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self.settings_obstacle = None
            pause = _TURN_CHECK_SECONDS if len(chosen) < len(due) else _MISMATCH_RETRY_SECONDS
            await wait_briefly(self._settings_wanted, pause)

    def _choose(self, due: list[str]) -> list[str]:
        """Where each symbol costs a request, those that no entry waits for take turns, and yield to history."""
        count, seconds = self._bot.port.traits.settings_pace or (None, 0.0)
        if count is None or len(self._registry.by_symbol) <= count:
            return due
        chosen = [symbol for symbol in due if symbol in self._pressing]
        others = [symbol for symbol in due if symbol not in self._pressing]
        now = self._bot.loop.time()
        has_turn = others and now >= self._next_turn
        if has_turn and all(runner.history.loaded or runner.view.feed_fault for runner in self._registry):
            self._next_turn = now + seconds
            chosen += sorted(others, key=lambda symbol: self._settings_due.get(symbol, 0))[:count]
        return chosen

    def _on_runner_change(self, symbol: str) -> None:
        unread = symbol not in self._settings_due and symbol not in self._pressing
        if unread and any(runner.view.has_entries for runner in self._registry.of(symbol)):
            self._pressing.add(symbol)
            self._settings_wanted.set()

    async def _try_prepare(self, symbol: str) -> bool:
        try:
            await self.prepare(symbol)
        except ReadFailed as failure:
            log.warning("settings_unread", symbol=symbol, reason=str(failure))
            self._pressing.add(symbol)
            if symbol not in self._settings_due:  # or else the last reading stands
                for runner in self._registry.of(symbol):
                    runner.on_settings(fault := f"the account's settings cannot be read ({failure})")
                    self.settings_obstacle = f"on {symbol}, {fault}"
            return False
        return True

    # Money

    def on_wallet_moved(self) -> None:
        self._wallet_moved.set()

    def on_funding_due(self) -> None:
        """A payment should reach its position before that closes, so that the strategy hears of it."""
        self._funding_read_at = 0
        self._wallet_moved.set()

    async def read_balance(self) -> None:
        bot = self._bot
        try:
            currencies = sorted({bot.port.rules(runner.symbol).settle for runner in self._registry}) or ["USDT"]
            margins = dict(zip(currencies, await all_of(map(bot.port.margin, currencies)), strict=True))
        except ReadFailed as failure:
            if bot.balance_fault or bot.loop.time() > self._balance_read_at + _BALANCE_LIFE_SECONDS:
                bot.balance_fault = f"the account's margin cannot be read ({failure})"
            raise
        bot.pools = {settle: margin.pool for settle, margin in margins.items()}
        bot.balances = {margin.pool: float(margin.balance) for margin in margins.values()}
        own = bot.exposure
        bot.margins = {
            margin.pool: MarginReading(float(margin.available), float(margin.balance), own.unrealised, own.margin)
            for margin in margins.values()
        }
        bot.balance_fault, self._balance_read_at = None, bot.loop.time()

    async def _keep_money(self) -> None:
        while True:
            self._wallet_moved.clear()
            try:
                await self._read_money()
            except ReadFailed as failure:
                log.warning("read_failed", reason=str(failure))
                self._wallet_moved.set()
            await asyncio.sleep(_RETRY_SECONDS)
            await wait_briefly(self._wallet_moved, _MONEY_SECONDS - _RETRY_SECONDS)

    async def _read_money(self) -> None:
        bot, port = self._bot, self._bot.port
        await self.read_balance()
        now = port.now()
        bot.record_equity()
        if now >= self._funding_read_at + _FUNDING_EVERY_MS:
            await self._read_funding(now)

    async def _read_funding(self, now: int) -> None:
        bot, account = self._bot, self._bot.account
        since = account.funding_from = account.funding_from or now
        complete = all(runner.view.reconciled for runner in self._registry)  # or else fills may be missing
        if any(runner.view.needs_watching or runner.view.last_fill_time >= since for runner in self._registry):
            payments = [each for each in await bot.port.funding(since) if each.id not in account.funding_seen]
            ready = [payment for payment in payments if self._can_be_shared(payment)]
            for payment in ready:
                self.on_funding(payment)
            await bot.journal.commit()
            complete &= len(ready) == len(payments)
        if complete:  # otherwise the next read of the balance tries again
            account.funding_from = since = max(since, now - _FUNDING_OVERLAP_MS)
            account.funding_seen = {key: time for key, time in account.funding_seen.items() if time >= since}
            self._funding_read_at = now
        bot.snapshot.touch()

    def _can_be_shared(self, payment: FundingPayment) -> bool:
        """Whether a booked position can take it, or else all trades that could are in the journal."""
        views = [runner.view for runner in self._registry.of(payment.symbol)]
        if any(view.size_funded_by(payment) for view in views):
            return True
        return all(view.book_is_confirmed and not view.unjournaled_trades() for view in views)

    def on_funding(self, payment: FundingPayment) -> None:
        """Each payment counts once. Where the venue does not say which side paid, all positions share it by size."""
        bot, runners = self._bot, self._registry.of(payment.symbol)
        if payment.id in bot.account.funding_seen or payment.time < (bot.account.funding_from or 0):
            return
        bot.account.funding_seen[payment.id] = payment.time
        if not any(runner.view.last_fill_time for runner in runners):
            return
        bot.journal.funding(payment)
        size = sum((runner.view.size_funded_by(payment) for runner in runners), ZERO)
        if not size:
            bot.journal.late_funding(payment)
        foreign = sum(runner.on_funding(payment, size) for runner in runners)
        bot.roll_day()
        if payment.time >= bot.account.day.midnight:
            bot.account.day.realised += float(payment.amount) - foreign
