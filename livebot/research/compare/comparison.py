"""Sums up how a bot's record differs from a backtest."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import get_args

from msgspec import Struct

from livebot.research.compare.differences import Difference, Explainer, GapCause
from livebot.research.compare.positions import held_by_bot, on_same_bar, pair_up, positions_of
from livebot.research.compare.recording import BotRecording
from ports.records import Trade


class Comparison(Struct, frozen=True):
    positions: int
    bot_net_pnl: float
    backtest_net_pnl: float
    causes: dict[GapCause, float]  # over all positions; they add up to the gap between the two results
    differences: list[Difference]


def compare(record: BotRecording, predicted: Sequence[Trade], step: int) -> Comparison:
    """What the bot did before the first bar or after the last cannot be compared."""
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
        {cause: fsum(each.causes.get(cause, 0.0) for each in explained) for cause in get_args(GapCause)},
        [each for each in explained if each.matters],
    )
