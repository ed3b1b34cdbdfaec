import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from livebot import Strategy
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.errors import UserError
from livebot.strategy.declarations import describe
from livebot.web.report import markets
from livebot.web.report.page import write_report

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
NEW_YEAR = 1_767_225_600_000


class Pulse(Strategy):
    name = f"Pulse {MARKUP}"
    version = "1"
    backtest_columns = ({"key": "note", "label": f"Note {MARKUP}", "tooltip_key": "why"},)
    backtest_chart_indicators = {"1": ("sma_30", "cg_oi", "funding", "cg_liq")}  # noqa: RUF012

    def on_bar(self, bar, ma, env):
        if bar.time % (50 * 60_000) == 0:
            env.close_all_positions(MARKUP)
            position = env.open_long(1000, stop_loss=bar.close * 0.995, tag=MARKUP)
            why = {"rows": [{"label": MARKUP, "value": "+1%", "ranges": [{"text": "0..2%", "matched": True}]}]}
            env.set_position_display(position, {"note": MARKUP, "why": why})


def symbol_data(count, seed=0, price=30_000, decimals=1):
    random = np.random.default_rng(seed)
    time = NEW_YEAR + np.arange(count) * 60_000
    close = (price * np.exp(np.cumsum(random.normal(0, 0.0007, count)))).round(decimals)
    start = np.append(close[0], close[:-1])
    high = (np.maximum(start, close) * (1 + random.random(count) / 2000)).round(decimals)
    low = (np.minimum(start, close) * (1 - random.random(count) / 2000)).round(decimals)
    return SymbolData(
        Candles(time, start, high, low, close, (random.random(count) * 500).round(3)),
        funding=TimeSeries(time[::480], random.normal(0.0001, 0.0001, len(time[::480])).round(8)),
        aux={"1m": {"oi": TimeSeries(time, (90_000 + np.cumsum(random.normal(0, 9, count))).round(3))}},
        notes=(f"A note {MARKUP}",),
    )


def report(path, data):
    result = replay([(Pulse(), RunnerSpec(symbol, "long", "1m")) for symbol in data], data, BacktestSettings())
    write_report(path, result, data, describe(Pulse(), "1m"), title=MARKUP, timeframe="1m")
    return result


def test_no_text_of_the_strategy_is_in_the_markup(tmp_path):
    report(tmp_path / "report.html", {MARKUP: symbol_data(200)})

    assert "<img" not in (tmp_path / "report.html").read_text()


def test_a_path_that_cannot_be_written_is_the_users_mistake(tmp_path):
    with pytest.raises(UserError, match="Cannot write the report"):
        report(tmp_path / "missing/report.html", {"A": symbol_data(200)})


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
    troubles = []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text) if message.type == "error" else None)
    page.on("request", lambda request: None if request.url.startswith("file:") else troubles.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
        return page

    yield visit
    page.close()
    assert troubles == []


def picture(page, canvas="#candles"):
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(canvas).evaluate("canvas => canvas.toDataURL()")


@pytest.mark.slow
def test_the_page_shows_strategy_text_as_text(tmp_path, visit):
    report(tmp_path / "report.html", {"A": symbol_data(500)})
    page = visit(tmp_path / "report.html")

    page.locator("td.explained").first.hover()

    expect(page.locator("#tooltip")).to_have_text(f"{MARKUP}+1%0..2%")
    expect(page.locator("#tooltip mark")).to_have_text("0..2%")
    expect(page.locator("#trades th").last).to_have_text(f"Note {MARKUP}")
    expect(page.locator("#notes li").last).to_have_text(f"A note {MARKUP}")
    assert (page.title(), page.locator("img").count()) == (f"{MARKUP}: backtest", 0)


@pytest.mark.slow
def test_the_declared_indicators_start_on_and_all_can_be_toggled(tmp_path, visit):
    report(tmp_path / "report.html", {"A": symbol_data(2000)})
    page = visit(tmp_path / "report.html")
    before = picture(page)

    expect(page.locator("#indicators [aria-pressed=true]")).to_have_text(["SMA 30", "Funding %", "Open interest"])
    expect(page.locator("#indicators :disabled")).to_have_text("cg_liq: no data")
    page.get_by_role("button", name="Volume").click()
    assert picture(page) != before
    page.get_by_role("button", name="Volume").click()
    assert picture(page) == before


@pytest.mark.slow
def test_trades_sort_filter_page_and_lead_to_their_symbol(tmp_path, visit):
    data = {"A": symbol_data(4000), "B": symbol_data(4000, 1, price=0.00003, decimals=9)}
    result = report(tmp_path / "report.html", data)
    page = visit(tmp_path / "report.html")
    worst = min((trade for trade in result.trades if trade.symbol == "B"), key=lambda trade: trade.net_pnl)

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#page")).to_have_text(f"101\u2013160 of {len(result.trades)}")
    page.get_by_role("button", name="Net", exact=True).click()
    page.locator("#filter").fill("b long")
    first = page.locator("#trades tbody tr").first
    expect(first.locator("td").nth(11)).to_have_text(f"{worst.net_pnl:.2f}")
    first.click()
    expect(page.locator("#symbol")).to_have_value("B")


@pytest.mark.slow
def test_the_browser_unpacks_the_very_prices(tmp_path, visit):
    data = symbol_data(300, price=0.00003, decimals=9)
    report(tmp_path / "report.html", {"A": data})
    candles = markets.market_of("A", data, "1m", "1m", ()).candles
    page = visit(tmp_path / "report.html")

    for name, column in candles.items():
        packed = {"decimals": column.decimals, "data": column.data}
        assert page.evaluate("async c => [...await unpackColumn(c)]", packed) == getattr(data.bars, name).tolist()


@pytest.mark.slow
def test_a_million_bars_zoom_and_come_back(tmp_path, visit):
    report(tmp_path / "report.html", {"A": symbol_data(1_000_000)})
    assert (tmp_path / "report.html").stat().st_size < 40_000_000
    page = visit(tmp_path / "report.html")
    everything = picture(page)

    page.locator("#trades tbody tr").first.click()
    assert picture(page) != everything
    page.locator("#candles").press("Home")
    page.mouse.move(0, 0)
    assert picture(page) == everything


@pytest.mark.slow
def test_many_symbols_are_drawn_coarser_and_the_page_says_so(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(markets, "MOST_BARS", 5000)
    report(tmp_path / "report.html", {f"S{seed}": symbol_data(600, seed) for seed in range(40)})
    page = visit(tmp_path / "report.html")

    expect(page.locator("#symbol option")).to_have_count(40)
    expect(page.locator("#notes")).to_contain_text("drawn as 5m bars")
