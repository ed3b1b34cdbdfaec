"""REST calls to one venue: signed by ccxt, counted against the budget, judged by the venue's codes."""

import asyncio
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import orjson
import structlog
from msgspec.structs import replace

from ports.exchange.connection.ccxt_bridge import answer, new_exchange, sign, word
from ports.exchange.connection.clock import VenueClock
from ports.exchange.connection.hold_file import HoldFile
from ports.exchange.connection.messages import (
    MALFORMED,
    Failure,
    FailureKind,
    Json,
    Request,
    RequestFailed,
    Usage,
    moved,
)
from ports.exchange.connection.profile import VenueProfile
from ports.exchange.connection.rate_budget import Cost, Priority, RateBudget
from ports.exchange.connection.transport import Transport
from ports.exchange.records import Credentials
from ports.execution import Cause, KeyRefused

ORDER_TIMEOUT = 6.0
READ_TIMEOUT = 10.0
LONGEST_WAIT = 65.0  # seconds, for budget. Account reads have no longer window, so a longer wait is a ban
CLOCK_TOLERANCE = 2.0
_CLOCK_TRIES = 3
_BLOCKED_PAUSES = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0)  # for all but exits, while a firewall keeps turning requests away
_BLOCKS_BEFORE_NOTICE = 3
_BLOCK_NOTICE_SECONDS = 600.0
_REPEAT_SECONDS = 60.0  # between log lines for a read that keeps getting the same refusal

# Few enough that the usage headers show what other bots on this address spend before a burst can overshoot.
_READS_IN_FLIGHT = {Priority.URGENT: 16, Priority.NORMAL: 16, Priority.BULK: 6}
_SIGNATURE = re.compile(r"signature=[^&\s]+|[0-9A-Za-z]{56,}|[0-9A-Za-z+/]{43}=")
_TAG = re.compile(r"<[^<>]*>")

log = structlog.get_logger()


class RestClient:
    def __init__(
        self,
        venue: VenueProfile,
        credentials: Credentials | None,
        transport: Transport,
        wall_clock: Callable[[], float],
        hold_file: HoldFile | None = None,
        *,
        demo: bool = False,
        base_url: str | None = None,
    ) -> None:
        self.venue = venue
        self.base_url = base_url and "{0.scheme}://{0.netloc}".format(urlsplit(base_url))
        self.credentials = credentials
        self.transport = transport
        self.clock = VenueClock(wall_clock)
        self.budget = RateBudget(venue.limits)
        self.ccxt = new_exchange(
            venue.ccxt_id,
            streams=venue.streams,
            demo=demo,
            options=venue.ccxt_options,
            now=self.clock.endpoint,
            prepare=venue.prepare,
        )
        if credentials:
            for name, value in venue.ccxt_keys(credentials).items():
                setattr(self.ccxt, name, value)
        hosts = venue.hosts(self.ccxt)
        self.hosts = hosts.at(self.base_url) if self.base_url else hosts
        self.prices: dict[str, float] = {}  # the last that was believed, by market id
        self._time_request = word(self.ccxt.fetch_time()) if self.ccxt.has.get("fetchTime") else None
        self._time_cost = self._time_request.cost if self._time_request else {}
        self.notify: Callable[[str, str], None] = lambda kind, message: log.warning(kind, message=message)
        self.seal: Callable[[Request], Request] = lambda request: request  # adds a signature that ccxt does not
        self.clock_readings = 0
        self.stream_keys: deque[str] = deque(maxlen=4)  # to be kept out of messages, like the credentials
        self._now = asyncio.get_running_loop().time
        self._wall_clock = wall_clock
        self._hold_file = hold_file
        self._blocks = 0  # in a row
        self._next_block_notice = self._now()
        self._logged: dict[str, tuple[str, float]] = {}  # each path's last refusal, and when
        self._host_clock_is_off = False
        self._clock_lock = asyncio.Lock()
        self._lanes = {priority: asyncio.Semaphore(count) for priority, count in _READS_IN_FLIGHT.items()}
        self._reserve_lanes = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_READS_IN_FLIGHT[Priority.NORMAL])
        )
        if hold_file and (seconds := hold_file.remaining(wall_clock(), venue.ban_seconds)):
            self.budget.hold(seconds)

    async def read(self, request: Request, priority: Priority = Priority.NORMAL, reserve: str | None = None) -> Json:
        """Wait for budget and return the reply, or raise `ReadFailed`. For requests that are harmless to repeat.

        `reserve` names a limit on how often the read may go as urgent, once its own priority's share is spent.
        """
        async with self._reserve_lanes[reserve] if reserve else self._lanes[priority]:
            for _ in range(2):
                await self.spend(request.cost, priority, reserve)
                readings = self.clock_readings
                reply = await self.send(request, READ_TIMEOUT)
                if not isinstance(reply, Failure):
                    return reply
                self._log_refusal(request, reply)
                if reply.kind is FailureKind.CLOCK:
                    await self.resync_clock(readings)
                elif reply.kind not in (FailureKind.RATE_LIMIT, FailureKind.BLOCKED):
                    break
        raise KeyRefused(reply.reason) if reply.kind is Cause.ACCOUNT else RequestFailed(reply)

    def _log_refusal(self, request: Request, failure: Failure) -> None:
        if not failure.answered or failure.kind in (Cause.NOT_OPEN, FailureKind.UNCHANGED):  # a miss is an answer
            return
        reason, when = self._logged.get(request.path, ("", 0.0))
        if reason != failure.reason or self._now() - when > _REPEAT_SECONDS:
            self._logged[request.path] = failure.reason, self._now()
            log.warning("request_refused", path=request.path, reason=failure.reason)

    async def spend(self, cost: Cost, priority: Priority, reserve: str | None = None) -> None:
        while wait := self.budget.take(cost, priority):
            if reserve and not (self.budget.slowed or self.budget.held):
                if not (reserve_wait := self.budget.take({**cost, reserve: 1}, Priority.URGENT)):
                    return
                wait = min(wait, reserve_wait)
            if wait > LONGEST_WAIT and (priority is not Priority.BULK or self.budget.held):
                reason = f"{self.venue.name} has barred requests from this address for another {wait:.0f} s"
                raise RequestFailed(Failure(FailureKind.RATE_LIMIT, reason))
            await asyncio.sleep(wait)

    async def send(self, request: Request, timeout: float) -> Json | Failure:
        """One attempt, whose cost has been taken."""
        try:
            url, signed, payload = sign(self.ccxt, self.seal(request))
        except Exception as error:  # ccxt and cryptography have many ways to refuse a key
            return self.unusable_key(error)
        signed |= self.venue.headers(request, self.clock.endpoint())
        sent = self._now()
        try:
            async with asyncio.timeout(timeout):
                status, headers, body = await self.transport.request(
                    request.method, moved(url, self.base_url) if self.base_url else url, signed, payload
                )
        except ConnectionRefusedError as error:
            self.budget.refund(request.cost)
            reason = f"{self.venue.name} cannot be reached: {error}"
            return self.handle_failure(Failure(FailureKind.UNAVAILABLE, reason, answered=False))
        except TimeoutError:
            return Failure(FailureKind.UNKNOWN, f"{self.venue.name} did not answer in {timeout:g} s", answered=False)
        except OSError as error:
            reason = f"The connection to {self.venue.name} was lost: {error}"
            return self.handle_failure(Failure(FailureKind.UNKNOWN, reason, answered=False))
        log.debug(
            "request", method=request.method, path=request.path, status=status, ms=round((self._now() - sent) * 1e3)
        )
        try:
            reply = orjson.loads(body)
        except orjson.JSONDecodeError:
            reply = _page_text(body)
        headers = {name.lower(): value for name, value in headers.items()}
        with suppress(*MALFORMED):  # a garbled count takes nothing from the reply
            self.count(self.venue.usage(request, headers))
        try:
            failure = self.venue.failure(request, status, headers, reply, self.clock.endpoint())
        except MALFORMED:
            failure = Failure(FailureKind.UNKNOWN, f"HTTP {status} with a reply that cannot be read")
        if failure:
            return self.handle_failure(failure)
        self._blocks = 0
        return reply

    def count(self, usage: Iterable[Usage]) -> None:
        for entry in usage:
            self.budget.report(entry.limit, entry.used, entry.capacity)

    def handle_failure(self, failure: Failure) -> Failure:
        """Start any wait that the failure calls for, and return it with secrets removed."""
        failure = replace(failure, reason=self.redact(failure.reason))
        if failure.kind is FailureKind.BLOCKED and not self.budget.slowed:
            self.budget.slow(_BLOCKED_PAUSES[min(self._blocks, len(_BLOCKED_PAUSES) - 1)])
            self._blocks += 1
            if self._blocks == _BLOCKS_BEFORE_NOTICE and self._now() >= self._next_block_notice:
                self._next_block_notice = self._now() + _BLOCK_NOTICE_SECONDS
                blocked = f"A firewall, proxy or rate limit keeps turning away requests to {self.venue.name}"
                self.notify("rate_limit", f"{blocked}. Exits are still tried: {failure.reason}")
        elif failure.kind is FailureKind.RATE_LIMIT:
            news = not self.budget.held
            self.budget.hold(failure.wait, failure.limits)
            if self._hold_file and not failure.limits:
                self._hold_file.save(self.budget.held, self._wall_clock())
            if news and not failure.limits:
                pause = f"{self.venue.name} has ordered a pause of {failure.wait:.0f} s, in which nothing can be sent"
                self.notify("rate_limit", f"{pause}: {failure.reason}")
        return failure

    def unusable_key(self, error: Exception) -> Failure:
        return Failure(Cause.ACCOUNT, f"LIVEBOT_API_SECRET cannot sign a request ({type(error).__name__})")

    def redact(self, text: str) -> str:
        secrets = [*self.stream_keys]
        if self.credentials:
            secrets += [self.credentials.key, self.credentials.secret, self.credentials.passphrase]
        for secret in filter(None, secrets):
            # A short one, as a simulator takes, would otherwise be found inside ordinary words.
            text = text.replace(secret, "***") if len(secret) > 7 else text
        return _SIGNATURE.sub("***", text)[:300]

    async def read_clock(self) -> None:
        """Raises `ReadFailed`."""
        await self.spend(self._time_cost, Priority.URGENT)
        if failure := await self._read_clock():
            raise RequestFailed(failure)

    async def resync_clock(self, readings: int) -> None:
        """After a refused timestamp, read the clock unless that has been tried since. Waits for no budget."""
        async with self._clock_lock:
            if readings == self.clock_readings and not self.budget.take(self._time_cost, Priority.URGENT):
                await self._read_clock()

    async def _read_clock(self) -> Failure | None:
        for _ in range(_CLOCK_TRIES):
            if (failure := await self._take_clock_reading()) or not self.clock.in_doubt:
                self.clock_readings += 1
                return failure
        self.clock_readings += 1
        return Failure(FailureKind.UNKNOWN, f"No two readings of {self.venue.name}'s time agree")

    async def _take_clock_reading(self) -> Failure | None:
        if self._time_request is None:  # the venue tells no time, so the host's has to do
            self.clock.correct(round(self._wall_clock() * 1000), 0.0)
            return None
        sent = self._now()
        reply = await self.send(self._time_request, ORDER_TIMEOUT)
        if isinstance(reply, Failure):
            return reply
        try:
            correction = self.clock.correct(int(await answer(self.ccxt.fetch_time(), reply)), self._now() - sent)
        except MALFORMED:
            return Failure(FailureKind.UNKNOWN, f"{self.venue.name}'s time cannot be read")
        if self.clock_readings and self._now() - sent < CLOCK_TOLERANCE:
            self.check_host_clock(again=abs(correction) > CLOCK_TOLERANCE)
        return None

    def check_host_clock(self, *, again: bool = False) -> None:
        error = self.clock.host_error()
        was_off, self._host_clock_is_off = self._host_clock_is_off, abs(error) > CLOCK_TOLERANCE
        if self._host_clock_is_off and (again or not was_off):
            gap = f"{abs(error):.1f} s {'ahead of' if error > 0 else 'behind'} {self.venue.name}'s"
            self.notify("clock", f"This host's clock is {gap}. The bot follows the exchange's; check the time service.")


def _page_text(body: str | bytes) -> str:
    """The words of a reply that is not JSON, such as a firewall's page."""
    text = body if isinstance(body, str) else body.decode(errors="replace")
    return " ".join(_TAG.sub(" ", text[:65_536]).split())
