"""Warnings about a finished run: what the account refused, and what ended its trading."""

from collections.abc import Iterator, Sequence

from livebot.backtest.account import DAILY_LOSS, BacktestSettings
from livebot.data.timerange import show_time
from livebot.risk.margin import LIQUIDATION
from ports.records import Event

_REFUSALS = {
    ("entry_order_rejected", "market_entry_rejected"): ("An entry was", "entries were"),
    ("exit_order_rejected",): ("An exit order was", "exit orders were"),
}


def result_warnings(events: Sequence[Event], settings: BacktestSettings) -> Iterator[str]:
    def of_type(*types: str) -> list[Event]:
        return [event for event in events if event.type in types and isinstance(event.data, dict)]

    if liquidations := of_type(LIQUIDATION):
        when = show_time(liquidations[0].time)
        if settings.isolated:
            later = f", and {len(liquidations) - 1:,} more after it" if liquidations[1:] else ""
            yield f"A position was liquidated on {when}{later}."
        else:
            yield f"The account was liquidated on {when}, and its whole balance was lost."
    for types, (one, several) in _REFUSALS.items():
        if refused := of_type(*types):
            count = f"{len(refused):,} {several} refused, the first" if refused[1:] else f"{one} refused"
            yield f"{count} on {show_time(refused[0].time)}: {refused[0].data.get('reason')}."
    if trips := of_type(DAILY_LOSS):
        when = show_time(trips[0].time)
        if settings.limits.resume_next_day:
            later = f" and on {len(trips) - 1:,} more days" if trips[1:] else ""
            yield f"risk.max_daily_loss_pct was reached on {when}{later}. Trading resumed at midnight UTC."
        else:
            yield f"risk.max_daily_loss_pct was reached on {when}, and nothing traded after that."
