"""`flatten` while the daemon is down: the same trader, with no strategy, for as long as it takes to get flat."""

import asyncio
from contextlib import AsyncExitStack

from livebot.config import Config
from livebot.config.alerts import AlertsConfig
from livebot.daemon.alerting import build_alerts
from livebot.daemon.assembly import Parts, connect, load_saved, read_credentials, trading, unless_failed
from livebot.daemon.captured import read_captured
from livebot.daemon.claims import hold_state
from livebot.daemon.control.requests import Flatten
from livebot.daemon.errors import OperationFailed
from livebot.daemon.operator import carry_out
from livebot.daemon.stand_ins import AbsentHost, SilentFeed
from ports.journal import JOURNAL_FILE, Journal


async def flatten(config: Config, symbol: str | None, timeout: float) -> str:
    credentials = read_credentials(config)
    # The operator is at the terminal, and may not have the channels' secrets to hand.
    alerts = build_alerts(config.model_copy(update={"alerts": AlertsConfig()}))
    obstacles = ["The halt is saved. Run `flatten` again, or close the position on the exchange"]

    async def note(reason: str) -> None:
        obstacles.append(f"{reason}. Nothing was changed")

    async with AsyncExitStack() as stack:
        claims = stack.enter_context(hold_state(config, credentials, "flatten"))
        saved = load_saved(config)
        await claims.take_at_start(saved)
        journal = Journal(config.state_dir / JOURNAL_FILE, config.timeframe, alerts)
        stack.push_async_callback(journal.close)
        try:
            async with asyncio.timeout(timeout):
                exchange = await connect(stack, config, credentials, note)
                del obstacles[1:]
                parts = Parts(config, credentials, saved, exchange, journal, alerts)
                trader = parts.build(AbsentHost(read_captured(config.state_dir)), SilentFeed())
                # Its task starts before the trader's, so entries are blocked before anything can be sent.
                flattening = asyncio.create_task(carry_out(trader, Flatten(symbol=symbol)))
                await unless_failed(await stack.enter_async_context(trading(trader)), flattening)
        except TimeoutError:
            raise OperationFailed(f"NOT flat after {timeout:g} s. {obstacles[-1]}.") from None
        return flattening.result()
