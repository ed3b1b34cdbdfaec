"""The venue's markets, and the one place where its ids and contracts become ccxt symbols and base coin."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches

import structlog
from msgspec.structs import replace

from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Listing, Market, UnusableMarket
from ports.exchange.adapter.parsing import ImpossibleValue, parsing
from ports.exchange.adapter.validation import valid_rules
from ports.exchange.records import UnknownSymbol
from ports.execution import Fill, OrderReport, OrderRequest, PositionReport, ReadFailed
from ports.rules import ZERO, MarketRules
from ports.waiting import wait_briefly

REFRESH_SECONDS = 600.0
LEAST_SECONDS_BETWEEN_REFRESHES = 5.0
# The rules of a contract that left before this process began are lost. These leave any size and price as it is.
_FINEST, _LARGEST = Decimal("1e-10"), Decimal("1e15")
_GONE = "it is no longer listed"

log = structlog.get_logger()


class Markets:
    def __init__(self, api: PublicApi, read_list: Callable[[], Awaitable[Listing]]) -> None:
        self._api = api
        self._read_list = read_list
        self._by_symbol: dict[str, Market] = {}
        self._by_id: dict[str, Market] = {}
        self._unusable: dict[str, UnusableMarket] = {}  # by id and by symbol
        self._refresh_wanted = asyncio.Event()

    def __getitem__(self, name: str) -> Market:
        """By ccxt symbol or by the venue's id."""
        market = self._by_symbol.get(name) or self._by_id.get(name)
        if market is None:
            if row := self._unusable.get(name.upper()):
                raise UnknownSymbol(f"{self._api.client.venue.name} lists {name!r}, but {row.reason}.")
            spellings = [*self._by_symbol, *self._by_id]
            hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name.upper(), spellings, 1))
            raise UnknownSymbol(f"{self._api.client.venue.name} lists no perpetual contract {name!r}.{hint}")
        return market

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._by_symbol

    def trading(self) -> list[str]:
        return [symbol for symbol, market in self._by_symbol.items() if market.rules.closed_because is None]

    async def refresh(self) -> None:
        """A market whose row is bad keeps its last rules. One has left only if two lists in a row lack it."""
        listed, unusable = await self._read()
        if missing := self._missing(listed, unusable):
            listed, unusable = await self._read()
            missing &= (still_missing := self._missing(listed, unusable))
            if len(still_missing) > max(sum(not market.departed for market in self._by_id.values()) / 2, 1):
                raise ReadFailed(f"The exchange's market list lacks {len(still_missing)} of its contracts")
            self.refresh_soon()  # both may have come from one faulty cache
        kept = {id_: _departed(market) if id_ in missing else market for id_, market in self._by_id.items()}
        for row in unusable:
            if row.id in kept and row not in self._unusable.values():
                log.warning("rules_kept", market=row.id, reason=row.reason)
        self._by_id = kept | listed
        self._by_symbol = {market.rules.symbol: market for market in self._by_id.values()}
        self._unusable = {name: row for row in unusable for name in (row.id, row.symbol) if name}

    async def _read(self) -> tuple[dict[str, Market], list[UnusableMarket]]:
        with parsing():
            rows = [_checked(row) for row in await self._read_list()]
        listed = {row.id: row for row in rows if isinstance(row, Market)}
        if not listed:
            raise ReadFailed("The exchange's market list has no contract that can be read")
        return listed, [row for row in rows if isinstance(row, UnusableMarket)]

    def _missing(self, listed: Collection[str], unusable: Iterable[UnusableMarket]) -> set[str]:
        shown = {*listed, *(row.id for row in unusable)}
        return {id_ for id_, market in self._by_id.items() if id_ not in shown and market.rules.closed_because != _GONE}

    def recall(self, symbol: str) -> None:
        if symbol not in self._by_symbol:
            base, quote, settle = re.split("[/:]", symbol)
            rules = MarketRules(symbol, _FINEST, _FINEST, ZERO, ZERO, _LARGEST, _LARGEST, settle)
            market = Market(self._api.former_id(base, quote), rules, 0)
            if row := self._unusable.get(market.id):  # still listed, so its orders and position are still there
                market = replace(market, rules=replace(rules, closed_because=row.reason))
            else:
                market = _departed(market)
            self._by_symbol[symbol] = self._by_id[market.id] = market
            self.refresh_soon()  # one list is no proof

    def refresh_soon(self) -> None:
        """Read the list again early, because the venue has acted on rules other than these."""
        self._refresh_wanted.set()

    async def keep_fresh(self) -> None:
        failing = False
        while True:
            await wait_briefly(self._refresh_wanted, REFRESH_SECONDS)
            self._refresh_wanted.clear()
            try:
                await self.refresh()
                failing = False
            except ReadFailed as error:
                (log.debug if failing else log.warning)("rules_not_refreshed", reason=str(error))
                failing = True
                self.refresh_soon()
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

    def contract_size(self, market_id: str) -> Decimal:
        return self.unit(market_id)[1]

    def unit(self, market_id: str) -> tuple[str, Decimal]:
        """The symbol and contract size. A contract that livebot does not trade, such as a quarterly, keeps its id."""
        market = self._by_id.get(market_id)
        return (market.rules.symbol, market.contract_size) if market else (market_id, Decimal(1))


def _checked(row: Market | UnusableMarket) -> Market | UnusableMarket:
    if isinstance(row, UnusableMarket):
        return row
    try:
        scaled = _in_base_coin(row)
        valid_rules(scaled.rules)
    except ImpossibleValue as error:
        return UnusableMarket(row.id, f"its rules give {error}", row.rules.symbol)
    return scaled


def _departed(market: Market) -> Market:
    return replace(market, rules=replace(market.rules, closed_because=_GONE), departed=True)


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
