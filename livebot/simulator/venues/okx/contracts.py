"""OKX's names and units: instrument ids, and sizes in contracts."""

from decimal import Decimal

from livebot.simulator.engine.market import Market
from livebot.simulator.wire.messages import plain

_SUFFIX = "-USDT-SWAP"


def family(symbol: str) -> str:
    return f"{symbol.removesuffix('USDT')}-USDT"


def instrument_id(symbol: str) -> str:
    return f"{family(symbol)}-SWAP"


def engine_symbol(instrument: object) -> str | None:
    named = isinstance(instrument, str) and instrument.endswith(_SUFFIX)
    return f"{str(instrument).removesuffix(_SUFFIX)}USDT" if named else None


def contract_value(market: Market) -> Decimal:
    """In the base coin. A contract starts out worth 100 to 1,000 USDT, so one of ETH is 0.1."""
    return Decimal(1).scaleb(2 - market.instrument.price.adjusted())


def contracts(market: Market, quantity: Decimal) -> str:
    return plain(quantity / contract_value(market))
