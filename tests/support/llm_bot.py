"""An LLM bot in the test's own process: the real coordinator, trader, port and journal, on a simulator."""

import json
import time
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

from livebot.config import load_config
from livebot.daemon.assembly import load_saved
from livebot.live.trader import Trader, TraderSettings
from livebot.llm.coordinator import Coordinator
from livebot.llm.executor import Executor
from livebot.simulator import Simulator
from livebot.strategy.local import LocalHost
from ports.journal import JOURNAL_FILE, Journal
from tests.support.exchange import open_on, running, until

PRICES = {"BTCUSDT": 60_000, "ETHUSDT": 100, "SOLUSDT": 100, "DOGEUSDT": 100}
_DAY = 86_400


def market(venue="binanceusdm", balance=1000, **settings):
    """Market time stands still just after a UTC midnight to come, so only the test closes bars."""
    head_start = 2 * _DAY - time.time() % _DAY + 10
    return Simulator(venue, PRICES, timeframe="1h", history=200, balance=balance, head_start=head_start, **settings)


def llm_document(server, bot=None, **llm):
    llm = {"provider": "custom", "model": "scripted", "base_url": server.url, "attempts": 1, **llm}
    return {
        "name": "llm",
        "mode": "live",
        "exchange": {"id": "binanceusdm"},
        "symbols": ["ETHUSDT", "SOLUSDT"],
        "timeframe": "1h",
        "strategy": {"llm": llm},
        "risk": {"max_position_usd": 5000},
        **(bot or {}),
    }


def write_config(folder, document):
    path = folder / "bot.json"
    path.write_text(json.dumps(document))
    return path


class _WatchedJournal(Journal):
    latest = None

    def cycle(self, record):
        super().cycle(record)
        if self.latest is None or record.number >= self.latest.number:
            self.latest = record


class LlmBot:
    def __init__(self, sim, server, trader, journal, alerts, coordinator):
        self.faults = coordinator.faults
        self.sim, self.server, self.trader, self.journal, self.alerts = sim, server, trader, journal, alerts

    async def cycle(self, *replies):
        """Close a bar, and give the record of the cycle that it starts once that has ended."""
        close = self.sim.market().tape.end
        self.server.say(*replies)
        self.sim.close_bar()
        return await self.ended(close)

    async def ended(self, close):
        def has_ended():
            cycle = self.journal.latest
            return cycle and cycle.time == close and cycle.state not in ("asking", "executing")

        await until(has_ended)
        return self.journal.latest


def results(cycle):
    return [(each.symbol.partition("/")[0], each.action, each.why or each.result) for each in cycle.decisions]


async def _claim_freely(symbol):
    pass


@asynccontextmanager
async def llm_bot(folder, sim, server, bot=None, claim=_claim_freely, **llm):
    """Leaving the block is as abrupt for the trader as a crash."""
    config = load_config(write_config(folder, llm_document(server, bot, **llm)))
    config.state_dir.mkdir(parents=True, exist_ok=True)
    alerts = []
    sink = SimpleNamespace(send=alerts.append)
    async with AsyncExitStack() as stack:
        exchange = await stack.enter_async_context(open_on(sim))
        journal = _WatchedJournal(config.state_dir / JOURNAL_FILE, config.timeframe, sink)
        stack.push_async_callback(journal.close)
        trader = Trader(
            TraderSettings(config.name, config.symbols, config.directions, config.timeframe, config.risk.limits),
            saved=load_saved(config),
            port=exchange.port,
            feed=exchange.feed(config.timeframe),
            host=LocalHost(Executor, timeframe=config.timeframe),
            journal=journal,
            alerts=sink,
        )
        coordinator = Coordinator(config, trader, exchange, journal, sink, claim)
        await stack.enter_async_context(running(trader.run()))
        await stack.enter_async_context(running(coordinator.run()))
        await until(trader.ready.is_set)
        yield LlmBot(sim, server, trader, journal, alerts, coordinator)
