"""Takes commands from the allow-listed Telegram chats."""

import asyncio
import secrets
import time
from functools import partial
from typing import Any

import aiohttp
import structlog
from msgspec import Struct

from livebot.config import Config
from livebot.daemon.alerting import telegram_api
from livebot.daemon.control.remote import RemoteControl
from livebot.daemon.health import Health
from livebot.daemon.telegram.parsing import bare_words, command_of, runners_named
from livebot.daemon.telegram.replies import HELP, positions_text, profit_text, status_text
from livebot.errors import UserError
from livebot.live.trader import Trader
from livebot.redaction import redact
from livebot.web.commands import Command
from ports.alerts.http import DeliveryFailed, new_session
from ports.alerts.message import clip
from ports.alerts.telegram_inbox import ChatMessage, Press, TelegramInbox
from ports.journal import Journal, JournalError
from ports.records import Alert, AlertSink
from ports.retry import retry

log = structlog.get_logger()

_CONFIRM_SECONDS = 60.0
_retry = partial(retry, on=DeliveryFailed, first=1.0, longest=30.0, pause=lambda error, s: max(s, error.retry_after))
_REPLY_TRIES = 4


class _Question(Struct):
    """A close or a flatten that waits for its confirmation."""

    code: str
    asked_in: ChatMessage
    command: Command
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
        self._control = RemoteControl(trader)
        self._health = health
        self._pending: dict[int, _Question] = {}  # by chat
        self._speaking = asyncio.Lock()
        self._username = ""
        self._alerted = False

    async def run(self) -> None:
        """Serve until cancelled, outliving any fault of Telegram's."""
        async with new_session() as self._session, asyncio.TaskGroup() as self._tasks:
            while True:
                await _retry(self._poll, on_failure=self._on_poll_failure)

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
        commands = [each.message async for each in missed if each.message and self._command_in(each.message)]
        for message in {(each.chat.id, each.topic): each for each in commands}.values():
            self._reply(message, "Commands sent while I was away were not carried out. Send them again if they apply.")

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

    async def _obey(self, message: ChatMessage, name: str, *arguments: str) -> None:
        log.info("telegram_command", command=name, chat_id=message.chat.id)
        words = bare_words(arguments)
        try:
            match name:
                case "status":
                    self._reply(message, await self._status(*runners_named(words)))
                case "profit" if not words:
                    summary = self._trader.summary()
                    self._reply(message, await self._journal.read(lambda journal: profit_text(summary, journal)))
                case "pause" | "finish" | "resume":
                    self._tasks.create_task(self._act(message, command_of(name, words)))
                    await asyncio.sleep(0)  # so that it takes effect before the next command is read
                case "close" | "flatten":
                    self._ask_first(message, command_of(name, words))
                case _:
                    self._reply(message, HELP)
        except (ValueError, UserError, JournalError) as error:
            self._reply(message, str(error))

    async def _status(self, symbol: str | None, direction: str | None) -> str:
        named = self._trader.status(symbol, direction).runners if symbol else []  # refuses a symbol that is not traded
        lines = await self._control.statuses.runners()
        lines = [line for line in lines if symbol in (None, line.symbol) and direction in (None, line.direction)]
        text = status_text(self._trader.summary(), self._health.faults(), lines, every_line=symbol is not None)
        return f"{text}\n\n{positions_text(named)}".rstrip()

    async def _act(self, message: ChatMessage, command: Command) -> None:
        _, outcome = await self._control.act(command)
        self._reply(message, outcome)

    def _ask_first(self, message: ChatMessage, command: Command) -> None:
        closing = "\n".join(self._control.consequences(command))
        code = secrets.token_hex(8)
        self._pending[message.chat.id] = _Question(code, message, command, time.monotonic() + _CONFIRM_SECONDS)
        answers = {command.action.capitalize(): "yes", "Keep": "no"}
        buttons = [{"text": label, "callback_data": f"{answer} {code}"} for label, answer in answers.items()]
        scope = " ".join(filter(None, [command.symbol or "this bot", command.direction]))
        what = "Close this position" if command.position else f"Cancel every entry and close every position of {scope}"
        self._reply(message, f"{what} at the market?\n\n{closing}", reply_markup={"inline_keyboard": [buttons]})

    def _on_press(self, press: Press) -> None:
        if press.message is None or (chat := press.message.chat.id) not in self._chats:
            return
        choice, _, code = press.data.partition(" ")
        question = self._pending.get(chat)
        if question is None or question.code != code or time.monotonic() > question.expires:
            verdict = "This question has expired. Send the command again."
        elif (asker := question.asked_in.sender) is None or asker.id != press.sender.id:
            verdict = "Only the person who sent the command can answer."
        else:
            del self._pending[chat]
            verdict = "Closing." if choice == "yes" else "Nothing was closed."
            if choice == "yes":
                log.info("telegram_command", command=question.command.action, chat_id=chat, confirmed=True)
                self._tasks.create_task(self._act(question.asked_in, question.command))
        self._tasks.create_task(self._acknowledge(press, verdict))

    async def _acknowledge(self, press: Press, verdict: str) -> None:
        try:
            await self._api.call(self._session, "answerCallbackQuery", callback_query_id=press.id, text=verdict)
        except DeliveryFailed as failure:
            log.warning("telegram_reply_lost", reason=str(failure))

    def _reply(self, to: ChatMessage, text: str, **fields: Any) -> None:
        """Replies queue up on their own, so that a rate limit never delays the next command."""
        text = clip(redact(f"{self._title}\n{text}"), self._api.TEXT_LIMIT)
        self._tasks.create_task(self._say(to, text, fields))

    async def _say(self, to: ChatMessage, text: str, fields: dict[str, Any]) -> None:
        say = partial(self._api.say, self._session, to.chat.id, to.topic, text, **fields)
        try:
            async with self._speaking:
                await _retry(say, attempts=_REPLY_TRIES, when=lambda failure: not failure.final)
        except DeliveryFailed as failure:
            log.warning("telegram_reply_lost", reason=str(failure))
