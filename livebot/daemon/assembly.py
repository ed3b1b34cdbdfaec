"""Builds a `Trader` from a config: its saved state, its exchange, and the live or paper port."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import structlog

from livebot.config import Config
from livebot.config.secrets import require_secret
from livebot.daemon.notify import notify
from livebot.errors import UserError
from livebot.live.snapshot.schema import SavedBot, load
from livebot.live.trader import Trader, TraderSettings
from livebot.redaction import mask_known
from livebot.strategy.calls import StrategyHost
from ports.exchange import (
    Credentials,
    Exchange,
    UnknownSymbol,
    UnusableSecret,
    needs_passphrase,
    open_exchange,
    usable_secret,
)
from ports.execution import KeyRefused, ReadFailed
from ports.journal import JOURNAL_FILE, Journal
from ports.market import MarketFeed
from ports.records import AlertSink, Recorder
from ports.retry import retry
from ports.snapshots import Binding, SnapshotStore

log = structlog.get_logger()

T = TypeVar("T")

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 5.0


def read_credentials(config: Config) -> Credentials | None:
    return None if config.mode == "paper" else require_credentials(config, f'{config.file}: mode: "live"')


def require_credentials(config: Config, needed_for: str) -> Credentials:
    key, secret = require_secret("LIVEBOT_API_KEY", needed_for), require_secret("LIVEBOT_API_SECRET", needed_for)
    try:
        secret = usable_secret(config.exchange.id, secret)
    except UnusableSecret as error:
        raise UserError(f"LIVEBOT_API_SECRET {error}.") from None
    if not needs_passphrase(config.exchange.id):
        return Credentials(key, secret)
    return Credentials(key, secret, require_secret("LIVEBOT_API_PASSPHRASE", f"{needed_for} on {config.exchange.id}"))


def load_saved(config: Config) -> SavedBot:
    try:
        return load(SnapshotStore(config.state_dir, Binding(config.name, config.mode, config.exchange.venue)))
    except (UserError, OSError, ValueError) as error:
        raise UserError(f"{config.file}: state_dir: {error}") from None


def open_journal(config: Config, alerts: AlertSink) -> Journal:
    path = config.state_dir / JOURNAL_FILE
    return Journal(path, config.timeframe, alerts, mask=mask_known, keep_bars=config.journal.keep_bars)


async def connect(
    stack: AsyncExitStack, config: Config, credentials: Credentials | None, on_failure: Callable[[str], Awaitable[None]]
) -> Exchange:
    """Open the exchange for as long as `stack` lives, trying until it answers."""
    venue, hold_file = config.exchange, config.state_dir / "rate-hold"
    opening = partial(
        open_exchange, venue.id, credentials, demo=venue.demo, base_url=venue.base_url, hold_file=hold_file
    )
    return await until_answered(config, lambda: stack.enter_async_context(opening()), on_failure)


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


@dataclass(frozen=True)
class TraderParts:
    """What a trader is made of, apart from its strategy and its feed."""

    config: Config
    credentials: Credentials | None
    saved: SavedBot
    exchange: Exchange
    journal: Recorder
    alerts: AlertSink

    def build(self, host: StrategyHost, feed: MarketFeed) -> Trader:
        config = self.config
        for ledger in self.saved.state.runners:
            self.exchange.recall(ledger.symbol)
        settings = TraderSettings(
            name=config.name,
            symbols=self._tradable_symbols(),
            directions=config.directions,
            timeframe=config.timeframe,
            limits=config.risk.limits,
            leverage=config.leverage,
            margin_mode=config.margin_mode,
            resting_rungs=config.resting_rungs,
            key_id=hashlib.sha256(self.credentials.key.encode()).hexdigest()[:16] if self.credentials else "",
        )
        make = partial(Trader, settings, saved=self.saved, host=host, journal=self.journal, alerts=self.alerts)
        if config.mode == "live":
            return make(port=self.exchange.port, feed=feed)
        from livebot.paper.venue import PaperVenue

        paper = PaperVenue(config.state_dir, self.exchange, feed, config.timeframe, config.backtest)
        trader = make(port=paper.port, feed=paper.feed)
        paper.follow(trader)
        return trader

    def _tradable_symbols(self) -> list[str]:
        """One delisted symbol must not keep a bot from the positions that it has on others."""
        missing = unlisted(self.exchange, self.config.symbols)
        for reason in missing.values():
            if not self.saved.busy:
                raise UserError(f"{self.config.file}: symbols: {reason}")
            notify(self.alerts, "symbol_unlisted", f"{reason} The bot goes on without it.")
        return [symbol for symbol in self.config.symbols if symbol not in missing]
