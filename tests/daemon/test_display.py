import msgspec

from livebot.daemon.control.display import describe
from tests.support.fleet import BTC, Fleet, a_runner


def test_status_names_the_levels_that_only_the_bot_watches():
    status = msgspec.to_builtins(Fleet(a_runner(BTC, 0.5)).status())
    status |= {"name": "dip", "mode": "live", "venue": "bybit", "pid": 1}
    assert "only while the bot runs" not in describe(status)
    status["runners"][0]["positions"][0] |= {"take_profit": 123.5, "watched": ["take_profit"]}
    assert "the take-profit at 123.5 rests on no order" in describe(status)
