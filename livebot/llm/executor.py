"""The strategy on an LLM bot's runners. It has no opinions: the runners' coordinator gives them their commands."""

from typing import Any

from livebot import Bar, MaValues, Strategy, TradingEnv


class Executor(Strategy):
    name = "LLM"

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        pass

    def on_external_command(self, command: Any, env: TradingEnv) -> None:
        env.emit_event("command_ignored", {"reason": "An LLM bot takes its own orders only."})
