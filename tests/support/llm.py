"""Plain values for testing how replies are read and judged."""

from decimal import Decimal

from livebot.llm.orders import position_tag
from livebot.llm.portfolio import HeldPosition
from ports.rules import MarketRules

BTC, ETH, SOL = "BTC/USDT:USDT", "ETH/USDT:USDT", "SOL/USDT:USDT"


def rules(symbol, tick="1e-8", step="1e-8", min_notional="0"):
    most = Decimal("1e12")
    return MarketRules(symbol, Decimal(tick), Decimal(step), Decimal(step), Decimal(min_notional), most, most)


def held(symbol, side="long", value=500.0, price=100.0, entry_time=0, leverage=None, **fields):
    tag = leverage and position_tag(0, leverage)
    return HeldPosition("p1", symbol, side, value / price, price, entry_time, price, tag=tag, **fields)


def opening(symbol="SOLUSDT", action="open_long", **fields):
    """An entry that passes the default limits at a price of 100."""
    stop, target = (98, 108) if action == "open_long" else (102, 92)
    terms = {"leverage": 3, "position_size_usd": 200, "stop_loss": stop, "take_profit": target, "confidence": 80}
    return {"symbol": symbol, "action": action, **terms, **fields}
