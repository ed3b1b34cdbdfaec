"""Splits the gap between the bot's result and the backtest's into its causes, position by position."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import isclose
from typing import Literal

from msgspec import Struct

from livebot.data.dataset import Candles
from livebot.research.compare.positions import ComparedPosition, on_same_bar
from ports.journal import EventEntry
from ports.market import bar_open
from ports.records import Event

GapCause = Literal["slippage", "fees", "funding", "size", "other entries", "other exits", "missed fills", "extra fills"]

_HALF_A_CENT = 0.005
_REFUSALS = ("entry_order_rejected", "market_entry_rejected")


class Difference(Struct, frozen=True):
    """The causes add up to the bot's net result less the backtest's."""

    bot: ComparedPosition | None
    backtest: ComparedPosition | None
    causes: dict[GapCause, float]
    remarks: list[str]

    @property
    def matters(self) -> bool:
        return bool(self.remarks) or any(abs(amount) >= _HALF_A_CENT for amount in self.causes.values())


class Explainer:
    def __init__(self, bars: Mapping[str, Candles], step: int, events: Iterable[EventEntry]) -> None:
        self._bars, self._step = bars, step
        self._troubles: defaultdict[str, list[Event]] = defaultdict(list)
        for entry in events:
            if entry.event.type in (*_REFUSALS, "strategy_failed") and isinstance(entry.event.data, dict):
                self._troubles[entry.runner.rpartition("/")[0]].append(entry.event)

    def explain(self, bot: ComparedPosition | None, backtest: ComparedPosition | None) -> Difference:
        if bot and backtest:
            return self._both(bot, backtest)
        if backtest:
            return Difference(None, backtest, {"missed fills": -backtest.net_pnl}, [self._why_missed(backtest)])
        assert bot
        return Difference(bot, None, {"extra fills": bot.net_pnl}, ["the backtest made no such entry"])

    def _both(self, bot: ComparedPosition, backtest: ComparedPosition) -> Difference:
        causes: defaultdict[GapCause, float] = defaultdict(float)
        remarks = []
        entered_alike = on_same_bar(bot.entry_time, backtest.entry_time, self._step)
        if not entered_alike:
            remarks.append(f"the bot entered {self._lag(bot.entry_time, backtest.entry_time)}")
        if bot.exit_time is None or backtest.exit_time is None:
            if bot.exit_time != backtest.exit_time:
                causes["other exits"] = bot.net_pnl - backtest.net_pnl
                remarks.append(f"the {'bot' if bot.exit_time is None else 'backtest'} still holds it")
            return Difference(bot, backtest, dict(causes), remarks)

        before = len(remarks)
        if not on_same_bar(bot.exit_time, backtest.exit_time, self._step):
            remarks.append(f"the bot left {self._lag(bot.exit_time, backtest.exit_time)}")
        if bot.exit_reason != backtest.exit_reason:
            remarks.append(f"the bot's exit was {bot.exit_reason}, not {backtest.exit_reason}")
        left_alike = len(remarks) == before
        if not isclose(bot.quantity, backtest.quantity, rel_tol=1e-6):
            remarks.append(f"the bot traded {bot.quantity:g}, not {backtest.quantity:g}")

        sign = 1 if bot.side == "long" else -1
        held = sign * bot.quantity
        causes["slippage" if entered_alike else "other entries"] += held * (backtest.entry_price - bot.entry_price)
        causes["slippage" if left_alike else "other exits"] += held * (bot.exit_price - backtest.exit_price)
        causes["size"] = (held - sign * backtest.quantity) * (backtest.exit_price - backtest.entry_price)
        causes["fees"] = backtest.fees - bot.fees
        causes["funding"] = bot.funding - backtest.funding
        return Difference(bot, backtest, dict(causes), remarks)

    def _lag(self, real_time: int, bar_time: int) -> str:
        bars = (real_time - bar_open(bar_time, self._step)) // self._step
        return f"{abs(bars)} bar{'s' * (abs(bars) != 1)} {'later' if bars > 0 else 'earlier'}"

    def _why_missed(self, position: ComparedPosition) -> str:
        troubles, time, price = self._troubles[position.symbol], position.entry_time, position.entry_price
        end = bisect_left(troubles, time + 2 * self._step, key=lambda event: event.time)
        for event in reversed(troubles[max(end - 100, 0) : end]):
            at_once = event.time >= time - self._step
            if event.type == "strategy_failed":
                if at_once:
                    return f"the strategy failed: {event.data.get('message')}"
            elif at_once if event.type == "market_entry_rejected" else _same_price(event.data.get("price"), price):
                return f"the bot's entry was refused: {event.data.get('reason')}"
        bars = self._bars[position.symbol]
        row = min(bars.index_at(time), len(bars) - 1)
        at_close = price == bars.close[row - 1]
        if not at_close and price == (bars.low if position.side == "long" else bars.high)[row] != bars.close[row]:
            return "the price only touched the order, which fills it in a backtest but seldom on an exchange"
        return "the bot had no such order: it was down, or its strategy had seen other fills"


def _same_price(asked: object, filled: float) -> bool:
    """The strategy's own price is not yet on the tick."""
    return isinstance(asked, int | float) and isclose(asked, filled, rel_tol=1e-4)
