"""The snapshot's content, and how it is taken up again after a restart."""

import random

import msgspec
from msgspec import Struct, field

from livebot.errors import UserError
from livebot.live.core.client_ids import random_token
from livebot.live.core.day import LiveTradingDay
from livebot.live.core.ledger import Ledger
from livebot.live.core.orders import OrderState
from livebot.live.core.stop_facts import StopFacts
from livebot.live.status import Universe
from ports.durations import DAY_MS
from ports.snapshots import SnapshotError, Snapshots


class PortfolioState(Struct, omit_defaults=True):
    """What a `PortfolioStrategy` has in place of each runner's own strategy state."""

    strategy_state: str | None = None
    closed_at: int = 0  # the last close that it has dealt with
    bar_index: int = -1


class EntryGroup(Struct, omit_defaults=True):
    """Entries that stand or fall together, until all have filled."""

    legs: dict[str, str]  # order ids, by symbol
    broken: str | None = None  # why it is being unwound


class AccountState(Struct, omit_defaults=True):
    epoch: str
    timeframe: str = ""
    key_id: str = ""
    halt: str | None = None  # which runners that join later start with
    tearing_down: bool = False
    stopped_cleanly: bool = False
    stale: bool = False  # it was restored from an older copy, and the strategy has yet to catch up
    day: LiveTradingDay = field(default_factory=LiveTradingDay)
    stop_facts: StopFacts = field(default_factory=StopFacts)
    funding_from: int | None = None
    funding_seen: dict[str, int] = field(default_factory=dict)  # times, by id
    universe: Universe | None = None
    portfolio: PortfolioState | None = None
    groups: list[EntryGroup] = field(default_factory=list)

    def rewind_from_future(self, now: int) -> None:
        self.day.number = min(self.day.number, now // DAY_MS)
        self.funding_from = min(self.funding_from or now, now)


class BotState(Struct):
    account: AccountState
    runners: list[Ledger]


class SavedBot(Struct):
    store: Snapshots
    state: BotState
    chance: random.Random
    damage: str | None = None

    @property
    def symbols(self) -> list[str]:
        """Those with a position or an order open."""
        return list(dict.fromkeys(ledger.symbol for ledger in self.state.runners if ledger.busy))

    @property
    def busy(self) -> bool:
        return bool(self.symbols)


_DECODER = msgspec.json.Decoder(BotState)


def load(store: Snapshots, chance: random.Random | None = None) -> SavedBot:
    """`chance` draws the random parts of client ids; simulations seed it."""
    chance = chance or random.SystemRandom()
    try:
        recovered = store.read(_DECODER.decode)
    except SnapshotError as error:
        raise UserError(str(error)) from None
    state = recovered.state or BotState(AccountState(random_token(chance, 6)), [])
    if (changes := recovered.changes) and changes.account.epoch == state.account.epoch:
        ledgers = {ledger.name: ledger for ledger in state.runners + changes.runners}
        state = BotState(changes.account, list(ledgers.values()))
    return SavedBot(store, state, chance, recovered.damage)


def resume(ledger: Ledger, now: float) -> None:
    """Prepare a saved ledger for a new process. Requests that were in flight may or may not have been carried out."""
    stops = [order for order in ledger.orders.values() if order.role == "stop" and order.working]
    held = sum(position.quantity for position in ledger.own_positions())
    ahead = sum(desired.left for desired in ledger.desired_entries.values() if desired.cover)
    if held and sum(stop.outstanding for stop in stops) > held + ahead:
        # One was replacing another. Which was cancelled may not have been saved, and reads can lag.
        for stop in stops:
            stop.adopted, stop.serves = True, ()
    for order in ledger.orders.values():
        order.since, order.misses, order.suspect, order.retry, order.outlived_fill = now, 0, False, None, 0
        if order.state is OrderState.SENDING:
            order.state = OrderState.IN_DOUBT
        elif order.state is OrderState.CHANGING:
            order.state, order.withdrawn = OrderState.OPEN, True
    for desired in ledger.desired_entries.values():
        desired.fresh_until, desired.waited, desired.replayed = 0, True, True
