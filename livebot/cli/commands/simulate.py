"""`livebot simulate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def register(app: typer.Typer) -> None:
    @app.command()
    def simulate(
        venue: Annotated[
            Literal["binanceusdm", "bybit", "okx", "hyperliquid"], typer.Option(help="Whose API to speak.")
        ] = "binanceusdm",
        port: Annotated[int, typer.Option(min=0, max=65_535, help="On 127.0.0.1. 0 takes any that is free.")] = 9000,
        symbol: Annotated[
            list[str] | None,
            typer.Option(help="As in ETHUSDT or ETHUSDT=2500; repeat for more. [default: BTCUSDT, ETHUSDT, SOLUSDT]"),
        ] = None,
        candles: Annotated[
            Path | None, typer.Option(help="Play this file or folder, once a client subscribes.")
        ] = None,
        timeframe: Annotated[
            str | None, typer.Option(help="The shortest bars served. [default: the file's, or 1m]")
        ] = None,
        speed: Annotated[float, typer.Option(min=1, help="Market seconds per real second: 60 is a minute.")] = 1,
        history: Annotated[
            int | None, typer.Option(min=0, help="Bars before the start. [default: 60 days, or up to 1,000 of a file]")
        ] = None,
        hedge: Annotated[bool, typer.Option("--hedge", help="Start the account in hedge mode.")] = False,
        balance: Annotated[int, typer.Option(min=0, help="The wallet, in USDT.")] = 10_000,
        faults: Annotated[
            float, typer.Option(min=0, max=1, help="The chance of each fault per request or event, such as 0.02.")
        ] = 0,
        wrong_data: Annotated[
            bool, typer.Option("--wrong-data", help="Let --faults also send wrong prices, times, replies and codes.")
        ] = False,
        quirks: Annotated[
            bool, typer.Option("--random-quirks", help="Answer what the venue leaves undocumented at random.")
        ] = False,
        round_trip: Annotated[int, typer.Option(min=0, help="Latency to add, in milliseconds.")] = 0,
        rate_limits: Annotated[bool, typer.Option(help="Keep the venue's rate limits.")] = True,
        seed: Annotated[int, typer.Option(help="For prices, faults and quirks.")] = 0,
    ) -> None:
        """Serve a simulated exchange on this machine, for a bot to trade on."""
        import math
        from random import Random

        import uvloop

        from livebot.cli import simulating
        from livebot.errors import UserError
        from livebot.simulator import Chaos, Quirks

        if math.isnan(speed + faults):
            raise UserError("--speed and --faults take numbers.")
        if wrong_data and not faults:
            raise UserError("--wrong-data needs a rate. Add one, as in --faults 0.02.")
        options: dict[str, Any] = {
            "venue": venue,
            "hedge": hedge,
            "balance": balance,
            "funding_rate": "0.0001",
            "quirks": Quirks.draw(Random(seed)) if quirks else None,
            "round_trip": round_trip / 1000,
            "rate_limits": rate_limits,
            "seed": seed,
        }
        if candles:
            from livebot.cli.recorded_prices import recorded  # it loads polars

            sim, bars = recorded(candles, symbol or [], timeframe, history, **options)
        else:
            sim, bars = simulating.generated(symbol or [], timeframe, history, **options)
        if faults:
            sim.faults.randomise(Chaos.uniform(faults, wrong=wrong_data))
        uvloop.run(simulating.serve(sim, bars, port, speed, wait=candles is not None))
