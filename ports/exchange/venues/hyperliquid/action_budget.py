"""The account's lifetime budget of actions: 10,000, and one more for each USDC that it has traded.

Time does not refill it, and a spent one allows a single action in ten seconds, exits included. So whatever can wait
slows down while 3,000 are left, and stops at 1,000, which are kept for stops and closes.
"""

import asyncio
import math

from ports.exchange.connection.messages import Failure, FailureKind
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.hyperliquid import rest

SLOW_BELOW = 3_000
RESERVE = 1_000
SLOW_SECONDS = 60.0  # between orders that can wait, over all symbols
_REFILL = "Each USDC traded adds one, and the venue sells them too."


class ActionBudget:
    def __init__(self, client: RestClient, account: str) -> None:
        self._client = client
        self._account = account
        self._now = asyncio.get_running_loop().time
        self._used = 0
        self._cap: float = math.inf  # until it has been read
        self._next_turn = -math.inf

    @property
    def left(self) -> float:
        return self._cap - self._used

    async def read(self) -> None:
        """Counts what other programs have spent, and what trading has earned."""
        reply = await rest.info(self._client, "userRateLimit", user=self._account)
        cap, used = int(reply["nRequestsCap"]) + int(reply.get("nRequestsSurplus", 0)), int(reply["nRequestsUsed"])
        if cap <= 0 or used < 0:
            raise ValueError("no such budget")
        self._cap, self._used = cap, used
        self._show()

    def admit(self, *, can_wait: bool) -> Failure | None:
        """Count one action, or say how long it must wait."""
        if can_wait and self.left < SLOW_BELOW:
            wait = SLOW_SECONDS if self.left <= RESERVE else self._next_turn - self._now()
            if wait > 0:
                reason = f"The account has {max(self.left, 0):.0f} actions left, which are kept for exits"
                return Failure(FailureKind.RATE_LIMIT, reason, wait, answered=False)
            self._next_turn = self._now() + SLOW_SECONDS
        self._used += 1
        self._show()
        return None

    def on_spent(self) -> None:
        """The venue has refused an action for this budget."""
        self._cap = self._used = max(self._used, 1)
        self._show()

    def _show(self) -> None:
        self._client.budget.lifetime_usage["lifetime actions"] = min(self._used / self._cap, 1.0)
        if self.left <= 0:
            kind, effect = "actions_spent", "It may now send one in ten seconds, so stops and closes can be late."
        elif self.left <= RESERVE:
            kind, effect = "actions_reserved", "No stop is moved, and no take-profit or resting entry is placed."
        elif self.left < SLOW_BELOW:
            kind, effect = "actions_low", "Stop moves, take-profits and resting entries are slowed to one a minute."
        else:
            return
        self._client.notify(
            kind, f"The Hyperliquid account has {max(self.left, 0):.0f} actions left. {effect} {_REFILL}"
        )
