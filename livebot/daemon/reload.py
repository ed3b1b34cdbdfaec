"""Brings a running bot in line with its files, wholly or not at all."""

import asyncio
from contextlib import ExitStack

import structlog

from livebot.config import Config, load_config
from livebot.config.needs import needs_of
from livebot.daemon.captured import Captured
from livebot.daemon.connection import unlisted
from livebot.daemon.locks import BotLocks
from livebot.daemon.strategy_loader import StrategyLoader, current_source, spawn_worker
from livebot.daemon.versions import Version, VersionLog
from livebot.errors import OperationFailed, UserError
from livebot.live.trader import Trader
from livebot.strategy.calls import StrategyInfo
from livebot.worker.host import WorkerHost
from ports.exchange import Exchange

log = structlog.get_logger()

_RELOADABLE = {"strategy", "symbols", "risk"}
_NOT_THE_DAEMONS = {"json_schema", "sweep"}
_RELEASE_EVERY_SECONDS = 1.0


class Reloader:
    def __init__(
        self,
        config: Config,
        trader: Trader,
        exchange: Exchange,
        loader: StrategyLoader,
        locks: BotLocks,
        served: StrategyInfo,
    ) -> None:
        self._config = config
        self._trader = trader
        self._exchange = exchange
        self._loader = loader
        self._locks = locks
        self._served = served
        self.changing = asyncio.Lock()  # held by whatever locks symbols and then adds them
        self.versions = VersionLog(config.state_dir, trader)
        if loader.captured and not config.strategy.llm:
            self.versions.begin(Version(loader.captured, config.risk.limits))

    async def reload(self, symbol: str | None, *, reset_state: bool) -> str:
        """`symbol` limits `reset_state` to that symbol's runners."""
        if symbol is not None and not reset_state:
            raise UserError("--symbol: all symbols run one strategy, so it reloads for all. Leave --symbol out.")
        async with self.changing:
            config = await asyncio.to_thread(load_config, self._config.file)
            _refuse_what_needs_a_restart(self._config, config)
            added = [each for each in config.symbols if each not in self._config.symbols]
            removed = [each for each in self._config.symbols if each not in config.symbols]
            if missing := unlisted(self._exchange, added):
                raise UserError(f"{config.file}: symbols: {' '.join(missing.values())}")
            await self._locks.take(added)
            info = await self._swap_strategy(config, symbol, reset_state=reset_state)
            self._trader.set_limits(config.risk.limits)
            for each in added:
                self._trader.add_symbol(each)
            for each in removed:
                self._trader.retire_symbol(each)
            self._config = config
            await self._trader.save()
        log.info("reloaded", strategy=info.name, version=info.version, added=added, removed=removed)
        lines = [f"Reloaded {info.name} {info.version}. Positions and stops are untouched."]
        lines += [f"{each} is added." for each in added]
        leaving = [each for each in removed if each not in self._trader.symbol_manager.chosen]
        lines += [f"{each} opens nothing more, and goes once it is flat." for each in leaving]
        return "\n".join(lines)

    async def housekeep(self) -> None:
        """Release the locks of retired symbols, and retry a failed save of the captured strategy."""
        while True:
            await asyncio.sleep(_RELEASE_EVERY_SECONDS)
            async with self.changing:
                self._locks.keep_only(self._trader.symbols)
                await self._loader.record_if_unsaved()

    async def _swap_strategy(self, config: Config, symbol: str | None, *, reset_state: bool) -> StrategyInfo:
        source = await asyncio.to_thread(current_source, config)
        afresh = set(self._trader.instances(symbol)) if reset_state else set()
        worker = spawn_worker(config, source)
        with ExitStack() as unless_adopted:
            unless_adopted.callback(worker.close)
            await worker.start()
            needs_of(config, worker.info)  # refuses what the venue does not publish
            await self._check_states(worker, afresh)
            await self._loader.record(captured := Captured(source, worker.info))
            if worker.info.portfolio != self._served.portfolio:
                raise OperationFailed(
                    "Only one of the old and the new strategy is a portfolio. "
                    "The new one is captured, and takes over when you restart the bot."
                )
            if not _covers(self._served, worker.info):
                raise OperationFailed(
                    "The new strategy declares market data that the running bot does not follow. "
                    "It is captured, and takes over when you restart the bot."
                )
            if not config.strategy.llm:
                self.versions.begin(Version(captured, config.risk.limits), afresh=reset_state)
            await self._trader.swap_host(worker, reset_state=reset_state, symbol=symbol)
            unless_adopted.pop_all()
        self._loader.replace_worker(worker)
        return worker.info

    async def _check_states(self, worker: WorkerHost, afresh: set[str]) -> None:
        # One at a time: each check copies the runner's history, and a thousand copies at once would delay orders.
        for name, bootstrap in self._trader.instances().items():
            if name not in afresh and (why := await worker.check_state(name, bootstrap())):
                raise UserError(f"{name}: the new strategy cannot take over, so nothing was reloaded: {why}")


def _refuse_what_needs_a_restart(running: Config, wanted: Config) -> None:
    fixed = Config.model_fields.keys() - _NOT_THE_DAEMONS
    if running.mode == "live":
        fixed.remove("backtest")
    if running.strategy.llm is None and wanted.strategy.llm is None:
        fixed -= _RELOADABLE
    if changed := [key for key in sorted(fixed) if getattr(running, key) != getattr(wanted, key)]:
        raise UserError(
            f"{wanted.file}: {', '.join(changed)}: cannot change while the bot runs, so nothing was reloaded. "
            "Restart the bot, or undo the change."
        )


def _covers(served: StrategyInfo, needed: StrategyInfo) -> bool:
    return (
        all(bars <= served.required_timeframes.get(each, -1) for each, bars in needed.required_timeframes.items())
        and all(bars <= served.required_symbols.get(each, -1) for each, bars in needed.required_symbols.items())
        and all({*names} <= {*served.required_series.get(each, ())} for each, names in needed.required_series.items())
        and all(
            {*needed.pools_of(symbol).values()} <= {*served.pools_of(symbol).values()}
            for symbol in ("", *needed.symbol_pools, *served.symbol_pools)
        )
        and {*needed.timeframes_at_close} <= {*served.timeframes_at_close}
    )
