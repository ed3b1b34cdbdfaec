"""Each of the env's reads gives its own series, as of the current bar."""

import pytest

from livebot import Strategy, TypedParameters, run_backtest
from livebot.book.market import OiCandle
from livebot.testing import make_bars

BARS = make_bars(range(101, 131))
TIMES = [bar.time for bar in BARS]


def counting_from(first):
    return {time: first + index for index, time in enumerate(TIMES)}


def read_on_bar(index, read):
    seen = []

    class Reader(Strategy):
        class Params(TypedParameters):
            size_usd: float = 100

        def on_bar(self, bar, ma, env):
            seen.append(read(env))

    aux = {"oi": 1000, "liq_long": 2000, "liq_short": 3000, "lsr": 4000}
    run_backtest(
        Reader(),
        BARS,
        params={"size_usd": "250"},
        aux={kind: counting_from(first) for kind, first in aux.items()},
        volume_24h=counting_from(5000),
        funding={TIMES[5]: 0.001, TIMES[15]: 0.002, TIMES[25]: 0.003, TIMES[26]: 0.004},
    )
    return seen[index]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("get_oi_close", (), 1025),
        ("get_liq_long_usd", (), 2025),
        ("get_liq_short_usd", (), 3025),
        ("get_long_short_ratio", (), 4025),
        ("get_volume_24h", (), 5025),
        ("get_volume24h", (), 5025),
        ("get_oi_ohlc", (), OiCandle(TIMES[25], 1024, 1025, 1024, 1025)),
        ("get_oi_ohlc_history", (1,), [OiCandle(TIMES[24], 1023, 1024, 1023, 1024)]),
        ("get_recent_funding_rates", (2,), [0.002, 0.003]),
        ("get_param", ("size_usd",), 250),
        ("get_param", ("absent", 7), 7),
    ],
)
def test_a_read_gives_its_own_series_and_nothing_later(name, arguments, expected):
    assert read_on_bar(25, lambda env: getattr(env, name)(*arguments)) == expected


def test_an_average_ends_with_the_current_close_and_is_zero_until_it_has_its_bars():
    averages = read_on_bar(25, lambda env: env.get_ma_values())
    assert (averages.ma25, averages.ma50) == (sum(range(102, 127)) / 25, 0)
