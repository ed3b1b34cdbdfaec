"""The venue's markets, and the one place where its ids and contracts become ccxt symbols and base coin."""

import asyncio
import re
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches

import structlog
from msgspec.structs import replace

from ports.exchange.records import UnknownSymbol
from ports.exchange.venue import PublicApi
from ports.exchange.wire import Market, parsing
from ports.execution import Fill, OrderReport, OrderRequest, PositionReport, ReadFailed
from ports.rules import ZERO, MarketRules

REFRESH_SECONDS = 600.0
LEAST_SECONDS_BETWEEN_REFRESHES = 5.0
# The rules of a contract that left before this process began are lost. These leave any size and price as it is.
_FINEST, _LARGEST = Decimal("1e-10"), Decimal("1e15")

log = structlog.get_logger()


class Markets:
    def __init__(self, api: PublicApi) -> None:
        self._api = api
        self._by_symbol: dict[str, Market] = {}
        self._by_id: dict[str, Market] = {}
        self._doubted = asyncio.Event()

    def __getitem__(self, name: str) -> Market:
        """By ccxt symbol or by the venue's id."""
        market = self._by_symbol.get(name) or self._by_id.get(name)
        if market is None:
            spellings = [*self._by_symbol, *self._by_id]
            hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name.upper(), spellings, 1))
            raise UnknownSymbol(f"{self._api.client.venue.name} lists no perpetual contract {name!r}.{hint}")
        return market

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._by_symbol

    def trading(self) -> list[str]:
        return [symbol for symbol, market in self._by_symbol.items() if market.rules.closed_because is None]

    async def refresh(self) -> None:
        with parsing():
            rows = await self._api.client.venue.read_markets(self._api.client)
        listed = {row.id: _in_base_coin(row) for row in rows if isinstance(row, Market)}
        if not listed:
            raise ReadFailed("The exchange's market list is empty")
        for market in self._by_id.values():
            if market.id not in listed:
                listed[market.id] = _departed(market)
        self._by_id = listed
        self._by_symbol = {market.rules.symbol: market for market in listed.values()}

    def recall(self, symbol: str) -> None:
        if symbol not in self._by_symbol:
            base, quote, settle = re.split("[/:]", symbol)
            rules = MarketRules(symbol, _FINEST, _FINEST, ZERO, ZERO, _LARGEST, _LARGEST, settle)
            market = _departed(Market(self._api.former_id(base, quote), rules, 0))
            self._by_symbol[symbol] = self._by_id[market.id] = market

    def doubt(self) -> None:
        """The venue has acted on rules other than these."""
        self._doubted.set()

    async def keep_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(REFRESH_SECONDS):
                    await self._doubted.wait()
            self._doubted.clear()
            try:
                await self.refresh()
            except ReadFailed as error:
                log.debug("rules_not_refreshed", reason=str(error))
                self.doubt()
            await asyncio.sleep(LEAST_SECONDS_BETWEEN_REFRESHES)

    def to_venue(self, order: OrderRequest) -> OrderRequest:
        market = self[order.symbol]
        return replace(order, symbol=market.id, quantity=order.quantity / market.contract_size)

    def report(self, report: OrderReport) -> OrderReport:
        symbol, size = self.unit(report.request.symbol)
        request = replace(report.request, symbol=symbol, quantity=report.request.quantity * size)
        return replace(report, request=request, filled=report.filled * size)

    def fill(self, fill: Fill) -> Fill:
        symbol, size = self.unit(fill.symbol)
        return replace(fill, symbol=symbol, quantity=fill.quantity * size)

    def position(self, position: PositionReport) -> PositionReport:
        symbol, size = self.unit(position.symbol)
        return replace(position, symbol=symbol, quantity=position.quantity * size)

    def unit(self, market_id: str) -> tuple[str, Decimal]:
        """The symbol and contract size. A contract that livebot does not trade, such as a quarterly, keeps its id."""
        market = self._by_id.get(market_id)
        return (market.rules.symbol, market.contract_size) if market else (market_id, Decimal(1))


def _departed(market: Market) -> Market:
    return replace(market, rules=replace(market.rules, closed_because="it is no longer listed"), departed=True)


def _in_base_coin(market: Market) -> Market:
    size, rules = market.contract_size, market.rules
    if size == 1:
        return market
    scaled: MarketRules = replace(
        rules,
        step=rules.step * size,
        min_quantity=rules.min_quantity * size,
        max_limit_quantity=rules.max_limit_quantity * size,
        max_market_quantity=rules.max_market_quantity * size,
    )
    return replace(market, rules=scaled)
