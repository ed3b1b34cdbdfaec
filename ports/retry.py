"""The retry policy: after each failure, wait twice as long as before, up to a limit.

Use it only for what is harmless to repeat. Never retry a placement: its first attempt may have reached the exchange.
"""

import asyncio
from collections.abc import Awaitable, Callable
from math import inf
from typing import TypeVar, cast

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


async def retry(
    action: Callable[[], Awaitable[T]],
    *,
    on: type[E],
    first: float,
    longest: float = inf,
    attempts: float = inf,
    seconds: float = inf,
    when: Callable[[E], bool] = lambda error: True,
    pause: Callable[[E, float], float] = lambda error, backoff: backoff,
    on_failure: Callable[[E, float], Awaitable[None] | None] = lambda error, pause: None,
) -> T:
    """Call `action` until it returns, retrying errors of type `on` that `when` accepts.

    The back-off goes from `first` to `longest` seconds. `pause` may replace it, as with a wait that the server asks
    for. `on_failure` is called before each pause. The last error is raised once `attempts` are used up, or if the
    next attempt could not begin within `seconds`.
    """
    now = asyncio.get_running_loop().time  # tenacity's own deadlines do not follow virtual time
    deadline = now() + seconds
    backoff = wait_exponential(first, max=longest)

    async def attempt() -> T:  # tenacity awaits only what is declared `async def`
        return await action()

    async def report(state: RetryCallState) -> None:
        if reporting := on_failure(last_error(state), state.upcoming_sleep):
            await reporting

    def last_error(state: RetryCallState) -> E:
        return cast(E, state.outcome and state.outcome.exception())

    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, on) and when(error)),
        wait=lambda state: pause(last_error(state), backoff(state)),
        stop=lambda state: state.attempt_number >= attempts or now() + state.upcoming_sleep >= deadline,
        before_sleep=report,
        reraise=True,
    )
    return await retrying(attempt)
