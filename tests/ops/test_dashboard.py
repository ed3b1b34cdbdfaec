"""The dashboard in a real browser."""

import contextlib
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from livebot.web.dashboard.server import WebServer
from ports.decisions import CycleRecord, DecisionRecord
from ports.records import Alert, Event
from tests.support.exchange import running
from tests.support.fleet import BTC, ETH, NOW, Fleet, a_runner, a_trade, backend_of, write_config

pytestmark = pytest.mark.slow

TOKEN = "planted-dashboard-token"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=30_000)


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def dashboard(tmp_path, fleet, journal, alerts):
    """Opens the page, and fails if it has an error of its own or asks for anything from elsewhere."""

    @contextlib.asynccontextmanager
    async def dashboard(fragment=f"#token={TOKEN}", **device):
        llm = {"llm": {"provider": "openai", "model": "some-model"}}
        config = write_config(tmp_path, dashboard={"port": 0}, strategy=llm)
        web = WebServer(
            config,
            TOKEN,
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
        await expect(page.locator(".runner").first).to_contain_text("ETH/USDT")
        await expect(page.locator("#faults")).to_have_text("ETH has no stop")
        await page.get_by_label("Filter runners").fill("c997usdt")
        await expect(page.locator(".runner")).to_have_count(1)

        page.stop_bot()
        await expect(page.get_by_text("The bot does not answer. These figures are from")).to_be_visible()


async def test_the_buttons_work_on_a_phone_and_flatten_asks_first(dashboard, fleet):
    async with dashboard(**PHONE) as page:
        await page.locator(".runner", has_text="ETH").tap()
        await expect(page.locator("#runner-name")).to_contain_text("ETH/USDT long")
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        await button(page, "Pause").tap()
        await expect(page.locator("#book")).to_contain_text("Entries are halted")

        await button(page, "Flatten").tap()
        await button(page, "Keep").tap()
        await button(page, "Flatten all").tap()
        await expect(page.get_by_text("Flatten every symbol of dip?")).to_be_visible()
        assert fleet.commands == [("pause", ETH)]
        await button(page, "Flatten now").tap()
        await expect(page.locator("#toast")).to_contain_text("is flat, and the exchange agrees")

        await button(page, "Flatten all").tap()
        await page.keyboard.press("Escape")
        await button(page, "Resume all").tap()
        await expect(page.locator("#toast")).to_contain_text("may enter again")
    assert fleet.commands == [("pause", ETH), ("flatten", None), ("resume", None)]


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
