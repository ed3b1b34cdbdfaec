"""The journal of a bot that has been trading for a while."""

import time
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

from ports.execution import Fill, FundingPayment
from ports.journal import JOURNAL_FILE, Journal
from ports.market import Bar, ClosedBar
from ports.records import Event, Trade

SYMBOL = "COIN0/USDT:USDT"
RUNNER = f"{SYMBOL}/long"
_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_HOLD_MS, _FUNDING_MS = 5 * _MINUTE_MS, _DAY_MS // 3


async def write_journal(state_dir: Path, days: int) -> None:
    """Up to today: a bar and an equity point every minute, and a trade with its fills and events every five."""
    state_dir.mkdir(parents=True, exist_ok=True)  # noqa: ASYNC240
    journal = Journal(state_dir / JOURNAL_FILE, "1m", SimpleNamespace(send=print))
    today = int(time.time() * 1000) // _DAY_MS * _DAY_MS
    for now in range(today - days * _DAY_MS, today, _MINUTE_MS):
        price = 100 + now % 997 / 100
        journal.bar(SYMBOL, ClosedBar(Bar(now, price, price + 0.1, price - 0.1, price, 12.5)), warmup=False)
        journal.equity(now, 100 * price, 101 * price)
        if now % _HOLD_MS == 0:
            _record_trade(journal, now, price)
        if now % _FUNDING_MS == 0:
            journal.funding(FundingPayment(str(now), SYMBOL, Decimal("-0.01"), now))
        if journal.backlog > 15_000:
            await journal.commit()
    await journal.close()


def _record_trade(journal: Journal, now: int, price: float) -> None:
    for role, side, moment in (("entry", "buy", now - _MINUTE_MS), ("stop", "sell", now)):
        amounts = Decimal("1.5"), Decimal(f"{price:.2f}"), Decimal("0.06")
        journal.fill(RUNNER, Fill(SYMBOL, str(moment), str(moment), f"lb{moment}", side, None, *amounts, moment), role)
        journal.event(RUNNER, Event("order_filled", moment, {"role": role, "price": price}))
    entry = price * 1.001
    pnl = 1.5 * (price - entry)
    levels = 1.5 * entry, price, None, "stop_loss"
    money = pnl, pnl / entry * 100, 0.12, 0.0, pnl - 0.12
    trade = Trade(f"p{now}", "long", now - _MINUTE_MS, entry, now, price, *levels, *money, symbol=SYMBOL)
    journal.trade(RUNNER, str(now), trade)
