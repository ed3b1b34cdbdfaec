"""Entries that are out of date by the time that they could be sent, and commands from outside."""

import time

from livebot.llm.orders import Enter
from tests.support.exchange import until
from tests.support.llm import SOL


def test_an_entry_is_outdated_by_time_and_by_price():
    def enter(stop=98, worst=100.5, lasts=600):
        return Enter("long", 200, stop, 108, worst, "llm 1 3x", time.time() + lasts)

    assert "grew stale" in enter(lasts=-1).outdated(100)
    assert "has moved to 100" in enter(worst=99.99).outdated(100)
    assert "has moved to 100" in enter(stop=100).outdated(100)
    assert enter(worst=100).outdated(100) is None


async def test_no_order_can_be_sent_from_outside(start, sim):
    async with start(every_bars=1000) as bot:
        events = []
        bot.trader.event_observers.append(lambda runner, event: events.append(event))
        await bot.trader.send({"do": "enter", "side": "long", "size_usd": 200}, SOL)
        await until(lambda: events)
        assert "its own orders only" in events[0].data["reason"] and sim.fills() == []
