"""Builds a `Trader` from a config: its saved state, its journal, and the live or paper port."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from livebot.config import Config
from livebot.daemon.connection import unlisted
from livebot.daemon.drilled_facts import load_facts
from livebot.daemon.notify import notify
from livebot.errors import UserError
from livebot.live.joined_feed import JoinedFeed
from livebot.live.pool_feed import PoolFeed, PoolFollower
from livebot.live.snapshot.schema import SavedBot, load
from livebot.live.trader import Trader, TraderSettings
from livebot.redaction import mask_known
from livebot.strategy.calls import StrategyHost
from ports.exchange import Credentials, Exchange
from ports.journal import JOURNAL_FILE, Journal
from ports.market import MarketFeed
from ports.records import Alert, AlertSink, Recorder
from ports.snapshots import Binding, SnapshotStore


def load_saved(config: Config) -> SavedBot:
    try:
        return load(SnapshotStore(config.state_dir, Binding(config.name, config.mode, config.exchange.venue)))
    except (UserError, OSError, ValueError) as error:
        raise UserError(f"{config.file}: state_dir: {error}") from None


def open_journal(config: Config, alerts: AlertSink) -> Journal:
    path = config.state_dir / JOURNAL_FILE
    return Journal(path, config.timeframe, alerts, mask=mask_known, keep_bars=config.journal.keep_bars)


@dataclass(frozen=True)
class TraderParts:
    """What a trader is made of, apart from its strategy and its feed."""

    config: Config
    credentials: Credentials | None
    saved: SavedBot
    exchange: Exchange
    journal: Recorder
    alerts: AlertSink

    def build(
        self,
        host: StrategyHost,
        feed: MarketFeed,
        chosen: Sequence[str] | None = None,
        pools: Sequence[PoolFollower] = (),
    ) -> Trader:
        config = self.config
        for ledger in self.saved.state.runners:
            self.exchange.recall(ledger.symbol)
        settings = TraderSettings(
            name=config.name,
            symbols=self._listed(config.symbols, "symbols"),
            directions=config.directions,
            timeframe=config.timeframe,
            limits=config.risk.limits,
            leverage=config.leverage,
            margin_mode=config.margin_mode,
            resting_rungs=config.resting_rungs,
            key_id=hashlib.sha256(self.credentials.key.encode()).hexdigest()[:16] if self.credentials else "",
            chosen=chosen,
            drilled=load_facts(config, self.credentials) if self.credentials else None,
        )
        if required := list(host.info.required_symbols):
            read = self._listed(required, "the strategy's required_symbols")
            feed = JoinedFeed(feed, read, host.info, config.timeframe, self._feed_failed)
        if pools:
            feed = PoolFeed(feed, pools, host.info, config.timeframe)
        make = partial(Trader, settings, saved=self.saved, host=host, journal=self.journal, alerts=self.alerts)
        if config.mode == "live":
            return make(port=self.exchange.port, feed=feed)
        from livebot.paper.venue import PaperVenue

        paper = PaperVenue(config.state_dir, self.exchange, feed, config.timeframe, config.backtest, config.exchange.id)
        trader = make(port=paper.port, feed=paper.feed)
        paper.follow(trader)
        return trader

    def _feed_failed(self, kind: str, message: str) -> None:
        self.alerts.send(Alert("runner_failed", message, self.exchange.now()))

    def _listed(self, symbols: list[str], named_by: str) -> list[str]:
        """One delisted symbol must not keep a bot from the positions that it has on others."""
        missing = unlisted(self.exchange, symbols)
        for reason in missing.values():
            if not self.saved.busy:
                raise UserError(f"{self.config.file}: {named_by}: {reason}")
            notify(self.alerts, "symbol_unlisted", f"{reason} The bot goes on without it.")
        return [symbol for symbol in symbols if symbol not in missing]
