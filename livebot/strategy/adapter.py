"""Runs a module written in the function style as a `Strategy`."""

from types import ModuleType
from typing import Any, ClassVar, Final

import msgspec

from livebot.book.averages import MaValues
from livebot.book.book import order_id_of, position_id_of
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.strategy.base import Strategy
from livebot.strategy.binding import only_subclass
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.functions import MAX_WINDOW, Closing, Context, Decision, Memory, Outcome, Series
from livebot.strategy.params import TypedParameters
from livebot.strategy.state import StrategyState
from ports.market import Bar
from ports.records import Event, Trade

_DUST_USD = 1e-3


def strategy_of(module: ModuleType, default_name: str) -> type[Strategy]:
    members = {
        "module": module,
        "name": getattr(module, "name", default_name),
        "version": getattr(module, "version", Strategy.version),
        "Params": only_subclass(module, TypedParameters),
        "State": only_subclass(module, StrategyState) or Memory,
    }
    if hasattr(module, "dashboard"):
        members["dashboard"] = lambda self, env: module.dashboard(self.context(env))
    return type(default_name, (FunctionStrategy,), members)


class _Awaited(msgspec.Struct, omit_defaults=True):
    entries: dict[str, str] = {}  # the action behind each unfilled order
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
        self._series: list[Series] = (
            list(module.data_dependencies(params)) if hasattr(module, "data_dependencies") else []
        )
        if not all(1 <= series.window <= MAX_WINDOW for series in self._series):
            raise InvalidConfig(f"data_dependencies: a window must be from 1 to {MAX_WINDOW}")
        by_size = sorted(self._series, key=lambda series: series.window)
        self.required_timeframes = {series.timeframe: series.window for series in by_size if series.timeframe}
        self.warmup_bars = max((series.window - 1 for series in self._series if not series.timeframe), default=None)

    def init(self, env: TradingEnv) -> None:
        self._awaited = _Awaited()

    def context(self, env: TradingEnv) -> Context:
        return Context(env, self.params, self.state, self._series)

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        self._decide(env)

    def on_teardown(self, env: TradingEnv) -> None:
        self._decide(env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        order_id = order_id_of(order.position_id)
        if order.is_entry and (action := self._awaited.entries.get(order_id)):
            status: Final = "intermediate" if order_id in env.book.orders else "completed"
            if status == "completed":
                del self._awaited.entries[order_id]
            self._report(Outcome(action, status, order.price, order.amount_usd), env)

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        if action := self._awaited.entries.pop(order_id_of(order.id), None):
            self._report(Outcome(action, "failed", reason=order.reason), env)

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        closes = self._awaited.closes
        closing = closes.get(trade.position_id)
        if closing is None or (closing.left_usd is None and closing.reason != trade.exit_reason):
            closes.pop(trade.position_id, None)
            self._announce(Event("position_closed", trade.exit_time, trade), env)
            return
        closing.left_usd = (closing.left_usd or 0.0) - trade.size_usd
        if closing.left_usd < _DUST_USD:
            del closes[trade.position_id]
        status: Final = "intermediate" if closes else "completed"
        self._report(Outcome(self._awaited.close_action, status, trade.exit_price, trade.size_usd), env)

    def on_external_command(self, command: Any, env: TradingEnv) -> None:
        self._announce(Event("command", env.get_current_bar().time if env.bar_index >= 0 else 0, command), env)

    def get_state_snapshot(self) -> Any:
        return msgspec.to_builtins(self._awaited)

    def restore_state_snapshot(self, snapshot: Any) -> None:
        self._awaited = msgspec.convert(snapshot, _Awaited)

    def _decide(self, env: TradingEnv) -> None:
        self._fail_cancelled_entries(env)
        decision = self.module.decide(self.context(env))
        if not isinstance(decision, Decision):
            raise TypeError(f"decide must return ctx.decision(...), not {decision!r}.")
        self._remember(decision.memory)
        env.set_reason(decision.reason)
        if intent := decision.intent:
            awaited = intent.carry_out(env)
            if isinstance(awaited, str):
                self._awaited.entries[order_id_of(awaited)] = intent.action
            elif awaited:
                self._awaited.closes, self._awaited.close_action = awaited, intent.action
            else:
                self._report(Outcome(intent.action, "completed"), env)

    def _fail_cancelled_entries(self, env: TradingEnv) -> None:
        """A cancelled order brings no notice of its own."""
        for order_id, action in list(self._awaited.entries.items()):
            if order_id not in env.book.orders and position_id_of(order_id) not in env.book.positions:
                del self._awaited.entries[order_id]
                self._report(Outcome(action, "failed", reason="cancelled"), env)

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
