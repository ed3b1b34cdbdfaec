"""`livebot demo`."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    bars: Annotated[int, typer.Option(min=1, max=100_000, help="How many bars to play.")] = 40,
    venue: Annotated[str, typer.Option(metavar="ID", help="The exchange to simulate.")] = "binanceusdm",
    dashboard: Annotated[bool, typer.Option("--dashboard", help="Open the dashboard, and play more slowly.")] = False,
) -> None:
    """Watch the real daemon trade on a simulated exchange, and its stop work after a kill. No keys, no network."""
    from livebot.demo.scenario import run_demo

    run_demo(bars, venue, typer.launch if dashboard else None)
