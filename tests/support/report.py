"""Reports of made-up runs, and ways to read their charts in a browser."""

import numpy as np

from livebot import Strategy
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.backtest.worker_client import request_for
from livebot.config import Config
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.strategy.declarations import describe
from livebot.web.report.page import write_report

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
NEW_YEAR = 1_767_225_600_000
BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}


class Pulse(Strategy):
    name = f"Pulse {MARKUP}"
    version = "1"
    backtest_columns = ({"key": "note", "label": f"Note {MARKUP}", "tooltip_key": "why"},)
    backtest_chart_indicators = {"1": ("sma_30", "cg_oi", "funding", "cg_liq")}  # noqa: RUF012
    size_usd = 1000
    notes = (MARKUP,)

    def on_bar(self, bar, ma, env):
        count, rest = divmod(bar.time - NEW_YEAR, 50 * 60_000)
        if not rest:
            env.close_all_positions(MARKUP)
            levels = {"stop_loss": bar.close * 0.995, "take_profit": bar.close * 1.2}
            position = env.open_long(self.size_usd, **levels, tag=MARKUP)
            why = {"rows": [{"label": MARKUP, "value": "+1%", "ranges": [{"text": "0..2%", "matched": True}]}]}
            env.set_position_display(position, {"note": self.notes[count % len(self.notes)], "why": why})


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


def report(path, data, strategy=Pulse, **keys):
    least = {"name": "pulse", "exchange": {"id": "bybit"}, "symbols": [BTC], "timeframe": "1m"}
    config = Config.model_validate(least | {"strategy": {"builtin": "breakout"}} | keys)
    runners = [(strategy(), RunnerSpec(symbol, "long", "1m")) for symbol in data]
    result = replay(runners, data, request_for(config, {}).settings)
    write_report(path, result, data, describe(strategy(), "1m"), config, {MARKUP: MARKUP})
    return result


def settle(page):
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def picture(page, canvas="#candles"):
    settle(page)
    return page.locator(canvas).evaluate("canvas => canvas.toDataURL()")


def readout(page, canvas="#candles"):
    """The time, and the figures by label."""
    settle(page)
    when, *items = page.locator(canvas).get_attribute("aria-description").split("; ")
    figures = (item.rpartition(" ") for item in items)
    return when, {label: float(text.replace(",", "")) for label, _, text in figures if text[-1].isdigit()}


def texts_drawn(page, action):
    """What any chart writes because of the action, each with its left and right edge and its height."""
    settle(page)
    page.evaluate("""() => {
        const pen = CanvasRenderingContext2D.prototype;
        window.plainFillText ??= pen.fillText;
        window.drawn = [];
        pen.fillText = function (text, x, y) {
            drawn.push({ text, left: x, right: x + this.measureText(text).width, y });
            plainFillText.call(this, text, x, y);
        };
    }""")
    action()
    settle(page)
    return page.evaluate("drawn")


def spot(page, share, canvas="#candles"):
    """A place on the screen, so far across the canvas."""
    page.locator(canvas).scroll_into_view_if_needed()
    box = page.locator(canvas).bounding_box()
    return box["x"] + box["width"] * share, box["y"] + box["height"] / 2


def column(page, label):
    labels = page.locator("#trades th").all_text_contents()
    return page.locator(f"#trades td:nth-child({labels.index(label) + 1})")
