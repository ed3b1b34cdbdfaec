"""The retry policy, in virtual time."""

import asyncio

import pytest

from ports.retry import retry
from tests.support.virtual_time import in_virtual_time


def failing(*errors):
    """An action that raises these and then returns, and the times of its calls."""
    now, left, times = asyncio.get_running_loop().time, list(errors), []
    began = now()

    async def action():
        times.append(round(now() - began, 2))
        if left:
            raise left.pop(0)
        return "done"

    return action, times


@in_virtual_time
async def test_the_pause_doubles_up_to_the_longest_and_each_failure_is_reported():
    action, times = failing(*[OSError()] * 4)
    pauses = []

    async def report(error, pause):
        pauses.append(pause)

    assert await retry(lambda: action(), on=OSError, first=1, longest=5, on_failure=report) == "done"
    assert (times, pauses) == ([0, 1, 3, 7, 12], [1, 2, 4, 5])


@pytest.mark.parametrize("limit", [{"attempts": 3}, {"seconds": 6}, {"when": lambda error: error.args[0] < 3}])
@in_virtual_time
async def test_the_last_error_is_raised_at_a_limit(limit):
    action, times = failing(*map(OSError, range(1, 9)))
    with pytest.raises(OSError, match="3"):
        await retry(action, on=OSError, first=1, **limit)
    assert times == [0, 1, 3]


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
@in_virtual_time
async def test_other_errors_and_cancellation_are_not_retried(error):
    action, times = failing(error())
    with pytest.raises(error):
        await retry(action, on=OSError, first=1)
    assert times == [0]


@in_virtual_time
async def test_a_wait_that_the_server_asks_for_replaces_the_back_off():
    action, times = failing(OSError(30), OSError(0))
    await retry(action, on=OSError, first=1, pause=lambda error, backoff: max(backoff, error.args[0]))
    assert times == [0, 30, 32]
