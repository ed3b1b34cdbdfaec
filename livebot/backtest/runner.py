"""Takes one strategy instance through bars. Subclasses say how commands are carried out and how a bar fills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, get_args

from msgspec import Struct, field

from livebot.backtest.account import BacktestAccount
from livebot.backtest.adverse_moves import AdverseMoves
from livebot.backtest.broker import BacktestBroker
from livebot.backtest.equity_log import EquityLog
from livebot.backtest.state_watch import StateWatch
from livebot.book.averages import MaValues
from livebot.book.book import Direction, Entry, Holding
from livebot.book.commands import Amendment, Command
from livebot.book.market import OiProvider
from livebot.data.timerange import show_time
from livebot.errors import UserError
from livebot.strategy.base import CreateTradingEnvOptions, Strategy
from livebot.strategy.binding import bind
from livebot.strategy.calls import MAX_COMMANDS, OrderRejected, StrategyInfo
from livebot.strategy.declarations import describe
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import StateError
from livebot.strategy.markets import market_for
from livebot.strategy.notify import BookEvent, notify
from livebot.strategy.state_keeper import StateKeeper
from ports.market import TIMEFRAME_MS, Bar
from ports.records import Event
from ports.terms import MarketTerms

BarRow = tuple[int, Bar | None, MaValues]  # the bar's index in the market view; no bar where the symbol has a gap

_MOST_CALLBACKS = 2 * MAX_COMMANDS  # at one price
_CALLBACK_TURNS = range(_MOST_CALLBACKS)


class RunnerSpec(Struct, frozen=True):
    """What a strategy instance is set to do."""

    symbol: str
    direction: Direction | None
    timeframe: str
    params: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    terms: MarketTerms = field(default_factory=MarketTerms)
    oi_provider: OiProvider | None = None
    state: str | None = None  # a live runner's saved state, to go on from
    info: StrategyInfo | None = None  # what all the bot's runners declare between them, if their parameters differ


class BacktestRunner(ABC):
    def __init__(self, strategy: Strategy, spec: RunnerSpec, account: BacktestAccount) -> None:
        if spec.direction not in (None, *get_args(Direction)):
            raise ValueError(f'direction must be "long", "short", "net" or None, not {spec.direction!r}.')
        if not spec.direction and (account.settings.has_live_rules or spec.terms.rules):
            raise ValueError(
                'Risk limits and venue rules bind a live runner. Give a direction as well: "long", "short" or "net".'
            )
        params = bind(strategy, spec.params)
        self.symbol = spec.symbol
        self.info = spec.info or describe(strategy, spec.timeframe)
        self.account = account
        self.broker = BacktestBroker(account, spec.symbol, spec.terms.fees)
        self.bar_ms = TIMEFRAME_MS[spec.timeframe]
        self.adverse = AdverseMoves()
        self.book = self.broker.book
        self.market = market_for(
            self.info, spec.symbol, spec.timeframe, strategy, unlimited=not spec.direction, oi_provider=spec.oi_provider
        )
        self.env = TradingEnv(
            self.book,
            self.market,
            self._submit,
            symbol=spec.symbol,
            direction=spec.direction,
            params=params,
            config=spec.config,
            funds=self,
        )
        self._spec = spec
        self._attach(strategy)
        self.crashed = False
        self._first_state = spec.state
        self._asked = False  # the strategy has given a command that `settle` has not seen
        self._filling: Bar | None = None  # the bar whose fills are under way
        self._fill_price: float | None = None
        self._summary = self.broker.summary
        self.equity_log = EquityLog(account, self._summary)
        self._marked_pnl = 0.0  # this runner's share of `account.open_pnl`

    def _attach(self, strategy: Strategy) -> None:
        spec, self.strategy = self._spec, strategy
        options = CreateTradingEnvOptions(spec.config or spec.params, spec.symbol, spec.timeframe)
        self._hook_env = strategy.create_trading_env(self.env, options)
        # The plain rules promise nothing about a live bot, so they leave state alone unless it is typed.
        self._watch = StateWatch(strategy) if spec.direction or strategy.State is not Strategy.State else None

    def renew(self, strategy: Strategy) -> None:
        """Start afresh on a new instance. Call it only while flat, and outside `play`."""
        bind(strategy, self._spec.params)
        self.env.bar_index, self.env.reason = -1, None
        self._attach(strategy)

    @abstractmethod
    def _submit(self, command: Command) -> None: ...

    @abstractmethod
    def _fill(self, bar: Bar, index: int) -> None:
        """Fill what the bar reaches, call the strategy back, settle funding, and update each running best."""

    @abstractmethod
    def _close_at_end(self) -> None: ...

    @abstractmethod
    def _exit_crossed_levels(self) -> None: ...

    def warmup_shortfall(self, bars: int) -> str | None:
        """The warning for data so short that the declared warm-up takes all of it."""
        warmup = self.info.warmup_bars
        if not warmup or bars > warmup:
            return None
        return f"{self.symbol or 'The data'} has {bars:,} bars and the warm-up takes {warmup:,}, so none was traded."

    def start(self) -> None:
        self.env.price = self.market.close
        self.run_hook(self.strategy.init)
        if self._first_state:
            StateKeeper(self.strategy).restore(self._first_state)
            self._first_state = None  # a symbol that comes back to a universe starts afresh
        self.equity_log.note(self.market.index + 1)

    def run_hook(self, hook: Callable[[TradingEnv], None]) -> None:
        hook(self._hook_env)
        if self._watch:
            self._watch.check_now()
        self.settle()

    def play(self, rows: Iterable[BarRow], *, alone: bool = False) -> Iterator[float]:
        """Yield the open profit between each bar's fills and its `on_bar`, and 0 after that, so runners keep in step.

        A runner that is `alone` on its account keeps an `equity_log` instead, and never pauses.
        """
        env, market, broker, summary = self.env, self.market, self.broker, self._summary
        on_bar, hook_env = self.strategy.on_bar, self._hook_env
        watch = self._watch if self._watch and self._watch.can_change else None
        number, bar, positions = env.bar_index, None, self.book.positions.values()
        try:
            for index, bar, averages in rows:
                if bar is None:
                    if not alone:
                        yield from (self._marked_pnl, 0.0)
                    continue
                if bar.time >= broker.funding_due:
                    self._trade_through(bar, index, alone)
                elif bar.low <= summary.floor or bar.high >= summary.ceiling:
                    if bar.low <= summary.below or bar.high >= summary.above:
                        self._trade_through(bar, index, alone)
                    else:
                        summary.improve_bests(positions, bar)
                env.price = bar.close
                if not alone:
                    self._marked_pnl = pnl = summary.quantity * bar.close - summary.cost
                    yield pnl
                market.index = index
                env.bar_index = number = number + 1
                on_bar(bar, averages, hook_env)
                if watch:
                    watch.after_call()
                if self._asked:
                    self.settle()
                    if alone:
                        self.equity_log.note(index + 1)
                if not alone:
                    yield 0.0
        except Exception as error:
            self.crashed = True
            where = f"on the {self.symbol} bar of {show_time(bar.time if bar else 0)}"
            if isinstance(error, StateError):
                raise StateError(f"The strategy's state failed {where}: {error}.") from None
            error.add_note(f"It happened {where}.")
            raise

    def finish(self) -> None:
        if self._watch:
            self._watch.check_now()
            self._watch = None  # a bot never calls `on_end`
        self.run_hook(self.strategy.on_end)
        self._close_at_end()
        self.broker.pending_events.clear()
        self.settle()

    def settle(self) -> None:
        """After a hook or a fill: carry out what was asked, and tell the strategy of all that follows."""
        self._asked, events = True, self.broker.pending_events
        for _ in _CALLBACK_TURNS:
            if self._asked:
                self._asked = False
                self._carry_out()
                self._exit_crossed_levels()
            if not events:
                self.broker.answering_rejection = False
                return self._summarise()
            self._tell(events.popleft())
        raise UserError(
            f"{self.info.name} made {_MOST_CALLBACKS} callbacks at one price on {show_time(self.time)}. Check that "
            "on_order_fill and on_position_closed do not answer every call with another order."
        )

    @property
    def price(self) -> float:
        """Where a market order trades now, or 0 before the first bar."""
        return self._fill_price or self.env.price or 0.0

    @property
    def time(self) -> int:
        return self._filling.time if self._filling else self.market.time

    @property
    def balance(self) -> float:
        return self.account.balance

    def equity(self) -> float:
        own = sum(position.pnl for position in self.env.get_position_list())
        return self.account.balance + (self.account.open_pnl - self._marked_pnl) + own

    def free_margin(self) -> float:
        return self.equity()

    def liquidation_price(self) -> float | None:
        return None

    def expect_funding(self, rates: list[tuple[int, float]]) -> None:
        self.broker.expect_funding(rates)

    def _trade_through(self, bar: Bar, index: int, alone: bool) -> None:
        self._filling = bar
        self.env.bar_index += 1
        self._fill(bar, index)
        self._filling = self._fill_price = None
        if alone:
            self.equity_log.note(index)

    def _summarise(self) -> None:
        summary = self._summary
        pnl = summary.quantity * self.price - summary.cost
        self.account.open_pnl = self.account.open_pnl - self._marked_pnl + pnl
        self._marked_pnl = pnl
        if not self._filling:
            self.adverse.hold(self.market.time + self.bar_ms, summary.quantity)

    def _carry_out(self) -> None:  # noqa: B027
        """Execute the commands that were held back, if any are."""

    def find_order(self, order_id: str) -> Entry | None:
        return self.book.orders.get(order_id)

    def find_position(self, position_id: str) -> Holding | None:
        return self.book.positions.get(position_id)

    def amend_position(self, held: Holding, command: Amendment) -> None:
        held.amend(command, self.book.next_stop_rank)

    def record_event(self, kind: str, data: Any) -> None:
        self.account.events.append(Event(kind, self.time, data))

    def _tell(self, event: BookEvent) -> None:
        self.broker.answering_rejection = isinstance(event, OrderRejected)
        notify(self.strategy, event, self._hook_env)
        if self._watch and self._watch.can_change:
            self._watch.after_call()
