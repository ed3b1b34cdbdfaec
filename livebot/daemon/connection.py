"""Reads the API keys and opens the exchange that a config names."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TypeVar

import structlog

from livebot.config import Config
from livebot.config.secrets import require_secret
from livebot.errors import UserError
from ports.exchange import (
    Credentials,
    Exchange,
    UnknownSymbol,
    UnusableSecret,
    needs_passphrase,
    open_exchange,
    signs_with_wallet,
    usable_secret,
    why_not_live,
)
from ports.exchange.connection.transport import TransportTap
from ports.execution import KeyRefused, ReadFailed
from ports.retry import retry

log = structlog.get_logger()

T = TypeVar("T")

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5.0


def read_credentials(config: Config) -> Credentials | None:
    return None if config.mode == "paper" else require_credentials(config, f'{config.file}: mode: "live"')


def require_credentials(config: Config, needed_for: str) -> Credentials:
    if reason := why_not_live(config.exchange.id):
        raise UserError(f"{config.file}: exchange.id: {reason}")
    key = (
        config.exchange.account
        if signs_with_wallet(config.exchange.id)
        else require_secret("LIVEBOT_API_KEY", needed_for)
    )
    if key is None:
        raise UserError(f"{needed_for} needs exchange.account: the address of the account, not of its API wallet.")
    secret = require_secret("LIVEBOT_API_SECRET", needed_for)
    try:
        secret = usable_secret(config.exchange.id, secret)
    except UnusableSecret as error:
        raise UserError(f"LIVEBOT_API_SECRET {error}.") from None
    if not needs_passphrase(config.exchange.id):
        return Credentials(key, secret)
    return Credentials(key, secret, require_secret("LIVEBOT_API_PASSPHRASE", f"{needed_for} on {config.exchange.id}"))


def key_names(config: Config) -> str:
    """What to check when the venue refuses the credentials."""
    return f"{'exchange.account' if signs_with_wallet(config.exchange.id) else 'LIVEBOT_API_KEY'} or LIVEBOT_API_SECRET"


def open_venue(
    config: Config, credentials: Credentials | None, tap: TransportTap | None = None
) -> AbstractAsyncContextManager[Exchange]:
    venue, hold_file = config.exchange, config.state_dir / "rate-hold"
    return open_exchange(venue.id, credentials, **venue.route(), hold_file=hold_file, tap=tap)


async def connect(
    stack: AsyncExitStack, config: Config, credentials: Credentials | None, on_failure: Callable[[str], Awaitable[None]]
) -> Exchange:
    """Open the exchange for as long as `stack` lives, trying until it answers."""
    return await until_answered(config, lambda: stack.enter_async_context(open_venue(config, credentials)), on_failure)


async def until_answered(
    config: Config, read: Callable[[], Awaitable[T]], on_failure: Callable[[str], Awaitable[None]]
) -> T:
    async def report(error: ReadFailed, pause: float) -> None:
        log.warning("exchange_unreachable", reason=str(error), retry_in=pause)
        trouble = "refuses the API key" if isinstance(error, KeyRefused) else "cannot be reached"
        await on_failure(f"{config.exchange.venue} {trouble}: {error}")

    return await retry(
        read, on=ReadFailed, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS, on_failure=report
    )


def unlisted(exchange: Exchange, symbols: list[str]) -> dict[str, str]:
    """By symbol, why the venue does not have it."""
    reasons = {}
    for symbol in symbols:
        try:
            exchange.resolve(symbol)
        except UnknownSymbol as error:
            reasons[symbol] = str(error)
    return reasons
