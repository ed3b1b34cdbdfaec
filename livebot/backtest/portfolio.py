"""Takes a `PortfolioStrategy` through closes. Each symbol fills as a runner's does, under the live rules.

Bars do not say where one symbol stood when another's order filled. So what a callback asks of other symbols within a
bar is carried out at that bar's close, before `on_bars`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from livebot.backtest.account import BacktestAccount, BacktestSettings, Member
from livebot.backtest.portfolio_member import PortfolioMember
from livebot.backtest.runner import RunnerSpec
from livebot.backtest.state_watch import StateWatch
from livebot.book.apply import order_id_given_by
from livebot.book.commands import Command
from livebot.book.notices import RejectedOrder
from livebot.data.timerange import show_time
from livebot.errors import UserError
from livebot.risk.groups import UNWOUND, group_refusal, leading_entry, refused_with
from livebot.risk.margin import free_margin
from livebot.strategy.binding import bind
from livebot.strategy.calls import MAX_PORTFOLIO_COMMANDS, Batch, OrderRejected
from livebot.strategy.declarations import describe
from livebot.strategy.faults import StateError
from livebot.strategy.notify import BookEvent, notify_portfolio
from livebot.strategy.portfolio import Portfolio
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.state_keeper import StateKeeper
from livebot.strategy.symbol_params import SymbolParams, params_of
from ports.records import Event
from ports.terms import MarketTerms

_MOST_ROUNDS = 2 * MAX_PORTFOLIO_COMMANDS  # of callbacks at one close

_Group = dict[PortfolioMember, str]  # order ids


class PortfolioAccount(BacktestAccount):
    """No price moves while a call is carried out. So each leg's margin is summed once a call, not once an entry."""

    def __init__(self, settings: BacktestSettings) -> None:
        super().__init__(settings)
        self.changing: list[Member] | None = None  # the members given commands since the last sum, the present one last
        self._shares: dict[Member, float] = {}
        self._total = 0.0

    def free_margin(self) -> float:
        if not self.changing:
            return super().free_margin()
        for member in self.changing if self._shares else [*self.active, *self.changing]:
            share = free_margin(0.0, [member.leg()])
            self._total += share - self._shares.get(member, 0.0)
            self._shares[member] = share
        del self.changing[:-1]
        return self.balance + self._total

    def end_call(self) -> None:
        self.changing, self._shares, self._total = None, {}, 0.0


class PortfolioBacktest:
    """`spec` is every symbol's. Before each `play`, its driver says how each member stands, and calls `regroup`."""

    def __init__(
        self,
        strategy: PortfolioStrategy,
        spec: RunnerSpec,
        terms: Mapping[str, MarketTerms],
        settings: BacktestSettings,
        symbol_params: SymbolParams | None = None,
    ) -> None:
        self.strategy, self.account = strategy, PortfolioAccount(settings)
        account, params = self.account, bind(strategy, spec.params)
        self.info = spec.info or describe(strategy, spec.timeframe)
        self.portfolio = Portfolio(spec.timeframe, lambda: account.balance, lambda: account.balance + account.open_pnl)
        self.members: dict[str, PortfolioMember] = {}
        for symbol in sorted(terms):
            own, config = (params_of(symbol, given, symbol_params or {}) for given in (params, spec.config))
            each = replace(
                spec, symbol=symbol, params=own, config=config, terms=terms[symbol], info=self.info, state=None
            )
            self.members[symbol] = member = PortfolioMember(self, strategy, each, account)
            member.broker.on_rejected = partial(self._on_rejected, member)
        self.check_margin: Callable[[int], None] | None = None
        self.crashed = False
        self._watch: StateWatch | None = StateWatch(strategy)
        self._first_state = spec.state
        self._watches_loss = settings.limits.max_daily_loss_pct is not None
        self._current: list[PortfolioMember] = []
        self._warming: list[PortfolioMember] = []
        self._leaving: list[PortfolioMember] = []
        self._open: list[PortfolioMember] = []  # those that may have an order or a position, by name
        self._touched: set[PortfolioMember] = set()  # given commands since that list was made
        self._unsettled: dict[PortfolioMember, None] = {}
        self._filling: PortfolioMember | None = None  # the one whose bar is being walked
        self._deferred: list[Batch] = []
        self._groups: dict[tuple[PortfolioMember, str], _Group] = {}  # by each leg that has yet to fill
        self._broken: list[tuple[_Group, str]] = []

    # For its driver

    def regroup(self) -> None:
        portfolio = self.portfolio
        for member in self.members.values():
            if member.is_listed:
                member.retired = False
            elif not member.retired:
                member.retire()
        present = [member for member in self.members.values() if member.is_listed or member.is_open]
        for member in present:
            member.mark_missing(member.is_warm and not member.has_bar)
        self._current = [member for member in present if member.has_bar and member.is_warm]
        self._warming = [member for member in present if member.has_bar and not member.is_warm]
        self._leaving = [member for member in present if member.retired]
        portfolio.envs = {member.symbol: member.env for member in present}
        portfolio.symbols = tuple(member.symbol for member in self._current)
        portfolio.missing = tuple(member.symbol for member in present if member.market.missing)
        portfolio.leaving = tuple(member.symbol for member in self._leaving)

    def start(self) -> None:
        """`init` sees every symbol that is listed, whether or not it has warmed up."""
        portfolio = self.portfolio
        portfolio.envs = {symbol: member.env for symbol, member in self.members.items() if member.is_listed}
        portfolio.symbols = tuple(portfolio.envs)
        portfolio.time = max((self.members[symbol].market.time for symbol in portfolio.envs), default=0)
        self.run_hook(self.strategy.init)
        if self._first_state:
            StateKeeper(self.strategy).restore(self._first_state)

    def run_hook(self, hook: Callable[[Portfolio], None]) -> None:
        hook(self.portfolio)
        if self._watch:
            self._watch.check_now()
        self._carry_out()
        self._settle()

    def play(self, time: int) -> float:
        """Fill the bars that open at `time`, and call `on_bars`. Returns the equity between the two."""
        account = self.account
        try:
            if self._watches_loss:
                account.begin_bar(time)
            self._fill(time)
            self._close_bars(time)
            equity = account.balance + account.open_pnl
            if self._deferred or self._broken or self._unsettled:
                deferred, self._deferred = self._deferred, []
                self._apply(deferred)
                self._settle()
            if self._leaving and not all(member.is_open for member in self._leaving):
                self.regroup()
            if self._current:
                self._call_on_bars()
            if self._watches_loss:
                account.end_bar(time)
                self._settle()
        except Exception as error:
            self.crashed = True
            if isinstance(error, StateError):
                raise StateError(f"The strategy's state failed on the bars of {show_time(time)}: {error}.") from None
            error.add_note(f"It happened on the bars of {show_time(time)}.")
            raise
        return equity

    def delist(self, member: PortfolioMember) -> None:
        """Its data has ended before the others', so what it holds is closed at its last price."""
        member.is_listed = False
        member.retire()
        member.close_out()
        self._unsettled[member] = None
        self._settle()

    def finish(self) -> None:
        if self._watch:
            self._watch.check_now()
            self._watch = None  # a bot never calls `on_end`
        self.run_hook(self.strategy.on_end)
        for member in self.members.values():
            member.close_out()
            member.broker.pending_events.clear()
            member.settle()

    # For its members

    def submit(self, symbol: str, command: Command) -> None:
        self.portfolio.commands.add(symbol, command)

    def tell(self, symbol: str, event: BookEvent) -> None:
        notify_portfolio(self.strategy, symbol, event, self.portfolio)
        self._after_hook(answers_rejection=isinstance(event, OrderRejected))

    # A tick

    def _fill(self, time: int) -> None:
        if self._touched:
            self._touched.update(self._open)
            for member in self._touched:
                member.env.price = member.env.price if member.is_open else None
            self._open = sorted((member for member in self._touched if member.is_open), key=attrgetter("symbol"))
            self._touched = set()
        if self._groups:
            self._groups = {leg: group for leg, group in self._groups.items() if leg[1] in leg[0].book.orders}
        for member in self._open:
            if member.has_bar:
                self._filling = member
                member.fill_next_bar(time)
        self._filling = None

    def _close_bars(self, time: int) -> None:
        account = self.account
        for member in self._current:
            member.market.index += 1
            member.env.bar_index += 1
        for member in self._warming:
            member.market.index += 1
        self.portfolio.time = time
        account.open_pnl = sum(map(PortfolioMember.mark, self._open))
        if self.check_margin and account.balance + account.open_pnl <= 2 * account.at_risk:
            self.check_margin(time)
        if account.wiped_out:
            account.open_pnl = 0.0

    def _call_on_bars(self) -> None:
        portfolio = self.portfolio
        portfolio.bar_index += 1
        portfolio.reason = None
        self.strategy.on_bars(portfolio)
        self._after_hook()
        self._settle()

    # Commands

    def _after_hook(self, *, answers_rejection: bool = False) -> None:
        if self._watch and self._watch.can_change:
            self._watch.after_call()
        self._carry_out(answers_rejection=answers_rejection)

    def _carry_out(self, *, answers_rejection: bool = False) -> None:
        if not self.portfolio.commands:
            return
        first, *entries = self.portfolio.take_commands()
        batches = [{symbol: commands} for symbol, commands in first.items()] + entries
        if self._filling:
            batches = [batch for batch in batches if not self._defer(batch, self._filling.symbol)]
        self._apply(batches, answers_rejection=answers_rejection)

    def _defer(self, batch: Batch, filling: str) -> bool:
        """Once one of a symbol's commands waits for the close, its later ones must too."""
        if waits := batch.keys() != {filling} or any(filling in earlier for earlier in self._deferred):
            self._deferred.append(batch)
        return waits

    def _apply(self, batches: list[Batch], *, answers_rejection: bool = False) -> None:
        told = dict.fromkeys(self.members[symbol] for batch in batches for symbol in batch)
        for member in told:
            member.wake()
            member.broker.answering_rejection = answers_rejection
        self.account.changing = []
        for batch in batches:
            self._apply_batch({self.members[symbol]: commands for symbol, commands in batch.items()})
        for member in told:
            self.account.changing.append(member)
            member.send()
            member.broker.answering_rejection = False
        self.account.end_call()
        self._touched.update(told)
        self._unsettled |= told
        self._unwind()

    def _apply_batch(self, batch: Mapping[PortfolioMember, list[Command]]) -> None:
        legs = {member: entry for member, commands in batch.items() if (entry := leading_entry(commands))}
        refusal = None
        if len(legs) > 1 and not (refusal := group_refusal(each.group_leg(entry) for each, entry in legs.items())):
            group = {member: order_id_given_by(entry) for member, entry in legs.items()}
            self._groups |= dict.fromkeys(group.items(), group)
        for member, commands in batch.items():
            assert self.account.changing is not None
            self.account.changing.append(member)
            if member.market.missing and member not in legs:
                member.postponed += commands
            else:
                member.apply(commands, refusal)

    def _settle(self) -> None:
        """Tell the strategy of all that follows from its commands, symbol by symbol."""
        for _ in range(_MOST_ROUNDS):
            self._unwind()
            if not self._unsettled:
                return
            member = next(iter(self._unsettled))
            member.settle()
            del self._unsettled[member]
        raise UserError(
            f"{self.info.name} made {_MOST_ROUNDS} rounds of callbacks at one close. Check that on_order_fill and "
            "on_position_closed do not answer every call with another order."
        )

    # Groups

    def _on_rejected(self, member: PortfolioMember, order: RejectedOrder) -> None:
        if group := self._groups.get((member, order.id)):
            for leg in group.items():
                self._groups.pop(leg, None)
            self._broken.append((group, refused_with(member.symbol, order.reason)))
            data = {"symbols": [each.symbol for each in group], "reason": order.reason}
            self.account.events.append(Event(UNWOUND, member.time, data))

    def _unwind(self) -> None:
        while self._broken and not self._filling:
            group, reason = self._broken.pop(0)
            for member, order_id in group.items():
                member.wake()
                member.unwind(order_id, reason)
                self._touched.add(member)
                self._unsettled[member] = None
