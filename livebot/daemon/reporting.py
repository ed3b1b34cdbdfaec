"""Tells the chat channels of fills, closed trades and each day's result.

It follows the journal, which holds each of them once and is far from the order path.
"""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress

from livebot.live.status import BotStatus
from livebot.totals import calendar_name, totals
from ports.alerts.dispatch import Alerts
from ports.durations import DAY_MS
from ports.journal import FillEntry, Journal, JournalError, JournalReader, TradeEntry
from ports.records import Trade

LOOK_SECONDS = 3.0
_SETTLE_MS = 60_000  # after midnight, for the day's last trades and funding to be written


class Reporter:
    def __init__(
        self, wanted: Collection[str], journal: Journal, alerts: Alerts, summary: Callable[[], BotStatus | None]
    ) -> None:
        self._wanted, self._journal, self._alerts, self._summary = wanted, journal, alerts, summary
        self._rows: tuple[int, int] | None = None
        self._day: int | None = None

    async def run(self) -> None:
        await self._journal.commit()  # which makes the file, if there is none
        while True:
            with suppress(JournalError):  # the journal alerts its own faults
                await self._report_trading()
                if "daily" in self._wanted and (summary := self._summary()) and summary.ready:
                    await self._report_day(summary)
            await asyncio.sleep(LOOK_SECONDS)

    async def _report_trading(self) -> None:
        def read(journal: JournalReader) -> tuple[tuple[int, int], tuple[list[FillEntry], list[TradeEntry]]]:
            rows = journal.last_rows()
            return rows, journal.written_after(self._rows or rows)

        self._rows, (fills, trades) = await self._journal.read(read)
        for fill in fills if "fills" in self._wanted else ():
            self._alerts.report(_fill_line(fill))
        for trade in trades if "trades" in self._wanted else ():
            self._alerts.report(_trade_line(trade.trade))

    async def _report_day(self, summary: BotStatus) -> None:
        today = (summary.time - _SETTLE_MS) // DAY_MS
        if self._day is not None and today > self._day:
            start = (today - 1) * DAY_MS
            trades = await self._journal.read(lambda journal: [e.trade for e in journal.trades(start, start + DAY_MS)])
            self._alerts.report(_day_line(today - 1, trades, summary), first=True)
        self._day = today


def _fill_line(entry: FillEntry) -> str:
    fill = entry.fill
    verb = "Bought" if fill.side == "buy" else "Sold"
    amounts = f"{fill.quantity.normalize():f} {fill.symbol} at {fill.price.normalize():f}"
    return f"{verb} {amounts} ({entry.role.replace('_', ' ')})"


def _trade_line(trade: Trade) -> str:
    prices = f"{trade.entry_price:.8g} to {trade.exit_price:.8g}"
    return f"Closed {trade.symbol} {trade.side}: {trade.net_pnl:+,.2f} net, {prices} ({trade.exit_reason})"


def _day_line(day: int, trades: list[Trade], summary: BotStatus) -> str:
    found = totals(trades)
    result = f"{found['net_profit']:+,.2f} net on {found['trades']} closed"
    costs = f"fees {found['fees']:,.2f}, funding {found['funding']:+,.2f}"
    return f"{calendar_name('day', day)} UTC: {result}, {costs}. Equity {summary.equity:,.2f}"
