"""Short runs of the soaks, and proof that their checks can fail."""

import os
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from ports.exchange import SUPPORTED
from tests.soak import audit, kills, long_run
from tests.soak.accounts import Accounts, differences
from tests.soak.long_run import Figures, growth
from tests.soak.replay import Replay
from tests.soak.sabotage import RULES

LEVEL = Figures(daemon_mb=115, worker_mb=42, descriptors=150, snapshot_kb=200)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("venue", SUPPORTED)
def test_kills_double_no_order_and_lose_no_stop(venue, tmp_path):
    failure, tally = kills.play(1, venue, tmp_path, kills=6)
    assert failure is None
    assert tally["kills"] == 6
    assert tally["fills"] > 10


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("rule", ["save-before-sending", "stop-before-entry", "new-stop-first", "tell-each-fill-once"])
def test_the_kill_soak_notices_a_missing_rule(rule, tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "SECONDS_TO_CONVERGE", 30)
    failures = (kills.play(seed, SUPPORTED[0], tmp_path / str(seed), 6, without=rule)[0] for seed in range(4))
    assert next(filter(None, failures), "nothing failed").startswith(RULES[rule].caught_by)


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_a_short_long_run_agrees_with_the_venue(tmp_path):
    days = await long_run.trade(tmp_path, runners=4, days=3)
    assert len(days) == 3
    assert all(min(day) > 0 for day in days)


@pytest.mark.reference
@pytest.mark.timeout(600)
@pytest.mark.parametrize("venue", SUPPORTED)
async def test_a_replay_of_real_candles_agrees_with_the_venue(venue, tmp_path):
    replay = Replay(Path(os.environ["LIVEBOT_REFERENCE"], "market-data", "ETHUSDT-1m.csv"), venue, bars=1_000)
    journal = await replay.run(tmp_path)
    assert journal.fills.total() > 5
    assert replay.sim.faults.drawn


@pytest.mark.parametrize("name", Accounts._fields)
def test_a_cent_or_a_row_fails_the_replay(name):
    venue = Accounts(Counter(["a fill"]), Counter(["a payment"]), Decimal(3), Decimal(-1), Decimal(20), Decimal(16))
    true = getattr(venue, name)
    assert differences(venue, venue) == []
    for wrong in (Counter(), true + true) if isinstance(true, Counter) else (true + Decimal("0.01"),):
        (found,) = differences(venue._replace(**{name: wrong}), venue)
        assert found.startswith(name)


def test_caches_may_fill_in_the_first_days():
    assert growth([LEVEL._replace(daemon_mb=100)] * 10 + [LEVEL] * 20) == []


@pytest.mark.parametrize(
    ("name", "daily"), [("daemon_mb", 0.3), ("worker_mb", 0.1), ("descriptors", 2), ("snapshot_kb", 5)]
)
def test_a_slow_leak_fails_the_long_run(name, daily):
    (grown,) = growth([LEVEL._replace(**{name: getattr(LEVEL, name) + daily * day}) for day in range(30)])
    assert grown.startswith(name)
