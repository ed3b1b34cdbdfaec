"""What a real account brings besides late answers: its operator's habits, long absences and violent prices."""

import asyncio
from contextlib import suppress
from copy import copy
from itertools import count

from livebot.errors import OperationFailed, UserError
from livebot.simulator import Collateral, Refused
from tests.faults.truth import ROUND_TRIP

BALANCE = 100_000
_STATE_FOLDER = ("snapshot", "backup", "changes", "bars", "fills", "trades", "payments")

# The share of seeds that may meet each. Hours of virtual time are costly, so that one is rare.
SHARES = {
    "round_trip": 0.25,
    "slow_round_trip": 0.1,
    "adopt": 0.1,
    "transfer": 0.2,
    "price_crash": 0.1,
    "worker_killed": 0.2,
    "stale_state": 0.1,
    "hours_away": 0.03,
}
LEAVE_FOREIGN_SIZE = {"manual_open", "slow_round_trip", "adopt"}


def draw_funds(random, venue):
    """The same worth, in USDT or in coins that the venue counts as margin."""
    if venue == "hyperliquid":  # only its own currency is margin
        return {"balance": BALANCE}
    coin = "BNFCR" if venue == "binanceusdm" else "USDC"
    bitcoin = Collateral.of(1, price=BALANCE // 2, ratio="1")
    others = ({"balance": 0, "collateral": {coin: BALANCE}}, {"balance": BALANCE // 2, "collateral": {"BTC": bitcoin}})
    return random.choice(others) if random.random() < 0.25 else {"balance": BALANCE}


class Surprises:
    def __init__(self, scenario, random):
        self.drawn = [name for name, share in SHARES.items() if random.random() < share]
        self._scenario, self._random = scenario, random
        self._sim, self._bot = scenario.sim, scenario.bot
        self._numbers = count()
        self._copy = None
        self._commands = []

    async def perhaps(self):
        if self.drawn and self._random.random() < 0.25:
            await getattr(self, self._random.choice(self.drawn))()

    def end(self):
        for command in self._commands:
            command.cancel()
            if command.done() and not command.cancelled():
                command.result()

    def _manual_trade(self, client_id=""):
        """Adds to a position, or opens one. Returns the symbol, the side and the quantity."""
        scenario, random = self._scenario, self._random
        symbol = random.choice(scenario.symbols)
        held = [side for side in ("long", "short") if self._sim.position(symbol, side)]
        direction = random.choice(held or scenario.directions)
        side = "sell" if direction == "short" else "buy"
        quantity = self._sim.market(symbol).instrument.step * random.randint(100, 170)
        self._sim.manual_order(side, quantity, symbol, client_id=client_id)
        return symbol, side, quantity

    def _undo(self, symbol, side, quantity, client_id=""):
        if held := abs(self._sim.position(symbol, "long" if side == "buy" else "short")):
            opposite = "sell" if side == "buy" else "buy"
            with suppress(Refused):  # some venues take no small exit
                self._sim.manual_order(opposite, min(quantity, held), symbol, reduce_only=True, client_id=client_id)

    async def round_trip(self):
        trade = self._manual_trade(f"{ROUND_TRIP}{next(self._numbers)}")
        self._undo(*trade, f"{ROUND_TRIP}{next(self._numbers)}")

    async def slow_round_trip(self):
        self._scenario.safety.is_tampered = True
        trade = self._manual_trade()
        await asyncio.sleep(self._random.choice((0.01, 1, 15)))
        self._undo(*trade)

    async def adopt(self):
        self._scenario.safety.is_tampered = True
        symbol, side, _ = self._manual_trade()
        await asyncio.sleep(self._random.choice((0, 1, 5)))
        stop = float(self._sim.price(symbol)) * (0.98 if side == "buy" else 1.02)

        async def command(trader):
            with suppress(UserError, OperationFailed):  # it may not have seen the trade yet, or its disk is full
                await trader.adopt(symbol, stop)

        if self._bot.running and self._bot.trader and self._bot.trader.ready.is_set():
            self._commands.append(asyncio.create_task(command(self._bot.trader)))

    async def transfer(self):
        """Enough to trip any limit, or hide any loss, if it counted as a result."""
        truth = self._scenario.truth
        amount = -20_000 if truth.bases[-1] > BALANCE or self._sim.wallet > 60_000 else 20_000
        self._sim.transfer(amount)
        truth.note_transfer(amount)

    async def price_crash(self):
        """A true fall of 60% within a minute, after which the price stays there."""
        self.drawn.remove("price_crash")
        symbol, steps = self._random.choice(self._scenario.symbols), self._random.choice((1, 1, 4))
        self._scenario.anchors[symbol] *= 0.4
        for _ in range(steps):
            price = float(self._sim.price(symbol)) * 0.4 ** (1 / steps)
            self._sim.trade_at(price, symbol, gap=self._random.random() < 0.5)
            self._scenario.truth.note_prices()
            await asyncio.sleep(self._random.uniform(0, 2))

    async def worker_killed(self):
        """Once, since a call that sees two workers die is rightly blamed."""
        self.drawn.remove("worker_killed")
        self._bot.host.workers[-1].kill()

    async def stale_state(self):
        """The first time takes a copy of the state folder, and the second restores it."""
        disk = self._bot.disk
        if self._copy is None:
            self._copy = {name: copy(getattr(disk, name)) for name in _STATE_FOLDER}
            return
        self.drawn.remove("stale_state")
        self._bot.kill()
        vars(disk).update(self._copy)
        self._bot.heard_all = False

    async def hours_away(self):
        """The market goes on while the venue cannot be reached, or the bot is down."""
        self.drawn.remove("hours_away")
        random, minutes = self._random, self._random.randint(61, 180)
        if random.random() < 0.15:  # thousands of failed requests
            self._sim.faults.outage(minutes * 60, hang=random.random() < 0.3)
        else:
            self._bot.kill()
        for _ in range(minutes):
            await asyncio.sleep(60)
            self._scenario.move_prices()
            self._sim.close_bar()
