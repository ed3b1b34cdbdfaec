"""One seed: a strategy, prices, the venue's quirks and a spell of faults, then calm."""

import asyncio
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import count
from random import Random

from livebot.live.core.client_ids import origin_of
from livebot.simulator import VENUES, Chaos, Instrument, Quirks, Refused, Simulator, loop_clock
from livebot.strategy.calls import Failure, OrderFilled
from ports.execution import Rejected
from tests.faults.causes import Causes
from tests.faults.convergence import Belief, Journaled, first_difference
from tests.faults.portfolio import RandomPortfolio, by_runner, draw_portfolio_habits, groups_in
from tests.faults.safety import Safety, Violation, WatchedPort
from tests.faults.strategy import RandomStrategy, draw_habits, draw_pace
from tests.faults.surprises import LEAVE_FOREIGN_SIZE, Surprises, draw_funds
from tests.faults.truth import Truth
from tests.support.virtual_bot import VirtualBot, true_stop_facts

CAP_USD = 2_500
SECONDS_TO_CONVERGE = 180
SYMBOLS = {"SOL/USDT:USDT": 100, "ETH/USDT:USDT": 2_500}
TROUBLES = ("crash", "crash_at_act", "stop", "full_disk", "slow_disk", "outage")
TROUBLES += ("manual_close", "manual_open", "manual_cancel", "forced", "rules")


class RefusalsPort(WatchedPort):
    """Also tells the checks when the venue refuses a stop."""

    causes = None

    async def _answer(self, request, sending):
        outcome = await sending
        if isinstance(outcome, Rejected) and origin_of(request.client_id).role == "stop":
            self.causes.note_refused_stop(request.symbol)
        return outcome

    def place(self, request, **options):
        return self._answer(request, super().place(request, **options))


class WatchedBot(VirtualBot):
    safety = causes = host = None
    heard_all = True
    acts_to_live = None

    def on_act(self, what):
        if self.acts_to_live is not None:
            self.acts_to_live -= 1
            if self.acts_to_live < 0:
                self.acts_to_live = None
                self.kill()

    def wrap_port(self, port):
        self._port = port = RefusalsPort(port, self.safety)
        port.causes = self.causes
        return port

    def on_trader(self, trader):
        self._port.runners = trader.runners  # a killed run may still send, when the next has no trader yet
        for runner in trader.runners:
            self.causes.watch(runner._state)
            dispatcher = runner._dispatcher
            dispatcher.carry_out = partial(self._carry_out, runner._ledger, dispatcher.carry_out)

    def _carry_out(self, ledger, carry_out, plan):
        if plan.requests:
            self.safety.note_plan(ledger, plan.requests)
        carry_out(plan)

    def make_host(self):
        self.host = host = super().make_host()
        answer = host.call

        async def taken(call, answering):
            reply = await answering
            for own_call, own_reply in by_runner(call, reply, self.settings):
                self.safety.note_reply(own_call, own_reply)
                self.causes.note_reply(own_call, own_reply)
            self.causes.groups += groups_in(reply, self.settings.directions[0])
            self.heard_all &= not (isinstance(reply, Failure) and isinstance(call.event, OrderFilled))
            return reply

        host.call = lambda call, bootstrap: taken(call, answer(call, bootstrap))
        return host


class Scenario:
    def __init__(self, seed, venue):
        self.random = random = Random(seed)
        odd = Random(f"surprises{seed}")
        dialect = VENUES[venue]
        self._first_prices = {symbol.replace("USDT", dialect.currency): price for symbol, price in SYMBOLS.items()}
        self.anchors = dict(self._first_prices)  # the prices that the market returns to
        self.directions = random.choice(
            (["long"], ["short"], ["net"], ["net"], ["long", "short"] if dialect.hedges else ["net"])
        )
        self.symbols = list(self.anchors)[: random.choice((1, 1, 1, 2)) if len(self.directions) == 1 else 1]
        kind = Random(f"portfolio{seed}")
        self.is_portfolio = len(self.directions) == 1 and kind.random() < 0.25
        if self.is_portfolio:
            self.symbols = list(self.anchors)
        self.sim = sim = Simulator(
            venue,
            [self._instrument(symbol) for symbol in self.symbols],
            history=3,
            hedge=len(self.directions) == 2 or (random.random() < 0.3 and dialect.hedges),
            **draw_funds(odd, venue),
            slippage=random.choice((0, "0.0003")),
            # With fewer, one lost 429 earns a ban that outlasts the time allowed to converge.
            quirks=Quirks.draw(random, requests_before_ban=random.choice((5, 20))),
            seed=seed,
            wall=loop_clock(),
            round_trip=random.choice((0, 0.004, 0.06)),
        )
        self.active = True
        self.habits = habits = draw_habits(random) | draw_pace(odd) | draw_portfolio_habits(kind)
        strategy = RandomPortfolio if self.is_portfolio else RandomStrategy
        # From a few bad trades to what only a crash or a wrong price can reach.
        loss_pct = odd.choice((0.002, 0.006, 0.02, 0.3)) if odd.random() < 0.3 else None
        self.bot = WatchedBot(
            sim,
            lambda: strategy(seed, habits, lambda: self.active, self._note_misdeed),
            symbols=self.symbols,
            directions=self.directions,
            seed=seed,
            max_position_usd=CAP_USD,
            max_daily_loss_pct=loss_pct,
            emergency_stop_pct=random.choice((None, None, None, 1.5)),
            resting_rungs=random.choice((None, None, None, 1)),
            allow_bare_entries=odd.random() < 0.1,
            drilled=true_stop_facts(sim) if odd.random() < 0.4 else None,
        )
        self.safety = self.bot.safety = Safety(
            sim,
            CAP_USD,
            lambda: self.bot.alerted("stop_gap"),
            emergency_stop=self.bot.settings.limits.emergency_stop_pct is not None,
            bare_entries=self.bot.settings.limits.allow_bare_entries,
        )
        self.truth = Truth(sim)
        self.causes = self.bot.causes = Causes(sim, self.truth, loss_pct, lambda message: self.safety.fail(message))
        self.chaos = Chaos.draw(random, random.choice((0.02, 0.1, 0.2)), wrong=odd.random() < 0.35)
        self.troubles = [trouble for trouble in TROUBLES if random.random() < 0.4]
        self.surprises = Surprises(self, odd)
        if loss_pct:  # the venue does not say whose result is whose in a shared position
            for drawn in (self.troubles, self.surprises.drawn):
                drawn[:] = [name for name in drawn if name not in LEAVE_FOREIGN_SIZE]
        self._restart_at = None
        self._stopping = None

    def _note_misdeed(self, runner):
        """A portfolio's call fails for all its runners."""
        for name in [f"{symbol}/{self.directions[0]}" for symbol in self.symbols] if self.is_portfolio else [runner]:
            self.causes.note_misdeed(name)

    def _instrument(self, symbol):
        price = self._first_prices[symbol]
        caps = {"max_market_quantity": Decimal(700) / price, "max_limit_quantity": Decimal(450) / price}
        return Instrument.of(
            symbol, price, step=Decimal(1) / price / 4 * 10, **caps if self.random.random() < 0.15 else {}
        )

    async def play(self):
        random, sim, bot = self.random, self.sim, self.bot
        await bot.start()
        sim.faults.randomise(self.chaos, Random(random.random()))
        try:
            for _ in range(random.randint(5, 10)):
                await self._close_bar()
                for _ in range(random.randint(1, 3)):
                    self.move_prices()
                    if self.troubles and random.random() < 0.25:
                        getattr(self, f"_{random.choice(self.troubles)}")()
                    await self.surprises.perhaps()
                    await self._pass_time()
            await self._calm_down()
        finally:
            bot.kill()
            self.surprises.end()

    async def _close_bar(self):
        """Now and then the bot dies while it acts on the bar, and is back before the next."""
        dies = "crash_at_act" in self.troubles and self.random.random() < 0.3
        if dies:
            self.bot.acts_to_live = self.random.randint(0, 4)
        self.sim.close_bar()
        if dies:
            await asyncio.sleep(0.3)
            if not self.bot.running:
                self.bot.launch()
                await asyncio.sleep(1)
        await self._pass_time()

    async def _pass_time(self):
        random, bot, now = self.random, self.bot, asyncio.get_running_loop().time
        span = random.choice((0, 0.002, 0.01, 0.1, 0.3, 1, 3))
        if span:
            await asyncio.sleep(random.uniform(0, span))
        else:  # a few turns of the event loop, so that the next thing falls between any two awaits
            for _ in range(random.randint(0, 12)):
                await asyncio.sleep(0)
        if not bot.running:
            self._restart_at = self._restart_at or now() + random.choice((0, 0, 0, 1, 5))
            if now() >= self._restart_at:
                self._restart_at = None
                bot.launch()
        self._check()

    def _check(self):
        self.bot.check_alive()
        for alert in self.bot.alerted("runner_failed"):
            self.safety.fail(f"fault: {alert.message}")
        if self.safety.violations:
            raise Violation(self.safety.violations[0])

    def move_prices(self):
        random = self.random
        for symbol in self.symbols:
            price = float(self.sim.price(symbol))
            step = self.sim.market(symbol).instrument.step
            liquidity = step * random.randint(1, 100) if random.random() < 0.3 else None
            move = random.gauss(0, 0.006) - (price / self.anchors[symbol] - 1) / 4
            self.sim.trade_at(price * (1 + move), symbol, liquidity=liquidity, gap=random.random() < 0.1)
        self.truth.note_prices()

    async def _calm_down(self):
        sim, bot = self.sim, self.bot
        self.active = False
        sim.faults.lift()
        bot.disk.full, bot.disk.write_seconds, bot.acts_to_live = False, 0.001, None
        if self._stopping:
            await asyncio.wait([self._stopping])
        if not bot.running:
            bot.launch()
        # A 429 that is lost or late can earn a ban, which has to be served before anything can converge.
        difference, ban_seconds = None, sim.throttle.ban_ms // 1000
        for waited in count(0, 3):
            if waited >= SECONDS_TO_CONVERGE + ban_seconds * bool(sim.throttle.bans):
                raise Violation(difference)
            if not waited % 60:
                sim.close_bar()
            if sim.venue == "hyperliquid" and waited % 30 == 15:
                for symbol in self.symbols:  # the market is ahead of the clock, so only a trade shows that a bar closed
                    sim.trade_at(sim.price(symbol), symbol, liquidity=0)
            await asyncio.sleep(3)
            self._check()
            # Requests that were delayed before the faults were lifted are still on their way.
            if waited + 3 >= self.chaos.max_seconds:
                difference = self._first_difference()
                if difference is None:
                    return

    def _first_difference(self):
        bot, trader = self.bot, self.bot.trader
        if not (trader and trader.ready.is_set()):
            return "ready: the bot is not ready"
        return first_difference(
            map(Belief.of, trader.runners),
            Journaled(bot.disk.fills, bot.disk.trades),
            self.sim,
            heard_all=bot.heard_all,
            all_own=not self.safety.is_tampered,
            has_adopted=bool(bot.recorded("position_adopted")),
        ) or self.causes.first_difference(trader.runners)

    # Troubles beyond the venue's own random faults

    def _later(self, longest, action):
        asyncio.get_running_loop().call_later(self.random.uniform(0, longest), action)

    def _crash(self):
        self.bot.kill()

    def _crash_at_act(self):
        self.bot.acts_to_live = self.random.randint(0, 10)

    def _stop(self):
        bot, trader = self.bot, self.bot.trader

        async def stop():
            await trader.stop()
            if bot.trader is trader:
                bot.kill()

        if bot.running and trader and not self._stopping:
            self._stopping = asyncio.create_task(stop())

    def _full_disk(self):
        self.bot.disk.full = True
        self._later(10, lambda: setattr(self.bot.disk, "full", False))

    def _slow_disk(self):
        self.bot.disk.write_seconds = self.random.choice((0.05, 0.3, 3))
        self._later(5, lambda: setattr(self.bot.disk, "write_seconds", 0.001))

    def _outage(self):
        self.sim.faults.outage(self.random.uniform(1, 20), hang=self.random.random() < 0.3)

    def _a_position(self):
        positions = self.sim.positions()
        if not positions:
            return None, None, None
        position = self.random.choice(positions)
        step = self.sim.market(position.symbol).instrument.step
        steps = int(abs(position.size) / step)
        part = step * min(self.random.choice((steps, self.random.randint(1, steps))), 200)
        return position.symbol, "long" if position.size > 0 else "short", part

    def _manual_close(self):
        symbol, side, part = self._a_position()
        if symbol:
            with suppress(Refused):  # some venues take no small exit
                self.sim.manual_order("sell" if side == "long" else "buy", part, symbol, reduce_only=True)

    def _manual_open(self):
        symbol = self.random.choice(self.symbols)
        self.safety.is_tampered = True
        step = self.sim.market(symbol).instrument.step
        self.sim.manual_order(self.random.choice(("buy", "sell")), step * 40, symbol)

    def _manual_cancel(self):
        if orders := [order for order in self.sim.open_orders() if order.origin == "client"]:
            by = self.random.choice(("manual", "venue"))
            self.sim.cancel(self.random.choice(orders), by=by, silently=self.random.random() < 0.5)

    def _forced(self):
        symbol, side, part = self._a_position()
        if symbol and self.random.random() < 0.5:
            self.sim.liquidate(symbol, side)
        elif symbol:
            self.sim.deleverage(part, symbol, side)

    def _rules(self):
        symbol = self.random.choice(self.symbols)
        self.sim.change_rules(symbol, max_market_quantity=Decimal(700) / self._first_prices[symbol])
