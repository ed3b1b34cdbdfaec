"""What the soaks set up: a bot with the random strategy, and prices that move."""

import contextlib
import shutil
from pathlib import Path

from tests.support.process import bot_on

ROOT = Path(__file__).parents[2]
CAP_USD = 2_500
START_PRICE = 100


def symbols(count, currency="USDT"):
    return {f"COIN{number}{currency}": START_PRICE for number in range(count)}


@contextlib.asynccontextmanager
async def restless_bot(sim, folder, params, **changes):
    # The worker may import only what lies beside the strategy's file.
    for module in ("tests/faults/strategy.py", "tests/support/virtual_worker.py"):
        (folder / module).parent.mkdir(parents=True)
        shutil.copy(ROOT / module, folder / module)
    shutil.copy(ROOT / "tests/soak/strategy.py", folder / "restless.py")
    strategy = {"path": "restless.py", "params": params, "call_timeout": 60}
    async with bot_on(sim, folder, strategy=strategy, **{"risk": {"max_position_usd": CAP_USD}} | changes) as bot:
        yield bot


def move_prices(sim, random, spread):
    """One step of a walk that is drawn back to its start. Some steps fill orders in part, and some gap."""
    for symbol in sim.symbols:
        price = float(sim.price(symbol))
        liquidity = sim.market(symbol).instrument.step * random.randint(1, 300) if random.random() < 0.3 else None
        move = random.gauss(0, spread) - (price / START_PRICE - 1) / 4
        sim.trade_at(price * (1 + move), symbol, liquidity=liquidity, gap=random.random() < 0.1)
