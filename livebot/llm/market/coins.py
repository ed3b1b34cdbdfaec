"""Chooses the coins that the model is offered."""

import asyncio
from collections.abc import Sequence
from typing import assert_never

from msgspec import Struct, field
from msgspec.structs import replace

from livebot.config.llm import LlmConfig, Source
from livebot.llm.market.reader import MarketReader
from livebot.llm.names import SymbolResolver
from livebot.universe.ranking import best_first
from livebot.universe.venue import most_traded
from ports.coin_feeds import CoinFeeds, FeedFailed, OiRank
from ports.exchange import Exchange
from ports.exchange.records import Ticker
from ports.execution import ReadFailed

# Open interest costs a request a coin, so growth is looked for among the most traded ones.
_GROWTH_UNIVERSE = 60
_RANKING_ROWS = 10


class Selection(Struct):
    sources: dict[str, list[str]] = field(default_factory=dict)  # by symbol
    oi_ranking: list[OiRank] | None = None  # its symbols are the exchange's
    notes: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # those of the notes that are about a source, by its name

    def failed(self, source: str, note: str) -> None:
        self.failures[source] = note
        self.notes.append(note)


class CoinPicker:
    """Serves one cycle, in which each feed and ranking is read once."""

    def __init__(
        self, config: LlmConfig, static: Sequence[str], exchange: Exchange, market: MarketReader, feeds: CoinFeeds
    ) -> None:
        self._config = config
        self._static = static
        self._exchange = exchange
        self._market = market
        self._feeds = feeds
        offered = {exchange.rules(symbol).settle for symbol in exchange.symbols()}
        self.settle = static[0].partition(":")[2] if static else "USDC" if offered == {"USDC"} else "USDT"
        listed = [symbol for symbol in exchange.symbols() if exchange.rules(symbol).settle == self.settle]
        self._names = SymbolResolver(listed)
        excluded = {self._names.resolve(name) for name in config.coins.exclude}
        self._allowed = set(listed) - excluded
        self._tickers: dict[str, Ticker] | None = None
        self._rankings: dict[Source, list[OiRank]] = {}

    async def pick(self, time: int) -> Selection:
        coins, selection = self._config.coins, Selection()
        for source in dict.fromkeys(coins.sources):
            try:
                ranked = await self._ranked(source, time)
            except (FeedFailed, ReadFailed) as error:
                selection.failed(source, f"The source {source} failed: {error}")
                continue
            allowed = [symbol for symbol in dict.fromkeys(ranked) if symbol in self._allowed]
            for symbol in allowed if source == "static" else allowed[: coins.per_source]:
                selection.sources.setdefault(symbol, []).append(source)
        if "static" in coins.sources:
            selection.notes += [
                f"{name} is excluded, not trading or not settled in {self.settle}"
                for name in self._static
                if name not in self._allowed
            ]
        if self._config.context.oi_ranking:
            try:
                ranking = await self._oi_ranking("oi_top" if coins.oi_top_url else "oi_growth", time)
                selection.oi_ranking = ranking[:_RANKING_ROWS]
            except (FeedFailed, ReadFailed) as error:
                selection.failed("oi_ranking", f"The open-interest ranking failed: {error}")
        return selection

    async def _ranked(self, source: Source, time: int) -> Sequence[str]:
        match source:
            case "static":
                return self._static
            case "coin_pool":
                names = await self._feeds.coin_pool(str(self._config.coins.coin_pool_url))
                return [symbol for name in names if (symbol := self._names.resolve(name))]
            case "oi_top" | "oi_growth":
                return [row.symbol for row in await self._oi_ranking(source, time)]
            case "volume":
                return list(await self._by_volume())
        assert_never(source)

    async def _oi_ranking(self, source: Source, time: int) -> list[OiRank]:
        if source not in self._rankings:
            self._rankings[source] = await (self._feed_ranking() if source == "oi_top" else self._own_ranking(time))
        return self._rankings[source]

    async def _feed_ranking(self) -> list[OiRank]:
        rows = await self._feeds.oi_top(str(self._config.coins.oi_top_url))
        return [replace(row, symbol=symbol) for row in rows if (symbol := self._names.resolve(row.symbol))]

    async def _own_ranking(self, time: int) -> list[OiRank]:
        traded = list((await self._by_volume()).items())[:_GROWTH_UNIVERSE]
        readings = await asyncio.gather(*(self._market.oi_trend(symbol, time) for symbol, _ in traded))
        if traded and not any(readings):
            raise ReadFailed("no open interest could be read")
        rows = {}
        for (symbol, ticker), reading in zip(traded, readings, strict=True):
            if reading and (growth := reading.change_1h_pct) and growth > 0:
                value = reading.latest * ticker.last
                if value >= self._config.coins.min_open_interest_usd:
                    rows[symbol] = OiRank(symbol, None, growth, value * growth / (100 + growth))
        return [rows[symbol] for symbol in best_first({name: row.oi_delta_percent or 0 for name, row in rows.items()})]

    async def _by_volume(self) -> dict[str, Ticker]:
        if self._tickers is None:
            self._tickers = await self._market.attempt(most_traded, self._exchange, self._allowed)
        if self._tickers is None:
            raise ReadFailed("the exchange's tickers could not be read")
        return self._tickers
