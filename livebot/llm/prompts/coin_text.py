"""A coin's market data as the model reads it. Of a feed, only numbers get here, under labels that are known."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from livebot.config.llm import ContextConfig
from livebot.llm.formatting import MISSING, figure, moment, percent, price
from livebot.llm.market.reader import CoinData, TimeframeData
from ports.coin_feeds import Quant
from ports.durations import HOUR_MS
from ports.market import TIMEFRAME_MS
from ports.rules import MarketRules

T = TypeVar("T")

_INDICATOR_VALUES = 10
_PERIOD = re.compile(r"[0-9]{1,3}[mhdw]")
_MOST_PERIODS = 12
_VENUES = ("binance", "bybit", "okx", "bitget", "gate", "hyperliquid")


def overview(coin: CoinData) -> Iterator[str]:
    changes = ", ".join(f"{hours}h {percent(_change(coin, hours))}" for hours in (1, 4, 24))
    yield f"Price {price(coin.price, coin.rules)}. Change: {changes}."
    for timeframe, chart in coin.charts.items():
        if chart is None:
            yield f"{timeframe}: {MISSING}"
        elif chart.lines:
            latest = (f"{name} {_value(name, line[-1], coin.rules)}" for name, line in chart.lines.items())
            yield f"{timeframe}: {', '.join(latest)}"


def details(coin: CoinData, context: ContextConfig) -> Iterator[str]:
    rules = coin.rules
    yield f"Price: {price(coin.price, rules)}"
    if coin.price:
        at = rules.round_price(coin.price)
        yield f"Smallest position: {figure(float(rules.smallest(at) * at))} USD"
    if context.open_interest:
        oi = coin.oi_trend
        trend = f", 4h average {figure(oi.average_4h)}, 1h change {percent(oi.change_1h_pct)}" if oi else ""
        yield f"Open interest, in coins: {figure(coin.open_interest)}{trend}"
    if context.funding:
        yield f"Funding rate: {MISSING if coin.funding_rate is None else f'{coin.funding_rate:+.4%}'}"
    if context.quant_url:
        yield from _quant(coin.quant) if coin.quant else [f"Quant feed: {MISSING}"]
    for timeframe, chart in coin.charts.items():
        yield from _chart(timeframe, chart, rules, context) if chart else [f"{timeframe} bars: {MISSING}"]


def _chart(timeframe: str, chart: TimeframeData, rules: MarketRules, context: ContextConfig) -> Iterator[str]:
    bars, period = chart.bars[-context.bars :], TIMEFRAME_MS[timeframe]
    columns = "open,high,low,close" + ",volume" * context.volume
    yield f"{timeframe} bars, oldest first, the last closed at {moment(bars[-1].time + period)} ({columns}):"
    for before, bar in zip([None, *bars], bars, strict=False):
        if before and (gap := (bar.time - before.time) // period - 1):
            yield f"({gap} bars without data)"
        cells = [price(value, rules) for value in (bar.open, bar.high, bar.low, bar.close)]
        yield ",".join(cells + [figure(bar.volume, 4)] * context.volume)
    for name, line in chart.lines.items():
        values = [
            _value(name, value, rules) for value in line[-min(_INDICATOR_VALUES, len(bars)) :] if value is not None
        ]
        yield f"{timeframe} {name}, up to the last bar: {','.join(values) or _value(name, None, rules)}"


def _value(name: str, value: float | None, rules: MarketRules) -> str:
    if value is None:
        return "undefined (too little history)"
    if name.startswith("ema"):
        return price(value, rules)
    return f"{value:.1f}" if name.startswith("rsi") else figure(round(value, 14), 4)


def _change(coin: CoinData, hours: int) -> float | None:
    """Between two closes, on the shortest timeframe that reaches back so far."""
    for chart in filter(None, coin.charts.values()):
        last = chart.bars[-1]
        if earlier := next((bar for bar in chart.bars if bar.time == last.time - hours * HOUR_MS), None):
            return (last.close / earlier.close - 1) * 100
    return None


def _quant(quant: Quant) -> Iterator[str]:
    changes = ", ".join(f"{period} {percent(value * 100)}" for period, value in _periods(quant.price_change))
    yield f"Feed, price change: {changes or 'not given'}"
    for trader in ("institution", "personal"):
        for market in ("future", "spot"):
            flows = _periods(((quant.netflow or {}).get(trader) or {}).get(market))
            if listed := ", ".join(f"{period} {figure(value)}" for period, value in flows):
                yield f"Feed, net flow in USD, {trader} {market}: {listed}"
    for name, oi in list((quant.oi or {}).items())[: len(_VENUES)]:
        if oi:
            venue = name.lower() if name.lower() in _VENUES else "another exchange"
            sizes = f"{figure(oi.current_oi)}, net long {figure(oi.net_long)}, net short {figure(oi.net_short)}"
            deltas = (
                f"; {period} {percent(delta.oi_delta_percent)} ({figure(delta.oi_delta_value)} USD)"
                for period, delta in _periods(oi.delta)
            )
            yield f"Feed, open interest on {venue}: {sizes}{''.join(deltas)}"


def _periods(values: Mapping[str, T | None] | None) -> list[tuple[str, T]]:
    known = [(key, value) for key, value in (values or {}).items() if value is not None and _PERIOD.fullmatch(key)]
    return known[:_MOST_PERIODS]
