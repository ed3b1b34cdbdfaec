"""Refreshes a running bot's universe on its schedule. While a refresh fails, the last list stays."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

import structlog

from livebot.config.universe import UniverseConfig
from livebot.errors import UserError
from livebot.live.status import Universe
from livebot.live.trader import Trader
from livebot.universe.venue import Ranking, VenueRanker
from ports.exchange import Exchange
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, bar_open
from ports.retry import retry
from ports.waiting import move_on_after, wait_briefly

log = structlog.get_logger()

LockSymbols = Callable[[Collection[str]], Awaitable[None]]  # raises `UserError` if another bot trades one

_DEADLINE_SECONDS = 1_800.0  # a thousand candidates, on the tightest rate limit
_FAILURES_BEFORE_FAULT = 3


async def resumable(saved: Universe | None, markets: Collection[str], lock: LockSymbols) -> list[str]:
    """The symbols of a saved list that are still allowed, and that no other bot has taken meanwhile."""
    kept = [symbol for symbol in saved.symbols if symbol in markets] if saved else []
    return await _first_free(kept, len(kept), lock, {})


class UniverseRefresher:
    """`changing` is held while symbols are locked and added, so that no lock is released in between."""

    def __init__(
        self,
        config: UniverseConfig,
        timeframe: str,
        trader: Trader,
        exchange: Exchange,
        lock: LockSymbols,
        changing: AbstractAsyncContextManager[object] | None = None,
    ) -> None:
        self._config, self._exchange, self._lock = config, exchange, lock
        self._symbols = trader.symbol_manager
        self._changing = changing or nullcontext()
        self._ranker = VenueRanker(config, timeframe, exchange)
        self._period = TIMEFRAME_MS[config.refresh_for(timeframe)]
        self._rules = hashlib.sha256(f"{timeframe}{config.model_dump_json()}".encode()).hexdigest()[:16]
        self._bar_closed, self._failures = asyncio.Event(), 0
        trader.bar_observers.append(lambda _symbol, _bar: self._bar_closed.set())

    async def run(self) -> None:
        while True:
            while not self._is_due():
                self._bar_closed.clear()
                await wait_briefly(self._bar_closed, 1)
            self._failures = 0
            await self._apply(await retry(self._rank, on=ReadFailed, first=5, longest=300, on_failure=self._report))

    async def _rank(self) -> Ranking:
        async with move_on_after(_DEADLINE_SECONDS):
            await self._exchange.data.find_market_time()
            return await self._ranker.rank(self._symbols.fixed, self._symbols.chosen)
        raise ReadFailed("The exchange took too long")

    def _is_due(self) -> bool:
        """An empty list is tried again at each start."""
        last = self._symbols.universe
        if last is None or last.rules != self._rules or self._symbols.awaits_universe:
            return True
        return bar_open(self._exchange.now(), self._period) != bar_open(last.time, self._period)

    async def _apply(self, ranking: Ranking) -> None:
        """A member that could not be read keeps its place, since nothing is known against it."""
        kept = [symbol for symbol in self._symbols.chosen if symbol in ranking.unread]
        left_out = {symbol: reason for symbol, reason in ranking.unread.items() if symbol not in kept}
        async with self._changing:
            symbols = await _first_free([*kept, *ranking.symbols], self._config.top, self._lock, left_out)
            notes = [f"{symbol} stays, unranked: {ranking.unread[symbol]}." for symbol in kept]
            notes += [f"{symbol} is left out: {reason}." for symbol, reason in left_out.items()]
            self._symbols.choose(Universe(ranking.time, symbols, self._rules, notes))
        empty = f"The universe is empty: no market passes its filters. {' '.join(notes[:3])}".rstrip()
        self._symbols.set_universe_fault(None if symbols else empty)

    def _report(self, error: ReadFailed, _pause: float) -> None:
        self._failures, reason = self._failures + 1, str(error).rstrip(".")
        log.warning("universe_not_refreshed", reason=reason)
        has_list = bool(self._symbols.chosen)
        if self._failures >= _FAILURES_BEFORE_FAULT or not has_list:
            outcome = "refreshed, so the last list stays" if has_list else "chosen"
            self._symbols.set_universe_fault(f"The universe cannot be {outcome}. {reason}.")


async def _first_free(ranked: Sequence[str], count: int, lock: LockSymbols, left_out: dict[str, str]) -> list[str]:
    taken: list[str] = []
    for symbol in ranked:
        if len(taken) == count:
            break
        try:
            await lock([symbol])
            taken.append(symbol)
        except UserError:
            left_out[symbol] = "another bot trades it on this account"
    return taken
