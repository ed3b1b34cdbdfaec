"""The bot in Prometheus's text format.

It is written out here, a slice of runners at a time, because the client library renders all samples in one go, which
with a thousand runners would hold the event loop for longer than an order takes.
"""

import asyncio
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from livebot.web.dashboard.backend import Backend
from livebot.web.status_cache import RunnerSummary

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SLICE = 200
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, math.inf)
_LATENCIES = {
    "bar_to_order": "From a bar's arrival to the sending of its order.",
    "fill_to_stop": "From a fill's arrival to its stop; 0 if the stop went first.",
    "order_round_trip": "From the sending of an order to the exchange's answer.",
}
_PER_RUNNER: list[tuple[str, str, Callable[[RunnerSummary], float | None]]] = [
    ("position_quantity", "The position in the base coin, negative for a short.", lambda line: line.quantity),
    ("uncovered_quantity", "The size in the base coin that no resting stop covers.", lambda line: line.uncovered),
    ("feed_age_seconds", "The time since the last bar closed.", lambda line: line.feed_age),
]


class _Histogram:
    def __init__(self) -> None:
        self._counts = [0] * len(_BUCKETS)
        self._sum = 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(_BUCKETS, seconds)] += 1
        self._sum += seconds

    def lines(self, name: str) -> Iterator[str]:
        for bound, count in zip(_BUCKETS, accumulate(self._counts), strict=True):
            yield _sample(f"{name}_bucket", count, le="+Inf" if bound == math.inf else str(bound))
        yield _sample(f"{name}_sum", self._sum)
        yield _sample(f"{name}_count", sum(self._counts))


class Metrics:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._histograms = {name: _Histogram() for name in _LATENCIES}
        backend.latency_observers.append(self._observe)

    async def render(self) -> str:
        lines = await self._backend.runners()
        text = [*self._gauges(lines), *self._labelled()]
        for name, meaning in _LATENCIES.items():
            text += [_head(f"{name}_seconds", "histogram", meaning), *self._histograms[name].lines(f"{name}_seconds")]
        for name, meaning, read in _PER_RUNNER:
            text.append(_head(name, "gauge", meaning))
            for start in range(0, len(lines), _SLICE):
                await asyncio.sleep(0)
                values = ((line.runner, read(line)) for line in lines[start : start + _SLICE] if not line.unknown)
                text += [_sample(name, value, runner=runner) for runner, value in values if value is not None]
        return "".join(text)

    def _observe(self, name: str, seconds: float) -> None:
        if histogram := self._histograms.get(name):
            histogram.observe(seconds)

    def _gauges(self, lines: list[RunnerSummary]) -> Iterator[str]:
        """What is not known has no sample, since a zero would pass for a reading."""
        summary, trading = self._backend.summary(), self._backend.trading
        reconciled = trading is not None and not any(line.unknown for line in lines)
        uncovered_usd = sum(line.uncovered * (line.price or 0) for line in lines) if reconciled else None
        read, margin = summary.balance_read, summary.margin_used_pct
        progress_age = trading.trader.progress_age() if trading else None
        for name, value, meaning in (
            ("healthy", not self._backend.faults(), "1 while /healthz answers 200."),
            ("exchange_readable", reconciled and not summary.outage, "1 while the account can be read."),
            ("progress_age_seconds", progress_age, "The time since a check against the exchange ended."),
            ("balance", summary.balance if read else None, "The wallet balance."),
            ("equity", summary.equity if read else None, "The balance with unrealised profit."),
            ("day_result", summary.day_result if read else None, "The UTC day's trading result."),
            ("margin_used_ratio", margin and margin / 100, "The share of equity that is not free."),
            ("loss_limit_reached", summary.loss_limit_reached, "1 while the daily loss limit halts the bot."),
            ("uncovered_usd", uncovered_usd, "The worth of all size that no resting stop covers."),
            ("runners", len(lines), "Runners."),
            ("halted_runners", sum(bool(line.halt) for line in lines), "Runners that wait for `livebot resume`."),
            ("stale_runners", sum(bool(line.feed_fault) for line in lines), "Runners whose next bar is overdue."),
            ("journal_backlog", self._backend.journal.backlog, "Records that wait to be written."),
        ):
            yield _head(name, "gauge", meaning) + ("" if value is None else _sample(name, value))

    def _labelled(self) -> Iterable[str]:
        yield _head("info", "gauge", "The bot's name and mode.")
        yield _sample("info", 1, bot=self._backend.alerts.sender.name, mode=self._backend.alerts.sender.mode)
        yield _head("rate_budget_used_ratio", "gauge", "The share of each of the exchange's rate limits that is used.")
        for limit, used in self._backend.budget().items():
            yield _sample("rate_budget_used_ratio", used, limit=limit)
        yield _head("log_lines_dropped_total", "counter", "Log lines that nothing took in time.")
        yield _sample("log_lines_dropped_total", self._backend.dropped_log_lines())
        yield _head("alert_failures_total", "counter", "Attempts to deliver an alert that failed.")
        for outbox in self._backend.alerts.outboxes:
            yield _sample("alert_failures_total", outbox.failures, channel=outbox.channel.name)


def _head(name: str, kind: str, meaning: str) -> str:
    return f"# HELP livebot_{name} {meaning}\n# TYPE livebot_{name} {kind}\n"


def _sample(name: str, value: float, **labels: str) -> str:
    pairs = ",".join([f'{label}="{_escaped(text)}"' for label, text in labels.items()])
    return f"livebot_{name}{{{pairs}}} {float(value)}\n" if pairs else f"livebot_{name} {float(value)}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
