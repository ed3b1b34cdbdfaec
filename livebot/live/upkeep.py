"""Slow chores, off the order path: account settings, balance, funding and saved bars."""

import asyncio
import contextlib

import msgspec
import structlog

from livebot.live.account import Account
from livebot.live.roster import Roster
from livebot.live.tasks import all_of, wait_briefly
from ports.execution import FundingPayment, ReadFailed

log = structlog.get_logger()

_RETRY_SECONDS = 3.0
_MISMATCH_RETRY_SECONDS = 60.0
_SETTINGS_SECONDS = 600.0
_MONEY_SECONDS = 60.0
_BALANCE_LIFE_SECONDS = 180.0
_FUNDING_EVERY_MS = 600_000
_FUNDING_OVERLAP_MS = 3_600_000
_BARS_SECONDS = 60.0
_BETWEEN_BAR_FILES = 0.05


class Upkeep:
    def __init__(self, account: Account, roster: Roster) -> None:
        self._account, self._roster = account, roster
        self.leverage: dict[str, int] = {}  # by symbol, where it is not the config's
        self.settings_read = asyncio.Event()
        self.balance_read = asyncio.Event()
        self._settings_due: dict[str, float] = {}
        self._new_symbol = asyncio.Event()
        self._balance_read_at = 0.0
        self._funding_read_at = 0
        self._wallet_moved = asyncio.Event()
        self._bars_saved: dict[str, int] = {}

    def symbol_added(self, symbol: str) -> None:
        self._settings_due.pop(symbol, None)
        self._new_symbol.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_settings())
            tasks.create_task(self._keep_money())
            tasks.create_task(self._keep_bars())

    # Settings

    async def prepare(self, symbol: str) -> str | None:
        """Set and read back the symbol's settings. Entries wait while they are not as wanted."""
        account, settings = self._account, self._account.settings
        leverage = self.leverage.get(symbol, settings.leverage)
        hedge = len(self._roster.of(symbol)) > 1
        fault = await account.port.prepare(symbol, hedge=hedge, leverage=leverage, margin=settings.margin_mode)
        self._settings_due[symbol] = account.loop.time() + (_MISMATCH_RETRY_SECONDS if fault else _SETTINGS_SECONDS)
        for runner in self._roster.of(symbol):
            runner.settings_are_read = True
            if runner.settings_fault != fault:
                with runner.turn:
                    runner.settings_fault = fault
            if fault:
                account.alarms.begin(runner.alert("settings_mismatch", f"Entries wait: {fault}"))
            else:
                account.alarms.end("settings_mismatch", runner.name)
        return fault

    async def _keep_settings(self) -> None:
        loop = self._account.loop
        while True:
            self._new_symbol.clear()
            due = [symbol for symbol in self._roster.by_symbol if self._settings_due.get(symbol, 0) <= loop.time()]
            if not all(await all_of(self._try_prepare(symbol) for symbol in due)):
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self.settings_read.set()
            await wait_briefly(self._new_symbol, _MISMATCH_RETRY_SECONDS)

    async def _try_prepare(self, symbol: str) -> bool:
        try:
            await self.prepare(symbol)
        except ReadFailed as failure:
            log.warning("settings_unread", symbol=symbol, reason=str(failure))
            for runner in self._roster.of(symbol):
                if not runner.settings_are_read:  # or else the last reading stands
                    runner.settings_fault = f"the account's settings cannot be read ({failure})"
            return False
        return True

    # Money

    def on_wallet_moved(self) -> None:
        self._wallet_moved.set()

    def on_funding_due(self) -> None:
        """A payment has to reach its position before that closes."""
        self._funding_read_at = 0
        self._wallet_moved.set()

    async def read_balance(self) -> None:
        account = self._account
        try:
            currencies = sorted({runner.core.rules.settle for runner in self._roster}) or ["USDT"]
            margins = dict(zip(currencies, await all_of(map(account.port.margin, currencies)), strict=True))
        except ReadFailed as failure:
            if account.balance_fault or account.loop.time() > self._balance_read_at + _BALANCE_LIFE_SECONDS:
                account.balance_fault = f"the account's margin cannot be read ({failure})"
            raise
        account.pools = {settle: margin.pool for settle, margin in margins.items()}
        account.balances = {margin.pool: float(margin.balance) for margin in margins.values()}
        account.balance_fault, self._balance_read_at = None, account.loop.time()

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
        account, port = self._account, self._account.port
        await self.read_balance()
        self.balance_read.set()
        now = port.now()
        account.record_equity()
        if now >= self._funding_read_at + _FUNDING_EVERY_MS:
            await self._read_funding(now)

    async def _read_funding(self, now: int) -> None:
        account, state = self._account, self._account.state
        since = state.funding_from = state.funding_from or now
        if any(runner.ledger.lots or runner.ledger.last_fill_time >= since for runner in self._roster):
            for payment in await account.port.funding(since):
                self.on_funding(payment)
            await account.journal.commit()
        state.funding_from = since = max(since, now - _FUNDING_OVERLAP_MS)
        state.funding_seen = {key: time for key, time in state.funding_seen.items() if time >= since}
        self._funding_read_at = now
        account.saver.touch()

    def on_funding(self, payment: FundingPayment) -> None:
        """Each payment counts once. Where the venue does not say which side paid, all positions share it by size."""
        account, runners = self._account, self._roster.of(payment.symbol)
        if payment.id in account.state.funding_seen or payment.time < (account.state.funding_from or 0):
            return
        account.state.funding_seen[payment.id] = payment.time
        if not any(runner.ledger.last_fill_time for runner in runners):
            return
        account.journal.funding(payment)
        held = (lot for runner in runners for lot in runner.ledger.lots.values() if payment.leg in (None, lot.side))
        lots = [lot for lot in held if lot.quantity and lot.filled_at <= payment.time]
        own, total = float(payment.amount), sum(lot.quantity for lot in lots)
        for lot in lots:
            lot.funding += (share := float(payment.amount * lot.quantity / total))
            own -= share if lot.foreign else 0.0
        account.roll_day()
        if payment.time >= account.state.day.midnight:
            account.state.day.realised += own
        for runner in runners:
            account.saver.touch(runner.ledger)

    # Bars

    async def save_bars(self, pause: float = 0.0) -> None:
        for runner in self._roster:
            bar = runner.ledger.bar
            if bar and runner.conversation.has_history and self._bars_saved.get(runner.name) != bar.time:
                with contextlib.suppress(OSError):  # the venue has them too
                    data = msgspec.json.encode(runner.conversation.market.export())
                    await self._account.store.write_bars(runner.name, data)
                    self._bars_saved[runner.name] = bar.time
                await asyncio.sleep(pause)

    async def _keep_bars(self) -> None:
        await asyncio.sleep(_RETRY_SECONDS)
        while True:
            await self.save_bars(_BETWEEN_BAR_FILES)
            await asyncio.sleep(_BARS_SECONDS)
