import pytest
from playwright.sync_api import expect

from livebot.data.timerange import show_time
from tests.support.report import BTC, ETH, Pulse, column, report, symbol_data

pytestmark = pytest.mark.slow


def test_trades_sort_filter_page_and_lead_to_their_symbol(path, result, visit):
    page = visit(path)
    worst = min((trade for trade in result.trades if trade.symbol == ETH), key=lambda trade: trade.net_pnl)

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#page")).to_have_text(f"101\u2013160 of {len(result.trades)}")
    page.get_by_role("button", name="Net", exact=True).click()
    page.locator("#filter").fill("eth long")
    expect(column(page, "Net").first).to_have_text(f"{worst.net_pnl:.2f}")
    column(page, "Net").first.click()
    expect(page.locator("#symbol")).to_have_value(ETH)


def test_the_filter_finds_dates_symbols_and_numbers(path, result, visit):
    page = visit(path)

    def found(query):
        page.locator("#filter").fill(query)
        return [int(number) for number in column(page, "#").all_text_contents()]

    def numbers(test):
        return [number for number, trade in enumerate(result.trades, 1) if test(trade)]

    assert found("ETHUSDT") == found("eth/usdt") == numbers(lambda trade: trade.symbol == ETH)
    assert found("2026-01 btc") == found("2026 BTC") == numbers(lambda trade: trade.symbol == BTC)
    assert found("2026-01-03") == numbers(lambda trade: show_time(trade.exit_time) > "2026-01-03")
    assert found("12") == found(" #12 ") == [12]
    assert found("2026-02") == []
    expect(page.locator("#page")).to_have_text("No trades match")


def test_own_columns_sort_by_value_with_empty_cells_last(path, visit):
    rising = ["-$1,200.50", "\u22123.5%", "1e-05", "+0.4 %", "2.5x", "9 bars", 10, "$900", "1.5K", "RSI 9", "RSI 10"]
    notes = [*rising[1::2], "", *rising[::-2]]
    report(path, {BTC: symbol_data(50 * len(notes))}, type("Noted", (Pulse,), {"notes": notes}))
    page = visit(path)
    heading = page.locator("#trades th").last

    for order in (rising, [*rising[-3::-1], "RSI 10", "RSI 9"]):
        heading.click()
        expect(column(page, heading.text_content())).to_have_text([*map(str, order), ""])


def test_tab_goes_through_the_whole_page_and_back(path, result, visit):
    page = visit(path)

    def press(key):
        page.keyboard.press(key)
        return page.locator(":focus").evaluate("at => at.id || (at.matches('button') ? at.textContent : at.localName)")

    stops = []
    while "Week" not in stops:
        stops.append(press("Tab"))
        assert len(stops) < 50, stops
    landmarks = ["equity", "symbol", "SMA 30", "candles", "filter", "next", "Net", "tr", "td", "Year", "Week"]
    assert [stop for stop in stops if stop in landmarks] == landmarks
    assert [press("Shift+Tab") for _ in stops[1:]] == stops[-2::-1]


def test_the_keys_move_between_rows_and_pick_one(path, result, visit):
    page = visit(path)

    page.locator("#trades tbody tr").first.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)

    expect(page.locator("#picked")).to_contain_text("Trade#3")
    expect(page.locator("#candles")).to_be_in_viewport(ratio=0.99)
