"""Finds out from the exchange what a `flatten` without the bot's help has to close."""

import random
from dataclasses import dataclass
from decimal import Decimal

from livebot.config import Config
from livebot.daemon.control.listing import ListedPosition, Scope, describe_closing
from livebot.errors import UserError
from livebot.live.core.client_ids import ClientIds, origin_of
from livebot.live.core.ledger import Ledger
from ports.exchange import Exchange
from ports.execution import PositionReport, Side


@dataclass(frozen=True)
class Survey:
    symbols: list[str]  # to flatten
    listing: str


async def survey(config: Config, exchange: Exchange, ledgers: list[Ledger], scope: Scope) -> Survey:
    """`ledgers` are what the saved state knows, if anything. Raises `ReadFailed`."""
    positions = await exchange.port.positions()
    busy = [ledger for ledger in ledgers if ledger.busy]
    known = dict.fromkeys([*config.symbols, *(ledger.symbol for ledger in busy)])
    known |= dict.fromkeys(await _symbols_with_own_orders(config, exchange, positions, list(known)))
    symbols = _chosen(list(known), scope.symbol)
    closing: list[ListedPosition] = []
    staying: list[ListedPosition] = []
    for position in positions:
        side: Side = "long" if position.quantity > 0 else "short"
        size = abs(position.quantity)
        own = min(size, _own_size(busy, position.symbol, side))
        on_its_side = position.leg is None or bool(own) or not {side, "net"}.isdisjoint(config.directions)
        if position.symbol in symbols and on_its_side and _leg_is_in(scope, position):
            parts = ((own, False), (size - own, True))
            closing += [ListedPosition(position.symbol, side, float(part), foreign) for part, foreign in parts if part]
        elif scope.symbol in (None, position.symbol):
            staying.append(ListedPosition(position.symbol, side, float(size), foreign=True))
    return Survey(symbols, describe_closing(closing, staying))


def survey_paper(config: Config, ledgers: list[Ledger], scope: Scope) -> Survey:
    """A paper account holds nothing but what its bot has saved."""
    busy = [ledger for ledger in ledgers if ledger.busy]
    symbols = _chosen(list(dict.fromkeys([*config.symbols, *(ledger.symbol for ledger in busy)])), scope.symbol)
    chosen = [ledger for ledger in busy if scope.includes(ledger.symbol, ledger.direction)]
    lots = [(ledger.symbol, lot) for ledger in chosen for lot in ledger.positions.values()]
    closing = [ListedPosition(name, lot.side, float(lot.quantity), lot.foreign) for name, lot in lots if lot.quantity]
    return Survey(symbols, describe_closing(closing))


def _leg_is_in(scope: Scope, position: PositionReport) -> bool:
    return position.leg is None or scope.direction in (None, "net", position.leg)


def _chosen(known: list[str], symbol: str | None) -> list[str]:
    if symbol is not None and symbol not in known:
        raise UserError(f"--symbol: this bot has nothing on {symbol}. It trades {', '.join(known) or 'nothing'}.")
    return [symbol] if symbol else known


async def _symbols_with_own_orders(
    config: Config, exchange: Exchange, positions: list[PositionReport], known: list[str]
) -> list[str]:
    """Other symbols with this bot's client ids: ones that it chose, or a removed symbol. It needs no saved state."""
    chooses = config.strategy.llm or config.universe
    suspects = exchange.symbols() if chooses else [position.symbol for position in positions]
    if not (unknown := set(suspects).difference(known)):
        return []
    bot = ClientIds(config.name, "", random.Random()).bot
    requests = [report.request for report in await exchange.port.open_orders(unknown)]
    return [each.symbol for each in requests if (origin := origin_of(each.client_id)) and origin.bot == bot]


def _own_size(ledgers: list[Ledger], symbol: str, side: Side) -> Decimal:
    """The most that can be the bot's: its entries may have filled since it last saved."""
    size = Decimal(0)
    for ledger in ledgers:
        if ledger.symbol == symbol:
            entries = [order for order in ledger.orders.values() if order.role == "entry"]
            size += sum(lot.quantity for lot in ledger.own_positions() if lot.side == side)
            size += sum(order.outstanding for order in entries if order.request.position_side == side)
    return size
