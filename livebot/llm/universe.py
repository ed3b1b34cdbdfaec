"""Keeps a runner on every coin that is listed, offered or held, and on no other."""

from collections.abc import Awaitable, Callable, Collection

from livebot.errors import UserError
from livebot.live.trader import Trader
from livebot.llm.market.coins import Selection
from livebot.llm.portfolio import positions_of

LockSymbol = Callable[[str], Awaitable[None]]


class Universe:
    def __init__(self, trader: Trader, static: Collection[str], claim: LockSymbol) -> None:
        self._trader = trader
        self._static = static
        self._claim = claim
        self._symbols = set(static)

    async def follow(self, selection: Selection) -> None:
        """A coin that another bot trades on this account is struck from the selection."""
        for symbol in [symbol for symbol in selection.sources if symbol not in self._symbols]:
            try:
                await self._claim(symbol)
                self._trader.add_symbol(symbol)
                self._symbols.add(symbol)
            except UserError as error:
                del selection.sources[symbol]
                selection.notes.append(f"{symbol} is left out: {error}")
        held = (position.symbol for position in positions_of(self._trader.status()))
        for symbol in self._symbols - {*self._static, *selection.sources, *held}:
            self._trader.retire_symbol(symbol)
            self._symbols.remove(symbol)
