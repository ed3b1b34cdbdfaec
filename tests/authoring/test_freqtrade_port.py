"""The strategy in docs/freqtrade.md does what that page says."""

import pytest

from livebot import run_backtest
from livebot.testing import make_bars
from tests.test_docs import ROOT, examples

pytest.importorskip("talib")

WARM_UP = [100, 100.1] * 650


def trades_after(prices, btc_step=1):
    page = {}
    exec(examples(ROOT / "docs/freqtrade.md", "python")[0], page)
    bars = make_bars([*WARM_UP, *prices], "1h")
    btc = make_bars([60_000 + btc_step * hour for hour in range(len(bars))], "1h")
    four_hourly = {"4h": make_bars([bar.close for bar in btc[3::4]], "4h")}
    symbols = {page["BTC"]: {"bars": btc, "timeframes": four_hourly}}
    return run_backtest(page["DipInAnUptrend"](), bars, "1h", "long", timeframes=four_hourly, symbols=symbols).trades


@pytest.mark.parametrize(
    ("prices", "reason", "gain_pct"),
    [
        ([104], "roi", 4),
        ([99] * 7 + [102], "roi", 2.5),
        ([99] * 25 + [100.5], "roi", 1),
        ([101.97, 101.5, 100], "trailing_stop", 1.97),
        ([90], "stop_loss", -5),
    ],
)
def test_each_way_out(prices, reason, gain_pct):
    trade = trades_after([99, *prices])[0]
    assert (trade.entry_price, trade.exit_reason) == (99, reason)
    assert trade.pnl_percent == pytest.approx(gain_pct, abs=0.01)


def test_it_buys_nothing_while_btc_falls():
    assert trades_after([99, 98, 97], btc_step=-1) == []


def test_it_rests_four_bars_after_a_trade():
    first, second = trades_after([99, *[90] * 8])
    assert second.entry_time - first.exit_time == 5 * 3_600_000  # from the open of the bar that it ended on
