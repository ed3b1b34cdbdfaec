"""The function style: what `decide(ctx)` and the hooks beside it receive and return."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, Unpack, get_args

from msgspec import Struct
from pydantic import ConfigDict

from livebot.book.book import ExitOrder, MarketInfo
from livebot.book.symbols import spelling_of
from livebot.strategy.calls import SeriesName
from livebot.strategy.env import EntryTerms, TradingEnv
from livebot.strategy.price_series import PoolSeries, PriceSeries
from livebot.strategy.records import NetPosition, PendingOrder, Position
from livebot.strategy.state import StrategyState
from ports.execution import OrderSide
from ports.market import TIMEFRAME_MS, AuxKind, Bar, canonical_timeframe
from ports.pools import PoolSource
from ports.records import Event


class Memory(StrategyState):
    """The memory of a module that declares no `StrategyState`: any fields that JSON can hold."""

    model_config = ConfigDict(extra="allow")

    def get(self, name: str, default: Any = None) -> Any:
        return (self.model_extra or {}).get(name, default)


class Series(Struct, frozen=True):
    """What `data_dependencies` asks for: the latest `window` bars, by default of the runner's symbol and timeframe."""

    window: int
    timeframe: str | None = None
    symbol: str | None = None
    aux: tuple[SeriesName, ...] = ()  # other series, as in `required_series`
    at_close: bool = False  # another timeframe's bar comes at the close that ends it, and not one bar later


class Closing(Struct):
    """A close that has been asked for."""

    reason: str
    held_usd: float  # the position's size, less the closes reported so far
    whole: bool  # the size of a part is not known, as the exchange rounds it


class Intent(Struct, frozen=True):
    """One action, not yet taken. `carry_out` returns what its outcome waits for: an entry's id, closes or nothing."""

    action: str
    carry_out: Callable[[TradingEnv], str | dict[str, Closing] | None]
    doubles: Literal["entry", "part"] | None = None  # what it would do twice, if it were repeated


class Decision(Struct, frozen=True):
    intent: Intent | None = None
    memory: StrategyState | None = None  # None leaves it as it is
    reason: str | None = None


class Outcome(Struct, frozen=True):
    """How an intent went. `intermediate` is a part of it, with more to come."""

    action: str
    status: Literal["completed", "intermediate", "failed"]
    price: float | None = None
    amount_usd: float | None = None
    reason: str | None = None  # of a failure


class Actions:
    """Makes intents. Nothing happens unless `decide` returns one."""

    def open_long(self, size_usd: float, **terms: Unpack[EntryTerms]) -> Intent:
        return Intent("open_long", lambda env: env.open_long(size_usd, **terms), "entry")

    def open_short(self, size_usd: float, **terms: Unpack[EntryTerms]) -> Intent:
        return Intent("open_short", lambda env: env.open_short(size_usd, **terms), "entry")

    def place_limit_order(
        self, side: OrderSide, price: float, amount_usd: float, *, post_only: bool = False, **terms: Unpack[EntryTerms]
    ) -> Intent:
        return Intent(
            "place_limit_order",
            lambda env: env.place_limit_order(side, price, amount_usd, post_only=post_only, **terms),
            "entry",
        )

    def place_stop_order(self, side: OrderSide, price: float, amount_usd: float, **terms: Unpack[EntryTerms]) -> Intent:
        return Intent("place_stop_order", lambda env: env.place_stop_order(side, price, amount_usd, **terms), "entry")

    def place_exit_orders(
        self, *steps: tuple[float, float], reason: str | None = None, post_only: bool = False
    ) -> Intent:
        """Replace the exit orders with one for each price and share of what is held. With no steps, cancel them."""

        def carry_out(env: TradingEnv) -> None:
            for order in env.get_exit_order_list():
                env.cancel_order(order.id)
            for price, fraction in steps:
                env.place_exit_order(price, fraction, reason=reason, post_only=post_only)

        return Intent("place_exit_orders", carry_out)

    def place_exit_order(
        self,
        price: float,
        fraction: float = 1.0,
        position_id: str | None = None,
        reason: str | None = None,
        post_only: bool = False,
    ) -> Intent:
        """Add an exit order to those that rest."""

        def carry_out(env: TradingEnv) -> None:
            env.place_exit_order(price, fraction, position_id, reason, post_only)

        return Intent("place_exit_order", carry_out)

    def cancel_order(self, order_id: str) -> Intent:
        """Cancel one entry or exit order."""

        def carry_out(env: TradingEnv) -> None:
            env.cancel_order(order_id)

        return Intent("cancel_order", carry_out)

    def modify_order_price(self, order_id: str, price: float) -> Intent:
        def carry_out(env: TradingEnv) -> None:
            env.modify_order_price(order_id, price)

        return Intent("modify_order_price", carry_out)

    def cancel_orders(self) -> Intent:
        """Cancel every entry."""
        return Intent("cancel_orders", lambda env: env.cancel_all_orders())

    def set_stop_loss(self, price: float, reason: str | None = None) -> Intent:
        """Move the stop of every position."""

        def carry_out(env: TradingEnv) -> None:
            for position in env.get_position_list():
                env.set_stop_loss(position.id, price, reason)

        return Intent("set_stop_loss", carry_out)

    def set_take_profit(self, price: float | None, reason: str | None = None) -> Intent:
        """Move the take-profit of every position, or with None, remove it."""

        def carry_out(env: TradingEnv) -> None:
            for position in env.get_position_list():
                env.set_take_profit(position.id, price, reason)

        return Intent("set_take_profit", carry_out)

    def close(self, reason: str | None = None, fraction: float = 1.0) -> Intent:
        """Close that share of every position."""
        return Intent("close", lambda env: _close(env, reason, fraction), None if fraction == 1 else "part")

    def exit(self, reason: str | None = None) -> Intent:
        """Cancel every order and close every position."""

        def carry_out(env: TradingEnv) -> dict[str, Closing]:
            env.cancel_all_orders()
            return _close(env, reason, 1.0)

        return Intent("exit", carry_out)


def _close(env: TradingEnv, reason: str | None, fraction: float) -> dict[str, Closing]:
    positions = env.get_position_list()
    for position in positions:
        env.close_position(position.id, reason, fraction)
    return {each.id: Closing(reason or "close", each.size_usd, fraction == 1) for each in positions}


class Context:
    """A read-only view of the runner. `result` is set in `on_outcome`, and `event` in `on_event`."""

    actions = Actions()
    decision = Decision
    result: Outcome
    event: Event

    def __init__(
        self, env: TradingEnv, params: Any, memory: Any, series: Sequence[Series | PoolSource], awaiting: str | None
    ) -> None:
        self.params = params
        self.memory = memory
        self.symbol = env.symbol
        self.direction = env.direction
        self.teardown = env.tearing_down
        self.awaiting = awaiting  # the entry or partial close whose outcome is still to come
        self.indicator = env.get_indicator
        self.funding_rates, self.volume_24h = env.get_recent_funding_rates, env.get_volume_24h
        self._env = env
        self._declared = series
        self._series = [each for each in series if isinstance(each, Series)]

    @property
    def bar(self) -> Bar:
        return self._env.get_current_bar()

    @property
    def position(self) -> NetPosition | None:
        return self._env.get_net_position()

    @property
    def positions(self) -> list[Position]:
        return self._env.get_position_list()

    @property
    def orders(self) -> list[PendingOrder]:
        return self._env.get_pending_order_list()

    @property
    def exit_orders(self) -> list[ExitOrder]:
        return self._env.get_exit_order_list()

    @property
    def market(self) -> MarketInfo:
        return self._env.get_market_info()

    @property
    def free_margin(self) -> float:
        return self._env.get_free_margin()

    @property
    def liquidation_price(self) -> float | None:
        return self._env.get_liquidation_price()

    @property
    def balance(self) -> float:
        return self._env.get_balance()

    @property
    def equity(self) -> float:
        return self._env.get_equity()

    @property
    def prices(self) -> list[PriceSeries]:
        """One for each series that `data_dependencies` declared."""
        return [
            self.price(each.timeframe, each.symbol) if isinstance(each, Series) else self.pool(each.asset)
            for each in self._declared
        ]

    def pool(self, asset: str) -> PoolSeries:
        """The pool series that `data_dependencies` declared for a token's address."""
        address = asset.lower().rpartition(":")[2]
        if not any(each.asset == address for each in self._declared if not isinstance(each, Series)):
            raise ValueError(f"There is no pool series of {asset}. Return one from data_dependencies.")
        return self._env.get_pool_series(address)

    def price(self, timeframe: str | None = None, symbol: str | None = None) -> PriceSeries:
        """The series declared for a timeframe and symbol, by default the runner's own. Empty if its bar is missing."""
        env, main = self._env, self._env.timeframe
        wanted = self._key(timeframe, symbol)
        declared = [series for series in self._series if self._key(series.timeframe, series.symbol) == wanted]
        name, step = wanted[0], TIMEFRAME_MS[wanted[0]]
        if not declared:
            of_symbol = f" of {symbol}" if symbol else ""
            raise ValueError(f"There is no {name} series{of_symbol}. Return one from data_dependencies.")
        kinds = [kind for kind in get_args(AuxKind) if any(kind in series.aux for series in declared)]
        current = env.get_current_bar(symbol)
        if current is None:
            return PriceSeries(name, [], [], False, {kind: [] for kind in kinds})

        window, at_close = max(series.window for series in declared), any(series.at_close for series in declared)
        newest = current if name == main else env.get_closing_bar(name, symbol) if at_close else None
        earlier = window - (newest is not None)
        points = env.get_history(earlier, name, symbol) + ([newest] if newest else [])
        aux = {kind: env.get_aux_history(kind, earlier, name, symbol) for kind in kinds}
        if newest:
            for kind, values in aux.items():
                values.append(env.get_aux(kind, symbol=symbol) if name == main else None)
        gaps = [(before.time, after.time) for before, after in pairwise(points) if after.time - before.time > step]
        now = current.time + at_close * TIMEFRAME_MS[main] * (name != main)
        complete = len(points) == window and not gaps and points[-1].time + 2 * step > now
        return PriceSeries(name, points, gaps, complete, aux)

    def _key(self, timeframe: str | None, symbol: str | None) -> tuple[str, str]:
        return canonical_timeframe(timeframe or self._env.timeframe), spelling_of(symbol or self.symbol)
