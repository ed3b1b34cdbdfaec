"""What Telegram's commands answer, in lines that fit a phone."""

from collections.abc import Iterable
from decimal import Decimal

from livebot.live.status import BotStatus, RunnerStatus
from livebot.web.status_cache import RunnerSummary
from ports.durations import DAY_MS
from ports.journal import JournalReader

HELP = """/status [SYMBOL]  positions and health
/profit  closed trades
/pause [SYMBOL]  stop new entries
/finish [SYMBOL]  pause once positions end
/resume [SYMBOL]  allow entries again
/close ID [SYMBOL]  close one position
/flatten [SYMBOL]  close everything
Add long or short for one side only."""

_MOST_RUNNERS = 20
_MOST_FAULTS = 5


def status_text(summary: BotStatus, faults: list[str], lines: list[RunnerSummary], *, every_line: bool) -> str:
    """Unless `every_line`, runners with nothing to tell are only counted. Those without a stop come first."""
    notable = [
        line for line in lines if every_line or line.quantity or line.entries or line.held_entries or _trouble(line)
    ]
    notable.sort(key=lambda line: (not line.uncovered, not line.quantity))
    money = f"Equity {summary.equity:,.2f}, today {summary.day_result:+,.2f}"
    holding = f"{sum(bool(line.quantity) for line in lines)} of {len(lines)} runners hold a position"
    text = [
        money if summary.balance_read else "Equity unknown",
        *([f"FAULT: {fault}" for fault in faults[:_MOST_FAULTS]] or [_condition(summary, lines)]),
        f"Positions are unknown. Last seen: {holding}" if summary.outage or any(x.unknown for x in lines) else holding,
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
    if summary.balance_read:
        text.append(f"Open positions: {summary.equity - summary.balance:+,.2f}")
    return "\n".join(text)


def positions_text(runners: Iterable[RunnerStatus]) -> str:
    """Each position with the id that /close takes, and the orders that its levels do not show."""
    text = []
    for runner in runners:
        for held in runner.positions:
            levels = {"stop": held.stop_loss, "take-profit": held.take_profit}
            terms = "".join(f", {name} {_plain(price)}" for name, price in levels.items() if price)
            text.append(f"{held.id}: {held.side} {_plain(held.quantity)} at {_plain(held.entry_price)}{terms}")
        if runner.liquidation_price:
            text.append(f"liquidation at {runner.liquidation_price:.6g}")
        for order in runner.orders:
            if order.role == "limit_exit" or order.state == "held":
                terms = f"{order.side} {_plain(order.quantity - order.filled)} at {_plain(order.price or 0)}"
                where = f", held in the bot: {order.held_because}" if order.state == "held" else ""
                text.append(f"{order.role.replace('_', ' ')}: {terms}{where}")
            elif order.ahead:
                text.append(f"stop ahead of its entry: {_plain(order.quantity)} at {_plain(order.price or 0)}")
    return "\n".join(text)


def _condition(summary: BotStatus, lines: list[RunnerSummary]) -> str:
    counts = {
        "WITHOUT A STOP": sum(bool(line.uncovered) for line in lines),
        "halted": sum(bool(line.halt) for line in lines),
        "finishing": sum(line.finishing for line in lines),
    }
    notable = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    return f"The exchange cannot be read: {summary.outage}" if summary.outage else notable or "Healthy"


def _trouble(line: RunnerSummary) -> str | None:
    if line.finishing:
        return "pauses once its positions have ended"
    return (line.halt and f"halted: {line.halt}") or line.feed_fault or line.blocked


def _runner_text(line: RunnerSummary) -> str:
    text = [f"\n{line.runner}"]
    if line.quantity:
        cover = f"{_plain(line.uncovered)} WITHOUT A STOP" if line.uncovered else "covered"
        text.append(f"{'long' if line.quantity > 0 else 'short'} {_plain(line.quantity)}, {line.pnl:+,.2f}, {cover}")
    else:
        text.append("unknown" if line.unknown else "flat")
    if line.entries:
        text.append(f"open entries: {line.entries}")
    if line.held_entries:
        text.append(f"entries held in the bot: {line.held_entries}")
    if trouble := _trouble(line):
        text.append(trouble[:120])
    return "\n".join(text)


def _plain(quantity: float) -> str:
    return f"{Decimal(f'{abs(quantity):.12g}'):f}"
