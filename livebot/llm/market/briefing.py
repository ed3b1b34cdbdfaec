"""All that one cycle knows of the market."""

from collections.abc import Collection

from msgspec import Struct

from livebot.config.llm import LlmConfig
from livebot.llm.market.coins import CoinPicker, Selection
from livebot.llm.market.reader import CoinData, MarketReader
from livebot.llm.names import short_name
from livebot.llm.proposals.screening import Rejection
from ports.coin_feeds import CoinFeeds
from ports.exchange import Exchange


class Briefing(Struct, frozen=True):
    time: int
    settle: str
    selection: Selection
    held: list[str]
    coins: dict[str, CoinData]  # those that are offered or held, and Bitcoin
    bitcoin: str | None

    def entry_barred(self, symbol: str) -> Rejection | None:
        if symbol not in self.selection.sources:
            return Rejection("not_offered", "it is no longer on the list of candidates")
        if missing := self.coins[symbol].missing:
            return Rejection("missing_data", f"missing: {', '.join(missing)}")
        return None

    def troubles(self) -> dict[str, str]:
        """What the config asks for and this cycle lacks, by subject."""
        troubles = {source: f"{note}." for source, note in self.selection.failures.items()}
        lacking = {short_name(symbol): self.coins[symbol].missing for symbol in self.selection.sources}
        for name in dict.fromkeys(name for missing in lacking.values() for name in missing):
            coins = ", ".join(coin for coin, missing in lacking.items() if name in missing)
            troubles[name] = f"Missing data bars entries on {coins}: {name}."
        if not self.selection.sources and self.selection.notes and not troubles:
            troubles["coins"] = f"No coin is offered: {'; '.join(self.selection.notes[:5])}."
        return troubles


class BriefingBuilder:
    def __init__(
        self, config: LlmConfig, static: list[str], timeframe: str, exchange: Exchange, feeds: CoinFeeds
    ) -> None:
        self._market = MarketReader(config, timeframe, exchange, feeds)
        self._config = config
        self._static = static
        self._timeframe = timeframe
        self._exchange = exchange
        self._feeds = feeds

    async def venue_time(self) -> int:
        """For when no stream is open: a simulator's bars may run ahead of its time endpoint."""
        for symbol in self._exchange.symbols()[:1]:
            await self._market.attempt(self._exchange.data.last_candles, symbol, self._timeframe, 1)
        return self._exchange.now()

    async def brief(self, time: int, held: Collection[str]) -> Briefing:
        picker = CoinPicker(self._config, self._static, self._exchange, self._market, self._feeds)
        selection = await picker.pick(time)
        bitcoin = f"BTC/{picker.settle}:{picker.settle}"
        overview = [bitcoin] if bitcoin in self._exchange.symbols() else []
        coins = await self._market.coins(dict.fromkeys([*held, *selection.sources, *overview]), time)
        for symbol in [symbol for symbol in selection.sources if symbol not in held]:
            coin = coins[symbol]
            value = coin.open_interest * coin.price if coin.open_interest is not None and coin.price else None
            if value is not None and value < self._config.coins.min_open_interest_usd:
                del selection.sources[symbol]
                selection.notes.append(f"{symbol} is left out: its open interest is only {value:,.0f} USD")
        return Briefing(time, picker.settle, selection, list(held), coins, bitcoin if overview else None)
