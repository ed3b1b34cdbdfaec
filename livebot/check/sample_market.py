"""A made-up market with trends, dips and pumps. Every series is a function of time, so all timeframes agree."""

import math

from livebot.book.history import History
from livebot.strategy.calls import SeriesName, StrategyInfo
from ports.market import TIMEFRAME_MS, Bar, MarketContext, bar_open

FIRST_BAR = 1_704_067_200_000  # 2024-01-01

# The length of each wave in bars, and its height as a fraction of the price.
_WAVES = ((5.3, 0.0012), (17.0, 0.003), (61.0, 0.011), (233.0, 0.03), (907.0, 0.07))
_FUNDING_MS = TIMEFRAME_MS["8h"]


class SampleMarket:
    def __init__(self, timeframe: str, info: StrategyInfo, price: float, shift: int = 0) -> None:
        """`shift` sets the waves of another symbol apart, in bars."""
        self._timeframe, self._info, self._level = timeframe, info, price
        self._step = TIMEFRAME_MS[timeframe]
        self._shift = shift
        read = () if shift else enumerate(info.required_symbols, 1)
        self.others = {symbol: SampleMarket(timeframe, info, price, 37 * number) for number, symbol in read}

    def bar(self, index: int) -> Bar:
        """Bar 0 is the first that is traded."""
        return self._candle(FIRST_BAR + index * self._step, self._step)

    def bars(self, timeframe: str, before: int, after: int) -> list[Bar]:
        """Bars of any timeframe, around the first that is traded."""
        step = TIMEFRAME_MS[timeframe]
        return [self._candle(FIRST_BAR + index * step, step) for index in range(-before, after)]

    def context(self, index: int, bars: int = 1) -> MarketContext:
        """What the declared series gained over that many bars, up to the close of one."""
        info, until = self._info, FIRST_BAR + (index + 1) * self._step
        context = MarketContext()

        def opens(timeframe: str) -> range:
            step, depth = TIMEFRAME_MS[timeframe], info.required_timeframes.get(timeframe, 0) + 1
            forming = bar_open(until, step)
            new = (forming - bar_open(until - bars * self._step, step)) // step
            count = min(new, depth) if bars == 1 else max(depth, min(new, info.history_limit))
            return range(forming - count * step, forming, step)

        for timeframe in info.required_timeframes.keys() - {self._timeframe}:
            context.timeframes[timeframe] = [self._candle(time, TIMEFRAME_MS[timeframe]) for time in opens(timeframe)]
        for timeframe, names in info.required_series.items():
            for name in names:
                if name == "funding":
                    last = until // _FUNDING_MS * _FUNDING_MS
                    times = range(last - max(bars, 3) * _FUNDING_MS, last + 1, _FUNDING_MS)
                    context.funding = [(time, self._value(name, time)) for time in times]
                elif name == "volume_24h":
                    context.volume_24h = [(time, self._value(name, time)) for time in opens(self._timeframe)]
                else:
                    points = [(time, self._value(name, time + TIMEFRAME_MS[timeframe])) for time in opens(timeframe)]
                    context.aux.setdefault(timeframe, {})[name] = points
        for source in info.required_pools.values() if not self._shift else ():
            new = source.window_at(until)
            if bars == 1:
                new = range(max(new.start, source.latest_at(until - self._step) + source.step), new.stop, source.step)
            points_of_pool = context.pools.setdefault(source.key, [])
            points_of_pool += (source.flat_point(time, self._spot(time)) for time in new)
        for symbol, other in self.others.items():
            history = History(
                [other.bar(each) for each in range(index + 1 - bars, index + 1)], other.context(index, bars)
            )
            context.symbols[symbol] = history.closed_bars()
        return context

    def _candle(self, time: int, step: int) -> Bar:
        prices = [self._level * math.exp(self._swing(time + step * quarter / 4)) for quarter in range(5)]
        wick = 1 + 0.001 * _noise(time)
        volume = step / self._step * (100 + 900 * _noise(time + 1) ** 4)
        return Bar(time, prices[0], max(prices) * wick, min(prices) / wick, prices[-1], volume)

    def _spot(self, time: int) -> float:
        """A pool's price, which strays up to 1% from the perpetual's."""
        return self._level * math.exp(self._swing(time) + 0.01 * math.sin(time / self._step / 7))

    def _value(self, name: SeriesName, time: int) -> float:
        swing = self._swing(time)
        match name:
            case "funding":
                return 0.0008 * math.sin(time // _FUNDING_MS / 2)
            case "volume_24h":
                return 500e6 * math.exp(3 * swing)
            case "oi":
                return 200e6 / self._level * math.exp(2 * swing)
            case "lsr":
                return math.exp(-5 * swing)
            case _:
                return 1e6 * _noise(time + len(name)) ** 6

    def _swing(self, time: float) -> float:
        bars = (time - FIRST_BAR) / self._step + self._shift
        return sum(height * math.sin(math.tau * bars / length) for length, height in _WAVES)


def _noise(seed: int) -> float:
    """From 0 to 1, and the same on every run."""
    return hash((seed, seed >> 16)) % 1009 / 1009
