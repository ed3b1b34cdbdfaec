"""Calls to a strategy host, made as a runner makes them."""

from contextlib import asynccontextmanager
from textwrap import dedent

from livebot.book.book import Book
from livebot.book.history import History
from livebot.strategy.calls import BarClosed, Call, ExternalCommand, Reply, StrategyBootstrap
from livebot.worker.host import WorkerHost
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source
from ports.market import Bar, ClosedBar

# Runs whatever Python it is sent, and reports `result` as its reason.
OBEDIENT = """
from livebot import Strategy, StrategyState

class Obedient(Strategy):
    class State(StrategyState):
        calls: int = 0

    def on_bar(self, bar, ma, env):
        self.state.calls += 1
        env.set_reason(f"{self.state.calls} calls, {len(env.get_history(100))} earlier bars")

    def on_external_command(self, command, env):
        self.state.calls += 1
        names = {"self": self, "env": env}
        exec(command, names)
        env.set_reason(names.get("result"))
"""


def source_of(text, params=None, **beside):
    files = {"bot.py": text} | {f"{name}.py": content for name, content in beside.items()}
    return Source("bot.py", {name: dedent(content) for name, content in files.items()}, params or {})


@asynccontextmanager
async def hosted(text=OBEDIENT, call_timeout=30, **beside):
    host = WorkerHost(source_of(text, **beside), "1m", Sandbox(), call_timeout)
    await host.start()
    try:
        yield host
    finally:
        host.close()


class Caller:
    """Keeps the state of the last reply and the bars, so that it can bootstrap the strategy again."""

    def __init__(self, host, runner="a", state=None):
        self.host, self.runner, self.state = host, runner, state
        self.bars = []
        self.bootstraps = 0

    def bootstrap(self):
        self.bootstraps += 1
        return StrategyBootstrap("BTC/USDT:USDT", "net", "1m", History(list(self.bars)), self.state)

    async def tell(self, event, book=None, bars=(), **fields):
        call = Call(self.runner, event, book or Book(), len(self.bars) - 1, list(bars), **fields)
        outcome = await self.host.call(call, self.bootstrap)
        if isinstance(outcome, Reply):
            self.state = outcome.state
        return outcome

    async def bar(self, close=100.0, book=None, *, skip=0, **fields):
        time = self.bars[-1].time + 60_000 * (1 + skip) if self.bars else 0
        self.bars.append(Bar(time, close, close, close, close, 1.0))
        return await self.tell(BarClosed(), book, [ClosedBar(self.bars[-1])], **fields)

    async def send(self, command):
        return await self.tell(ExternalCommand(command))
