"""livebot's public names. Each is imported when it is first used, so `import livebot` costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from livebot.backtest.bar_by_bar import PaperStrategyRunner as PaperStrategyRunner
    from livebot.backtest.result import BacktestResult as BacktestResult
    from livebot.backtest.run import run_backtest as run_backtest
    from livebot.book.averages import MaValues as MaValues
    from livebot.book.book import ExitOrder as ExitOrder
    from livebot.book.book import MarketInfo as MarketInfo
    from livebot.book.market import OiCandle as OiCandle
    from livebot.book.notices import FilledOrder as FilledOrder
    from livebot.book.notices import RejectedOrder as RejectedOrder
    from livebot.live.runner.runner import LiveStrategyRunner as LiveStrategyRunner
    from livebot.risk.limits import Capabilities as Capabilities
    from livebot.risk.limits import RiskLimits as RiskLimits
    from livebot.strategy.base import CreateTradingEnvOptions as CreateTradingEnvOptions
    from livebot.strategy.base import ParamsValidationResult as ParamsValidationResult
    from livebot.strategy.base import Strategy as Strategy
    from livebot.strategy.columns import BarColumns as BarColumns
    from livebot.strategy.data_files import DataFile as DataFile
    from livebot.strategy.env import TradingEnv as TradingEnv
    from livebot.strategy.faults import InvalidConfig as InvalidConfig
    from livebot.strategy.functions import Context as Context
    from livebot.strategy.functions import Decision as Decision
    from livebot.strategy.functions import Outcome as Outcome
    from livebot.strategy.functions import Series as Series
    from livebot.strategy.params import PositiveDecimal as PositiveDecimal
    from livebot.strategy.params import TypedParameters as TypedParameters
    from livebot.strategy.params import UnitFraction as UnitFraction
    from livebot.strategy.portfolio import Portfolio as Portfolio
    from livebot.strategy.portfolio_strategy import PortfolioStrategy as PortfolioStrategy
    from livebot.strategy.price_series import PoolSeries as PoolSeries
    from livebot.strategy.price_series import PriceSeries as PriceSeries
    from livebot.strategy.records import NetPosition as NetPosition
    from livebot.strategy.records import PendingOrder as PendingOrder
    from livebot.strategy.records import Position as Position
    from livebot.strategy.state import StrategyState as StrategyState
    from ports.execution import LiveExecutionPort as LiveExecutionPort
    from ports.market import Bar as Bar
    from ports.market import PoolPoint as PoolPoint
    from ports.pools import PoolPrice as PoolPrice
    from ports.pools import PoolSwapCandles as PoolSwapCandles
    from ports.records import Event as Event
    from ports.records import Trade as Trade

_EXPORTS = {
    "livebot.backtest.bar_by_bar": ["PaperStrategyRunner"],
    "livebot.backtest.result": ["BacktestResult"],
    "livebot.backtest.run": ["run_backtest"],
    "livebot.book.averages": ["MaValues"],
    "livebot.book.book": ["ExitOrder", "MarketInfo"],
    "livebot.risk.limits": ["Capabilities", "RiskLimits"],
    "livebot.book.market": ["OiCandle"],
    "livebot.book.notices": ["FilledOrder", "RejectedOrder"],
    "livebot.live.runner.runner": ["LiveStrategyRunner"],
    "livebot.strategy.base": ["CreateTradingEnvOptions", "ParamsValidationResult", "Strategy"],
    "livebot.strategy.columns": ["BarColumns"],
    "livebot.strategy.data_files": ["DataFile"],
    "livebot.strategy.env": ["TradingEnv"],
    "livebot.strategy.faults": ["InvalidConfig"],
    "livebot.strategy.functions": ["Context", "Decision", "Outcome", "Series"],
    "livebot.strategy.params": ["PositiveDecimal", "TypedParameters", "UnitFraction"],
    "livebot.strategy.portfolio": ["Portfolio"],
    "livebot.strategy.portfolio_strategy": ["PortfolioStrategy"],
    "livebot.strategy.price_series": ["PoolSeries", "PriceSeries"],
    "livebot.strategy.records": ["NetPosition", "PendingOrder", "Position"],
    "livebot.strategy.state": ["StrategyState"],
    "ports.execution": ["LiveExecutionPort"],
    "ports.market": ["Bar", "PoolPoint"],
    "ports.pools": ["PoolPrice", "PoolSwapCandles"],
    "ports.records": ["Event", "Trade"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # a type checker that saw __getattr__ would accept any misspelt name
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'livebot' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
