"""Puts a paper account, its port and its feed together."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from livebot.config.backtest import BacktestConfig
from livebot.live.trader import Trader
from livebot.paper.account import PaperAccount
from livebot.paper.feed import PaperFeed
from livebot.paper.port import PaperPort
from livebot.paper.state import FORMAT, STATE_FILE, PaperState, read_state
from ports.market import TIMEFRAME_MS, MarketFeed
from ports.rules import exact
from ports.terms import BASE_FEES, CONDITIONAL_LIMITS

if TYPE_CHECKING:
    from ports.exchange.exchange import Exchange


class PaperVenue:
    """Give `port` and `feed` to a `Trader`, and that trader to `follow`, before it runs."""

    _trader: Trader

    def __init__(
        self, state_dir: Path, exchange: "Exchange", feed: MarketFeed, timeframe: str, costs: BacktestConfig, venue: str
    ) -> None:
        path = state_dir / STATE_FILE
        state = read_state(path) or PaperState(FORMAT, exact(costs.initial_balance))
        account = PaperAccount(state, costs, costs.fees(BASE_FEES.get(venue)), TIMEFRAME_MS[timeframe], exchange.now)
        self.port = PaperPort(account, path, exchange, timeframe)
        if limit := CONDITIONAL_LIMITS.get(venue):
            self.port.traits = replace(self.port.traits, entry_slots=limit.orders, slots_per_symbol=limit.per_symbol)
        self.feed = PaperFeed(feed, account, self.port, lambda symbol: self._trader.settled(symbol))

    def follow(self, trader: Trader) -> None:
        self._trader = trader
        self.port.funding_observers.append(trader.on_funding)
