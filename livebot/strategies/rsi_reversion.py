"""Buys when the RSI is low and sells when it has recovered, written as functions instead of a class."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from livebot import BarColumns, Capabilities, Context, Decision, Series, StrategyState, TypedParameters

name = "RSI reversion"
version = "1.0"


class Params(TypedParameters):
    size_usd: float = Field(default=200, gt=0)
    period: int = Field(default=14, ge=2, le=500)
    buy_below: float = Field(default=25, gt=0, lt=50)
    sell_above: float = Field(default=60, ge=50, lt=100)
    stop_pct: float = Field(default=2.0, gt=0, lt=100)


class State(StrategyState):
    armed: bool = True  # one entry for each dip of the RSI
    stopped_out: int = 0


def capabilities(params: Params) -> Capabilities:
    return Capabilities(sides=("long",), order_kinds=("market",), max_order_usd=params.size_usd)


def data_dependencies(params: Params) -> list[Series]:
    return [Series(window=params.period + 1)]


def indicators(bars: BarColumns, params: Params) -> dict[str, NDArray[np.float64]]:
    """Cutler's RSI: the share of all movement in the period that was upward, from 0 to 100."""
    moves, period = np.diff(bars.close, prepend=np.nan), np.ones(params.period)
    upward, total = (np.convolve(each, period)[: len(bars)] for each in (moves.clip(min=0), np.abs(moves)))
    return {"rsi": np.divide(100 * upward, total, out=np.full(len(bars), 50.0), where=total != 0)}


def decide(ctx: Context) -> Decision:
    if ctx.teardown:
        return ctx.decision(intent=ctx.actions.exit("teardown"))
    series = ctx.price()
    if not series.complete:
        return ctx.decision(reason="The price series is short or has a gap")

    params, rsi = ctx.params, ctx.indicator("rsi")
    if ctx.position:
        if rsi > params.sell_above:
            return ctx.decision(intent=ctx.actions.close("recovered"))
        return ctx.decision(reason=f"RSI {rsi:.0f}; selling above {params.sell_above:g}")
    if rsi >= params.buy_below:
        rearmed = None if ctx.memory.armed else ctx.memory.updated(armed=True)
        return ctx.decision(memory=rearmed, reason=f"RSI {rsi:.0f}; waiting for under {params.buy_below:g}")
    if not ctx.memory.armed:
        return ctx.decision(reason=f"RSI {rsi:.0f}, but this dip has been bought once")
    stop = series.latest.close * (1 - params.stop_pct / 100)
    return ctx.decision(intent=ctx.actions.open_long(params.size_usd, stop_loss=stop))


def on_outcome(ctx: Context) -> State:
    """Only an entry that went through uses up the dip, so one that failed is tried again on the next bar."""
    memory: State = ctx.memory
    if ctx.result.action == "open_long" and ctx.result.status == "completed":
        return memory.updated(armed=False)
    return memory


def on_event(ctx: Context) -> State:
    memory: State = ctx.memory
    if ctx.event.type == "position_closed" and ctx.event.data.exit_reason == "stop_loss":
        return memory.updated(stopped_out=memory.stopped_out + 1)
    return memory


def dashboard(ctx: Context) -> dict[str, float]:
    return {"stopped out": ctx.memory.stopped_out}
