"""Starts following the pools that a strategy declares."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from functools import partial

from livebot.config.pools import open_pool, pool_error
from livebot.daemon.health import Health
from livebot.daemon.notify import notify
from livebot.daemon.supervisor import Supervisor
from livebot.errors import UserError
from livebot.live.pool_feed import PoolFollower
from ports.pools import PoolRefused, PoolSource, PoolUnreadable
from ports.records import AlertSink
from ports.waiting import move_on_after

_FIRST_WINDOW_SECONDS = 20.0


async def follow_pools(
    stack: AsyncExitStack,
    sources: Mapping[str, PoolSource],
    timeframe: str,
    now: Callable[[], int],
    alerts: AlertSink,
    health: Health,
    *,
    busy: bool,
) -> list[PoolFollower]:
    """A `busy` bot has something open, so it neither waits for a node nor refuses to start."""
    followers: dict[str, PoolFollower] = {}
    unopened: list[str] = []
    started = busy

    def alert(error: Exception) -> None:
        notify(alerts, "pool_unreadable", f"{error} Entries are refused while it is stale. Stops and exits work.")

    def on_failure(name: str, failure: PoolUnreadable) -> None:
        if started or not isinstance(failure, PoolRefused):
            alert(pool_error(name, sources[name], failure))

    for name, source in sources.items():
        try:
            reader = await stack.enter_async_context(open_pool(name, source))
            followers[name] = PoolFollower(source, reader, timeframe, now)
        except UserError as error:
            if not busy:
                raise
            unopened.append(str(error))
            alert(error)
    services = await stack.enter_async_context(aclosing(Supervisor(alerts)))
    for name, follower in followers.items():
        services.start(f"reader of pool {name!r}", partial(follower.run, partial(on_failure, name)))

    def faults() -> list[str]:
        failures = [
            str(pool_error(name, each.source, each.failure)) for name, each in followers.items() if each.failure
        ]
        return [*unopened, *failures, *services.faults()]

    health.include(faults)
    if followers and not busy:
        health.waiting_for = "The bot is reading its pools."
        async with move_on_after(_FIRST_WINDOW_SECONDS):
            for follower in followers.values():
                await follower.tried.wait()
        for name, follower in followers.items():
            if isinstance(follower.failure, PoolRefused):
                raise pool_error(name, follower.source, follower.failure)
    started = True
    return list(followers.values())
