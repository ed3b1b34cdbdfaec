"""The locks that a process takes before it sends any order: on its state folder, and on its symbols and sides."""

import errno
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Literal

from livebot.book.book import Direction
from livebot.config import Config
from livebot.config.file import LOCK_FILE
from livebot.errors import OperationFailed, UserError
from livebot.live.snapshot.schema import SavedBot
from ports.exchange import Credentials, Exchange
from ports.execution import ReadFailed, Side
from ports.locks import AccountLocks, FileLock, LockHeld, lock_file

_SIDES: dict[Direction, tuple[Side, ...]] = {"long": ("long",), "short": ("short",), "net": ("long", "short")}


class BotLocks:
    """A paper bot has no account, so it locks only its folder."""

    def __init__(self, config: Config, folder_lock: FileLock, account: AccountLocks | None) -> None:
        self.folder_lock = folder_lock
        self._exchange: Exchange | None = None
        self._config = config
        self._account = account

    async def take_at_start(self, saved: SavedBot) -> None:
        """Lock the config's symbols, and any removed symbol that still has a position or an order."""
        still_open = [(ledger.symbol, ledger.direction) for ledger in saved.state.runners if ledger.busy]
        await self._claim([*product(self._config.symbols, self._config.directions), *still_open])

    async def take_positions(self, exchange: Exchange, saved: SavedBot) -> None:
        """The rest of `take_at_start`, which may have to ask the exchange. Raises `ReadFailed`."""
        self._exchange = exchange
        for symbol in dict.fromkeys([*self._config.symbols, *saved.symbols]):
            await self._claim_position(symbol)

    async def take(self, symbols: Collection[str]) -> None:
        await self._claim(product(symbols, self._config.directions))
        for symbol in symbols:
            try:
                await self._claim_position(symbol)
            except ReadFailed as error:
                raise UserError(f"Another bot trades {symbol}, and the position mode cannot be read: {error}") from None

    def keep_only(self, symbols: Iterable[str]) -> None:
        if self._account is not None:
            self._account.keep_only(symbols)

    async def _claim_position(self, symbol: str) -> None:
        """Two bots may share a symbol only in hedge mode. The exchange is asked only when there are two."""
        if self._account is None or self._exchange is None:
            return
        try:
            await self._account.claim([(symbol, "position")])
        except LockHeld as held:
            if not (await self._exchange.port.settings(symbol)).hedge:
                raise UserError(
                    f"{self._config.file}: symbols: {held}. The account is in one-way mode, where each bot's orders "
                    "would change the other's position. Stop that bot, remove the symbol, or switch to hedge mode."
                ) from None

    async def _claim(self, runners: Iterable[tuple[str, Direction]]) -> None:
        if self._account is None:
            return
        try:
            await self._account.claim((symbol, side) for symbol, direction in runners for side in _SIDES[direction])
        except LockHeld as held:
            raise _refusal(f"{self._config.file}: symbols: {held}. Stop that bot, or remove the symbol.") from None


@contextmanager
def hold_locks(
    config: Config, credentials: Credentials | None, command: Literal["run", "flatten", "drill"]
) -> Iterator[BotLocks]:
    holder = f'`livebot {command}` of the bot "{config.name}" (pid {os.getpid()}, {config.file.absolute()})'
    folder, field = config.state_dir, f"{config.file}: state_dir"
    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = held.enter_context(lock_file(folder / LOCK_FILE, str(folder), holder))
        except LockHeld as error:
            raise _refusal(f"{field}: {error}. Stop that process, or use another folder.") from None
        except OSError as error:
            kind = OperationFailed if error.errno == errno.ENOSPC else UserError
            raise kind(f"{field}: {folder}: {error.strerror}. Name a folder that this user can write to.") from None
        _refuse_root_in_anothers_state(folder, field)
        account = None
        if credentials:
            account = AccountLocks(f"{config.exchange.venue}|{config.exchange.base_url}|{credentials.key}", holder)
            held.callback(account.close)
        yield BotLocks(config, lock, account)


def _refuse_root_in_anothers_state(folder: Path, field: str) -> None:
    if os.geteuid() == 0 and (owner := (folder / LOCK_FILE).stat().st_uid):
        raise UserError(
            f"{field}: {folder} is another user's, whose bot could not read the snapshots that root writes. "
            f"Run the command as that user: sudo -u '#{owner}' livebot ..."
        )


def _refusal(message: str) -> Exception:
    # A service manager restarts after a failure but not after a user error, and a `flatten` soon frees the lock.
    return OperationFailed(message) if "`livebot flatten`" in message else UserError(message)
