"""`flatten` while the daemon is down: the same trader, with no strategy, for as long as it takes to get flat."""

import asyncio
from contextlib import AsyncExitStack

from livebot.config import Config
from livebot.config.alerts import AlertsConfig
from livebot.daemon.alerting import build_alerts
from livebot.daemon.assembly import Parts, connect, load_saved, open_journal, read_credentials
from livebot.daemon.captured import read_captured
from livebot.daemon.claims import hold_state
from livebot.daemon.control.requests import Flatten
from livebot.daemon.operator import carry_out, chosen_symbol
from livebot.daemon.running import trading, unless_failed
from livebot.daemon.stand_ins import AbsentHost, SilentFeed
from livebot.errors import OperationFailed, UserError
from livebot.live.saved import SavedBot


async def flatten(config: Config, symbol: str | None, timeout: float) -> str:
    symbol = chosen_symbol(symbol)
    if config.mode == "paper" and not config.state_dir.exists():  # a new, empty account would be reported as flat
        raise UserError(
            f"{config.file}: state_dir: no paper bot has run on {config.state_dir}. Check it, and the name."
        )
    credentials = read_credentials(config)
    # The operator is at the terminal, and may not have the channels' secrets to hand.
    alerts = build_alerts(config.model_copy(update={"alerts": AlertsConfig()}))
    obstacles = ["The halt is saved. Run `flatten` again, or close the position on the exchange"]

    async def note(reason: str) -> None:
        obstacles.append(f"{reason}. Nothing was changed")

    async with AsyncExitStack() as stack:
        claims = stack.enter_context(hold_state(config, credentials, "flatten"))
        saved = load_saved(config)
        if symbol not in (None, *(known := dict.fromkeys([*config.symbols, *saved.symbols]))):
            raise UserError(f"--symbol: this bot has nothing on {symbol}. It trades {', '.join(known) or 'nothing'}.")
        side_effect = _about_other_entries(saved, symbol)
        await claims.take_at_start(saved)
        journal = open_journal(config, alerts)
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
        return flattening.result() + side_effect


def _about_other_entries(saved: SavedBot, symbol: str | None) -> str:
    """This process ends like any other, by cancelling the entries whose fills nothing would protect."""
    others = {
        ledger.symbol
        for ledger in saved.state.runners
        if symbol not in (None, ledger.symbol)
        and any(order.role == "entry" and order.outstanding for order in ledger.orders.values())
    }
    if not others:
        return ""
    return (
        f"\nThe bot is down, so a fill would get no stop: entries on {', '.join(sorted(others))} are withdrawn too. "
        "The next start places them again."
    )
