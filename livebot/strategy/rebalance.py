"""Brings positions to target sizes with the ordinary commands of each symbol's env."""

from collections.abc import Sequence
from math import isfinite

from livebot.strategy import arguments
from livebot.strategy.env import TradingEnv

REBALANCE = "rebalance"  # the exit reason

_DUST = 1e-9  # what sums of floats leave, as a share of the target

Target = tuple[TradingEnv, float, bool]  # the size in USD, negative for a short, and whether it may grow


def rebalance(targets: Sequence[Target], stop_loss_pct: float | None, tolerance_pct: float) -> None:
    if stop_loss_pct is not None and not arguments.positive("stop_loss_pct", stop_loss_pct) < 100:
        raise ValueError(f"stop_loss_pct must be under 100, not {stop_loss_pct!r}.")
    if not 0 <= tolerance_pct < 100:
        raise ValueError(f"tolerance_pct must be from 0 to under 100, not {tolerance_pct!r}.")
    for env, size, _ in targets:
        if not isfinite(size):
            raise ValueError(f"The target for {env.symbol} must be a finite size in USD, not {size!r}.")
    shortfalls = [_reduce_to(env, float(size), float(tolerance_pct) / 100) for env, size, _ in targets]
    for (env, size, may_grow), shortfall in zip(targets, shortfalls, strict=True):
        if shortfall and may_grow:
            away = None if stop_loss_pct is None else float(stop_loss_pct) / (-100 if size > 0 else 100)
            enter = env.open_long if size > 0 else env.open_short
            enter(shortfall, stop_loss=None if away is None else _price(env) * (1 + away))


def _reduce_to(env: TradingEnv, size: float, tolerance: float) -> float:
    """Close what is beyond the target, oldest first. Returns what is worth adding instead, in USD."""
    side = "long" if size > 0 else "short"
    for position in env.get_position_list():
        if not size or position.side != side:
            env.close_position(position.id, REBALANCE)
    if not size:
        return 0.0
    price, market = _price(env), env.get_market_info()
    values = {held.id: held.base_quantity * price for held in env.book.positions.values()}
    least_part = max(market.min_quantity, market.step) * price
    excess = sum(values.values()) - abs(size)
    if abs(excess) < max(least_part, market.min_notional, abs(size) * max(tolerance, _DUST)):
        return 0.0
    if excess < 0:
        return -excess if _is_worth_the_minimum(-excess / price, price, env) else 0.0
    for position_id, value in values.items():
        if excess < max(least_part, abs(size) * _DUST):
            break
        env.close_position(position_id, REBALANCE, min(excess / value, 1.0))
        excess -= value
    return 0.0


def _is_worth_the_minimum(quantity: float, price: float, env: TradingEnv) -> bool:
    """Once it is rounded down to the lot step."""
    market = env.get_market_info()
    rounded = int(quantity / market.step + _DUST) * market.step if market.step else quantity
    return rounded * price >= market.min_notional


def _price(env: TradingEnv) -> float:
    if not (price := env.market_price):
        raise RuntimeError(f"{env.symbol} has no bar yet, so it cannot be sized. Choose from portfolio.symbols.")
    return price
