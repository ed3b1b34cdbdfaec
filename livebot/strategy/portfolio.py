"""`Portfolio`: what a `PortfolioStrategy` sees, which is each symbol's ordinary env and the account that they share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from livebot.book.commands import Command, NewEntry
from livebot.book.symbols import spelling_of
from livebot.strategy.arguments import LONGEST_LABEL
from livebot.strategy.calls import MAX_PORTFOLIO_COMMANDS, Batch
from livebot.strategy.command_buffer import CommandBuffer
from livebot.strategy.env import TradingEnv
from livebot.strategy.rebalance import rebalance
from ports.market import TIMEFRAME_MS


class CommandBatches:
    """Sorts one call's commands into the order in which they are carried out. Each symbol's keep their own order.

    The first batch has what each symbol was told before any entry, so reductions make room for the entries. Every
    later batch is one entry, or one group of them, with the commands that followed on the same symbols.
    """

    def __init__(self) -> None:
        self.batches: list[Batch] = [{}]
        self.group: Batch | None = None  # the one that entries now join
        self._buffer = CommandBuffer(MAX_PORTFOLIO_COMMANDS)
        self._latest: Batch = {}  # where each symbol's next command goes

    def __bool__(self) -> bool:
        return bool(self._latest)

    def add(self, symbol: str, command: Command) -> None:
        is_entry = isinstance(command, NewEntry)
        if is_entry and self.group and symbol in self.group:
            raise ValueError(f"A group takes one entry on each symbol, and already has one on {symbol}.")
        self._buffer.add(command)
        if is_entry:
            batch = {} if self.group is None else self.group
            if not batch:
                self.batches.append(batch)
            batch[symbol] = self._latest[symbol] = []
        elif symbol not in self._latest:
            self.batches[0][symbol] = self._latest[symbol] = []
        self._latest[symbol].append(command)


class Portfolio:
    """Its host keeps the attributes current, and takes `commands` when a hook has returned."""

    def __init__(self, timeframe: str, balance: Callable[[], float], equity: Callable[[], float]) -> None:
        self.timeframe = timeframe
        self.symbols: tuple[str, ...] = ()  # those that have the current bar, by name
        self.missing: tuple[str, ...] = ()  # those that lack it: they can be left, but not entered
        self.leaving: tuple[str, ...] = ()  # those that are no longer the bot's, and go once they are flat
        self.time = 0  # when the current bars opened
        self.bar_index = -1
        self.reason: str | None = None
        self.envs: dict[str, TradingEnv] = {}
        self.commands = CommandBatches()
        self._balance, self._equity = balance, equity

    def __getitem__(self, symbol: str) -> TradingEnv:
        try:
            return self.envs[symbol]
        except KeyError:
            if env := self.envs.get(spelling_of(symbol)):
                return env
            raise KeyError(f"{symbol} is not among the bot's symbols. Test with `symbol in portfolio`.") from None

    def __contains__(self, symbol: str) -> bool:
        """Whether it is among `symbols`."""
        return spelling_of(symbol) in self.symbols

    def __iter__(self) -> Iterator[str]:
        return iter(self.symbols)

    @property
    def closed_at(self) -> int:
        """When the current bars closed."""
        return self.time + TIMEFRAME_MS[self.timeframe]

    @property
    def held(self) -> list[str]:
        """The symbols that have a position, by name. Missing ones are among them."""
        return sorted(symbol for symbol, env in self.envs.items() if env.book.positions)

    def get_bar_index(self) -> int:
        """0 at the first close that is traded, and -1 before it."""
        return self.bar_index

    def get_balance(self) -> float:
        """The account's wallet balance, without unrealised profit."""
        return self._balance()

    def get_equity(self) -> float:
        """The balance, with the unrealised profit on every symbol."""
        return self._equity()

    def set_reason(self, reason: str | None) -> None:
        """Say why the strategy acts or waits, for `livebot status`. A symbol's own reason takes its place."""
        self.reason = None if reason is None else str(reason)[:LONGEST_LABEL]

    @contextmanager
    def group(self) -> Iterator[None]:
        """Tie the entries made in this block: all pass the limits or none does, and if one fails the others go too."""
        commands = self.commands
        if commands.group is not None:
            raise RuntimeError("A group cannot be opened inside another.")
        commands.group = {}
        try:
            yield
        finally:
            commands.group = None

    def rebalance(
        self, targets: Mapping[str, float], *, stop_loss_pct: float | None = None, tolerance_pct: float = 0.0
    ) -> None:
        """Trade at the market to these sizes in USD, negative for a short. Other symbols are closed, unless missing.

        A change is skipped if it is too small for the venue, or within `tolerance_pct` of its target.
        What is added gets a stop `stop_loss_pct` from the price.
        """
        named = {self[symbol].symbol: size for symbol, size in targets.items()}
        if len(named) < len(targets):
            raise ValueError("The targets name one symbol twice, in different spellings.")
        sizes = dict.fromkeys(set(self.held).difference(self.missing), 0.0) | named
        closed_to_entries = {*self.missing, *self.leaving}
        wanted = [(self.envs[symbol], sizes[symbol], symbol not in closed_to_entries) for symbol in sorted(sizes)]
        rebalance(wanted, stop_loss_pct, tolerance_pct)

    def take_commands(self) -> list[Batch]:
        taken, self.commands = self.commands, CommandBatches()
        return taken.batches if taken else []
