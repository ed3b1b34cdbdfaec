from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livebot.config.llm import LimitsConfig
from livebot.llm.portfolio import Portfolio
from livebot.llm.proposals.limits import ApprovedEntry, judge_close, judge_entry
from livebot.llm.proposals.screening import ProposedEntry
from ports.records import Trade
from tests.support.llm import BTC, ETH, SOL, held, rules

MINUTE = 60_000
NOW = 1000 * MINUTE


def account(available=1000.0, equity=1000.0, **fields):
    return Portfolio(NOW, equity, equity, available, **fields)


def judge(*, on=None, market=None, limits=None, entered=0, side="long", leverage=3, **numbers):
    numbers = {"size_usd": 200, "stop_loss": 98, "take_profit": 108, "confidence": 80} | numbers
    terms = ProposedEntry(side, leverage, **{name: Decimal(str(value)) for name, value in numbers.items()})
    config = LimitsConfig.model_validate(limits or {})
    return judge_entry(terms, Decimal(100), market or rules(SOL), on or account(), config, entered)


def closed(symbol, entered_ago, closed_ago):
    times = NOW - entered_ago * MINUTE, NOW - closed_ago * MINUTE
    return Trade(f"p{entered_ago}", "long", times[0], 1, times[1], 1, 1, None, None, "x", 0, 0, 0, 0, 0, symbol=symbol)


def test_limits_are_inclusive_and_exact():
    verdict = judge(stop_loss=99.9, take_profit=100.3, confidence=75, size_usd=12, leverage=5)
    assert (verdict.changes, verdict.worst_price) == ([], 100)


@pytest.mark.parametrize(
    ("why", "case"),
    [
        ("wrong_side", {"stop_loss": 100}),
        ("wrong_side", {"take_profit": 99}),
        ("wrong_side", {"side": "short"}),
        ("wrong_side", {"stop_loss": 99.96, "market": rules(SOL, tick="0.1")}),
        ("reward_risk", {"take_profit": 105.99}),
        ("reward_risk", {"side": "short", "stop_loss": 102, "take_profit": 94.01}),
        ("confidence", {"confidence": 74.9}),
        ("liquidation", {"leverage": 5, "stop_loss": 81, "take_profit": 200}),
        ("liquidation", {"leverage": 5, "side": "short", "stop_loss": 118, "take_profit": 10}),
        ("too_small", {"size_usd": 11.99}),
        ("too_small", {"size_usd": 19, "market": rules(SOL, step="0.1")}),
        ("too_small", {"size_usd": 99, "market": rules(SOL, min_notional="100")}),
        ("too_small", {"on": account(available=101)}),
        ("too_small", {"on": account(available=0, equity=-5)}),
        ("already_open", {"on": account(positions=[held(SOL)]), "stop_loss": 200}),
        ("already_open", {"on": account(positions=[held(SOL, "short")])}),
        ("max_positions", {"on": account(positions=[held(BTC, value=9), held(ETH, value=9), held("X/Y:Y", value=9)])}),
        ("churn", {"limits": {"max_entries_per_cycle": 2}, "entered": 2}),
        ("churn", {"limits": {"reentry_minutes": 60}, "on": account(trades=[closed(SOL, 500, 59)])}),
        (
            "churn",
            {
                "limits": {"max_entries_per_hour": 2},
                "on": account(positions=[held(BTC, entry_time=NOW)], trades=[closed(ETH, 59, 1)]),
            },
        ),
    ],
)
def test_an_entry_past_a_limit_is_rejected(why, case):
    assert judge(**case).why == why


def test_churn_is_limited_only_when_asked_and_only_within_its_window():
    assert isinstance(judge(on=account(trades=[closed(SOL, n, 0) for n in range(20)]), entered=9), ApprovedEntry)
    limits = {"max_entries_per_hour": 1, "reentry_minutes": 60}
    assert isinstance(judge(on=account(trades=[closed(SOL, 60, 60)]), limits=limits), ApprovedEntry)


@pytest.mark.parametrize(
    ("size", "cause", "case"),
    [
        ("1000", "position cap", {}),
        ("1000", "position cap", {"market": rules("ETHFI/USDT:USDT")}),
        ("4500", "margin limit", {"market": rules(ETH)}),
        ("2000", "position cap", {"market": rules(BTC), "limits": {"btc_eth": {"max_position_ratio": 2}}}),
        ("500", "margin limit", {"on": account(positions=[held(BTC, value=4000, leverage=5)])}),
        ("500", "margin limit", {"on": account(positions=[held(BTC, value=800)])}),
        ("482.75", "available balance", {"on": account(available=100), "limits": {"max_margin_pct": 100}}),
    ],
)
def test_leverage_and_size_are_lowered_and_recorded(size, cause, case):
    verdict = judge(leverage=50, size_usd=99_999, **case)
    assert (verdict.terms.leverage, verdict.terms.size_usd) == (5, Decimal(size))
    assert verdict.changes[0] == "leverage lowered from 50 to 5"
    assert verdict.changes[1].endswith(cause)


def test_a_close_waits_only_for_a_minimum_hold():
    young = held(SOL, entry_time=NOW - 89 * MINUTE)
    assert judge_close(young, NOW, LimitsConfig()) is None
    assert judge_close(young, NOW, LimitsConfig(min_hold_minutes=89)) is None
    assert judge_close(young, NOW, LimitsConfig(min_hold_minutes=90)).why == "min_hold"
    assert judge_close(held(SOL, foreign=True), NOW, LimitsConfig()).why == "not_ours"


numbers = st.floats(1e-15, 1e15)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.sampled_from(["long", "short"]),
    st.integers(1, 10**15),
    st.floats(1, 5000) | numbers,
    st.floats(0.01, 30),
    st.floats(0.01, 99),
    st.floats(0, 1000),
)
def test_whatever_is_approved_is_within_every_limit(side, leverage, size, risk, reward, available):
    sign = 1 if side == "long" else -1
    levels = {"stop_loss": 100 - sign * risk, "take_profit": 100 + sign * reward}
    market = rules(SOL, tick="0.01", step="0.1", min_notional="5")
    verdict = judge(on=account(available), market=market, side=side, leverage=leverage, size_usd=size, **levels)
    if isinstance(verdict, ApprovedEntry):
        terms = verdict.terms
        assert 12 <= terms.size_usd <= min(Decimal(str(size)), 1000)
        assert float(terms.size_usd) / terms.leverage <= available - 100 + 1e-9
        assert terms.leverage <= min(leverage, 5)
        assert 0 < 3 * sign * (100 - terms.stop_loss) <= sign * (terms.take_profit - 100)
        assert abs(100 - terms.stop_loss) < 100 / terms.leverage


@pytest.mark.parametrize(("stop", "target"), [(1e-15, 1e15), (1e15, 1e-15)])
def test_extreme_numbers_are_judged_like_any(stop, target):
    assert judge(stop_loss=stop, take_profit=target, size_usd=1e15).why in ("wrong_side", "liquidation")
