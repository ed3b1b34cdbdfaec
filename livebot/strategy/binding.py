"""Makes a strategy instance ready to run, and reads what it declares."""

import dis
from collections.abc import Callable, Mapping, Sequence
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction, signature
from types import ModuleType, TracebackType
from typing import Any, TypeVar

import msgspec

from livebot.strategy.base import BaseStrategy, hooks_of, kind_of, overrides
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.declarations import describe
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.params import TypedParameters, read_only, typed_params
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.state import StrategyState
from livebot.strategy.state_keeper import fresh_state
from ports.market import canonical_timeframe

_Base = TypeVar("_Base")


def bind(strategy: BaseStrategy, params: Mapping[str, Any]) -> Mapping[str, Any]:
    """Give the instance its validated parameters and a fresh state. Returns what `env.get_param` reads."""
    _check_shape(strategy)
    _validate_params(strategy, params)
    given = {**type(strategy).params, **params}
    strategy.params = read_only(given) if strategy.Params is None else typed_params(strategy.Params, given)
    strategy.state = fresh_state(strategy.State)
    _validate_config(strategy)
    return given if strategy.Params is None else dict(strategy.params)


def admit(strategy: BaseStrategy, params: Mapping[str, Any], timeframe: str) -> StrategyInfo:
    """Bind and describe an instance, and refuse a timeframe that it does not allow."""
    bind(strategy, params)
    info = describe(strategy, timeframe)
    if info.allowed_resolutions and canonical_timeframe(timeframe) not in info.allowed_resolutions:
        allowed = ", ".join(info.allowed_resolutions)
        raise InvalidConfig(f"timeframe: {info.name} does not run on {timeframe}. It allows {allowed}")
    return info


def only_subclass(module: ModuleType, base: type[_Base], *others: type[_Base]) -> type[_Base] | None:
    """The one subclass of `base` that a module defines or, failing that, imports. Its own bases do not count."""
    bases = (base, *others)
    named = {each for each in vars(module).values() if isinstance(each, type) and issubclass(each, bases)} - {*bases}
    found = {each for each in named if each.__module__ == module.__name__} or named
    leaves = sorted(found - {parent for each in found for parent in each.__mro__[1:]}, key=lambda each: each.__name__)
    if len(leaves) > 1:
        names = " and ".join(each.__name__ for each in leaves)
        raise InvalidConfig(f"{module.__file__} has more than one {base.__name__}: {names}. Keep one")
    return leaves[0] if leaves else None


def check_hook(name: str, hook: Callable[..., object], parameters: Sequence[str]) -> None:
    """Refuse at the start what would fail at the hook's first call, which may be weeks away."""
    if iscoroutinefunction(hook) or isasyncgenfunction(hook):
        raise InvalidConfig(f"{name} is async, and would never run. Use a plain def")
    if isgeneratorfunction(hook):
        raise InvalidConfig(f"{name} has a yield, and would never run. Remove it")
    try:
        signature(hook, follow_wrapped=False).bind(*(each for each in parameters if each != "self"))
    except TypeError:
        raise InvalidConfig(f"{name} must be a function that takes ({', '.join(parameters)})") from None


def _check_shape(strategy: BaseStrategy) -> None:
    name, kind = type(strategy).__name__, kind_of(strategy)
    if isinstance(strategy, PortfolioStrategy):
        if not overrides(strategy, "on_bars"):
            raise InvalidConfig(f"{name} has no on_bars(self, portfolio), which every portfolio strategy needs")
    elif not overrides(strategy, "on_bar"):
        raise InvalidConfig(f"{name} has no on_bar(self, bar, ma, env), which every strategy needs")
    for hook in hooks_of(kind):
        if overrides(strategy, hook):
            check_hook(f"{name}.{hook}", getattr(strategy, hook), list(signature(getattr(kind, hook)).parameters))
    for member, base in (("Params", TypedParameters), ("State", StrategyState)):
        model = getattr(strategy, member) or base
        if not (isinstance(model, type) and issubclass(model, base)):
            raise InvalidConfig(f"{name}.{member} must be a subclass of livebot.{base.__name__}")


def _validate_params(strategy: BaseStrategy, params: Mapping[str, Any]) -> None:
    verdict: Any = strategy.validate_params(params)
    if verdict is not None:
        fields = verdict if isinstance(verdict, Mapping) else msgspec.structs.asdict(verdict)
        if not fields["ok"]:
            raise InvalidConfig(f"strategy.params: {fields.get('error') or 'validate_params refused them'}")


def _validate_config(strategy: BaseStrategy) -> None:
    try:
        strategy.validate_config(strategy.params)
    except ValueError as error:
        if error.__traceback__ and _raised_on_purpose(error.__traceback__):
            raise InvalidConfig(f"strategy.params: {error}") from None
        raise


def _raised_on_purpose(trace: TracebackType) -> bool:
    """A `raise` in validate_config itself is a refusal. A failed conversion there is a bug, and keeps its traceback."""
    while trace.tb_next:
        trace = trace.tb_next
    code = trace.tb_frame.f_code
    return code.co_name == "validate_config" and dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
