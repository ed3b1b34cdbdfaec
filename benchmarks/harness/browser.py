"""Times what a reader does with a report, in Chromium."""

import shutil
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import CDPSession, Page, async_playwright

from harness.figures import number, spread

_GESTURES = 30
_AFTER_THE_NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


class Reader:
    """Each method returns the wait until the next frame is drawn, and the CPU time of all Chromium's processes."""

    def __init__(self, page: Page, browser: CDPSession) -> None:
        self._page, self._browser = page, browser

    async def open(self, report: Path, rounds: int) -> list[str]:
        async def load(_: int) -> None:
            await self._page.goto(report.as_uri())
            await self._page.wait_for_function("() => document.body.ariaBusy === 'false'")

        return await self._time(load, rounds)

    async def point(self) -> list[str]:
        """Across the candles, fully zoomed out."""
        await self._page.locator("#candles").click()
        await self._page.keyboard.press("Home")
        box = await self._page.locator("#candles").bounding_box()
        step, middle = box["width"] * 0.9 / _GESTURES, box["y"] + box["height"] / 2
        return await self._time(lambda move: self._page.mouse.move(box["x"] + step * (move + 1), middle), _GESTURES)

    async def zoom(self) -> list[str]:
        """Between all the bars and half of them, which redraws both charts."""
        await self._page.locator("#candles").focus()
        return await self._time(lambda press: self._page.keyboard.press("+-"[press % 2]), _GESTURES)

    async def _time(self, act: Callable[[int], Awaitable[None]], times: int) -> list[str]:
        await self._page.evaluate(_AFTER_THE_NEXT_FRAME)
        walls, cpu = [], await self._cpu_seconds()
        for count in range(times):
            began = time.perf_counter()
            await act(count)
            await self._page.evaluate(_AFTER_THE_NEXT_FRAME)
            walls.append((time.perf_counter() - began) * 1000)
        return [spread(walls), number((await self._cpu_seconds() - cpu) * 1000 / times)]

    async def _cpu_seconds(self) -> float:
        return sum(each["cpuTime"] for each in (await self._browser.send("SystemInfo.getProcessInfo"))["processInfo"])


@asynccontextmanager
async def reader() -> AsyncIterator[Reader]:
    chromium = shutil.which("chromium") or sys.exit("The reports group needs `chromium` on the PATH.")
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium) as browser:
        page = await browser.new_page(viewport={"width": 1400, "height": 900})
        yield Reader(page, await browser.new_browser_cdp_session())
