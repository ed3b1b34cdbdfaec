import msgspec

from livebot.daemon.control.display import describe
from livebot.live.status import OrderStatus
from tests.support.fleet import BTC, Fleet, a_runner


def test_status_names_the_levels_that_only_the_bot_watches():
    status = msgspec.to_builtins(Fleet(a_runner(BTC, 0.5)).status())
    status |= {"name": "dip", "mode": "live", "venue": "bybit", "pid": 1}
    assert "only while the bot runs" not in describe(status)
    status["runners"][0]["positions"][0] |= {"take_profit": 123.5, "watched": ["take_profit"]}
    assert "the take-profit at 123.5 rests on no order" in describe(status)


def shown(*runners, **changes):
    status = msgspec.to_builtins(Fleet(*runners).status())
    return describe(status | {"name": "dip", "mode": "live", "venue": "bybit", "pid": 1} | changes)


def test_status_gives_ids_targets_margin_liquidation_and_what_is_not_yet_a_real_order():
    runner = a_runner(BTC, 0.5, liquidation_price=41.5)
    runner.positions[0].take_profit = 110.0
    runner.orders += [
        OrderStatus("x1", "limit_exit", "limit", "sell", 0.2, 0.0, 105.0, "open"),
        OrderStatus("s2", "stop", "stop", "sell", 1.0, 0.0, 95.0, "open", ahead=True),
        OrderStatus("o3", "entry", "limit", "buy", 1.0, 0.0, 96.0, "held", "its stop cannot rest first"),
    ]
    text = " ".join(shown(runner, margin_used_pct=12.0).split())
    assert "margin used 12%" in text
    assert "+0.25 97 105 110 yes 1 +1 held trading" in text
    assert "p1 long 0.5 99.5 +0.25 97 110 41.5" in text
    assert "ahead of their entries at 95" in text
    assert "entry at 96 is held in the bot, not on the exchange: its stop cannot rest first" in text


def test_status_is_not_healthy_while_halted_and_claims_no_cover_in_an_outage():
    assert shown(a_runner(BTC, halt="paused")).splitlines()[0].endswith("1 of 1 halted")
    text = shown(a_runner(BTC, 0.5), outage="HTTP 503")
    assert ("needs attention" in text, " yes " in text, "HTTP 503" in text) == (True, False, True)
