import json
import subprocess
import sys
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from livebot.backtest.tables import group_table
from livebot.data.notes import data_notes
from livebot.errors import UserError
from livebot.web.report import markets
from ports.terms import FeeRates, MarketTerms
from tests.support.report import BTC, MARKUP, Pulse, readout, report, symbol_data

slow = pytest.mark.slow


def facts(page, selector):
    labels, values = (page.locator(f"{selector} {tag} > bdi").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(labels, values, strict=True))


def test_no_text_of_the_strategy_is_in_the_markup(path):
    report(path, {MARKUP: symbol_data(200)})

    assert "<img" not in path.read_text()


def test_a_note_that_symbols_share_is_said_once():
    data = {name: replace(symbol_data(5), notes=(f"{name}: no tiers.", "A file is unread.")) for name in "ABCDE"}
    data["F"] = replace(symbol_data(5), notes=("F: a gap.",))

    assert data_notes(data) == ["A, B, C and 2 more: no tiers.", "A file is unread.", "F: a gap."]


def test_a_path_that_cannot_be_written_is_the_users_mistake(tmp_path):
    with pytest.raises(UserError, match="Cannot write the report"):
        report(tmp_path / "missing/report.html", {BTC: symbol_data(200)})


@slow
def test_the_page_shows_strategy_text_as_text(path, result, visit):
    page = visit(path)

    page.locator("td.explained").first.click()
    page.locator("td.explained").first.hover()

    expect(page.locator("#tooltip")).to_have_text(f"{MARKUP}+1%0..2%")
    expect(page.locator("#tooltip mark")).to_have_text("0..2%")
    expect(page.locator("#trades th").last).to_have_text(f"Note {MARKUP}")
    expect(page.locator("#notes li").last).to_have_text(f"A note {MARKUP}")
    for selector in ("#subtitle", "#parameters", "#picked"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("Backtest: pulse", 0)


@slow
def test_it_opens_on_a_verdict_that_the_equity_chart_bears_out(path, visit):
    data = symbol_data(3000)
    result = report(path, {BTC: data}, backtest={"initial_balance": 5000, "taker_rate": 0.00055})
    page = visit(path)
    held = (data.bars.close[-1] / data.bars.close[0] - 1) * 100

    cards, setup = facts(page, "#cards"), facts(page, "#setup")
    assert cards["Return"] == f"{(result.final_balance / 5000 - 1) * 100:+.2f}%"
    assert cards["Buy and hold"] == f"{held:+.2f}%"
    assert cards["Deepest drawdown"] == f"{result.metrics['max_drawdown_pct']:.2f}%"
    assert (setup["Starting balance"], setup["Fees"]) == ("5,000.00", "0.02% maker, 0.055% taker")
    ends = readout(page, "#equity")[1]
    assert [ends["Equity"], ends["Buy and hold"]] == pytest.approx([result.final_balance, 5000 + 50 * held], abs=0.01)
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator(".alarm")).to_have_count(0)
    expect(page.locator("#breakdowns h2")).to_have_text(["By symbol and side", "By exit reason", "By tag"])
    assert (
        page.locator("#breakdowns tbody tr").first.locator("*").all_text_contents()
        == group_table(result.trades, "symbol_and_side")[1][0]
    )


@slow
def test_a_liquidation_is_stated_first_and_the_fees_are_the_markets_own(path, visit):
    class Reckless(Pulse):
        def on_bar(self, bar, ma, env):
            if env.get_bar_index() == 0:
                env.open_long(400_000)

    data = replace(symbol_data(3000), terms=MarketTerms(fees=FeeRates(0.0001, 0.0003)))
    data.bars.low[100] *= 0.9
    result = report(path, {BTC: data}, Reckless, leverage=50)
    page = visit(path)

    expect(page.locator("main > :first-child")).to_have_text(
        "Liquidated on 2026-01-01 01:40 UTC. The whole balance was lost."
    )
    assert facts(page, "#setup")["Fees"] == "0.01% maker, 0.03% taker"
    assert readout(page, "#equity")[1]["Drawdown %"] == -result.metrics["max_drawdown_pct"] == -100


@slow
def test_a_run_of_one_bar_has_a_page_too(path, visit):
    data = symbol_data(1)
    report(path, {BTC: data})

    assert readout(visit(path))[1]["C"] == data.bars.close[0]


@slow
def test_a_run_without_trades_says_so_first(path, visit):
    report(path, {BTC: symbol_data(300)}, type("Idle", (Pulse,), {"on_bar": lambda self, bar, ma, env: None}))
    page = visit(path)

    expect(page.locator("main > :first-child")).to_contain_text("No trades")
    expect(page.locator("#trade-list")).to_be_hidden()


@slow
@pytest.mark.parametrize("name", ["אסטרטגיה", "\u2069\u202eabc"])
def test_a_right_to_left_name_leaves_the_heading_in_order(path, visit, name):
    report(path, {BTC: symbol_data(300)}, type("Named", (Pulse,), {"name": name, "version": "2.0"}))
    page = visit(path)

    lefts = page.locator("#subtitle bdi").evaluate_all("parts => parts.map(part => part.offsetLeft)")
    assert len(lefts) == 5 and lefts == sorted(lefts)


@slow
def test_the_command_reports_defaults_and_overrides_but_no_key(tmp_path, path, visit):
    (tmp_path / "mine.py").write_text(
        "from decimal import Decimal\nfrom livebot import Strategy, TypedParameters\n"
        "class Mine(Strategy):\n"
        "    class Params(TypedParameters):\n"
        "        rungs: int = 3\n        step: Decimal = Decimal('0.5')\n        feed_api_key: str = 'hunter2hunter2'\n"
        "    def on_bar(self, bar, ma, env): pass\n"
    )
    config = {"name": "x", "exchange": {"id": "bybit"}, "symbols": [BTC], "timeframe": "1m"}
    (tmp_path / "bot.json").write_text(json.dumps(config | {"strategy": {"path": "mine.py"}}))
    rows = (",".join(map(str, row)) for row in zip(*symbol_data(100).bars.columns, strict=True))
    (tmp_path / "bars.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    arguments = ["backtest", "bot.json", "--data", "bars.csv", "--param", "rungs=5", "--report", path]
    subprocess.run([sys.executable, "-m", "livebot", *arguments], cwd=tmp_path, check=True)

    shown = facts(visit(path), "#parameters")
    assert shown == {"Parameters": "", "rungs": "5", "step": "0.5", "feed_api_key": "[redacted]"}


@slow
def test_many_symbols_are_drawn_coarser_and_the_page_says_so(path, visit, monkeypatch):
    monkeypatch.setattr(markets, "MOST_BARS", 5000)
    report(path, {f"S{seed}": symbol_data(600, seed) for seed in range(40)})
    page = visit(path)

    expect(page.locator("#symbol option")).to_have_count(40)
    expect(page.get_by_text("drawn as 5m bars")).to_be_visible()
