"""Reads a bot's journal, and sums up how it differs from a backtest."""

from collections.abc import Mapping, Sequence
from math import fsum
from pathlib import Path
from typing import get_args

from msgspec import Struct

from livebot.backtest.data.dataset import SymbolData
from livebot.backtest.data.timerange import TimeRange, show_time
from livebot.compare.differences import Cause, Difference, Explainer
from livebot.compare.positions import held_by_bot, on_same_bar, pair_up, positions_of
from livebot.compare.recording import data_of
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from ports.journal import EventEntry, FillEntry, JournalError, JournalReader
from ports.market import TIMEFRAME_MS
from ports.records import Trade


class Record(Struct, frozen=True):
    data: dict[str, SymbolData]
    trades: list[Trade]
    fills: list[FillEntry]
    events: list[EventEntry]
    cut_at: int | None = None  # where the replay has to start, if the bars before were pruned


class Comparison(Struct, frozen=True):
    positions: int
    bot_net_pnl: float
    backtest_net_pnl: float
    causes: dict[Cause, float]  # over all positions; they add up to the gap between the two results
    differences: list[Difference]


def history_span(info: StrategyInfo, timeframe: str) -> int:
    """How far back the strategy can see, on any of its timeframes, in milliseconds."""
    seen = [(timeframe, info.history_limit), *info.required_timeframes.items()]
    return max(TIMEFRAME_MS[each] * (bars + 1) for each, bars in seen)


def read_record(path: Path, symbols: Sequence[str], timeframe: str, span: TimeRange, history_ms: int) -> Record:
    """Once bars have been pruned, the oldest `history_ms` of the rest only warm the strategy up."""
    cut_at = None
    try:
        with JournalReader(path) as journal:
            if (kept_from := journal.kept_from()) is not None and span.start < kept_from + history_ms:
                cut_at = kept_from + history_ms
                span = TimeRange(cut_at, span.end)
            found = {symbol: data_of(journal.bars(symbol, timeframe, None, span.end), span.start) for symbol in symbols}
            data = {symbol: each for symbol, each in found.items() if each}
            trades = [entry.trade for entry in journal.trades(span.start)]
            record = Record(data, trades, list(journal.fills(span.start)), list(journal.events(span.start)), cut_at)
    except JournalError as error:
        raise UserError(str(error)) from None
    if not data and cut_at:
        raise UserError(
            f"{path} no longer has the bars that a replay before {show_time(cut_at)} UTC needs, and none after it "
            "in this range. Choose a later --timerange, or raise journal.keep_bars for the future."
        )
    if not data:
        raise UserError(f"{path} has no {timeframe} bars that the bot traded on, in this range. Let it run for longer.")
    return record


def compare(record: Record, predicted: Sequence[Trade], step: int) -> Comparison:
    """What the bot did before the first bar or after the last has nothing to be held against."""
    spans: Mapping[str, tuple[int, int]] = {
        symbol: (int(each.bars.time[each.warmup]), int(each.bars.time[-1])) for symbol, each in record.data.items()
    }

    def covered(symbol: str, time: int) -> bool:
        first, last = spans.get(symbol, (0, -step))
        return first <= time < last or on_same_bar(time, last, step)

    entered = [trade for trade in record.trades if covered(trade.symbol, trade.entry_time)]
    real = positions_of(trade for trade in entered if covered(trade.symbol, trade.exit_time))
    real += held_by_bot((entry for entry in record.fills if covered(entry.fill.symbol, entry.fill.time)), list(real))
    expected = positions_of(
        (trade for trade in predicted if trade.exit_reason != "end_of_data"),
        still_open=(trade for trade in predicted if trade.exit_reason == "end_of_data"),
    )
    explainer = Explainer({symbol: each.bars for symbol, each in record.data.items()}, step, record.events)
    explained = [explainer.explain(bot, backtest) for bot, backtest in pair_up(real, expected, step)]
    return Comparison(
        len(explained),
        fsum(position.net_pnl for position in real),
        fsum(position.net_pnl for position in expected),
        {cause: fsum(each.causes.get(cause, 0.0) for each in explained) for cause in get_args(Cause)},
        [each for each in explained if each.matters],
    )
