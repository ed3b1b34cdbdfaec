"""One package for each venue's own wording and rules. A new one is registered here."""

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.venues.binance.dialect import Binance
from livebot.simulator.venues.bybit.dialect import Bybit
from livebot.simulator.venues.hyperliquid.dialect import Hyperliquid
from livebot.simulator.venues.okx.dialect import Okx

VENUES: dict[str, type[Dialect]] = {"binanceusdm": Binance, "bybit": Bybit, "okx": Okx, "hyperliquid": Hyperliquid}
