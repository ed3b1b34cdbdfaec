"""One seed of the kill soak: an account, a strategy and a run of kills, then calm."""

import asyncio
import contextlib
import json
import signal
from collections import Counter
from random import Random

from livebot.simulator import VENUES, Mishap, Quirks, Simulator
from tests.faults.safety import Safety, Violation
from tests.faults.strategy import draw_habits
from tests.soak.audit import calm_down, saved_state
from tests.soak.stage import CAP_USD, move_prices, restless_bot, symbols
from tests.soak.tap import TappedChild
from tests.support.exchange import running

_REQUESTS = ("place_entry", "place_entry", "place_stop", "place_stop", "place_close", "cancel")
_STEP_SECONDS = 0.1
_STEPS_IN_A_BAR = 3
_AIM_SECONDS = 3.0


class Ordeal:
    """The seed fixes the venue, the strategy and the kinds of moment. The machine's timing does the rest."""

    def __init__(self, seed, venue, folder, without=None):
        self.tally = Counter()
        self._seed, self._folder, self._without = seed, folder, without
        self._random = random = Random(seed)
        dialect = VENUES[venue]
        self._directions = random.choice((["long", "short"], ["long", "short"], ["net"])) if dialect.hedges else ["net"]
        self._sim = sim = Simulator(
            venue,
            symbols(6 // len(self._directions), dialect.currency),
            history=10,
            hedge=len(self._directions) == 2 or (random.random() < 0.3 and dialect.hedges),
            balance=1_000_000,
            # Where a venue forces a gap between two stops, the check on stops would excuse it.
            quirks=Quirks.draw(random, stops_may_exceed_position=True),
            seed=seed,
            round_trip=random.choice((0, 0.004, 0.03)),
            rate_limits=False,  # market time runs far faster than the limits allow for
        )
        sim.observe(self._before_checks)
        self._emergency_stop_pct = random.choice((None, 1.5))
        self._safety = Safety(sim, CAP_USD, lambda: False, emergency_stop=self._emergency_stop_pct is not None)
        self._bot = None
        self._trading = False

    async def play(self, kills):
        # A failed call is the fault simulation's business, and three of them would pause the load.
        habits = draw_habits(self._random) | {"raise_on_bar": 0, "raise_on_fill": 0}
        habits["market"] = max(habits["market"], 0.2)
        params = {"seed": self._seed, "habits": json.dumps(habits)}
        risk = {"max_position_usd": CAP_USD, "emergency_stop_pct": self._emergency_stop_pct}
        async with restless_bot(self._sim, self._folder, params, directions=self._directions, risk=risk) as bot:
            self._bot = bot
            async with running(self._play_market()):
                for _ in range(kills):
                    await self._live_and_die()
                    await self._move_while_dead()
                    self._check()
                self._spawn()
                await bot.child.ready()
            await calm_down(bot)
            await bot.stop()
            self._check()
        self.tally.update(orders=len(self._sim.orders()), fills=len(self._sim.fills()))

    def _spawn(self):
        self._bot.children.append(TappedChild(self._bot, self._without))

    async def _play_market(self):
        random = Random(self._seed)
        while True:
            for _ in range(_STEPS_IN_A_BAR):
                # Slower while the bot is down, so that some of its orders and positions live to see it return.
                await asyncio.sleep(_STEP_SECONDS * (1 if self._trading else 5))
                move_prices(self._sim, random, 0.004)
            self._sim.close_bar()

    async def _move_while_dead(self):
        """After some kills the price runs far enough to fill rungs and fire stops, before any new process starts."""
        for _ in range(self._random.choice((0, 1, 4))):
            move_prices(self._sim, self._random, 0.01)
            await asyncio.sleep(_STEP_SECONDS)

    # Checks

    def _before_checks(self, event):
        self._bot.child.pass_notes(self._safety)
        order = event.order
        if event.fill and self._bot.child.process.returncode is not None:
            self.tally[f"{'entry' if order.role == 'entry' else 'exit'} fills while dead"] += 1
        if event.kind == "accepted" and order.role == "entry" and not self._is_on_disk(order):
            self._safety.fail(f"disk: the entry {order.client_id} was sent before it was saved")

    def _is_on_disk(self, order):
        reads = (saved_state(self._bot).runners for _ in range(3))
        return any(order.client_id in ledger.orders for ledgers in reads for ledger in ledgers)

    def _check(self):
        child = self._bot.child
        child.pass_notes(self._safety)
        for alert in child.logged("alert"):
            if alert["kind"] in ("runner_failed", "strategy_failed", "snapshot_damaged", "external_fill", "bot_failed"):
                self._safety.fail(f"fault: {alert}")
        if self._safety.violations:
            raise Violation(self._safety.violations[0])

    # Kills

    async def _live_and_die(self):
        self._spawn()
        child, random = self._bot.child, self._random
        aims = {self._during_request: 45, self._during_snapshot: 20, self._after_changes: 10, _at_once: 10}
        moment = None
        if random.random() < 0.15:
            await self._during_start_up()
        else:
            await child.ready()
            self._trading = True
            await asyncio.sleep(random.uniform(0.1, 1.2))
            (aim,) = random.choices(list(aims), list(aims.values()))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_AIM_SECONDS):
                    moment = await aim()
        child.kill()
        self._trading = False
        self._sim.faults.lift()
        if child.process.returncode != -signal.SIGKILL:
            raise Violation(f"fault: the bot ended by itself:\n{child.output[-2000:]}")
        self.tally.update(["kills", moment or ("at other moments" if child.logged("ready") else "during start-up")])

    async def _during_start_up(self):
        """Before it has read its state, or at one of its first requests."""
        if self._random.random() < 0.2:
            await asyncio.sleep(self._random.uniform(0, 1))
            return
        child = self._bot.child
        fault = self._sim.faults.after("any", child.kill, skip=self._random.randint(0, 30))
        await child.until(lambda: fault.hits or child.logged("ready"), "its first requests")

    async def _during_request(self):
        child, random = self._bot.child, self._random
        carried_out = Mishap(before=child.kill, reply="lost")
        lost = Mishap(before=child.kill, reply="lost", executed=False)
        lands_after_death = Mishap(delay=random.uniform(0.2, 4), reply="lost")
        (mishap,) = random.choices((carried_out, lost, lands_after_death), (6, 1, 3))
        chosen = self._sim.faults.script(random.choice(_REQUESTS), mishap)
        fallback = self._sim.faults.script("place", mishap, skip=random.randint(3, 10))
        await child.until(lambda: chosen.hits or fallback.hits, "a request")
        return "with a request in flight"

    async def _during_snapshot(self):
        draft = self._bot.state_dir / "snapshot.json.new"
        await _the_moment_that(draft.exists)
        self._bot.kill()
        return "while the snapshot was being written" if draft.exists() else None

    async def _after_changes(self):
        """An entry or a close may be on disk by now, and not yet sent."""
        files = list(self._bot.state_dir.glob("changes-*.json"))
        written = [file.stat().st_mtime_ns for file in files]
        await _the_moment_that(lambda: [file.stat().st_mtime_ns for file in files] != written)
        return "as changes were saved"


async def _the_moment_that(holds):
    while not holds():  # noqa: ASYNC110 - a write is over in a millisecond or so
        await asyncio.sleep(0.0005)


async def _at_once():
    pass
