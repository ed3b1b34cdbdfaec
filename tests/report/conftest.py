import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.report import BTC, ETH, report, symbol_data


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    pages, troubles = [], []

    def visit(path, **device):
        page = browser.new_page(**{"viewport": {"width": 1400, "height": 900}, "offline": True} | device)
        pages.append(page)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text) if message.type == "error" else None)
        page.on("request", lambda request: None if request.url.startswith("file:") else troubles.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
        return page

    yield visit
    for page in pages:
        page.close()
    assert troubles == []


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def data():
    return {BTC: symbol_data(4000), ETH: symbol_data(4000, 1, price=0.00003, decimals=9)}


@pytest.fixture
def result(path, data):
    return report(path, data)
