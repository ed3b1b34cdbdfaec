"""A walk-forward test's result: each window's best combination, traded out of sample on one running balance."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from livebot.backtest.buy_and_hold import buy_and_hold_pct
from livebot.backtest.excursions import Excursions
from livebot.backtest.result import BacktestResult
from livebot.backtest.worker_client import WorkerBacktest
from livebot.data.timerange import TimeRange
from livebot.research.sweep.space import Params
from livebot.research.sweep.trials import Data, Sweep


def trade_forward(sweep: Sweep, data: Data, choices: Sequence[tuple[TimeRange, Params]]) -> Iterator[BacktestResult]:
    """Each span starts flat, on the balance that the one before it left. It ends early if nothing is left."""
    settings = sweep.request.settings
    with sweep.worker(data) as worker:
        for span, params in choices:
            request = replace(sweep.request_for(params), settings=settings, window=span)
            yield (result := WorkerBacktest(request, data).play(worker))
            if result.final_balance <= 0:
                return
            settings = replace(settings, initial_balance=result.final_balance)


def stitched(parts: Sequence[BacktestResult], data: Data) -> BacktestResult:
    times = np.concatenate([part.times for part in parts])
    worst = [part.equity if part.worst_equity is None else part.worst_equity for part in parts]
    return BacktestResult(
        [trade for part in parts for trade in part.trades],
        [event for part in parts for event in part.events],
        times.data,
        np.concatenate([part.equity for part in parts]).data,
        parts[0].initial_balance,
        parts[-1].final_balance,
        [f"window {number}: {warning}" for number, part in enumerate(parts, 1) for warning in part.warnings],
        worst_equity=np.concatenate(worst).data,
        liquidated=any(part.liquidated for part in parts),
        buy_and_hold_pct=buy_and_hold_pct(data, times),
        excursions=Excursions(
            list(chain.from_iterable(part.excursions.mae_pct for part in parts)),
            list(chain.from_iterable(part.excursions.mfe_pct for part in parts)),
        ),
    )
