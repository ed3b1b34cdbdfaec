"""What a process must hold before it may send anything: its state folder, and its share of the account."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from livebot.config import Config
from livebot.daemon.errors import OperationFailed
from livebot.errors import UserError
from ports.exchange import Credentials
from ports.execution import Side
from ports.locks import AccountLocks, LockHeld, lock_file

_PASSING_COMMAND = "flatten"


class Claims:
    def __init__(self, config: Config, account: AccountLocks | None) -> None:
        self._config = config
        self._account = account

    async def take(self, symbols: Iterable[str]) -> None:
        """Claim the configured sides of these symbols. A paper bot shares nothing, so it claims nothing."""
        if self._account is None:
            return
        both: tuple[Side, ...] = ("long", "short")
        sides = [side for side in both if {side, "net"}.intersection(self._config.directions)]
        try:
            await self._account.claim((symbol, side) for symbol in symbols for side in sides)
        except LockHeld as held:
            raise _refusal(f"{self._config.file}: symbols: {held}. Stop that bot, or remove the symbol.") from None

    def keep_only(self, symbols: Iterable[str]) -> None:
        if self._account is not None:
            self._account.keep_only(symbols)


@contextmanager
def hold_state(config: Config, credentials: Credentials | None, command: str) -> Iterator[Claims]:
    holder = f'`livebot {command}` of the bot "{config.name}" (pid {os.getpid()}, {config.file.absolute()})'
    folder = config.state_dir
    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(lock_file(folder / "lock", str(folder), holder))
        except LockHeld as error:
            raise _refusal(f"{config.file}: state_dir: {error}. Stop that process, or use another folder.") from None
        except OSError as error:
            kind = OperationFailed if error.errno == errno.ENOSPC else UserError
            raise kind(
                f"{config.file}: state_dir: {folder}: {error.strerror}. Name a folder that this user can write to."
            ) from None
        account = None
        if credentials:
            account = AccountLocks(f"{config.exchange.venue}|{config.exchange.base_url}|{credentials.key}", holder)
            held.callback(account.close)
        yield Claims(config, account)


def _refusal(message: str) -> Exception:
    # A service manager does not restart after a mistake, but a `flatten` will soon let go.
    return OperationFailed(message) if f"`livebot {_PASSING_COMMAND}`" in message else UserError(message)
