"""The work of `livebot simulate`: a simulator with prices to play, served until a signal ends it."""

import asyncio
import json
import os
import signal
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from decimal import InvalidOperation
from random import Random
from typing import Any

import structlog
import typer

from livebot.errors import UserError
from livebot.simulator import VENUES, Instrument, OrderEvent, Simulator
from livebot.simulator.engine.tape import PERIODS
from livebot.simulator.player import Turn, play, random_bars
from ports.market import canonical_timeframe
from ports.waiting import poll_until

Bars = dict[str, Iterable[Turn]]

_GENERATED_HISTORY_MS = 60 * PERIODS["1d"]
HISTORY_BARS = 1_000

log = structlog.get_logger()


def generated(
    names: Sequence[str], timeframe: str | None, history: int | None, **options: Any
) -> tuple[Simulator, Bars]:
    timeframe = timeframe_of(timeframe or "1m")
    if history is None:
        history = max(HISTORY_BARS, _GENERATED_HISTORY_MS // PERIODS[timeframe])
    currency = VENUES[options["venue"]].currency if options["venue"] in VENUES else "USDT"
    usual = [coin + currency for coin in ("BTC", "ETH", "SOL")]
    instruments = [instrument_of(name) for name in names or usual]
    sim = Simulator(symbols=instruments, timeframe=timeframe, history=history, **options)
    random = Random(options["seed"])
    return sim, {symbol: random_bars(float(sim.price(symbol)), sim.period, random) for symbol in sim.symbols}


async def serve(sim: Simulator, bars: Bars, port: int, speed: float, *, wait: bool) -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    sim.observe(_log_fill)
    async with AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(sim.serve(port))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise UserError(f"Port {port}: {reason}. Give --port another, or 0 for any that is free.") from None
        _introduce(sim, url, speed, wait=wait)
        async with asyncio.TaskGroup() as tasks:
            playing = tasks.create_task(_play(sim, bars, speed, wait=wait))
            await stopped.wait()
            playing.cancel()
    typer.echo(_summary(sim))


async def _play(sim: Simulator, bars: Bars, speed: float, *, wait: bool) -> None:
    await poll_until(lambda: not wait or sim.dialect.kline_periods, every=0.1)
    await play(sim, bars, speed)
    typer.echo(f"The candles have ended; still serving. {_summary(sim)}")


def _introduce(sim: Simulator, url: str, speed: float, *, wait: bool) -> None:
    shown = ", ".join(sim.symbols[:5]) + (f" and {len(sim.symbols) - 5} more" if len(sim.symbols) > 5 else "")
    unused = "LIVEBOT_API_KEY" if sim.dialect.wallet_signs else None
    secrets = " ".join(f"{name}={value}" for name, value in sim.secrets.items() if name != unused)
    typer.echo(
        f"Simulating {sim.venue} at {url}\n"
        f"  {shown}: a bar every {sim.period / 1000 / speed:g} s{', once a client subscribes' if wait else ''}\n\n"
        f'In the bot\'s config:\n  "exchange": {json.dumps(sim.exchange_config(url))}\n'
        f"In its environment:\n  export {secrets}\n\n"
        "Ctrl-C ends it."
    )


def _summary(sim: Simulator) -> str:
    return (
        f"Fills: {len(sim.fills())}. Open positions: {len(sim.positions())}. Open orders: {len(sim.open_orders())}. "
        f"Wallet: {sim.wallet:,.2f} {sim.market().instrument.quote}."
    )


def _log_fill(event: OrderEvent) -> None:
    if fill := event.fill:
        order = fill.order
        amounts = {"quantity": f"{fill.quantity:f}", "price": f"{fill.price:f}"}
        log.info("fill", symbol=order.symbol, role=order.role, side=order.side, by=order.origin, **amounts)


def timeframe_of(name: str) -> str:
    try:
        return canonical_timeframe(name)
    except ValueError as error:
        raise UserError(f"--timeframe: {error}") from None


def instrument_of(text: str) -> Instrument:
    name, priced, price = text.partition("=")
    try:
        return Instrument.of(name.upper(), price if priced else None)
    except InvalidOperation:
        raise UserError(f"--symbol {text}: {price!r} is not a price. Write it as in ETHUSDT=2500.") from None
    except ValueError as error:
        raise UserError(f"--symbol: {error}") from None
