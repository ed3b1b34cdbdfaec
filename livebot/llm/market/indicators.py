"""Indicators of closed bars. talipp is pure Python, so the daemon stays free of numpy."""

from collections.abc import Sequence

from talipp.indicators import ATR, EMA, MACD, RSI
from talipp.ohlcv import OHLCV

from livebot.config.llm import ContextConfig
from ports.market import Bar

Line = list[float | None]  # one value a bar, None until the history is long enough

_MACD_FAST, _MACD_SLOW, _MACD_SIGNAL = 12, 26, 9


def bars_needed(context: ContextConfig) -> int:
    """The shown bars, and enough before them for smoothed values to settle."""
    periods = [*context.ema, *context.rsi, *context.atr, (_MACD_SLOW + _MACD_SIGNAL) * context.macd]
    return context.bars + 3 * max(periods)


def indicators(bars: Sequence[Bar], context: ContextConfig) -> dict[str, Line]:
    closes = [bar.close for bar in bars]
    lines: dict[str, Line] = {f"ema{period}": list(EMA(period, closes)) for period in context.ema}
    if context.macd:
        points = list(MACD(_MACD_FAST, _MACD_SLOW, _MACD_SIGNAL, closes))
        lines["macd"] = [point and point.macd for point in points]
        lines["macd_signal"] = [point and point.signal for point in points]
    lines |= {f"rsi{period}": list(RSI(period, closes)) for period in context.rsi}
    candles = [OHLCV(bar.open, bar.high, bar.low, bar.close) for bar in bars]
    return lines | {f"atr{period}": list(ATR(period, candles)) for period in context.atr}
