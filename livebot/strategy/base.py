"""The class that a strategy for one symbol extends, and what it shares with a portfolio."""

from collections.abc import Mapping
from inspect import isfunction
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct

from livebot.book.averages import MaValues
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.risk.limits import Capabilities
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import StateError
from livebot.strategy.params import TypedParameters
from livebot.strategy.state import StrategyState
from ports.market import Bar
from ports.records import Trade

if TYPE_CHECKING:
    from livebot.strategy.columns import BarColumns

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class ParamsValidationResult(Struct, frozen=True):
    ok: bool
    error: str | None = None


class CreateTradingEnvOptions(Struct, frozen=True):
    parsed_params: Mapping[str, Any]
    symbol: str
    resolution: str


class BaseStrategy:
    """What both kinds of strategy have. Each declaration below may be a property that reads `self.params`."""

    name: str = ""
    version: str = "1"

    # These are `Any` so that a property may override them. `StrategyInfo` has their types, which loading checks.
    capabilities: Any = Capabilities()
    warmup_bars: Any = None
    required_timeframes: Any = _NOTHING
    timeframes_at_close: Any = ()  # those of them that `get_closing_bar` reads
    required_symbols: Any = _NOTHING
    required_series: Any = ()  # names on the bot's own timeframe, or names by timeframe
    required_pools: Any = _NOTHING  # a PoolPrice or PoolSwapCandles, by a name of the strategy's choosing
    allowed_resolutions: Any = ()
    backtest_columns: Any = ()
    backtest_chart_indicators: Any = _NOTHING

    Params: ClassVar[type[TypedParameters] | None] = None
    State: ClassVar[type[StrategyState]] = StrategyState

    params: Any = _NOTHING  # an instance of Params or, without one, a read-only mapping
    state: Any  # an instance of State

    def validate_params(self, parsed: Mapping[str, Any]) -> ParamsValidationResult | None:
        """Judge `strategy.params` as written, before they are converted."""
        return None

    def validate_config(self, params: Any) -> None:
        """Raise `InvalidConfig` to refuse the converted parameters."""

    def indicators(self, bars: "BarColumns") -> Mapping[str, Any] | None:
        """Arrays by name, each with a value for every bar, for `env.get_indicator`. Called for each declared series.

        A backtest gives it all bars at once, and a bot its recent ones. So it may not read `self.state`.
        """
        return None

    def get_state_snapshot(self) -> Any:
        """JSON data to save beside `self.state`."""
        return None

    def restore_state_snapshot(self, snapshot: Any) -> None:
        """Take back what `get_state_snapshot` returned."""
        raise StateError("get_state_snapshot() was saved, but the strategy has no restore_state_snapshot")


class Strategy(BaseStrategy):
    """Trades one symbol in one direction, and every runner has an instance of its own. Only `on_bar` is required."""

    def create_trading_env(self, inner_env: TradingEnv, options: CreateTradingEnvOptions) -> TradingEnv:
        """Return the env that the hooks get, which may wrap the real one."""
        return inner_env

    def init(self, env: TradingEnv) -> None:
        """Runs on every new instance, before saved state is restored. Its orders are ignored after a restart."""

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        """A bar has closed."""
        raise NotImplementedError

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        """An entry has filled, in whole or in part, or a stop loss has fired. `order.is_entry` tells which."""

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        """A risk limit or the exchange has refused an entry."""

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        """A position, or a part of one, has closed, whatever closed it."""

    def on_external_command(self, command: Any, env: TradingEnv) -> None:
        """The operator has sent some JSON with `livebot send`."""

    def on_teardown(self, env: TradingEnv) -> None:
        """The operator wants the bot to end, and entries are refused from now on. Override it to exit more slowly."""
        env.cancel_all_orders()
        env.close_all_positions("teardown")

    def on_end(self, env: TradingEnv) -> None:
        """A backtest has run out of bars."""

    def dashboard(self, env: TradingEnv) -> Mapping[str, str | float | None] | None:
        """Figures for `livebot status`. Whatever it changes is undone, and its failure changes nothing."""
        return None


def kind_of(strategy: BaseStrategy) -> type:
    """`Strategy` or `PortfolioStrategy`, whichever it extends."""
    return next(each for each in type(strategy).__mro__ if BaseStrategy in each.__bases__)


def hooks_of(kind: type) -> tuple[str, ...]:
    return tuple(name for name, member in (vars(BaseStrategy) | vars(kind)).items() if isfunction(member))


def overrides(strategy: BaseStrategy, hook: str) -> bool:
    """Whether the strategy has its own version of a hook."""
    return getattr(getattr(strategy, hook), "__func__", None) is not getattr(kind_of(strategy), hook)
