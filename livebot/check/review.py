"""Checks a config and its strategy without the network."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from livebot.check.findings import Finding, Review, SampleSetup
from livebot.config import Config
from livebot.config.pools import rpc_address
from livebot.daemon.strategy_loader import current_source
from livebot.errors import UserError
from livebot.strategy.declarations import require_one_direction
from livebot.worker.jobs import JobWorker, describe
from livebot.worker.sandbox import Sandbox
from ports.exchange import Needs, unavailable_series
from ports.pools import PoolSource

SAMPLE_PRICE = 50_000.0  # high, so that a stop a fixed number of dollars away stays above zero
SAMPLE_SYMBOL = "BTC/USDT:USDT"  # for a config whose universe chooses them all
_LEAST_PATIENCE = 5.0
_MOST_MADE_UP = 20


class StrategyCheck:
    """Making one loads the strategy with the parameters that it would run on, and raises `UserError` if it fails."""

    def __init__(self, config: Config, overrides: Mapping[str, Any]) -> None:
        source = current_source(config)
        self.smallest_entry_usd: float | None = None  # known after `rehearse`
        self._config, self._data_files = config, list(source.data)
        self._sandbox = Sandbox.of(config)
        self._info = describe(replace(source, params={**source.params, **overrides}), config.timeframe, self._sandbox)
        self._tested = replace(source, params={**source.params, **config.strategy.test_parameters, **overrides})

    @property
    def warmup_bars(self) -> int:
        return self._info.warmup_bars or 0

    @property
    def required_symbols(self) -> dict[str, int]:
        return self._info.required_symbols

    @property
    def required_pools(self) -> dict[str, PoolSource]:
        return self._info.required_pools

    def declarations(self) -> Iterator[Finding]:
        config, info = self._config, self._info
        require_one_direction(info, config.directions)
        yield Finding("ok", f"{info.name} {info.version} loads and accepts its parameters.")
        if self._data_files:
            yield Finding("ok", f"It can read these data files: {', '.join(self._data_files)}.")
        if universe := config.universe:
            ranking = f"the {universe.top} with the {universe.order} {universe.rank_by.replace('_', ' ')}"
            every = f"every {universe.refresh_for(config.timeframe)}"
            yield Finding("ok", f"The universe is {ranking} of the {universe.candidate_count} most traded, {every}.")
        for reason in unavailable_series(config.exchange.id, Needs(series=dict(info.required_series))):
            yield Finding("error", f"required_series: {reason}")
        for name, source in info.required_pools.items():
            try:
                rpc_address(name, source)
            except UserError as error:  # a warning, as for the other secrets
                yield Finding("warning", str(error))
        for direction in config.directions:
            if direction != "net" and direction not in info.capabilities.sides:
                yield Finding("error", f"directions: the strategy's capabilities have no {direction} side. Remove it.")

    def rehearse(self, price: float = SAMPLE_PRICE) -> Iterator[Finding]:
        """Play each direction of the first symbol, or a whole portfolio, over sample bars that start at `price`."""
        config = self._config
        if config.strategy.llm:
            yield Finding("ok", f"No model was called. `livebot prompt {config.file}` shows what it would be asked.")
            return
        if tested := config.strategy.test_parameters:
            yield Finding("ok", f"The sample runs use strategy.test_parameters: {', '.join(tested)}.")
        sizes = []
        patience = max(config.strategy.call_timeout, _LEAST_PATIENCE)
        with JobWorker(self._tested, self._sandbox, stall_seconds=patience) as worker:
            for direction in config.directions:
                balance, limits = config.backtest.initial_balance, config.risk.limits
                setup = SampleSetup(
                    next(iter(config.symbols), SAMPLE_SYMBOL),
                    direction,
                    config.timeframe,
                    price,
                    balance,
                    limits,
                    self._sample_symbols(),
                )
                review = worker.run("livebot.check.rehearsal:rehearse", setup, returns=Review)
                sizes.append(review.smallest_entry_usd)
                label = f"({direction}) " if len(config.directions) > 1 else ""
                yield from (replace(finding, text=label + finding.text) for finding in review.findings)
        self.smallest_entry_usd = min(filter(None, sizes), default=None)

    def _sample_symbols(self) -> tuple[str, ...]:
        """A portfolio's own, and made-up ones for those that a universe would choose."""
        chosen = range(min(self._config.universe.top, _MOST_MADE_UP) if self._config.universe else 0)
        symbols = (*self._config.symbols, *(f"SAMPLE{number + 1}/USDT:USDT" for number in chosen))
        return symbols if self._info.portfolio else ()


def missing_secrets(config: Config) -> Iterator[Finding]:
    """Only warnings, as a service's secrets are often not in the shell that checks it."""
    readers: list[Callable[[Config], object]] = []
    if config.alerts.model_fields_set:
        from livebot.daemon.alerting import build_alerts, build_heartbeat

        readers += [build_alerts, build_heartbeat]
    if config.dashboard:
        from livebot.web.dashboard import read_token

        readers.append(lambda _: read_token())
    for read in readers:
        try:
            read(config)
        except UserError as error:
            yield Finding("warning", str(error))
