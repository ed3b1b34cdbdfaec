"""What a running bot shows of itself. `livebot status --json` prints a `BotStatus`."""

from time import time as unix_time

from msgspec import Struct

from ports.execution import OrderSide, Side


class PositionStatus(Struct):
    id: str
    side: Side
    quantity: float
    entry_price: float
    entry_time: int
    pnl: float
    running_best: float
    stop_loss: float | None
    take_profit: float | None
    closing: bool
    foreign: bool  # on the exchange, but not opened by this bot
    tag: str | None
    watched: list[str]  # "stop" or "take_profit", where no order rests at that level and only the bot watches it


class OrderStatus(Struct):
    client_id: str
    role: str  # entry, stop, take_profit, limit_exit or close
    kind: str
    side: OrderSide
    quantity: float
    filled: float
    price: float | None
    state: str  # "held" for one that waits in the bot until its price trades
    held_because: str | None = None
    ahead: bool = False  # a stop that only waits for entries to fill


class RunnerStatus(Struct):
    runner: str
    symbol: str
    direction: str
    price: float | None
    last_bar_time: int | None  # the open of the last bar that the strategy has dealt with
    feed_age: float | None  # seconds since the last bar closed
    feed_fault: str | None
    quantity: float  # negative for a short
    uncovered: float  # the quantity that no resting stop covers
    positions: list[PositionStatus]
    orders: list[OrderStatus]
    halt: str | None  # why entries are refused until `resume`
    blocked: str | None  # why entries are waiting
    reason: str | None
    figures: dict[str, str | float | None]
    leverage: float | None = None
    liquidation_price: float | None = None
    finishing: bool = False  # it pauses once its positions have ended
    retired: bool = False  # its symbol was removed, a halt that `resume` does not lift
    reconciled: bool = True  # until the exchange has been read, its positions and orders are only those last saved


class Universe(Struct, frozen=True):
    """The symbols that the bot chose at its last refresh. The snapshot keeps it."""

    time: int  # the close as of which they were ranked
    symbols: list[str]  # best first
    rules: str  # a digest of the settings that chose them
    notes: list[str]


class BotStatus(Struct):
    time: int
    ready: bool
    balance: float
    equity: float
    day_result: float
    faults: list[str]  # empty when the bot is healthy
    runners: list[RunnerStatus]
    free_margin: float = 0.0
    margin_used_pct: float | None = None  # the share of equity that is not free
    balance_read: bool = True  # until then the balance, the equity and the day's result mean nothing
    outage: str | None = None  # why the exchange cannot be read, so that all of this may be out of date
    loss_limit_reached: bool = False

    @classmethod
    def before_start(cls) -> "BotStatus":
        """Of a bot that has yet to reach the exchange."""
        return cls(int(unix_time() * 1000), False, 0, 0, 0, [], [], balance_read=False)

    universe: Universe | None = None
