import pytest

from livebot.config.backtest import BacktestConfig
from livebot.risk.limits import RiskLimits
from livebot.worker.loader import load
from livebot.worker.source import bundled_file, capture_file
from ports.exchange import SUPPORTED
from ports.exchange.connection.rate_budget import Limit
from ports.exchange.venues.hyperliquid import rest as hyperliquid
from tests.support.dice import Dice
from tests.support.parity import Setup, random_bars
from tests.support.virtual_time import in_virtual_time

DIRECTIONS = [("long",), ("short",), ("net",), ("long", "short")]
# A live bot holds more entries there, and a held one misses a mere touch. docs/paper.md lists the differences.
BUT_HYPERLIQUID = tuple(venue for venue in SUPPORTED if venue != "hyperliquid")
NOT_ON_HYPERLIQUID = ("dca_grid", "oi_short_ladder")  # its rungs are held; it needs a history of open interest


@pytest.fixture(autouse=True)
def ample_weight(monkeypatch):
    """A bar passes in 3 s here, and two bots share an address, which Hyperliquid's weight is not enough for."""
    monkeypatch.setitem(hyperliquid.LIMITS, "weight", Limit(1_200_000, 60))


def on_venue(number, venues=SUPPORTED):
    venue = venues[number % len(venues)]
    return {"venue": venue, "rate_limits": venue != "hyperliquid"}


def seeds(quick, more):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, more))]


def dice(folder, seed, manner, directions, venues=SUPPORTED, **settings):
    limits = RiskLimits(max_position_usd=1200, emergency_stop_pct=0.7 if seed % 5 == 0 else None)
    params, runners = {"seed": seed, "manner": manner}, directions[seed % len(directions)]
    turn = seed + seed // len(directions)  # so that each venue meets each direction
    venue = on_venue(turn if len(runners) == 1 else 0, venues)  # two runners would race for Bybit's last stop slot
    return Setup(Dice, folder, params, runners, limits=limits, **venue, **settings)


async def assert_same_trades(setup, bars, *modes):
    await setup.run(bars, *modes)
    predicted = setup.predicted(await setup.backtest())
    assert predicted
    for mode in modes:
        assert setup.made(mode) == predicted, mode


@pytest.mark.parametrize("seed", seeds(3, 60))
@in_virtual_time
async def test_a_random_strategy_trades_alike_in_all_three_modes(tmp_path, seed):
    """One runner only: a backtest gives each of two the path that is worse for it, and a market has one path."""
    setup = dice(tmp_path, seed, "careful", DIRECTIONS[:3], BUT_HYPERLIQUID, history=20)

    await assert_same_trades(setup, random_bars(seed, 50), "paper", "live")


@pytest.mark.parametrize("seed", seeds(4, 60))
@in_virtual_time
async def test_paper_decides_a_bars_inner_path_as_the_backtest_does(tmp_path, seed):
    await assert_same_trades(dice(tmp_path, seed, "reckless", DIRECTIONS, history=20), random_bars(seed, 50), "paper")


@pytest.mark.parametrize("seed", seeds(2, 40))
@in_virtual_time
async def test_paper_treats_gaps_and_costs_as_the_backtest_does(tmp_path, seed):
    costs = BacktestConfig(maker_rate=-0.0001, taker_rate=0.0007, slippage=0.0003)
    setup = dice(tmp_path, seed, "silent", DIRECTIONS, history=20, costs=costs)

    await assert_same_trades(setup, random_bars(seed, 50, gaps=True), "paper")


BUNDLED = {
    "dip_ladder": {"params": {"step_pct": 0.2, "stop_pct": 1.2, "patience_bars": 8}},
    "dca_grid": {"params": {"step_pct": 0.15, "stop_pct": 0.6, "exit_step_pct": 0.7, "patience_bars": 8}},
    "breakout": {"params": {"range_bars": 8}, "directions": ("net",)},
    "trend_follower": {"params": {"fast": 3, "slow": 9, "atr_period": 5}, "directions": ("net",)},
    "rsi_reversion": {"params": {"period": 5, "stop_pct": 0.6}},
    "oi_short_ladder": {
        "params": {"lookback_bars": 3, "price_rise_pct": 0.1, "oi_rise_pct": 0, "volume_ratio": 0.5, "stop_pct": 0.5}
        | {"step_pct": 0.1, "take_profit_pct": 1.0, "min_turnover_usd": 1},
        "directions": ("short",),
        "timeframe": "15m",
    },
    "funding_carry": {
        "params": {"min_rate_pct": 0.0001, "trend_period": 3, "stop_atrs": 0.3},
        "directions": ("net",),
        "timeframe": "30m",
        "funding_rate": 0.0002,
    },
}


@pytest.mark.parametrize("seed", seeds(1, 6))
@pytest.mark.parametrize("name", BUNDLED)
@in_virtual_time
async def test_a_bundled_strategy_trades_alike_in_all_three_modes(tmp_path, name, seed):
    venues = BUT_HYPERLIQUID if name in NOT_ON_HYPERLIQUID else SUPPORTED
    venue = on_venue(seed + list(BUNDLED).index(name), venues)
    setup = Setup(load(capture_file(bundled_file(name))), tmp_path, **venue, **BUNDLED[name])

    await assert_same_trades(setup, random_bars(seed + 1, 120 if seed else 60), "paper", "live")


def test_every_bundled_strategy_is_covered():
    elsewhere = {"pool_basis", "momentum_rotation", "pairs_trade"}  # in tests/pools and tests/portfolio
    assert {path.stem for path in bundled_file("breakout").parent.glob("[a-z]*.py")} == BUNDLED.keys() | elsewhere
