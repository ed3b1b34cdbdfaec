"""What the chart does for a page whose data keeps changing."""

from itertools import pairwise

import pytest

from livebot.web.bundle import bundle
from tests.support.report import readout, settle, spot, texts_drawn

pytestmark = pytest.mark.slow

SETUP = """
const style = "width: 800px; height: 400px; --up: green; --down: red; --accent: blue";
const canvas = Object.assign(document.createElement("canvas"), { id: "candles", style });
document.body.append(canvas);
window.asked = [];
window.picked = [];
window.chart = new Chart(canvas, {
  loadOlder: (first) => new Promise((done) => { asked.push(first / 60000); window.answer = done; }),
  onPick: ({ trade }) => picked.push(trade.entry_price),
});
window.load = (first, end, { trades = [], ...more } = {}) => {
  const time = Array.from({ length: end - first }, (_, row) => (first + row) * 60000);
  const [open, high, low, close] = [100, 102, 98, 101].map((price) => time.map(() => price));
  const candles = { time, open, high, low, close, forming: true };
  const pane = { candles, markers: tradeMarkers(trades, 60000), ...more };
  chart.setData({ step: 60000, panes: [pane] }, { keepView: true });
};
window.minutes = () => chart.view.map((time) => time / 60000);
"""


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.add_script_tag(content=bundle("chart/chart.js") + SETUP, type="module")
        page.wait_for_function("() => window.load !== undefined")
        page.evaluate("load(1000, 1300), chart.show(1250 * 60000, 1300.5 * 60000)")
        yield page


def test_the_view_follows_the_newest_bar_only_while_it_shows_it(page):
    assert page.evaluate("load(1001, 1301), minutes()") == [1251, 1301.5]
    settle(page)
    assert page.locator("#candles").get_attribute("aria-description").endswith("C 101; forming")
    assert page.evaluate("chart.show(1100 * 60000, 1150 * 60000), load(1002, 1302), minutes()") == [1100, 1150]
    assert readout(page)[0] == "1970-01-01 19:10"


def test_older_bars_are_asked_for_once_and_leave_the_view_where_it_is(page):
    page.locator("#candles").press("ArrowLeft")
    assert page.evaluate("asked") == []

    for _ in range(30):
        page.keyboard.press("ArrowLeft")

    before = page.evaluate("minutes()")
    assert page.evaluate("asked") == [1000]
    assert page.evaluate("load(700, 1300), answer(), minutes()") == pytest.approx(before)


def test_close_levels_and_the_price_get_a_line_of_text_each(page):
    levels = [{"price": 99 + rung / 100, "color": "--up", "label": f"buy {rung}"} for rung in range(5)]

    drawn = texts_drawn(page, lambda: page.evaluate("levels => load(1000, 1300, { levels, price: 99.025 })", levels))

    tags = {each["text"]: each["y"] for each in drawn}
    heights = [tags[text] for text in ("99.04", "99.03", "99.025", "99.02", "99.01", "99")]
    assert all(lower - upper > 15 for upper, lower in pairwise(heights))


def test_a_click_on_a_marker_picks_it(page):
    page.evaluate("load(1000, 1300, { trades: [{ side: 'long', entry_time: 1275 * 60000, entry_price: 100 }] })")
    settle(page)

    page.mouse.click(*spot(page, 0.2))
    page.mouse.click(*spot(page, 0.46))

    assert page.evaluate("picked") == [100]
