"""A sweep's report, written by the real command and read in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.commands import commands

pytestmark = pytest.mark.slow

MARKUP = "'</script><img src=x onerror=alert(1)>'"


@pytest.fixture
def sweep(tmp_path, monkeypatch, capfd, visit, path):
    livebot = commands(tmp_path, monkeypatch, capfd)

    def run(grid, *options, config=None, **device):
        status, _, err = livebot("sweep", "--report", str(path), *options, sweep={"grid": grid}, **config or {})
        assert status == 0, err
        return visit(path, **device)

    return run


def cells(page):
    return [row.locator("td").all_inner_texts() for row in page.locator("#heat tbody tr").all()]


def test_the_heat_map_shows_each_pair_in_and_out_of_sample(sweep):
    page = sweep({"size": [200, 100, 5000], "buy": [False, True], "trouble": [MARKUP]})

    expect(page.locator("#heat thead th")).to_have_text(["buy ↓ size →", "100", "200", "5000"])
    assert cells(page) == [["-100.00", "-200.00", ""], ["100.00", "200.00", ""]]
    expect(page.locator("#heat .good")).to_have_count(2)
    expect(page.locator("#heat [aria-pressed=true]")).to_have_text("200.00")
    expect(page.locator("#parameters")).to_contain_text(MARKUP)
    expect(page.locator("#cards dd").first).to_contain_text("2.00%")

    page.get_by_label("Data").select_option(label="Out of sample")
    page.get_by_label("Across").select_option(label="buy")
    assert cells(page) == [["50.00", "-50.00"], ["100.00", "-100.00"], ["", ""]]

    page.locator("#view").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#cell dd").first).to_have_text("3")


def test_many_values_are_merged_into_bands_that_fit_a_phone(sweep):
    page = sweep({"size": "10:240:10"}, viewport={"width": 390, "height": 800}, has_touch=True)

    expect(page.locator("#heat thead th").nth(1)).to_have_text("10 to 20")
    page.locator("#heat button").first.tap()
    expect(page.locator("#cell dd").first).to_have_text("23, the best of 2 here")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_walking_forward_shows_the_stitched_equity_and_each_window(sweep):
    page = sweep({"buy": [True, False]}, "--walk-forward", "3", "--out-of-sample", "40")

    expect(page.locator("#equity")).to_be_visible()
    expect(page.locator("#results tbody tr")).to_have_count(3)
    expect(page.locator("#view option")).to_have_count(3)
    expect(page.locator("#cards")).to_contain_text("1 of 3 windows made a profit")  # 140 to 150, 200 to 200, 150 to 100
