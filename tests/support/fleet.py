"""A trader that only holds a status, for showing operators states that are slow to reach by trading."""

import asyncio
import json
import random
from decimal import Decimal

from msgspec import structs

from livebot.config import load_config
from livebot.daemon.control.remote import RemoteControl
from livebot.daemon.health import Health
from livebot.errors import UserError
from livebot.live.status import BotStatus, OrderStatus, PositionStatus, RunnerStatus
from livebot.web.dashboard.backend import Backend, Trading
from ports.execution import Fill
from ports.market import Bar
from ports.records import Trade

NOW = 1_767_268_800_000  # noon on 1 January 2026
BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"


def write_config(folder, **changes):
    document = {
        "name": "dip",
        "exchange": {"id": "binanceusdm", "base_url": "http://127.0.0.1:9"},
        "symbols": [BTC, ETH],
        "timeframe": "1m",
        "strategy": {"path": "dip.py"},
        "state_dir": ".",
    }
    (folder / "dip.py").touch()
    (folder / "config.json").write_text(json.dumps(document | changes))
    return load_config(folder / "config.json")


def a_fill(trade_id="1", time=NOW, **changes):
    fill = Fill(BTC, trade_id, "55", "lb1", "buy", None, Decimal("0.010"), Decimal("60000.1"), Decimal("0.24"), time)
    return structs.replace(fill, **changes)


def a_trade(net_pnl=5.0, time=NOW, **changes):
    trade = Trade(
        "p1", "long", time - 600_000, 100.0, time, 101.0, 600.0, 95.0, None, "take_profit", 6.0, 1.0, 0.5, -0.5, 0
    )
    return structs.replace(trade, **{"net_pnl": net_pnl, "symbol": BTC} | changes)


def a_runner(symbol, quantity=0.0, uncovered=0.0, direction="long", **changes):
    fields = dict.fromkeys(RunnerStatus.__struct_fields__) | {"positions": [], "orders": [], "figures": {}}
    fields["finishing"] = False
    fields |= {
        "runner": f"{symbol}/{direction}",
        "symbol": symbol,
        "direction": direction,
        "price": 100.0,
        "feed_age": 12.0,
    }
    fields |= {"quantity": quantity, "uncovered": uncovered, "last_bar_time": NOW - 60_000, "reconciled": True}
    if quantity:
        position = dict.fromkeys(PositionStatus.__struct_fields__) | {"id": "p1", "side": "long", "quantity": quantity}
        position |= {"entry_price": 99.5, "entry_time": NOW - 600_000, "pnl": quantity / 2, "stop_loss": 97.0}
        fields["positions"] = [PositionStatus(**position | {"watched": []})]
        fields["orders"] = [OrderStatus("e1", "entry", "limit", "buy", 1.0, 0.0, 98.5, "open")]
        if quantity > uncovered:
            fields["orders"].append(OrderStatus("s1", "stop", "stop", "sell", quantity - uncovered, 0.0, 97.0, "open"))
    return RunnerStatus(**fields | changes)


def health_of(trader, journal):
    health = Health()
    health.follow(trader, journal)
    return health


def backend_of(trader, journal, alerts, budget=dict):
    alerts.record_with(journal.alert)
    return Backend(
        journal,
        alerts,
        health_of(trader, journal).faults,
        int,
        Trading(trader, RemoteControl(trader), budget),
        trader.latency_observers,
    )


class Fleet:
    def __init__(self, *runners):
        self.runners = list(runners or (a_runner(BTC, 0.5), a_runner(ETH)))
        self.state = BotStatus(NOW, True, 10_000.0, 10_000.25, 12.5, [], [])
        self.latency_observers = []
        self.commands = []
        self.busy = False
        self.age = 1.0
        self.looked_at = 0
        self.exchange_answers = asyncio.Event()
        self.exchange_answers.set()

    def summary(self):
        return self.state

    def runner_statuses(self, symbol=None, direction=None):
        for runner in self.status(symbol, direction).runners:
            self.looked_at += 1
            yield runner

    def status(self, symbol=None, direction=None):
        runners = [r for r in self.runners if symbol in (None, r.symbol) and direction in (None, r.direction)]
        if not runners:
            raise UserError(f"{symbol} is not traded by this bot.")
        return structs.replace(self.state, runners=runners)

    def bars(self, symbol):
        moves, close, bars = random.Random(symbol), 100.0, []
        for minutes_ago in range(1, 200):
            opened = close + moves.gauss(0, 0.2)
            bars.append(
                Bar(NOW - minutes_ago * 60_000, opened, max(opened, close) + 0.1, min(opened, close) - 0.1, close, 5)
            )
            close = opened
        return bars[::-1]

    def idle(self):
        return not self.busy

    def progress_age(self):
        return self.age

    def forming_range(self, symbol):
        return 99.9, 100.2

    async def pause(self, symbol=None, direction=None):
        self._halt("pause", symbol, direction, "paused")

    async def finish(self, symbol=None, direction=None):
        for runner in self._halt("finish", symbol, direction, None):
            runner.finishing = True

    async def resume(self, symbol=None, direction=None):
        self._halt("resume", symbol, direction, None)

    async def close_position(self, position_id, symbol, direction):
        self.commands.append(("close", position_id, symbol, direction))

    async def flatten(self, symbol=None, direction=None):
        runners = self._halt("flatten", symbol, direction, "flattened")
        await self.exchange_answers.wait()
        for runner in runners:
            runner.quantity, runner.uncovered, runner.positions, runner.orders = 0.0, 0.0, [], []

    def _halt(self, command, symbol, direction, halt):
        runners = self.status(symbol, direction).runners
        for runner in runners:
            runner.halt = halt
            if halt and self.exchange_answers.is_set():
                runner.orders = [order for order in runner.orders if order.role != "entry"]
        self.commands.append((command, symbol, direction) if direction else (command, symbol))
        return runners
