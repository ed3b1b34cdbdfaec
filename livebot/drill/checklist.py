"""The order of the steps and the probes, and the lines that tell how each went."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from livebot.drill.orders import StepFailed
from livebot.drill.probes import Probes, Unanswered
from livebot.drill.steps import Steps
from livebot.drill.stop_probes import StopProbes
from ports.execution import ReadFailed

Say = Callable[[str], None]


class Step(NamedTuple):
    name: str
    take: Callable[[], Awaitable[str]]


class Probe(NamedTuple):
    text: str
    ask: Callable[[], Awaitable[str]]


def checklist(steps: Steps, probes: Probes, stops: StopProbes) -> list[Step | Probe]:
    return [
        Step("connect", steps.connect),
        Step("settings", steps.settings),
        Step("place", steps.place),
        Step("reprice", steps.reprice),
        Step("cancel", steps.cancel),
        Probe("How does a post-only order end that would trade at once?", probes.crossing_post_only),
        Probe("What becomes of a stop with no position?", stops.while_flat),
        Step("market entry", steps.market_entry),
        Step("stop", steps.place_stop),
        Step("fills", steps.fills),
        Probe("In what order does the stream tell of a market order?", probes.event_order),
        Step("move the stop", steps.move_stop),
        Probe("What becomes of a second stop for the whole position?", probes.second_stop),
        Probe("What becomes of a conditional exit worth less than the minimum order?", probes.small_conditional),
        Probe("What becomes of a limit exit worth less than the minimum order?", probes.small_limit_exit),
        Probe("What becomes of a limit exit for twice the position?", probes.oversized_exit),
        Probe("What becomes of a conditional exit above the cap for market orders?", probes.exit_above_cap),
        Probe("What becomes of a full-size limit exit when a nearer one takes a part?", probes.outranked_exit),
        Step("take-profit", steps.place_take_profit),
        Step("restart", steps.restart),
        Step("close", steps.close),
        Probe("Does a stop outlive its position?", stops.after_close),
        Step("cancel exits", steps.cancel_exits),
        Probe("May a market order close a position that a limit exit covers?", probes.close_beside_limit),
        Probe("What becomes of a stop for twice the position?", stops.oversized),
        Probe("What becomes of a stop when half of its position is closed?", stops.after_partial_close),
        Probe("Which limit exit gives way when they add up to more than the position?", stops.excess_limit_exit),
        Probe("What becomes of a stop for half of a position that a limit exit holds?", stops.beside_limit_exit),
        Probe("What does a stop do that fires with too large a size?", stops.fired_oversized),
        Probe("What does a stop do that fires while the account is flat?", stops.fired_flat),
        Probe("Does the fill of a fired stop or take-profit carry its client id?", probes.fired_exit),
        Probe("Does the market stream carry the symbol's trades?", probes.market_stream),
    ]


def line(verdict: str, name: str, detail: str = "") -> str:
    return f"{verdict}  {name:<14} {detail}".rstrip()


class ChecklistRun:
    """Goes through the checklist up to the first failure."""

    def __init__(self, steps: Steps, probes: Probes, stops: StopProbes, say: Say) -> None:
        self._steps, self._say = steps, say
        self._left = checklist(steps, probes, stops)
        self.answers: dict[str, str] = {}
        self.passed = False

    async def run(self) -> None:
        try:
            while self._left:
                if self._steps.record.orders:
                    self._steps.check_alone()
                await self._take(self._left[0])
                del self._left[0]
            self.passed = True
        except (StepFailed, ReadFailed) as error:
            self._fail(str(error))
        except asyncio.CancelledError:
            self._fail("interrupted")
            raise
        finally:
            await self._steps.aclose()

    async def _take(self, item: Step | Probe) -> None:
        if isinstance(item, Step):
            self._say(line("pass", item.name, await item.take()))
        else:
            try:
                self.answers[item.text] = await item.ask()
            except Unanswered as why:
                self.answers[item.text] = f"Not seen: {why}."
        for remarks in self._steps.orders.settled_unknowns, self._steps.streams.notices:
            while remarks:
                self._say(line("note", "", remarks.pop(0)))

    def _fail(self, why: str) -> None:
        item, *skipped = self._left
        self._say(
            line("FAIL", item.name, why) if isinstance(item, Step) else line("FAIL", "probe", f"{item.text} {why}")
        )
        for step in skipped:
            if isinstance(step, Step):
                self._say(line("skip", step.name))
