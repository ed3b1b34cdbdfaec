import re

import pytest
from playwright.sync_api import expect

from livebot.data.timerange import show_time
from ports.market import TIMEFRAME_MS
from tests.support.report import BTC, ETH, Pulse, picture, readout, report, spot, symbol_data, texts_drawn

pytestmark = pytest.mark.slow


def assert_reads_the_candle(page, bars):
    """Returns the candle's timeframe."""
    when, figures = readout(page)
    timeframe = when[18:-1] or "1m"
    merged = bars.merged(int(timeframe[:-1]) * TIMEFRAME_MS[f"1{timeframe[-1]}"])
    bar = next(bar for bar in merged if show_time(bar.time) == when[:16])
    assert [figures[letter] for letter in "OHLC"] == [bar.open, bar.high, bar.low, bar.close]
    assert figures["Volume"] == pytest.approx(bar.volume, rel=1e-6)
    return timeframe


def zoom_in(page, times, canvas="#candles"):
    for _ in range(times):
        page.locator(canvas).press("+")


def test_the_declared_indicators_start_on_and_all_can_be_toggled(path, result, visit):
    page = visit(path)
    before = picture(page)

    expect(page.locator("#indicators [aria-pressed=true]")).to_have_text(["SMA 30", "Funding %", "Open interest"])
    expect(page.locator("#indicators :disabled")).to_have_text("cg_liq: no data")
    page.get_by_role("button", name="Volume").click()
    assert picture(page) != before
    page.get_by_role("button", name="Volume").click()
    assert picture(page) == before


@pytest.mark.parametrize("symbol", [BTC, ETH])
def test_the_readout_is_of_the_candle_that_is_drawn_and_a_click_leaves_it(path, data, result, visit, symbol):
    page = visit(path)
    page.select_option("#symbol", symbol)
    page.get_by_role("button", name="Volume").click()
    page.wait_for_function("small => /; O 0\\./.test(candles.ariaDescription) === small", arg=symbol == ETH)

    page.mouse.move(*spot(page, 0.3))
    assert assert_reads_the_candle(page, data[symbol].bars) == "15m"
    before = readout(page)
    page.mouse.click(*spot(page, 0.3))
    assert readout(page) == before

    zoom_in(page, 5)
    page.mouse.move(*spot(page, 0.6))
    assert assert_reads_the_candle(page, data[symbol].bars) == "1m"


def test_the_charts_move_together_and_keep_their_place_on_a_change_of_symbol(path, result, visit):
    page = visit(path)
    zoom_in(page, 5, "#equity")
    zoomed, _ = readout(page)

    x, y = spot(page, 0.3)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 400, y, steps=3)
    page.mouse.up()
    page.mouse.move(0, 0)
    panned, _ = readout(page)
    assert readout(page, "#equity")[0] == panned < zoomed

    page.select_option("#symbol", ETH)
    expect(page.locator("#candles")).to_have_attribute("aria-description", re.compile(f"^{panned}; O 0.0000"))


def test_a_view_within_one_day_still_names_the_day(path, result, visit):
    page = visit(path)
    zoom_in(page, 5)

    drawn = texts_drawn(page, lambda: zoom_in(page, 1))
    axis = page.locator("#candles").bounding_box()["height"] - 22
    assert any(each["y"] > axis and each["text"].startswith("2026-01-02") for each in drawn)


def test_a_picked_trade_is_marked_with_its_levels_and_a_far_one_leaves_the_scale_alone(path, result, visit):
    page = visit(path)
    trade, row = result.trades[6], page.locator("#trades tbody tr").nth(6)
    assert trade.symbol == BTC

    row.locator("td").first.click()
    texts = {each["text"] for each in texts_drawn(page, lambda: page.locator("#candles").press("-"))}

    assert {"Entry", "Stop", "↑ Take-profit", f"{trade.stop_loss:,.7g}", f"{trade.take_profit:,.7g}"} <= texts
    prices = [float(text.replace(",", "")) for text in texts if re.fullmatch(r"[23]\d,\d{3}", text)]
    assert prices and all(abs(price / trade.entry_price - 1) < 0.02 for price in prices)
    expect(row).to_have_attribute("aria-current", "true")
    expect(page.locator("#picked")).to_contain_text(f"Stop{trade.stop_loss:,.7g}Take-profit{trade.take_profit:,.7g}")
    page.locator("#later").click()
    expect(page.locator("#picked")).to_contain_text("Trade#8")
    page.locator("#unpick").click()
    expect(page.locator("[aria-current]")).to_have_count(0)


def test_a_million_bars_zoom_and_come_back_and_pointing_redraws_no_candle(path, visit):
    data = symbol_data(1_000_000)
    report(path, {BTC: data}, type("Small", (Pulse,), {"size_usd": 100}))
    assert path.stat().st_size < 40_000_000
    page = visit(path)
    page.get_by_role("button", name="Volume").click()
    everything = picture(page)

    page.evaluate("""() => {
        const pen = CanvasRenderingContext2D.prototype, fillRect = pen.fillRect;
        window.boxes = 0;
        pen.fillRect = function (...box) { boxes++; fillRect.apply(this, box); };
    }""")
    page.mouse.move(*spot(page, 0.5))
    assert assert_reads_the_candle(page, data.bars) == "2d"
    assert page.evaluate("boxes") < 10

    page.locator("#trades tbody td").first.click()
    page.locator("#unpick").click()
    assert picture(page) != everything
    page.locator("#candles").press("Home")
    page.mouse.move(0, 0)
    assert picture(page) == everything
