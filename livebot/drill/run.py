"""One run of the command: the locks, what an earlier drill left, the checks, the drill itself, and the cleanup."""

import asyncio
import secrets
import signal
from contextlib import closing, suppress
from decimal import Decimal
from functools import partial
from importlib.metadata import version
from pathlib import Path

from livebot.config import Config
from livebot.daemon.connection import key_names, open_venue, require_credentials
from livebot.daemon.drilled_facts import FACTS_FILE, account_digest, load_facts, save_facts
from livebot.daemon.locks import BotLocks, hold_locks
from livebot.drill.checklist import ChecklistRun, Say, line
from livebot.drill.cleanup import Cleanup
from livebot.drill.orders import DrillOrders, describe, figure, id_tokens
from livebot.drill.probes import Probes
from livebot.drill.record import RECORD_FILE, DrillRecord, load_record
from livebot.drill.recording import Recording
from livebot.drill.steps import FAR, Steps
from livebot.drill.stop_probes import StopProbes
from livebot.errors import OperationFailed, UserError
from ports.exchange import Credentials, Exchange, UnknownSymbol
from ports.exchange.connection.transport import TransportTap
from ports.execution import KeyRefused, ReadFailed
from ports.rules import exact

CLEANUP_SECONDS = 90.0
_RECONNECT_SECONDS = 1.0
_PRICE_ROOM = 0.01  # the size must stay allowed if the price falls this far during the drill
_KEEPS_STOPS = {
    True: "The account keeps its stops, so the narrow rule is lifted.",
    False: "The account does not keep its stops as they are, so the narrow rule stays.",
    None: "It is not shown that the account keeps its stops, so the narrow rule stays.",
}
_BLOCKS_STOPS = {
    True: "Limit exits can block a stop for part of a position.",
    False: "Limit exits do not block a stop.",
    None: "It is not shown whether limit exits block a stop, so the bot assumes that they do.",
}


async def run_drill(
    config: Config, symbol: str, say: Say, *, wait: float, clean_up_only: bool = False, record_to: Path | None = None
) -> None:
    """Raises `OperationFailed` unless every step passed and nothing is left."""
    credentials = require_credentials(config, "`livebot drill`")
    # On a one-way account either side's orders would change the other's position, so it locks both.
    with hold_locks(config.model_copy(update={"directions": ["net"]}), credentials, "drill") as locks:
        seed, drilled = secrets.token_hex(16), None if clean_up_only else symbol
        if record_to is None:
            await Drill(config, credentials, locks, say, seed).run(drilled, wait)
            return
        with closing(Recording(record_to, credentials)) as recording:

            def say_and_record(text: str) -> None:
                recording.write("said", text=text)
                say(text)

            recording.begin(
                livebot=version("livebot"), config=_setup(config, symbol), symbol=drilled, wait=wait, seed=seed
            )
            try:
                await Drill(config, credentials, locks, say_and_record, seed, recording.tap).run(drilled, wait)
            finally:
                say(
                    f"{record_to} is incomplete: {recording.fault}." if recording.fault else f"Recorded in {record_to}."
                )


def _setup(config: Config, symbol: str) -> dict[str, object]:
    """The part of a config that steers a drill."""
    exchange, elsewhere = config.exchange, config.exchange.base_url and "http://recorded.invalid"
    return config.model_dump(include={"directions", "timeframe", "leverage"}) | {
        "exchange": {"id": exchange.id, "demo": exchange.demo, "base_url": elsewhere},
        "symbols": [symbol],
        "risk": {"max_position_usd": config.risk.max_position_usd},
    }


class Drill:
    def __init__(
        self,
        config: Config,
        credentials: Credentials,
        locks: BotLocks,
        say: Say,
        seed: str,
        tap: TransportTap | None = None,
    ) -> None:
        self._config, self._credentials, self._locks, self._say = config, credentials, locks, say
        self._tokens = id_tokens(seed)
        self._path = config.state_dir / RECORD_FILE
        self._account = account_digest(config, credentials)
        self._open = partial(open_venue, config, credentials, tap)
        self._work: asyncio.Task[None] | None = None  # what a signal may cut short
        self._interrupted = False
        self._record: DrillRecord | None = None
        self._checklist: ChecklistRun | None = None
        self._stop_probes: StopProbes | None = None

    async def run(self, symbol: str | None, wait: float) -> None:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, self._interrupt)
        if earlier := load_record(self._path, self._account):
            await self._locks.take([earlier.symbol])
            self._say(f"An earlier drill on {earlier.symbol} did not finish.")
            await self._clean_up(earlier)
        elif symbol is None:
            self._say("No drill has left anything to clean up.")
        if symbol is None:
            return
        await self._locks.take([symbol])
        try:
            if not self._interrupted:
                self._work = asyncio.create_task(self._perform(symbol, wait))
                with suppress(asyncio.CancelledError):
                    await self._work
        finally:
            self._work = None
            if self._record:
                await self._clean_up(self._record)
        self._conclude()

    def _interrupt(self) -> None:
        if self._work and not self._interrupted:
            self._work.cancel()
        else:
            self._say("The drill ends once it has cleaned up.")
        self._interrupted = True

    async def _perform(self, symbol: str, wait: float) -> None:
        config, venue = self._config, self._config.exchange.venue
        try:
            async with self._open() as exchange:
                size, worth = await self._size(exchange, symbol)
                await self._refuse_if_in_use(exchange, symbol)
                began = exchange.now()
        except UnknownSymbol as error:
            raise UserError(f"{config.file}: {error}") from None
        except KeyRefused as error:
            raise UserError(f"{venue} refuses {key_names(config)}: {error}") from None
        except ReadFailed as error:
            raise OperationFailed(f"{venue} cannot be read: {error}") from None
        self._record = DrillRecord(self._account, symbol, "short" if config.directions == ["short"] else "long", began)
        self._say(f"Drill on {venue}: {self._record.side} {figure(size)} of {symbol}, worth about {worth:,.2f} USD.\n")
        steps = Steps(config, self._open, self._record, self._path, size, self._tokens)
        probes, cap = Probes(steps, demo=config.exchange.demo, wait=wait), config.risk.max_position_usd
        self._stop_probes = StopProbes(steps, probes, wait=wait, may_double=cap is None or 2 * worth <= cap)
        self._checklist = ChecklistRun(steps, probes, self._stop_probes, self._say)
        await self._checklist.run()

    async def _size(self, exchange: Exchange, symbol: str) -> tuple[Decimal, float]:
        """The least that is allowed at the lowest price which the drill names, and its worth."""
        rules, file = exchange.rules(symbol), self._config.file
        if rules.closed_because or not (price := await exchange.data.last_price(symbol)):
            raise UserError(f"{symbol} takes no new positions: {rules.closed_because or 'no price'}. Use --symbol.")
        size = rules.smallest(exact(price * (1 - FAR - _PRICE_ROOM)))
        worth, cap = float(size) * price, self._config.risk.max_position_usd
        if cap is not None and worth > cap:
            raise UserError(
                f"{file}: risk.max_position_usd: the smallest drill on {symbol} is worth {worth:,.2f} USD. "
                "Raise it, or name a cheaper symbol with --symbol."
            )
        return size, worth

    async def _refuse_if_in_use(self, exchange: Exchange, symbol: str) -> None:
        positions, reports = await exchange.port.positions(), await exchange.port.open_orders([symbol])
        found = [f"a position of {figure(position.quantity)}" for position in positions if position.symbol == symbol]
        found += [f"a {describe(report.request)}" for report in reports if report.request.symbol == symbol]
        if found:
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            raise UserError(
                f"The account has {found[0]}{more} on {symbol}, and the drill needs a symbol with no position and "
                "no order. Name another with --symbol."
            )

    async def _clean_up(self, record: DrillRecord) -> None:
        """On connections of its own, so that it works the same after any step and after a kill."""
        cleanup = Cleanup()

        async def connect_and_clean_up() -> Decimal:
            async with self._open() as exchange:
                exchange.recall(record.symbol)
                return await cleanup.run(DrillOrders(exchange, record, self._path, self._tokens))

        try:
            async with asyncio.timeout(CLEANUP_SECONDS):
                held = await cleanup.persist(connect_and_clean_up, _RECONNECT_SECONDS) if record.orders else None
        except (TimeoutError, KeyRefused) as error:
            with suppress(OSError):
                record.save(self._path)
            self._say(line("FAIL", "clean up", str(error) or cleanup.obstacle))
            raise OperationFailed(
                f"The drill may have LEFT a position or orders on {record.symbol}. Look at the exchange, or run "
                f"`livebot drill {self._config.file} --clean-up`. Its client ids begin with `drill`."
            ) from None
        self._path.unlink(missing_ok=True)
        self._say(line("pass", "clean up", ", ".join(cleanup.done) or "nothing of the drill's is left"))
        if held:
            self._say(line("note", "", f"The exchange shows a position of {figure(held)}, which is not the drill's."))

    def _conclude(self) -> None:
        checklist = self._checklist
        if checklist and checklist.answers:
            self._say("\nWhat the venue does not document, and what it did here:")
            for question, answer in checklist.answers.items():
                self._say(f"  {question}\n      {answer}")
        if not (checklist and checklist.passed):
            raise OperationFailed(
                f"The drill {'was interrupted' if self._interrupted else 'failed'}, and left nothing."
            )
        self._remember()
        self._say("\nEvery step passed.")

    def _remember(self) -> None:
        assert self._stop_probes
        config, path = self._config, self._config.state_dir / FACTS_FILE
        facts = self._stop_probes.facts(load_facts(config, self._credentials))
        try:
            save_facts(config, self._credentials, facts)
        except OSError as error:
            raise OperationFailed(f"Every step passed, but {path} cannot be written: {error.strerror}") from None
        self._say(f"\nRemembered in {path}, for this key and position mode:")
        self._say(f"  {_KEEPS_STOPS[facts.keeps_stops]}\n  {_BLOCKS_STOPS[facts.limit_exits_block_stops]}")
