"""The job that plays a strategy over sample bars, once straight through and once with restarts, and reviews it."""

import time
from collections.abc import Iterator
from difflib import get_close_matches
from inspect import isfunction
from itertools import zip_longest

from livebot.book.book import Holding
from livebot.book.commands import OpenPosition, PlaceOrder
from livebot.check.bare_entries import review_bare_entries
from livebot.check.findings import Finding, Review, SampleSetup
from livebot.check.indicators import review_indicators
from livebot.check.sample_portfolio import SamplePortfolioRun
from livebot.check.sample_run import Rehearsal, SampleRun
from livebot.strategy.adapter import MODULE_HOOKS, FunctionStrategy
from livebot.strategy.base import Strategy, hooks_of, kind_of
from livebot.strategy.declarations import undeclared_series
from livebot.strategy.faults import StrategyCrashed
from livebot.worker.job import Job

BARS = 1_200
RUN_SECONDS = 10.0  # a slow strategy gets fewer bars
TEARDOWN_BARS = 200

_MISSING_EVERY = 7  # bars
_RESTART_EVERY = 150  # bars; it also restarts on the first bar with an order, and the first with a position


def rehearse(job: Job, setup: SampleSetup) -> Review:
    straight, findings = _new_run(job, setup), list(_misspelt_hooks(job))
    unprotected, deadline = None, time.monotonic() + RUN_SECONDS
    while straight.bars < BARS and time.monotonic() < deadline:
        straight.play_bar()
        if unprotected is None and any(held.stop is None for held in _positions(straight)):
            unprotected = straight.index
    entries = [
        _size_of(command) for _, (_, command) in straight.commands if isinstance(command, OpenPosition | PlaceOrder)
    ]

    findings += review_indicators(job, straight.strategy, straight.info, setup)
    findings += _activity(straight, len(entries))
    if setup.limits.emergency_stop_pct is None:
        findings += review_bare_entries(straight.bare_entries, len(entries))
    if unprotected is not None and setup.limits.emergency_stop_pct is None:
        fix = "Pass stop_loss with the entry, call env.set_stop_loss in on_order_fill or set risk.emergency_stop_pct."
        findings.append(Finding("warning", f"A position was held without a stop on sample bar {unprotected}. {fix}"))
    undeclared = undeclared_series(straight.info, straight.series_read, setup.timeframe)
    findings += (Finding("error", text) for text in undeclared)
    if straight.dashboard_fault:
        findings.append(Finding("warning", f"Its dashboard failed: {straight.dashboard_fault}"))

    restarted, lost = _play_with_restarts(job, setup, straight.bars)
    findings.append(_restart_verdict(straight, restarted, lost))
    findings += _teardown(restarted)
    if straight.info.required_symbols or len(setup.symbols) > 1:
        findings.append(_missing_bar_verdict(job, setup, straight.bars))
    if straight.info.required_pools:
        findings.append(_unread_pools_verdict(job, setup))
    return Review(findings, min(entries, default=None))


def _new_run(job: Job, setup: SampleSetup, *, without_pools: bool = False) -> Rehearsal:
    return (SamplePortfolioRun if setup.symbols else SampleRun)(job, setup, without_pools=without_pools)


def _positions(run: Rehearsal) -> list[Holding]:
    return [held for book in run.books for held in book.positions.values()]


def _has_orders(run: Rehearsal) -> bool:
    return any(book.orders for book in run.books)


def _size_of(entry: OpenPosition | PlaceOrder) -> float:
    return entry.size_usd if isinstance(entry, OpenPosition) else entry.amount_usd


def _misspelt_hooks(job: Job) -> Iterator[Finding]:
    strategy = job.make_strategy()
    names, hooks = set(dir(type(strategy))), hooks_of(kind_of(strategy))
    if isinstance(strategy, FunctionStrategy):
        names, hooks = {name for name, value in vars(strategy.module).items() if isfunction(value)}, tuple(MODULE_HOOKS)
    for name in sorted(name for name in names - set(hooks) if not name.startswith("_")):
        if meant := get_close_matches(name, hooks, 1, cutoff=0.7 if name.startswith("on") else 0.9):
            yield Finding("warning", f"livebot never calls {name}. Did you mean {meant[0]}?")
        elif name in hooks_of(Strategy) and name.startswith("on"):
            yield Finding("warning", f"livebot never calls {name}, which is a hook of the class style.")


def _activity(run: Rehearsal, entries: int) -> Iterator[Finding]:
    if entries:
        yield Finding(
            "ok", f"It ran over {run.bars:,} sample bars. Entry orders: {entries:,}; exits: {len(run.trades):,}."
        )
    else:
        fix = "Loosen its conditions in strategy.test_parameters."
        yield Finding("warning", f"It placed no order on {run.bars:,} sample bars, so little of it was tested. {fix}")
    if crossed := run.crossed_levels:
        problem = f"Exits on the wrong side of their entry: {len(crossed):,}, the first {crossed[0]}."
        yield Finding("warning", f"{problem} Such a position closes at once. Give a price, not a distance.")
    if refused := run.rejections:
        yield Finding("warning", f"Entries refused: {len(refused):,}, the first because {refused[0].reason}.")


def _play_with_restarts(job: Job, setup: SampleSetup, bars: int) -> tuple[Rehearsal, set[str]]:
    run, lost = _new_run(job, setup), set()
    situations: set[tuple[bool, bool]] = set()
    for _ in range(bars):
        run.play_bar()
        situation = _has_orders(run), bool(_positions(run))
        if situation not in situations or run.index % _RESTART_EVERY == 0:
            situations.add(situation)
            lost |= run.restart()
    return run, lost


def _restart_verdict(straight: Rehearsal, restarted: Rehearsal, lost: set[str]) -> Finding:
    pairs = zip_longest(straight.commands, restarted.commands, fillvalue=(BARS, None))
    parted = next((min(one[0], other[0]) for one, other in pairs if _differ(one, other)), None)
    loss = f"A restart loses {', '.join(sorted(lost)[:20])}"
    fix = "Keep what it must remember in its State, or return it from get_state_snapshot."
    if lost and parted is not None:
        return Finding("error", f"{loss}, and it then traded differently from sample bar {parted}. {fix}")
    if lost:
        return Finding("warning", f"{loss}, though that changed no order on the sample bars. {fix}")
    if parted is not None:
        cause = "It depends on chance or the clock, or remembers something outside its State."
        return Finding("error", f"After a restart it traded differently from sample bar {parted}. {cause}")
    return Finding("ok", "Restarts in the middle lost nothing and changed no order.")


def _missing_bar_verdict(job: Job, setup: SampleSetup, bars: int) -> Finding:
    run = _new_run(job, setup)
    whose = "one of its symbols" if setup.symbols else "its required_symbols"
    advice = "Read only portfolio.symbols." if setup.symbols else "Test for None, or for an incomplete series."
    try:
        for index in range(bars):
            run.with_missing_bars = index % _MISSING_EVERY == _MISSING_EVERY - 1
            run.play_bar()
    except StrategyCrashed as crash:
        problem = f"It fails when a bar of {whose} is missing, and so could not exit then."
        return Finding("warning", f"{problem} {advice} {str(crash)[-2_000:]}")
    return Finding("ok", f"It copes when a bar of {whose} is missing.")


def _unread_pools_verdict(job: Job, setup: SampleSetup) -> Finding:
    try:
        _new_run(job, setup, without_pools=True).play_bar()
    except StrategyCrashed as crash:
        problem = "It fails when a pool cannot be read, and so could not exit then."
        return Finding("warning", f"{problem} Test the series' `complete` first. {str(crash)[-2_000:]}")
    return Finding("ok", "It copes when a pool cannot be read.")


def _differ(one: object, other: object) -> bool:
    return one != other and repr(one) != repr(other)  # 50 equals 50.0, and NaN only looks like itself


def _teardown(run: Rehearsal) -> Iterator[Finding]:
    patience = min(TEARDOWN_BARS, run.bars)

    def play_until(*, holding: bool) -> bool:
        for _ in range(patience):
            if bool(_positions(run) or (not holding and _has_orders(run))) == holding:
                return True
            run.play_bar()
        return False

    play_until(holding=True)
    run.tear_down()
    if not play_until(holding=False):
        problem = f"{patience} bars into a teardown it still had a position or an order."
        yield Finding("warning", f"{problem} Close them in on_teardown, or when ctx.teardown is true.")
