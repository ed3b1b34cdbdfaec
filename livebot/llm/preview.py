"""Builds the prompts as a cycle would now, from the exchange's public data. It needs no key and changes nothing."""

import asyncio

import aiohttp
import msgspec

from livebot.config import Config
from livebot.errors import UserError
from livebot.live.status import BotStatus
from livebot.llm.decision_log import read_journal
from livebot.llm.market.briefing import BriefingBuilder
from livebot.llm.portfolio import halts_of, portfolio_of, positions_of, sides_of
from livebot.llm.prompts.system import system_prompt
from livebot.llm.prompts.user import PromptInputs, user_prompt
from livebot.llm.settings import feed_key, llm_config
from ports.coin_feeds import CoinFeeds
from ports.decisions import CycleRecord
from ports.exchange import UnknownSymbol, open_exchange
from ports.journal import JOURNAL_FILE
from ports.records import Trade


def preview(config: Config, running: object) -> tuple[str, str, list[str]]:
    """The system prompt, the user prompt, and notes. `running` is the bot's status as JSON data, if it is up."""
    return asyncio.run(_preview(config, msgspec.convert(running, BotStatus) if running else None))


async def _preview(config: Config, status: BotStatus | None) -> tuple[str, str, list[str]]:
    llm, venue = llm_config(config), config.exchange
    previous, trades = _history(config)
    async with (
        open_exchange(venue.id, **venue.route()) as exchange,
        aiohttp.ClientSession() as session,
    ):
        try:
            static = [exchange.resolve(symbol) for symbol in config.symbols]
        except UnknownSymbol as error:
            raise UserError(f"{config.file}: symbols: {error}") from None
        notes = []
        if status is None:
            balance = config.backtest.initial_balance
            status = BotStatus(exchange.now(), False, balance, balance, 0, [], [])
            notes.append(f"The bot is not running, so the account is shown flat, with {balance:,.2f} USD.")
        briefer = BriefingBuilder(llm, static, config.timeframe, exchange, CoinFeeds(session, feed_key()))
        briefing = await briefer.brief(await briefer.venue_time(), sides_of(positions_of(status)))
    account = portfolio_of(status, trades)
    inputs = PromptInputs(previous.number + 1 if previous else 1, 0, account, briefing, previous, halts_of(status))
    system = system_prompt(llm, account.equity, config.directions, config.risk.limits)
    return system, user_prompt(llm, inputs), notes + briefing.selection.notes


def _history(config: Config) -> tuple[CycleRecord | None, list[Trade]]:
    if not (config.state_dir / JOURNAL_FILE).exists():
        return None, []
    cycles, entries = read_journal(config.state_dir, lambda journal: (journal.cycles(1), [*journal.trades(last=10)]))
    return next(iter(cycles), None), [entry.trade for entry in entries]
