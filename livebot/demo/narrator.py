"""Tells what the simulated exchange sees, and sums it up. Nothing here comes from the bot's own account of itself."""

from decimal import Decimal

from rich.console import Console
from rich.table import Table

from livebot.demo.strategy import RUNG_USD, RUNGS
from livebot.simulator import Simulator
from livebot.simulator.engine.records import OrderEvent


class Narrator:
    def __init__(self, sim: Simulator, console: Console) -> None:
        self.bar = 0
        self.bot_is_dead = False
        self._sim = sim
        self._console = console
        self._stop: Decimal | None = None
        self._fills = self._covered_fills = self.fills_while_dead = 0
        self._largest = Decimal(0)
        self._stop_moves = self._stop_gaps = 0
        sim.observe(self._on_order)

    def say(self, label: str, text: str, style: str) -> None:
        self._console.print(f"[dim]bar {self.bar:>3}  {self._sim.price():>9,.1f}[/]  [{style}]{label:<8}[/]{text}")

    def holdings(self) -> str:
        sim = self._sim
        if not sim.position():
            return "no position"
        stops = ", ".join(f"stop at {stop.trigger:,.1f}" for stop in sim.stops())
        return f"{sim.position()} BTC, {stops if sim.covered() else 'NOT COVERED'}"

    def summarise(self) -> None:
        sim = self._sim
        entries = sim.orders(role="entry")
        table = Table(title="Summary, read from the exchange", title_justify="left", show_header=False)
        table.add_row("Bars", str(self.bar))
        table.add_row("Entry orders", f"{len(entries)} placed, {sum(bool(order.filled) for order in entries)} filled")
        table.add_row(
            "Largest position",
            f"{self._largest:,.0f} of the {RUNGS * RUNG_USD:,} {sim.market().instrument.quote} asked for",
        )
        table.add_row("Fills that found their stop waiting", f"{self._covered_fills} of {self._fills}")
        table.add_row("Fills with no bot running", f"{self.fills_while_dead}, exits included")
        table.add_row("Stop moves", f"{self._stop_moves}, of which {self._stop_gaps} left a gap")
        table.add_row("Held at the end", f"{self.holdings()}, {len(sim.open_orders(role='entry'))} resting entries")
        table.add_row(
            "Result after fees",
            f"{sim.realised_profit - sim.fees:+,.2f} {sim.market().instrument.quote}, on scripted prices",
        )
        self._console.print("", table)

    def _on_order(self, event: OrderEvent) -> None:
        order, fill = event.order, event.fill
        alone = " [bold](no bot)[/]" if self.bot_is_dead else ""
        self.fills_while_dead += bool(fill and self.bot_is_dead)
        if fill and order.role == "entry":
            self._fills += 1
            self._covered_fills += self._sim.covered()
            self.say("fill", f"bought {fill.quantity} BTC at {fill.price:,.1f}{alone}", "green")
            self._largest = max(self._largest, *(held.size * held.entry_price for held in self._sim.positions()))
        elif fill:
            how = "the stop fired: sold" if order.role == "stop" else "sold"
            self.say("exit", f"{how} {fill.quantity} BTC at {fill.price:,.1f}{alone}", "magenta")
            self._stop = None
        elif order.role == "entry" and event.kind == "accepted":
            self.say("ladder", f"buy {order.quantity} BTC at {order.price:,.1f}", "cyan")
        elif order.role == "entry" and order.ended_by == "client":
            self.say("cancel", f"the buy at {order.price:,.1f} is withdrawn", "dim")
        elif order.role == "stop" and event.kind in ("accepted", "amended"):
            self._on_stop(order.trigger, order.quantity)
        elif order.role == "stop" and order.ended_by == "client":
            self._stop_gaps += not self._sim.covered(with_entries=True)

    def _on_stop(self, trigger: Decimal | None, quantity: Decimal) -> None:
        if self._sim.position() and self._stop not in (None, trigger):
            self._stop_moves += 1
            self.say("stop", f"moved up to {trigger:,.1f}", "yellow")
        else:
            ahead = "" if self._sim.position() else ", ahead of the buys"
            self.say("stop", f"sell {quantity} BTC at {trigger:,.1f}{ahead}", "yellow")
        self._stop = trigger
