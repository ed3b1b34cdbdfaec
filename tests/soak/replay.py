"""Have the real process trade a file of candles under random faults, and hold its journal against the venue.

The strategy gets every bar and acts on one in thirty. The market waits for the bot at those bars and after each fill,
and plays the rest at once, while resting orders fill. Faults and the bot's time-outs run in real seconds.
"""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import islice
from math import isclose
from multiprocessing import get_context
from pathlib import Path

from msgspec.structs import replace

from livebot.cli.recorded_prices import recorded
from livebot.errors import OperationFailed, UserError
from livebot.simulator import Chaos
from livebot.simulator.engine.tape import PERIODS
from ports.exchange import SUPPORTED
from tests.faults.run import silence_logs
from tests.faults.safety import Violation
from tests.faults.strategy import HABITS
from tests.soak import accounts
from tests.soak.audit import SECONDS_TO_CONVERGE, calm_down
from tests.soak.stage import CAP_USD, restless_bot

FAULTS = 0.002
_HISTORY = 10  # bars, which the strategy warms up on
_ACTS_EVERY = 30  # bars
_FORMING_EVERY = 5  # bars, for a frame of the forming one
_STRETCH = 1_440  # bars, each run of which must hold an entry
_PATIENCE_SECONDS = 1.0  # then the next bar comes anyway, as the bot may need it to notice one that it missed
_DEAD_SECONDS = 5  # then a dead market stream is hung up. The bot would wait a real minute for its bar
_STALLED_SECONDS = 180
_HABITS = dict.fromkeys(HABITS, 0) | {"market": 0.4, "ladder": 0.1, "breakout": 0.1, "replace": 0.3, "post_only": 0.3}
_HABITS |= {"reprice": 0.05, "close": 0.5, "close_all": 0.4, "trim": 0.02, "trail": 0.04, "target": 0.2}
_HABITS |= {"reverse": 0.03, "attach": 0.5, "one_level": 1}
# Frames far outnumber requests, and an order whose fate is open costs up to 20 real seconds.
_SHARES = {"dropped_event": 0.25, "late_event": 0.25, "lost_reply": 0.5, "unknown_outcome": 0.5}
_SHARES |= {"late_reply": 2, "late_request": 2, "rejection": 2}
# No fault of the venue's is a true cause for these. The cap on positions keeps the day's loss far from its limit.
_FALSE_ALARMS = {"daily_loss_limit", "runner_failed", "strategy_failed", "bot_failed", "external_fill"}


def _chaos(rate, wrong):
    chaos = Chaos.uniform(rate, wrong=wrong)
    return replace(chaos, max_seconds=1, **{name: rate * share for name, share in _SHARES.items()})


class Replay:
    def __init__(self, candles, venue, *, bars=None, seed=0, faults=FAULTS, wrong=True):
        # Market time runs far faster than the venue's rate limits allow for.
        options = {"venue": venue, "seed": seed, "balance": 100_000, "funding_rate": "0.0001", "rate_limits": False}
        self.sim, played = recorded(candles, [], None, _HISTORY, **options)
        self._bars = list(islice(*played.values(), bars))
        self._seed = seed
        self._chaos = _chaos(faults, wrong)
        self._closes = 0.0
        self._began = time.monotonic()
        self._bot = None

    async def run(self, folder):
        """The journal's accounts. Raises if they differ from the venue's, or if the bot did not trade throughout."""
        sim = self.sim
        params = {"seed": self._seed, "habits": json.dumps(_HABITS), "acts_every": _ACTS_EVERY * sim.period}
        risk = {"max_position_usd": CAP_USD, "max_daily_loss_pct": 3}
        async with restless_bot(sim, folder, params, directions=["net"], risk=risk, timeframe=self._timeframe) as bot:
            self._bot = bot
            await bot.start()
            await bot.runner(lambda runner: runner["feed_age"] is not None)  # or the first bar may count as warm-up
            sim.faults.randomise(self._chaos)
            for first in range(0, len(self._bars), _STRETCH):
                await self._play_stretch(first)
            sim.faults.lift()
            await self._wind_up()
            await bot.stop()
        if alarms := [alert for alert in bot.alerts() if alert["kind"] in _FALSE_ALARMS]:
            raise Violation(f"fault: {alarms[0]}")
        journal = accounts.of_journal(bot)
        if found := accounts.differences(journal, accounts.of_venue(sim)):
            raise Violation("\n  ".join(found))
        return journal

    @property
    def alerts(self):
        return Counter(alert["kind"] for alert in self._bot.alerts())

    @property
    def _timeframe(self):
        return next(name for name, period in PERIODS.items() if period == self.sim.period)

    async def _play_stretch(self, first):
        sim, fills = self.sim, self.sim.engine.history.fills
        last = min(first + _STRETCH, len(self._bars))
        waiting_since = None
        for number in range(first, last):
            opened, filled = sim.market().tape.start, len(fills)
            if not number % _FORMING_EVERY:
                sim.trade_at(self._bars[number].open, gap=True)
            sim.play_bar(self._bars[number])
            self._closes += float(sim.price())
            if waiting_since or len(fills) > filled or not opened % (_ACTS_EVERY * sim.period):
                waiting_since = None if await self._catches_up(opened) else waiting_since or time.monotonic()
                waited = time.monotonic() - waiting_since if waiting_since else 0
                if waited > _DEAD_SECONDS:
                    self._hang_up_dead_market_streams()
                if waited > _STALLED_SECONDS:
                    raise Violation(f"stalled: at bar {number}, {await self._bot.ask('status')}")
        since = sim.market().tape.start - _STRETCH * sim.period
        if not any(fill.order.role == "entry" for fill in sim.engine.history.read_fills(None, 0, since)):
            raise Violation(f"idle: no entry in the {_STRETCH} bars up to {last}, {await self._bot.ask('status')}")
        seconds = time.monotonic() - self._began
        print(f"{sim.venue}: {last} of {len(self._bars)} bars, {len(fills)} fills, {seconds:.0f} s", flush=True)

    def _hang_up_dead_market_streams(self):
        for connection in self.sim.hub.of_kind("market"):
            if connection.dead:
                self.sim.hub.close(connection)

    async def _catches_up(self, opened):
        """Whether the strategy has soon had this bar, and the bot agrees with the venue and has nothing to send."""
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.004
        while time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 0.1)
            (runner,) = (await self._bot.ask("status"))["runners"]
            settled = all(order["state"] in ("open", "held") for order in runner["orders"]) and not runner["blocked"]
            if settled and runner["last_bar_time"] == opened and isclose(runner["quantity"], self.sim.position()):
                return True
        return False

    async def _wind_up(self):
        bot, sim = self._bot, self.sim
        last = sim.market().tape.start - sim.period
        runner = await bot.runner(lambda runner: runner["last_bar_time"] == last, seconds=_STALLED_SECONDS)
        heard, closes = runner["figures"]["bars"], runner["figures"]["closes"]
        if heard != len(self._bars) or abs(closes - self._closes) > sim.market().instrument.tick / 2:
            played = f"{len(self._bars)} with {self._closes:.2f}"
            raise Violation(f"heard: the strategy had {heard} bars whose closes sum to {closes:.2f}, not {played}")
        await bot.ask("send", payload="leave")
        await bot.until(lambda: not sim.positions() and not sim.open_orders(), SECONDS_TO_CONVERGE)
        await calm_down(bot)
        deadline = time.monotonic() + SECONDS_TO_CONVERGE  # funding is read once a minute
        while accounts.of_venue(sim).payments - accounts.of_journal(bot).payments and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(1)


def _play_and_report(options, venue):
    replay = Replay(
        options.candles, venue, bars=options.bars, seed=options.seed, faults=options.faults, wrong=options.wrong_data
    )
    folder, began = Path(tempfile.mkdtemp(prefix=f"livebot-replay-{venue}-")), time.monotonic()
    try:
        journal = asyncio.run(replay.run(folder))
    except (Violation, OperationFailed, AssertionError) as failure:
        print(f"{venue} FAILED: {failure}\n  logs and state: {folder}")
        return False
    else:
        print(f"{venue} agrees with the journal: {journal}\n  alerts: {dict(replay.alerts)}")
        shutil.rmtree(folder)
        return True
    finally:
        drawn = replay.sim.faults.drawn
        print(f"  {drawn.total()} faults: {dict(drawn.most_common())}\n  {time.monotonic() - began:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.replay", description=__doc__)
    parser.add_argument("candles", type=Path, help="a file of one symbol's bars")
    parser.add_argument("--venue", choices=SUPPORTED, help="the default is all, side by side")
    parser.add_argument("--bars", type=int, help="play only the first so many")
    parser.add_argument("--faults", type=float, default=FAULTS, help="the chance of each, per request or event")
    parser.add_argument("--wrong-data", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.bars is not None and options.bars < 1:
        parser.error("give at least 1 bar")
    venues = [options.venue] if options.venue else SUPPORTED
    with get_context("spawn").Pool(len(venues), silence_logs) as pool:  # polars does not survive a fork
        try:
            return not all(pool.map(partial(_play_and_report, options), venues))
        except UserError as error:
            parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
