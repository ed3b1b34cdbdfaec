"""The dashboard in a real browser."""

import contextlib
import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from livebot.live.status import OrderStatus
from livebot.simulator import Simulator
from livebot.web.dashboard.server import WebServer
from ports.decisions import CycleRecord, DecisionRecord
from ports.durations import DAY_MS
from ports.market import Bar, ClosedBar
from ports.records import Alert, Event
from tests.support.exchange import running
from tests.support.fleet import BTC, ETH, NOW, Fleet, a_runner, a_trade, backend_of, write_config
from tests.support.process import bot_on

pytestmark = pytest.mark.slow

TOKEN = "planted-dashboard-token"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30_000)


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def dashboard(tmp_path, fleet, journal, alerts):
    """Opens the page, and fails if it has an error of its own or asks for anything from elsewhere."""

    @contextlib.asynccontextmanager
    async def dashboard(fragment=f"#token={TOKEN}", token=TOKEN, **device):
        llm = {"llm": {"provider": "openai", "model": "some-model"}}
        config = write_config(tmp_path, dashboard={"port": 0}, strategy=llm)
        web = WebServer(
            config,
            token,
            backend_of(fleet, journal, alerts, lambda: {"request weight": 0.12}),
        )
        await journal.commit()
        async with running(web.run()) as serving, async_playwright() as playwright:
            await web.listening.wait()
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page(**device)
            page.stop_bot = serving.cancel
            problems = []
            page.on("pageerror", lambda error: problems.append(error))
            page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
            page.on("request", lambda sent: sent.url.startswith(web.url) or problems.append(sent.url))
            await page.goto(f"{web.url}/{fragment}")
            yield page
            await browser.close()
            assert problems == []

    return dashboard


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_signing_in(dashboard):
    async with dashboard(fragment="") as page:
        await page.get_by_label("Dashboard token").fill("wröng 跌")
        await button(page, "Open").click()
        await expect(page.get_by_text("That is not this bot's token.")).to_be_visible()
        await expect(page.locator("main")).to_be_hidden()

        await page.get_by_label("Dashboard token").fill(TOKEN)
        await button(page, "Open").click()
        await expect(page.get_by_text("All covered")).to_be_visible()
        await page.reload()
        await expect(page.get_by_text("All covered")).to_be_visible()

        await button(page, "Sign out").click()
        await expect(page.get_by_label("Dashboard token")).to_be_visible()
        assert await page.evaluate("[sessionStorage.length, document.body.textContent.includes('BTC')]") == [0, False]


@pytest.mark.parametrize(
    ("token", "written"), [("100%sure-%41-%e9 token",) * 2, ("a%b#c/d-long-token", "a%25b%23c%2Fd-long-token")]
)
async def test_a_token_with_a_percent_sign_works_as_it_is_and_escaped(dashboard, token, written):
    async with dashboard(f"#token={written}", token, **PHONE) as page:
        await expect(page.get_by_text("All covered")).to_be_visible()


async def test_it_draws_the_book_follows_the_bot_and_says_when_the_bot_is_gone(dashboard, fleet):
    fleet.runners = [a_runner(f"C{number}/USDT:USDT") for number in range(998)] + fleet.runners
    async with dashboard() as page:
        await page.evaluate("""() => {
            const pen = CanvasRenderingContext2D.prototype, fillText = pen.fillText;
            window.drawn = new Set();
            pen.fillText = function (text, ...at) { drawn.add(text); fillText.call(this, text, ...at); };
        }""")
        await expect(page.locator("#runner-name")).to_contain_text("BTC/USDT long")
        await page.wait_for_function("() => ['stop 0.5', 'buy 1', 'long 0.5'].every((label) => drawn.has(label))")
        assert TOKEN not in page.url

        fleet.runners[-1] = a_runner(ETH, 2.0, uncovered=2.0, feed_fault="no bar")
        fleet.state.faults = ["ETH has no stop"]
        await expect(page.locator("#tiles")).to_contain_text("1 uncovered")
        await expect(page.locator("#tiles")).to_contain_text("1 stale")
        await expect(page.locator(".runner").first).to_contain_text("BTC/USDT")  # no row moves by itself
        await button(page, "Sort").click()
        await expect(page.locator(".runner").first).to_contain_text("ETH/USDT")
        await expect(page.locator("#faults")).to_have_text("ETH has no stop")
        await page.get_by_label("Filter runners").fill("c997usdt")
        await expect(page.locator(".runner")).to_have_count(1)

        page.stop_bot()
        await expect(page.get_by_text("The bot does not answer. These figures are from")).to_be_visible()
        await expect(page).to_have_title(re.compile("⚠ no answer"))


async def test_the_buttons_work_on_a_phone_and_flatten_asks_first(dashboard, fleet):
    async with dashboard(**PHONE) as page:
        await page.locator(".runner", has_text="ETH").tap()
        await expect(page.locator("#runner-name")).to_contain_text("ETH/USDT long")
        assert await page.evaluate("document.documentElement.scrollWidth") == 390
        await button(page, "Pause").tap()
        await expect(page.locator("#book")).to_contain_text("Entries are halted")

        await button(page, "Flatten").tap()
        await button(page, "Keep").tap()
        await button(page, "Flatten all").tap()
        await expect(page.get_by_text("Flatten every symbol of dip?")).to_be_visible()
        assert fleet.commands == [("pause", ETH, "long")]
        await button(page, "Flatten now").tap()
        await expect(page.locator("#toast")).to_contain_text("is flat, and the exchange agrees")

        await button(page, "Flatten all").tap()
        await page.keyboard.press("Escape")
        await button(page, "Resume all").tap()
        await button(page, "Resume now").tap()
        await expect(page.locator("#toast")).to_contain_text("may enter again")
    assert fleet.commands == [("pause", ETH, "long"), ("flatten", None), ("resume", None)]


async def test_what_a_model_or_strategy_says_stays_text(dashboard, fleet, journal, alerts):
    fleet.runners = [a_runner(BTC, 0.5, reason=MARKUP, figures={MARKUP: MARKUP})]
    journal.trade(f"{BTC}/long", "1", a_trade(exit_reason=MARKUP))
    journal.event(f"{BTC}/long", Event("note", NOW, {"text": MARKUP}))
    alerts.send(Alert("strategy_failed", MARKUP, NOW))
    texts = dict.fromkeys(["system_prompt", "user_prompt", "reply", "thinking", "reasoning"], MARKUP)
    journal.cycle(CycleRecord(1, NOW, "done", "m", decisions=[DecisionRecord(MARKUP, "wait", "noted")], **texts))
    async with dashboard() as page:
        await expect(page.locator("#book")).to_contain_text(MARKUP)
        for tab in ("Trades", "Events", "Alerts", "Decisions"):
            await page.locator(f"[data-log={tab}]").click()
            await expect(page.locator("#log")).to_contain_text(MARKUP)
            await expect(page.locator("#log img, #book img")).to_have_count(0)
        await button(page, "#1").click()
        await expect(page.locator("#cycle pre")).to_have_text([MARKUP] * 5)
        await expect(page.locator("#cycle img")).to_have_count(0)


async def test_a_phone_shows_every_column_and_why_a_decision_was_rejected(dashboard, journal):
    rejected = DecisionRecord(BTC, "open_long", "rejected", "reward_risk", "The target is too near. " * 5, size_usd=300)
    journal.cycle(CycleRecord(1, NOW, "done", "m", decisions=[rejected], reply="x" * 500))
    journal.trade(f"{BTC}/long", "1", a_trade())
    async with dashboard(**PHONE) as page:

        async def fits(selector):
            return await page.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")

        await expect(page.locator("#log td").first).to_be_visible()
        assert await fits("#log") and await fits("#book")
        await page.locator("[data-log=Decisions]").tap()
        await expect(page.locator("#log")).to_contain_text("rejected (reward_risk)")
        assert await fits("#log")
        await button(page, "#1").tap()
        await expect(page.locator("#cycle")).to_contain_text("The target is too near.")
        assert await fits("#cycle-body")


async def middle_of(locator):
    await locator.scroll_into_view_if_needed()
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_a_second_tap_anywhere_leaves_the_question_open_and_it_names_only_the_side_shown(dashboard, fleet):
    short = a_runner(BTC, 0.25, direction="short")
    short.positions[0].side = "short"
    fleet.runners = [a_runner(BTC, 0.5), short]
    async with dashboard(**PHONE) as page:
        await page.clock.install()
        await page.locator(".runner", has_text="short").tap()
        await expect(page.locator("#runner-name")).to_contain_text("BTC/USDT short")
        await expect(page.locator("#candles")).to_be_in_viewport(ratio=1)
        await expect(button(page, "Flatten")).to_be_enabled()
        await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 60"))

        await page.touchscreen.tap(*await middle_of(button(page, "Flatten")))
        await expect(page.locator("#confirm li")).to_have_text([f"{BTC} short 0.25"])
        for answer in ("Flatten now", "Keep"):
            await page.touchscreen.tap(*await middle_of(button(page, answer)))
        await expect(page.get_by_text("Flatten BTC/USDT short?")).to_be_visible()
        assert fleet.commands == []

        await page.clock.run_for(1000)
        await button(page, "Flatten now").tap()
        await expect(page.locator("#toast")).to_contain_text("short is flat")
        await expect(button(page, "Pause")).to_be_disabled()  # for the second half of a double tap
    assert fleet.commands == [("flatten", BTC, "short")]


async def test_resume_says_what_it_lifts_and_close_and_finish_work(dashboard, fleet):
    fleet.runners[0].halt, fleet.state.loss_limit_reached = "the daily loss limit was reached", True
    async with dashboard(**PHONE) as page:
        await button(page, "Resume").tap()
        await expect(page.locator("#confirm")).to_contain_text("may then lose as much again today")
        await button(page, "Cancel").tap()
        await button(page, "Close p1").tap()
        await expect(page.locator("#confirm")).to_contain_text(f"{BTC} long 0.5")
        await button(page, "Close now").tap()
        await expect(page.locator("#toast")).to_contain_text("is closed")
        await button(page, "Finish").tap()
        await expect(page.locator("#badges")).to_contain_text("1 finishing")
    assert fleet.commands == [("close", "p1", BTC, "long"), ("finish", BTC, "long")]


async def test_the_header_and_the_title_are_healthy_only_when_all_is_well(dashboard, fleet, journal):
    async with dashboard(**PHONE) as page:

        async def says(words):
            await expect(page.locator("#badges")).to_contain_text(words)
            await expect(page.locator("#badges")).not_to_contain_text("healthy")
            await expect(page).to_have_title(re.compile(f"⚠ .*{words}"))

        await expect(page.locator("#badges")).to_contain_text("healthy")
        await button(page, "Pause all").tap()
        await says("halted")
        fleet.state.outage = "HTTP 503"
        await says("exchange unreachable")
        await expect(page.locator(".tile", has_text="Feeds")).to_contain_text("Unknown")
        fleet.runners[0].uncovered = 0.5
        await says("1 without a stop")

        await expect(page.locator(".tile", has_text="Closed trades")).to_contain_text("none yet")
        journal.path.unlink()
        await expect(page.locator(".tile", has_text="Closed trades")).to_contain_text("Unknown")
        await expect(page.locator("#log")).to_contain_text("There is no journal")


async def test_the_logs_page_back_and_filter_by_day_and_results_show_costs(dashboard, journal):
    for day in range(120):
        journal.trade(f"{BTC}/long", str(day), a_trade(time=NOW - day * DAY_MS))
    async with dashboard(**PHONE) as page:
        rows = page.locator("#log tbody tr")
        await expect(page.locator("#tiles")).to_contain_text("120 trades, fees 60.00, funding -60.00")
        await expect(rows.first.locator("[data-name=Funding]")).to_have_text("-0.50")
        await button(page, "Older").tap()
        await expect(rows.first).to_contain_text("2025-11-12")
        await button(page, "Older").tap()
        await expect(rows).to_have_count(20)
        await expect(button(page, "Older")).to_be_disabled()
        await button(page, "Newer").tap()
        await expect(rows).to_have_count(50)

        await page.get_by_label("From").fill("2025-10-01")
        await page.get_by_label("To", exact=True).fill("2025-10-03")
        await expect(rows).to_have_count(3)
        await page.locator("[data-log=Results]").tap()
        await expect(rows.first.locator("td")).to_have_text(["All trades", "+15.00", "1.50", "-1.50", "3", "3", "100%"])
        await expect(rows).to_contain_text(["BTC/USDT", "take_profit", "2025-10-03", "2025-10-02", "2025-10-01"])


async def drag(page, canvas, *paths):
    """Fingers, each from one share of the canvas's width to another."""
    await canvas.scroll_into_view_if_needed()
    box, screen = await canvas.bounding_box(), await page.context.new_cdp_session(page)
    for step in range(6):
        places = [start + (end - start) * step / 5 for start, end in paths]
        points = [
            {"x": box["x"] + box["width"] * place, "y": box["y"] + 120, "id": n} for n, place in enumerate(places)
        ]
        await screen.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
        )
    await screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


async def test_the_chart_has_a_forming_candle_and_pans_back_through_the_journal(dashboard, journal):
    for minute in range(200, 900):
        journal.bar(BTC, ClosedBar(Bar(NOW - minute * 60_000, 100, 101, 99, 100, 1)), warmup=False)
    journal.trade(f"{BTC}/long", "1", a_trade(time=NOW - 880 * 60_000))
    async with dashboard(**PHONE) as page:
        candles, replies = page.locator("#candles"), []
        page.on("response", lambda reply: "api/chart" in reply.url and "until" in reply.url and replies.append(reply))
        await expect(candles).to_have_attribute("aria-description", re.compile("12:00.*forming"))
        for _ in range(100):
            await drag(page, candles, (0.05, 0.4), (0.75, 0.45))
            await drag(page, candles, (0.1, 0.7))
            if replies and not (await replies[-1].json())["bars"]:
                break
        pages = [await reply.json() for reply in replies]
    assert min(bar[0] for each in pages for bar in each["bars"]) == NOW - 899 * 60_000
    assert sum(len(each["trades"]) for each in pages) == 1


async def test_the_equity_chart_keeps_its_zoom(dashboard, journal):
    for hour in range(1, 200):
        journal.equity(NOW - hour * 3_600_000, 10_000, 10_000 + hour)
    async with dashboard(**PHONE) as page:
        equity = page.locator("#equity")
        await expect(equity).to_have_attribute("aria-description", re.compile("2026-01-01"))
        await drag(page, equity, (0.3, 0.05), (0.35, 0.7))
        for _ in range(2):
            await page.wait_for_event("response", lambda reply: "api/history" in reply.url)
        await expect(equity).to_have_attribute("aria-description", re.compile("2025-12-2"))


async def test_a_long_cycle_keeps_its_close_button_in_reach(dashboard, journal):
    journal.cycle(CycleRecord(1, NOW, "done", "m", reply="a line\n" * 500 + "the end"))
    async with dashboard(**PHONE) as page:
        await page.locator("[data-log=Decisions]").tap()
        await button(page, "#1").tap()
        await expect(page.locator("#cycle")).to_contain_text("the end")
        assert await page.locator("#cycle-body").evaluate("body => (body.scrollTop = 1e6, body.scrollTop)") > 1000
        await expect(button(page, "Close")).to_be_in_viewport(ratio=1)


CONTRAST = """(badges) => badges.map((badge) => {
    const pen = document.createElement("canvas").getContext("2d");
    const paint = (color) => {
        pen.fillStyle = color;
        pen.fillRect(0, 0, 1, 1);
        const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const ground = (node) => {
        if (node.parentElement) ground(node.parentElement);
        return paint(getComputedStyle(node).backgroundColor);
    };
    const [back, front] = [ground(badge), paint(getComputedStyle(badge).color)];
    return Math.max(back / front, front / back);
})"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_every_badge_can_be_read(dashboard, fleet, scheme):
    fleet.runners[0].halt, fleet.runners[0].feed_fault = "paused", "no bar"
    fleet.state.faults = ["no bar"]
    async with dashboard(color_scheme=scheme, **PHONE) as page:
        await expect(page.locator(".runner[aria-pressed=true] .badge")).to_have_count(3)
        assert min(await page.locator(".badge, #faults").evaluate_all(CONTRAST)) >= 4.5


async def test_held_orders_are_not_shown_as_resting(dashboard, fleet):
    fleet.runners[0].orders += [
        OrderStatus("o2", "entry", "limit", "buy", 2.0, 0.0, 96.0, "held", "its stop cannot rest first"),
        OrderStatus("x3", "limit_exit", "limit", "sell", 0.5, 0.0, 101.0, "open"),
    ]
    async with dashboard(**PHONE) as page:
        await expect(page.locator(".runner").first).to_contain_text("1 waiting · 1 held")
        await expect(page.locator("#book")).to_contain_text("held in the bot: its stop cannot rest first")
        await expect(page.locator("#book")).to_contain_text("limit exit: sell 0.5")


@pytest.mark.parametrize(("trouble", "reason"), [("outage", "cannot be reached"), ("revoke_key", "key")])
async def test_a_real_bot_that_cannot_read_the_exchange_serves_the_reason_and_its_old_alerts(tmp_path, trouble, reason):
    sim = Simulator(symbols={"SOLUSDT": 150}, head_start=3600)
    settings = {"dashboard": {"port": 0}, "secrets": {"LIVEBOT_DASHBOARD_TOKEN": TOKEN}}
    async with bot_on(sim, tmp_path, **settings) as bot, async_playwright() as playwright:
        await bot.start()
        await bot.do("no_such_method")
        await bot.until(lambda: bot.alerts("strategy_failed"))
        await bot.stop()
        sim.manual_order("buy", 2)
        getattr(sim.faults, trouble)()
        bot.spawn()
        await bot.until(lambda: bot.child.logged("dashboard_listening"))

        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(**PHONE)
        await page.goto(f"{bot.child.logged('dashboard_listening')[0]['url']}/#token={TOKEN}")
        await expect(page.locator("#faults")).to_contain_text(reason)
        for tile in ("Stops", "Equity", "Today"):
            await expect(page.locator(".tile", has_text=tile)).to_contain_text("Unknown")
        await expect(page.locator("#runners")).not_to_contain_text("flat")
        await page.locator("[data-log=Alerts]").tap()
        await expect(page.locator("#log")).to_contain_text("strategy_failed")
        await browser.close()
