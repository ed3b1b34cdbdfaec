"""Runs a module written in the function style as a `Strategy`."""

from types import ModuleType
from typing import Any, ClassVar, Final

import msgspec

from livebot.book.averages import MaValues
from livebot.book.book import order_id_of, position_id_of
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.strategy.base import Strategy
from livebot.strategy.binding import check_hook, only_subclass
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.functions import Closing, Context, Decision, Intent, Memory, Outcome, Series
from livebot.strategy.params import TypedParameters
from livebot.strategy.state import StrategyState
from ports.market import Bar
from ports.pools import MAX_WINDOW, PoolSource
from ports.records import Event, Trade

MODULE_HOOKS = {  # with the arguments that each takes
    **dict.fromkeys(("decide", "on_outcome", "on_event", "dashboard"), "ctx"),
    **dict.fromkeys(("validate_config", "capabilities", "data_dependencies"), "params"),
    "indicators": "bars, params",
}

_DUST_USD = 1e-3


def strategy_of(module: ModuleType, default_name: str) -> type[Strategy]:
    for name, argument in MODULE_HOOKS.items():
        if hasattr(module, name):
            check_hook(name, getattr(module, name), argument.split(", "))
    members = {
        "module": module,
        "name": getattr(module, "name", default_name),
        "version": getattr(module, "version", Strategy.version),
        "Params": only_subclass(module, TypedParameters),
        "State": only_subclass(module, StrategyState) or Memory,
    }
    if hasattr(module, "dashboard"):
        members["dashboard"] = lambda self, env: module.dashboard(self.context(env))
    if hasattr(module, "indicators"):
        members["indicators"] = lambda self, bars: module.indicators(bars, self.params)
    return type(default_name, (FunctionStrategy,), members)


class _Entering(msgspec.Struct):
    action: str
    order_id: str
    filled_usd: float = 0.0


class _Awaited(msgspec.Struct, omit_defaults=True):
    entry: _Entering | None = None
    closes: dict[str, Closing] = {}  # by position
    close_action: str = "close"


class FunctionStrategy(Strategy):
    """The intents that await an outcome are saved with the memory, so a restart delivers it and repeats no action."""

    module: ClassVar[ModuleType]

    def validate_config(self, params: Any) -> None:
        module = self.module
        if hasattr(module, "validate_config"):
            module.validate_config(params)
        if hasattr(module, "capabilities"):
            self.capabilities = module.capabilities(params)
        self._series: list[Series | PoolSource] = (
            list(module.data_dependencies(params)) if hasattr(module, "data_dependencies") else []
        )
        if not all(1 <= series.window <= MAX_WINDOW for series in self._series):
            raise InvalidConfig(f"data_dependencies: a window must be from 1 to {MAX_WINDOW}")
        pools = [each for each in self._series if isinstance(each, PoolSource)]
        self.required_pools = {pool.asset: pool for pool in pools}
        if len(self.required_pools) < len(pools):
            raise InvalidConfig("data_dependencies: an asset may have one pool series")
        by_size = sorted(
            (each for each in self._series if not isinstance(each, PoolSource)), key=lambda series: series.window
        )
        self.required_timeframes = {series.timeframe: series.window for series in by_size if series.timeframe}
        self.timeframes_at_close = sorted(
            {series.timeframe for series in by_size if series.at_close and series.timeframe}
        )
        self.required_symbols = {series.symbol: 0 for series in by_size if series.symbol}
        self.required_symbols |= {
            series.symbol: series.window for series in by_size if series.symbol and not series.timeframe
        }
        self.required_series = {}
        for series in by_size:
            if series.aux:
                self.required_series.setdefault(series.timeframe, []).extend(series.aux)
        self.warmup_bars = max((series.window - 1 for series in by_size if not series.timeframe), default=None)

    def init(self, env: TradingEnv) -> None:
        self._awaited = _Awaited()

    def context(self, env: TradingEnv) -> Context:
        entry = self._awaited.entry
        awaiting = entry.action if entry else self._awaited.close_action if self._part_is_closing(env) else None
        return Context(env, self.params, self.state, self._series, awaiting)

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        self._decide(env)

    def on_teardown(self, env: TradingEnv) -> None:
        self._decide(env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry and order.type != "market" and (closing := self._awaited.closes.get(order.position_id)):
            closing.held_usd += order.amount_usd
        entry = self._awaited.entry
        if order.is_entry and entry and entry.order_id == order_id_of(order.position_id):
            entry.filled_usd += order.amount_usd
            status: Final = "intermediate" if entry.order_id in env.book.orders else "completed"
            if status == "completed":
                self._awaited.entry = None
            self._report(Outcome(entry.action, status, order.price, order.amount_usd), env)

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        if not order.is_entry:
            self._announce(Event(order.event_type, _bar_time(env), order), env)
        elif (entry := self._awaited.entry) and entry.order_id == order_id_of(order.id):
            self._awaited.entry = None
            self._report(Outcome(entry.action, "failed", reason=order.reason), env)

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        closes = self._awaited.closes
        closing = closes.get(trade.position_id)
        if closing is None or (not closing.whole and closing.reason != trade.exit_reason):
            closes.pop(trade.position_id, None)
            self._announce(Event("position_closed", trade.exit_time, trade), env)
            return
        closing.held_usd -= trade.size_usd
        if not closing.whole or closing.held_usd < _DUST_USD:
            del closes[trade.position_id]
        status: Final = "intermediate" if closes else "completed"
        self._report(Outcome(self._awaited.close_action, status, trade.exit_price, trade.size_usd), env)

    def on_external_command(self, command: Any, env: TradingEnv) -> None:
        self._announce(Event("command", _bar_time(env), command), env)

    def get_state_snapshot(self) -> Any:
        return msgspec.to_builtins(self._awaited)

    def restore_state_snapshot(self, snapshot: Any) -> None:
        self._awaited = msgspec.convert(snapshot, _Awaited)

    def _decide(self, env: TradingEnv) -> None:
        self._settle_entry(env)
        self._settle_parts(env)
        decision = self.module.decide(self.context(env))
        if not isinstance(decision, Decision):
            raise TypeError(f"decide must return ctx.decision(...), not {decision!r}.")
        intent = decision.intent
        if not isinstance(intent, Intent | None):
            raise TypeError(f"A decision takes one intent, from ctx.actions, and not a {type(intent).__name__}.")
        if intent and self._would_double(intent, env):
            env.set_reason(f"Held back {intent.action}, as an earlier outcome is still to come")
            return
        self._remember(decision.memory)
        env.set_reason(decision.reason)
        if intent:
            self._carry_out(intent, env)

    def _would_double(self, intent: Intent, env: TradingEnv) -> bool:
        if intent.doubles == "part":
            return self._part_is_closing(env)
        return intent.doubles == "entry" and self._awaited.entry is not None

    def _part_is_closing(self, env: TradingEnv) -> bool:
        return not self._awaited.closes.keys().isdisjoint(env.book.positions)

    def _carry_out(self, intent: Intent, env: TradingEnv) -> None:
        awaited, under_way = intent.carry_out(env), self._awaited.closes
        if isinstance(awaited, str):
            self._awaited.entry = _Entering(intent.action, order_id_of(awaited))
        elif awaited:
            for position_id in awaited.keys() & under_way.keys():  # a partial close is still on its way
                awaited[position_id].held_usd = under_way[position_id].held_usd
            self._awaited.closes, self._awaited.close_action = awaited, intent.action
        elif awaited is None or not under_way:  # a close that is repeated shares the outcome of the first
            self._report(Outcome(intent.action, "completed"), env)

    def _settle_entry(self, env: TradingEnv) -> None:
        """No hook is called for a cancelled order, so look for those that have left the book."""
        entry = self._awaited.entry
        if entry is None or entry.order_id in env.book.orders:
            return
        if entry.filled_usd or position_id_of(entry.order_id) not in env.book.positions:
            self._awaited.entry = None
            self._report(Outcome(entry.action, "failed", reason="cancelled"), env)

    def _settle_parts(self, env: TradingEnv) -> None:
        """No hook is called for a partial close that is too small to trade. Its position keeps its size."""
        closes, held = self._awaited.closes, env.book.positions
        untouched = [
            key for key in closes.keys() & held.keys() if held[key].size_usd > closes[key].held_usd - _DUST_USD
        ]
        for position_id in untouched:
            del closes[position_id]
        if untouched and not closes:
            self._report(Outcome(self._awaited.close_action, "failed", reason="too small for the exchange"), env)

    def _report(self, outcome: Outcome, env: TradingEnv) -> None:
        if hasattr(self.module, "on_outcome"):
            context = self.context(env)
            context.result = outcome
            self._remember(self.module.on_outcome(context))

    def _announce(self, event: Event, env: TradingEnv) -> None:
        if hasattr(self.module, "on_event"):
            context = self.context(env)
            context.event = event
            self._remember(self.module.on_event(context))

    def _remember(self, memory: object) -> None:
        if memory is not None:
            if not isinstance(memory, self.State):
                raise TypeError(f"The new memory must come from ctx.memory.updated(...), and is {memory!r}.")
            self.state = memory


def _bar_time(env: TradingEnv) -> int:
    return env.get_current_bar().time if env.bar_index >= 0 else 0
