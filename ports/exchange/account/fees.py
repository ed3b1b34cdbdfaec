"""Fees that were paid in another asset, such as a venue's own token, valued in the settlement currency."""

import asyncio
from contextlib import suppress
from decimal import Decimal

from msgspec.structs import replace

from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.events import Trade
from ports.exchange.market_data.markets import Markets
from ports.exchange.market_data.public_data import PublicData
from ports.execution import Fill, ReadFailed
from ports.rules import exact

REFRESH_SECONDS = 300.0
USUAL_TAKER_RATE = Decimal("0.0005")


class Fees:
    def __init__(self, api: AccountApi, markets: Markets, data: PublicData) -> None:
        self._markets = markets
        self._data = data
        self._prices: dict[str, Decimal | None] = dict.fromkeys(api.fee_assets)
        self._dollars = api.dollar_assets

    def fill(self, trade: Trade) -> Fill:
        """Never waits for a price, since a stop may be waiting for the fill. Without one, the fee is estimated."""
        fill, asset = self._markets.fill(trade.fill), trade.fee_asset
        if not (asset and fill.fee) or fill.symbol not in self._markets:
            return fill
        if asset == self._markets[fill.symbol].rules.settle or asset in self._dollars:
            return fill
        price = self._prices.setdefault(asset, None)
        return replace(fill, fee=fill.fee * price if price else fill.quantity * fill.price * USUAL_TAKER_RATE)

    async def keep_fresh(self) -> None:
        while True:
            for asset in list(self._prices):
                if (symbol := f"{asset}/USDT:USDT") in self._markets:
                    with suppress(ReadFailed):
                        self._prices[asset] = exact(await self._data.last_price(symbol))
            await asyncio.sleep(REFRESH_SECONDS)
