"""Plays seeds and says what failed."""

import asyncio
import logging
import traceback

import structlog

from tests.faults.safety import Violation
from tests.faults.scenario import Scenario
from tests.support.virtual_time import VirtualLoop


def silence_logs():
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))


def play(seed, venue, prepare=None):
    """None if every check holds, or else what failed. `prepare` is given the scenario before it starts."""

    async def main():
        scenario = Scenario(seed, venue)
        asyncio.get_running_loop().set_exception_handler(lambda _, about: scenario.safety.fail(f"crash: {about}"))
        if prepare:
            prepare(scenario)
        await scenario.play()

    try:
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(main())
    except Violation as violation:
        return str(violation)
    except Exception as error:
        return "crash: " + "".join(traceback.format_exception(error))
    return None


def replay_command(seed, venue):
    return f"python -m tests.faults --venue {venue} --replay {seed}"
