"""What the report opens on: how the run did, on what terms, and what to know before believing it."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from livebot.backtest.account import BacktestSettings
from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import figure
from livebot.data.dataset import SymbolData
from livebot.data.timerange import show_time
from livebot.risk.margin import LIQUIDATION
from ports.terms import FeeRates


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
    result: BacktestResult,
    data: Mapping[str, SymbolData],
    settings: BacktestSettings,
    parameters: Mapping[str, str],
    notes: Sequence[str],
) -> Verdict:
    alarms, setup = [*_alarms(result, settings)], [*_setup(data, settings)]
    return Verdict(alarms, _cards(result), setup, [*parameters.items()], [*dict.fromkeys(notes)])


def tone_of(gain: float | None) -> str:
    return "" if not gain else "gain" if gain > 0 else "loss"


def _alarms(result: BacktestResult, settings: BacktestSettings) -> Iterator[str]:
    if not result.trades:
        yield "No trades. The strategy opened no position in this run."
    if result.liquidated:
        times = [trade.exit_time for trade in result.trades if trade.exit_reason == LIQUIDATION]
        lost = "A position lost its isolated margin" if settings.isolated else "The whole balance was lost"
        yield f"Liquidated on {show_time(min(times, default=result.times[-1]))} UTC. {lost}."


def _cards(result: BacktestResult) -> list[Card]:
    metrics = result.metrics

    def shown(key: str) -> str:
        return figure(metrics, key)

    gain, held = metrics["return_pct"] or 0.0, metrics["buy_and_hold_pct"] or 0.0
    funding = metrics["funding"] or 0.0
    lead = f"Return is {abs(gain - held):,.2f} points {'below' if gain < held else 'above'}"
    return [
        Card(
            "Return", f"{gain:+z,.2f}%", f"{result.initial_balance:,.2f} became {shown('final_balance')}", tone_of(gain)
        ),
        Card("Buy and hold", f"{held:+z,.2f}%", lead),
        Card("Deepest drawdown", shown("max_drawdown_pct"), f"Longest under water {shown('longest_under_water_ms')}"),
        Card("Sharpe ratio", shown("sharpe"), f"Time in the market {shown('exposure_pct')}"),
        Card(
            "Trades",
            shown("trades"),
            f"Round trips {shown('round_trips')}, won {shown('win_rate_pct')}" if result.trades else "",
        ),
        Card("Fees paid", shown("fees"), f"Funding {'paid' if funding < 0 else 'received'} {abs(funding):,.2f}"),
    ]


def _setup(data: Mapping[str, SymbolData], settings: BacktestSettings) -> Iterator[tuple[str, str]]:
    fees = dict.fromkeys(
        each.terms.fees or FeeRates(settings.maker_rate, settings.taker_rate) for each in data.values()
    )
    yield "Starting balance", f"{settings.initial_balance:,.2f}"
    yield "Fees", "; ".join(f"{_rate(rates.maker)} maker, {_rate(rates.taker)} taker" for rates in fees)
    yield "Slippage", _rate(settings.slippage)
    yield "Funding", "on" if settings.use_funding else "off"
    if settings.leverage:
        yield "Leverage", f"{settings.leverage}x {'isolated' if settings.isolated else 'cross'}"


def _rate(fraction: float) -> str:
    return f"{fraction * 100:g}%"
