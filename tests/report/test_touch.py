import pytest
from playwright.sync_api import expect

from tests.support.report import PHONE, column, readout, spot, texts_drawn

pytestmark = pytest.mark.slow


@pytest.fixture
def page(path, result, visit):
    return visit(path, **PHONE)


def touch(page, *moments):
    """Each moment has the place of each finger."""
    session = page.context.new_cdp_session(page)
    for kind, fingers in zip(
        ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"], [*moments, []], strict=True
    ):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_a_tap_gives_a_readout_that_stays_and_fits(page):
    last, _ = readout(page)
    place = spot(page, 0.2)

    drawn = texts_drawn(page, lambda: page.touchscreen.tap(*place))

    when, figures = readout(page)
    assert when[:10] == "2026-01-01" != last[:10]
    assert {"O", "H", "L", "C", "SMA 30", "Open interest"} <= set(figures)
    assert any(each["text"].startswith("SMA 30") for each in drawn)
    width = page.locator("#candles").bounding_box()["width"]
    assert [each for each in drawn if each["left"] < 0 or each["right"] > width] == []


def test_two_fingers_zoom_and_one_pans(page):
    _, y = spot(page, 0)
    assert readout(page)[0].endswith("(1h)")

    touch(page, *([(160 - gap, y), (160 + gap, y)] for gap in range(20, 130, 20)))
    page.locator("#candles").press("Escape")
    zoomed, _ = readout(page)
    assert zoomed.endswith("m)")

    touch(page, *([(x, y)] for x in range(50, 260, 40)))
    page.locator("#candles").press("Escape")
    assert readout(page)[0] < zoomed


def test_net_is_on_the_screen_and_a_tapped_trade_brings_its_chart(page):
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#trade-list").evaluate("section => section.scrollIntoView()")
    expect(column(page, "Net").first).to_be_in_viewport(ratio=0.99)

    for table in page.locator("table.figures").all():
        assert table.get_by_text("Net profit").evaluate("cell => cell.getBoundingClientRect().right") < 380

    column(page, "Net").first.tap()

    expect(page.locator("#picked")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#candles")).to_be_in_viewport(ratio=0.99)


def test_a_tap_on_an_explained_cell_explains_it(page):
    page.locator("td.explained").first.tap()

    expect(page.locator("#tooltip")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#picked")).to_be_hidden()
