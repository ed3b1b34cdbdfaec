import msgspec
import pytest

from livebot import OiCandle, Strategy, run_backtest
from livebot.book.history import History
from livebot.book.market import MarketView
from livebot.testing import START, make_bars
from ports.market import ClosedBar, MarketContext
from tests.support.scripted import random_bars

MINUTE = 60_000
PERIODS = (25, 50, 99, 100, 200, 1000)


def averages(ma):
    return [getattr(ma, f"ma{period}") for period in PERIODS]


def everything(view):
    reads = [view.bar, view.funding_rates(10**6)]
    for name in (None, "5m"):
        reads += [averages(view.averages(name)), view.history(10**6, name), view.volume_24h(name)]
        reads += [view.aux("oi", name), view.aux_history("oi", 10**6, name), view.oi_history(10**6, name)]
    return reads


def with_context(bars):
    slow = iter(random_bars(len(bars), seed=9, timeframe="5m"))
    for index, bar in enumerate(bars):
        point = [(bar.time, float(index))]
        context = MarketContext(aux={"1m": {"oi": point}}, funding=point, volume_24h=point)
        if index % 5 == 4:
            closed = next(slow)
            context.timeframes["5m"], context.aux["5m"] = [closed], {"oi": [(closed.time, -float(index))]}
        yield ClosedBar(bar, context)


def test_a_bar_that_is_not_newer_changes_nothing():
    view, (first, second) = MarketView("1m"), make_bars([1, 2])
    assert view.bar is None
    assert view.append(ClosedBar(second))
    assert not view.append(ClosedBar(first))
    assert not view.append(ClosedBar(second, MarketContext(funding=[(START, 0.1)])))
    assert view.export() == History([second])


def test_a_restored_view_answers_as_the_original_whenever_it_was_saved():
    original, restored = MarketView("1m", {"5m": 10}, limit=30), MarketView("1m", {"5m": 10}, limit=30)
    for index, closed in enumerate(with_context(random_bars(400))):
        original.append(closed)
        restored.append(closed)
        if index % 37 == 0:
            restored.load(msgspec.json.decode(msgspec.json.encode(original.export()), type=History))
        assert everything(restored) == everything(original)
    assert len(original.history(10**6)) == 29
    assert len(msgspec.json.encode(original.export())) < 12_000


def test_averages_are_the_same_to_the_bit_in_a_backtest_and_in_a_trimmed_view():
    class Reader(Strategy):
        def on_bar(self, bar, ma, env):
            kept.append(ma)

    kept, bars, view, live = [], random_bars(1200), MarketView("1m", limit=1000), []
    run_backtest(Reader(), bars)
    for bar in bars:
        view.append(ClosedBar(bar))
        live.append(view.averages())
    assert list(map(averages, live)) == list(map(averages, kept))
    assert (kept[23].ma25, kept[998].ma1000) == (0, 0)
    assert averages(kept[-1]) == pytest.approx([sum(bar.close for bar in bars[-n:]) / n for n in PERIODS])


def test_another_timeframe_shows_a_bar_only_once_the_main_bar_opens_after_its_close():
    view, slow = MarketView("1", {"5": 1}), make_bars([7, 8], "5m")
    view.absorb(MarketContext(timeframes={"5m": slow}))
    seen = []
    for bar in make_bars([1] * 11):
        view.append(ClosedBar(bar))
        seen.append(len(view.history(9, "5m")))
    assert seen == [0] * 5 + [1] * 5 + [2]
    with pytest.raises(ValueError, match="Declare it in required_timeframes"):
        view.history(1, "1h")


@pytest.mark.parametrize("count", [0, -3])
def test_a_count_of_nothing_gives_nothing(count):
    view = MarketView("1m", {"5m": 1})
    for closed in with_context(random_bars(12)):
        view.append(closed)
    assert view.history(count) == view.aux_history("oi", count) == view.funding_rates(count) == []


def test_a_late_reading_joins_the_history_and_makes_an_open_interest_candle():
    view, bars = MarketView("1m"), make_bars([1, 1, 1])
    view.append(ClosedBar(bars[0]))
    view.append(ClosedBar(bars[1], MarketContext(aux={"1m": {"oi": [(bars[1].time, 4)]}})))
    view.append(ClosedBar(bars[2], MarketContext(aux={"1m": {"oi": [(START, 9), (bars[1].time, 4)]}})))
    assert view.aux("oi") is None
    assert view.oi_history(2) == [OiCandle(START, 9, 9, 9, 9), OiCandle(START + MINUTE, 9, 9, 4, 4)]


def test_a_provider_is_asked_at_each_read():
    candles = {}
    view = MarketView("1m", oi_provider=candles.get)
    view.append(ClosedBar(make_bars([1])[0]))
    assert view.oi_candle() is None
    candles[START] = OiCandle(START, 1, 5, 1, 3)
    assert (view.oi_candle(), view.aux("oi")) == (candles[START], 3)
