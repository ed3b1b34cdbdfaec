"""What the report opens on: how the run did, on what terms, and what to know before believing it."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from livebot.backtest.account import BacktestSettings
from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import figure
from livebot.data.timerange import show_time


class Card(Struct):
    label: str
    figure: str
    detail: str
    tone: str = ""  # "gain" or "loss"


class Verdict(Struct):
    alarms: list[str]
    cards: list[Card]
    setup: list[tuple[str, str]]
    parameters: list[tuple[str, str]]
    notes: list[str]


def verdict_of(
    result: BacktestResult, settings: BacktestSettings, parameters: Mapping[str, str], notes: Sequence[str]
) -> Verdict:
    return Verdict(
        [*_alarms(result)], _cards(result), [*_setup(settings)], [*parameters.items()], [*dict.fromkeys(notes)]
    )


def _alarms(result: BacktestResult) -> Iterator[str]:
    if not result.trades:
        yield "No trades. The strategy opened no position in this run."
    if result.liquidated:
        times = [trade.exit_time for trade in result.trades if trade.exit_reason == "liquidation"]
        yield f"Liquidated on {show_time(min(times, default=result.times[-1]))} UTC."


def _cards(result: BacktestResult) -> list[Card]:
    metrics = result.metrics

    def shown(key: str) -> str:
        return figure(metrics, key)

    gain, held = metrics["return_pct"] or 0.0, metrics["buy_and_hold_pct"] or 0.0
    funding = metrics["funding"] or 0.0
    tone = "gain" if gain > 0 else "loss" if gain < 0 else ""
    lead = f"Return is {abs(gain - held):,.2f} points {'below' if gain < held else 'above'}"
    return [
        Card("Return", f"{gain:+z,.2f}%", f"{result.initial_balance:,.2f} became {shown('final_balance')}", tone),
        Card("Buy and hold", f"{held:+z,.2f}%", lead),
        Card("Deepest drawdown", shown("max_drawdown_pct"), f"Longest under water {shown('longest_under_water_ms')}"),
        Card("Sharpe ratio", shown("sharpe"), f"Time in the market {shown('exposure_pct')}"),
        Card(
            "Trades",
            shown("trades"),
            f"{shown('win_rate_pct')} of {shown('round_trips')} round trips won" if result.trades else "",
        ),
        Card("Fees paid", shown("fees"), f"Funding {'paid' if funding < 0 else 'received'} {abs(funding):,.2f}"),
    ]


def _setup(settings: BacktestSettings) -> Iterator[tuple[str, str]]:
    yield "Starting balance", f"{settings.initial_balance:,.2f}"
    yield "Fees", f"{_rate(settings.maker_rate)} maker, {_rate(settings.taker_rate)} taker"
    yield "Slippage", _rate(settings.slippage)
    yield "Funding", "on" if settings.use_funding else "off"
    if settings.leverage:
        yield "Leverage", f"{settings.leverage}x {'isolated' if settings.isolated else 'cross'}"


def _rate(fraction: float) -> str:
    return f"{fraction * 100:g}%"
