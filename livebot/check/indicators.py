"""Audits a strategy's indicators on the sample market, as a backtest does on its data."""

from collections.abc import Iterator

from livebot.backtest.indicator_audit import Drift, LookAhead, audit_indicators, warnings_of
from livebot.backtest.recorded import RecordedBars
from livebot.check.findings import Finding, SampleSetup
from livebot.check.sample_market import SampleMarket
from livebot.data.dataset import Candles
from livebot.strategy.base import BaseStrategy, overrides
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.markets import market_for
from livebot.worker.job import Job

_BARS_TO_SPARE = 10_000  # beyond what a bot keeps, so that a longer warm-up can be tried


def review_indicators(job: Job, strategy: BaseStrategy, info: StrategyInfo, setup: SampleSetup) -> Iterator[Finding]:
    """`strategy` has had its `init`."""
    if not overrides(strategy, "indicators"):
        return
    sample = SampleMarket(setup.timeframe, info, setup.price)
    market = market_for(info, setup.symbol, setup.timeframe, strategy)
    samples = {setup.symbol: sample} | {symbol: sample.others[symbol] for symbol in market.others}
    drifts: list[Drift] = []
    try:
        for symbol, each in samples.items():
            view = market.of(symbol)
            for timeframe, frame in view.frames.items():
                job.progress(0, 0)
                view.preload(timeframe, RecordedBars(Candles.of(each.bars(timeframe, frame.depth, _BARS_TO_SPARE))))
            view.index = view.frames[setup.timeframe].depth - 1
            drifts += audit_indicators(view, info, on_call=lambda: job.progress(0, 0))
    except LookAhead as refusal:
        yield Finding("error", str(refusal))
        return
    yield from (Finding("warning", text) for text in warnings_of(drifts))
    if not drifts:
        yield Finding("ok", "Its indicators use no later bars, and are the same on the bars that a bot starts with.")
