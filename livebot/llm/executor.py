"""The strategy on an LLM bot's runners. It has no opinions: it carries out orders that have passed the limits."""

from typing import Any

import msgspec

from livebot import Bar, MaValues, Strategy, TradingEnv
from livebot.llm.orders import DROPPED_EVENT, Enter, ExecutorCommand, Exit, Withdraw


class Executor(Strategy):
    name = "LLM"

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        pass

    def on_external_command(self, command: Any, env: TradingEnv) -> None:
        try:
            order: ExecutorCommand = msgspec.convert(command, ExecutorCommand)
        except msgspec.ValidationError as error:
            env.emit_event("command_ignored", {"reason": f"An LLM bot takes its own orders only: {error}"})
            return
        if isinstance(order, Exit):
            for position_id in order.position_ids:
                env.close_position(position_id, "model")
        elif isinstance(order, Withdraw):
            for position in env.get_position_list():
                if position.tag == order.tag:
                    env.close_position(position.id, "withdrawn")
        elif reason := _outdated(order, env):
            env.emit_event(DROPPED_EVENT, {"reason": reason, "tag": order.tag})
        else:
            enter = env.open_long if order.side == "long" else env.open_short
            enter(order.size_usd, stop_loss=order.stop_loss, take_profit=order.take_profit, tag=order.tag)


def _outdated(order: Enter, env: TradingEnv) -> str | None:
    bar = env.get_current_bar()
    if bar.time > order.judged_at:
        return "the order grew stale before it reached the runner"
    if env.get_position():
        return "a position is open on this symbol"
    return order.outdated(env.price or bar.close)
