"""`flatten` without the daemon: the same trader, with no strategy, for as long as it takes to get flat.

It works from the saved state if it can, so that the closes are journaled and the halt is saved. If anything about
that state is in the way, it starts from an empty one in memory, and needs nothing but the config and the keys.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from livebot.config import Config
from livebot.config.alerts import AlertsConfig
from livebot.daemon.alerting import build_alerts
from livebot.daemon.assembly import TraderParts, load_saved, open_journal
from livebot.daemon.captured import read_captured
from livebot.daemon.connection import connect, read_credentials, unlisted, until_answered
from livebot.daemon.control.listing import Scope
from livebot.daemon.control.operator import carry_out, chosen_symbol, subject_of
from livebot.daemon.control.requests import Flatten
from livebot.daemon.flatten.survey import Survey, survey, survey_paper
from livebot.daemon.locks import hold_locks
from livebot.daemon.null_ports import NullFeed, NullHost, NullJournal, NullSnapshots
from livebot.daemon.trader_task import TraderTask
from livebot.errors import OperationFailed, UserError
from livebot.live.core.ledger import Ledger
from livebot.live.snapshot.schema import SavedBot, load
from livebot.live.trader import Trader
from ports.exchange import Exchange
from ports.execution import KeyRefused

_AGAIN = "Run `flatten` again, or close the position on the exchange"


class OfflineFlatten:
    def __init__(self, config: Config, scope: Scope, timeout: float) -> None:
        # The operator is at the terminal, and may not have the channels' secrets. No setting is changed on the way out.
        self._config = config.model_copy(update={"alerts": AlertsConfig(), "leverage": None, "margin_mode": None})
        self._scope = scope._replace(symbol=chosen_symbol(scope.symbol))
        if scope.direction not in (None, *config.directions):
            raise UserError(f"This bot has no {scope.direction} runner.")
        self._timeout = timeout
        self._credentials = read_credentials(config)
        self._alerts = build_alerts(self._config)
        self._obstacle = "The exchange has not answered. Nothing was changed"
        self._trader: Trader | None = None
        if config.mode == "paper" and not config.state_dir.exists():  # a new, empty account would be reported as flat
            raise UserError(
                f"{config.file}: state_dir: no paper bot has run on {config.state_dir}. Check it, and the name."
            )

    async def preview(self) -> str:
        """What would be closed. It takes no lock, so a bot can start while a person thinks."""
        async with self._connected() as (_, exchange):
            return (await self._survey(exchange)).listing

    async def run(self, show_listing: Callable[[str], None]) -> str:
        async with self._connected() as (stack, exchange):
            found = await self._survey(exchange)
            show_listing(found.listing)
            try:
                return await self._from_saved_state(stack, exchange, found.symbols)
            except Exception as error:
                if self._config.mode == "paper":  # its account is in that folder
                    raise
                await self._from_nothing(stack, exchange, found.symbols)
                return (
                    f"{subject_of(*self._scope)} is flat, and the exchange agrees.\n"
                    f"The saved state could not be used: {error}\n"
                    "So the halt is NOT saved: a bot that runs or starts may enter again. Stop it, or pause it."
                )

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[AsyncExitStack, Exchange]]:
        """The stack closes outside the time limit, so that a trader's stop is never cut short."""
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(self._timeout):
                    yield stack, await connect(stack, self._config, self._credentials, self._note)
            except TimeoutError:
                faults = self._trader.summary().faults if self._trader else []
                message = " ".join([f"NOT flat after {self._timeout:g} s.", *faults, f"{self._obstacle}."])
                raise OperationFailed(message) from None

    async def _note(self, reason: str) -> None:
        self._obstacle = f"{reason}. Nothing was changed"

    async def _survey(self, exchange: Exchange) -> Survey:
        config, ledgers = self._config, self._saved_ledgers()
        if config.mode == "paper":
            return survey_paper(config, ledgers, self._scope)

        async def read() -> Survey:
            try:
                return await survey(config, exchange, ledgers, self._scope)
            except KeyRefused as error:
                raise OperationFailed(f"NOT flat: {config.exchange.venue} refuses the API key: {error}") from None

        return await until_answered(config, read, self._note)

    def _saved_ledgers(self) -> list[Ledger]:
        with suppress(UserError, OSError):
            if self._config.state_dir.exists():
                return load_saved(self._config).state.runners
        return []

    async def _from_saved_state(self, outer: AsyncExitStack, exchange: Exchange, symbols: list[str]) -> str:
        stack = await outer.enter_async_context(AsyncExitStack())
        try:
            locks = stack.enter_context(hold_locks(self._config, self._credentials, "flatten"))
            saved = load_saved(self._config)
            await locks.take_at_start(saved)
            side_effect = _about_other_entries(saved, self._scope)
            config = self._trading(exchange, [*self._config.symbols, *symbols])
            journal = open_journal(config, self._alerts)
            stack.push_async_callback(journal.close)
            parts = TraderParts(config, self._credentials, saved, exchange, journal, self._alerts)
            trader = parts.build(NullHost(read_captured(config.state_dir)), NullFeed())
            return await self._flatten(stack, trader, self._scope) + side_effect
        except Exception:
            await stack.aclose()
            raise

    async def _from_nothing(self, stack: AsyncExitStack, exchange: Exchange, symbols: list[str]) -> None:
        config = self._trading(exchange, symbols)
        parts = TraderParts(config, self._credentials, load(NullSnapshots()), exchange, NullJournal(), self._alerts)
        await self._flatten(stack, parts.build(NullHost(None), NullFeed()), self._scope._replace(symbol=None))

    def _trading(self, exchange: Exchange, symbols: list[str]) -> Config:
        """A symbol that the venue does not know holds nothing, and must not bar the way for the others."""
        missing = unlisted(exchange, symbols)
        return self._config.model_copy(update={"symbols": [s for s in dict.fromkeys(symbols) if s not in missing]})

    async def _flatten(self, stack: AsyncExitStack, trader: Trader, scope: Scope) -> str:
        self._trader, self._obstacle = trader, _AGAIN
        # Its task starts before the trader's, so entries are blocked before anything can be sent.
        flattening = asyncio.create_task(carry_out(trader, Flatten(**scope._asdict())))
        await (await stack.enter_async_context(TraderTask(trader))).unless_failed(flattening)
        return flattening.result()


def _about_other_entries(saved: SavedBot, scope: Scope) -> str:
    """A warning that other runners' entries are cancelled too, as at any clean stop."""
    others = {
        ledger.name if scope.direction else ledger.symbol
        for ledger in saved.state.runners
        if not scope.includes(ledger.symbol, ledger.direction)
        and any(order.role == "entry" and order.outstanding for order in ledger.orders.values())
    }
    if not others:
        return ""
    return (
        f"\nThe bot is down, so entries on {', '.join(sorted(others))} are withdrawn too. "
        "The next start places them again."
    )
