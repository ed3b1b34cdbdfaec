"""Orders that reach a runner late, or after the market has moved."""

import time

import msgspec

from livebot.llm.orders import Enter, Exit
from tests.support.exchange import until
from tests.support.llm import SOL


async def test_a_runner_drops_what_is_out_of_date(start, sim):
    async with start(every_bars=1000) as bot:
        events = []
        bot.trader.event_observers.append(lambda runner, event: events.append(event))

        async def outcome(order):
            events.clear()
            await bot.trader.send(msgspec.to_builtins(order), SOL)
            await until(lambda: events)
            return events[0].data.get("reason", events[0].type)

        def enter(**changes):
            order = Enter("long", 200, 98, 108, 100.5, "llm 1 3x", sim.clock.now(), time.time() + 600)
            return msgspec.structs.replace(order, **changes)

        assert "grew stale" in await outcome(enter(expires=time.time() - 1))
        assert "grew stale" in await outcome(enter(judged_at=sim.clock.now() - 2 * sim.period))
        assert "has moved to 100" in await outcome(enter(worst_price=99.99))
        assert "has moved to 100" in await outcome(enter(stop_loss=100))
        assert "its own orders only" in await outcome({"do": "enter", "size_usd": 9})
        assert sim.fills() == []

        assert await outcome(enter(worst_price=100)) == "market_entry_filled"
        await bot.trader.send(msgspec.to_builtins(Exit(["p0"])), SOL)
        assert "a position is open" in await outcome(enter())
        assert sim.position(SOL) == 2
