"""What Telegram's commands answer, in lines that fit a phone."""

from decimal import Decimal

from livebot.live.status import BotStatus
from livebot.web.status_cache import RunnerSummary
from ports.durations import DAY_MS
from ports.journal import JournalReader

HELP = """/status [SYMBOL]  positions and health
/profit  closed trades
/pause [SYMBOL]  stop new entries
/resume [SYMBOL]  allow them again
/flatten [SYMBOL]  close everything"""

_MOST_RUNNERS = 20
_MOST_FAULTS = 5


def status_text(summary: BotStatus, faults: list[str], lines: list[RunnerSummary], *, every_line: bool) -> str:
    """Unless `every_line`, runners with nothing to tell are only counted. Those without a stop come first."""
    notable = [line for line in lines if every_line or line.quantity or line.entries or _trouble(line)]
    notable.sort(key=lambda line: (not line.uncovered, not line.quantity))
    text = [
        f"Equity {summary.equity:,.2f}, today {summary.day_result:+,.2f}",
        *([f"FAULT: {fault}" for fault in faults[:_MOST_FAULTS]] or ["Healthy"]),
        f"{sum(bool(line.quantity) for line in lines)} of {len(lines)} runners hold a position",
        *map(_runner_text, notable[:_MOST_RUNNERS]),
    ]
    if len(notable) > _MOST_RUNNERS:
        text.append(f"\nAnd {len(notable) - _MOST_RUNNERS} more. Ask with /status SYMBOL.")
    return "\n".join(text)


def profit_text(summary: BotStatus, journal: JournalReader) -> str:
    today = summary.time - summary.time % DAY_MS
    spans = {"Today": today, "7 days": today - 6 * DAY_MS, "30 days": today - 29 * DAY_MS, "All": 0}
    text = [f"{'UTC':<8}{'Net':>12}{'Trades':>7}{'Won':>5}"]
    for name, since in spans.items():
        profit = journal.profit(since)
        won = f"{profit.wins / profit.trades:.0%}" if profit.trades else "-"
        text.append(f"{name:<8}{profit.net_pnl:>+12,.2f}{profit.trades:>7}{won:>5}")
    text.append(f"Net includes fees ({-profit.commission:+,.2f}) and funding ({profit.funding:+,.2f}).")
    text.append(f"Open positions: {summary.equity - summary.balance:+,.2f}")
    return "\n".join(text)


def _trouble(line: RunnerSummary) -> str | None:
    return (line.halt and f"halted: {line.halt}") or line.feed_fault or line.blocked


def _runner_text(line: RunnerSummary) -> str:
    text = [f"\n{line.runner}"]
    if line.quantity:
        cover = f"{_plain(line.uncovered)} WITHOUT A STOP" if line.uncovered else "covered"
        text.append(f"{'long' if line.quantity > 0 else 'short'} {_plain(line.quantity)}, {line.pnl:+,.2f}, {cover}")
    else:
        text.append("flat")
    if line.entries:
        text.append(f"open entries: {line.entries}")
    if trouble := _trouble(line):
        text.append(trouble[:120])
    return "\n".join(text)


def _plain(quantity: float) -> str:
    return f"{Decimal(f'{abs(quantity):.12g}'):f}"
