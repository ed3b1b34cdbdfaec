"""Takes commands from the allow-listed Telegram chats."""

import asyncio
import secrets
import time
from typing import Any

import aiohttp
import structlog
from msgspec import Struct

from livebot.book.symbols import canonical_symbol
from livebot.config import Config
from livebot.daemon.alerting import telegram_api
from livebot.daemon.control.operator import remote_action
from livebot.daemon.health import Health
from livebot.daemon.telegram.replies import HELP, profit_text, status_text
from livebot.errors import UserError
from livebot.live.trader import Trader
from livebot.redaction import redact
from livebot.web.status_cache import StatusCache
from ports.alerts.http import DeliveryFailed, new_session
from ports.alerts.message import clip
from ports.alerts.telegram_inbox import ChatMessage, Press, TelegramInbox
from ports.journal import Journal, JournalError
from ports.records import Alert, AlertSink
from ports.retry import retry

log = structlog.get_logger()

_CONFIRM_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 1.0
_REPLY_TRIES = 4


class _PendingFlatten(Struct):
    """A flatten that waits for its confirmation."""

    code: str
    asker: int | None
    symbol: str | None
    expires: float


class TelegramCommands:
    _session: aiohttp.ClientSession
    _tasks: asyncio.TaskGroup

    def __init__(self, config: Config, trader: Trader, journal: Journal, alerts: AlertSink, health: Health) -> None:
        assert config.alerts.telegram
        self.listening = asyncio.Event()
        self._api = telegram_api(config.alerts.telegram)
        self._inbox = TelegramInbox(self._api)
        self._chats = frozenset(config.alerts.telegram.chat_ids)
        self._title = f"{config.name} ({config.mode})"
        self._trader = trader
        self._journal = journal
        self._alerts = alerts
        self._statuses = StatusCache(trader)
        self._health = health
        self._pending: dict[int, _PendingFlatten] = {}  # by chat
        self._speaking = asyncio.Lock()
        self._username = ""
        self._alerted = False

    async def run(self) -> None:
        """Serve until cancelled, outliving any fault of Telegram's."""
        async with new_session() as self._session, asyncio.TaskGroup() as self._tasks:
            while True:
                await retry(
                    self._poll,
                    on=DeliveryFailed,
                    first=_FIRST_RETRY_SECONDS,
                    longest=30.0,
                    pause=lambda failure, backoff: max(backoff, failure.retry_after),
                    on_failure=self._on_poll_failure,
                )

    def _on_poll_failure(self, failure: DeliveryFailed, _pause: float) -> None:
        log.warning("telegram_not_read", reason=str(failure))
        if failure.final and not self._alerted:
            self._alerted = True
            cure = "Give each bot a Telegram token of its own." if failure.status == 409 else "Check the token."
            message = f"Telegram commands do not reach this bot: {failure}. {cure}"
            self._alerts.send(Alert("telegram_failed", message, self._trader.summary().time))

    async def _poll(self) -> None:
        self._username = self._username or (await self._inbox.username(self._session)).lower()
        await self._skip_missed()
        self.listening.set()
        for update in await self._inbox.fresh(self._session):
            if update.message and (words := self._command_in(update.message)):
                await self._obey(update.message, *words)
            elif update.callback_query:
                self._on_press(update.callback_query)

    async def _skip_missed(self) -> None:
        """A /resume from hours ago, or one obeyed just before a crash, must not be obeyed now."""
        missed = self._inbox.missed(self._session)
        for chat in {each.message.chat.id async for each in missed if each.message and self._command_in(each.message)}:
            self._reply(chat, "Commands sent while I was away were not carried out. Send them again if they apply.")

    def _command_in(self, message: ChatMessage) -> list[str] | None:
        """The words of a command that an allowed chat has typed for this bot."""
        if not message.text.startswith("/") or message.forward_origin:
            return None
        if message.chat.id not in self._chats:
            log.warning("telegram_chat_not_allowed", chat_id=message.chat.id)
            return None
        first, *arguments = message.text.split()
        command, _, addressee = first[1:].lower().partition("@")
        return [command, *arguments] if addressee in ("", self._username) else None

    async def _obey(self, message: ChatMessage, command: str, *arguments: str) -> None:
        chat = message.chat.id
        log.info("telegram_command", command=command, chat_id=chat)
        try:
            symbol = canonical_symbol(" ".join(arguments)) if arguments and command != "start" else None
            if command == "status":
                self._reply(chat, await self._status(symbol))
            elif command == "profit" and not symbol:
                summary = self._trader.summary()
                self._reply(chat, await self._journal.read(lambda journal: profit_text(summary, journal)))
            elif command in ("pause", "resume"):
                await self._act(chat, command, symbol)
            elif command == "flatten":
                await self._ask_to_flatten(message, symbol)
            else:
                self._reply(chat, HELP)
        except (ValueError, UserError, JournalError) as error:
            self._reply(chat, str(error))

    async def _status(self, symbol: str | None) -> str:
        if symbol:
            self._trader.status(symbol)  # refuses a symbol that is not traded
        lines = [line for line in await self._statuses.runners() if symbol in (None, line.symbol)]
        return status_text(self._trader.summary(), self._health.faults(), lines, every_line=symbol is not None)

    async def _act(self, chat: int, action: str, symbol: str | None) -> None:
        _, outcome = await remote_action(self._trader, self._statuses, action, symbol)
        self._reply(chat, outcome)

    async def _ask_to_flatten(self, message: ChatMessage, symbol: str | None) -> None:
        status = await self._status(symbol)
        code, asker = secrets.token_hex(8), message.sender.id if message.sender else None
        self._pending[message.chat.id] = _PendingFlatten(code, asker, symbol, time.monotonic() + _CONFIRM_SECONDS)
        buttons = [{"text": "Flatten", "callback_data": f"yes {code}"}, {"text": "Keep", "callback_data": f"no {code}"}]
        scope = f"on {symbol}" if symbol else "of this bot"
        text = f"Cancel every entry and close every position {scope} at the market?\n\n{status}"
        self._reply(message.chat.id, text, reply_markup={"inline_keyboard": [buttons]})

    def _on_press(self, press: Press) -> None:
        if press.message is None or (chat := press.message.chat.id) not in self._chats:
            return
        choice, _, code = press.data.partition(" ")
        question = self._pending.get(chat)
        if question is None or question.code != code or time.monotonic() > question.expires:
            verdict = "This question has expired. Send /flatten again."
        elif question.asker != press.sender.id:
            verdict = "Only the person who sent /flatten can answer."
        else:
            del self._pending[chat]
            verdict = "Flattening." if choice == "yes" else "Nothing was closed."
            if choice == "yes":
                log.info("telegram_command", command="flatten", chat_id=chat, confirmed=True)
                self._tasks.create_task(self._act(chat, "flatten", question.symbol))
        self._tasks.create_task(self._acknowledge(press, verdict))

    async def _acknowledge(self, press: Press, verdict: str) -> None:
        try:
            await self._api.call(self._session, "answerCallbackQuery", callback_query_id=press.id, text=verdict)
        except DeliveryFailed as failure:
            log.warning("telegram_reply_lost", reason=str(failure))

    def _reply(self, chat: int, text: str, **fields: Any) -> None:
        """Replies queue up on their own, so that a rate limit never delays the next command."""
        text = clip(redact(f"{self._title}\n{text}"), self._api.TEXT_LIMIT)
        self._tasks.create_task(self._say(chat, text, fields))

    async def _say(self, chat: int, text: str, fields: dict[str, Any]) -> None:
        async with self._speaking:
            for _ in range(_REPLY_TRIES):
                try:
                    return await self._api.say(self._session, chat, text, **fields)
                except DeliveryFailed as failure:
                    log.warning("telegram_reply_lost", reason=str(failure))
                    if failure.final:
                        return None
                    await asyncio.sleep(max(failure.retry_after, _FIRST_RETRY_SECONDS))
        return None
