"""Who may sign for the account, the nonces that each has used, and the account's lifetime budget of actions."""

from bisect import insort
from collections import defaultdict
from decimal import Decimal
from math import inf

from livebot.simulator.engine.rules import DAY
from livebot.simulator.venues.hyperliquid.errors import refusal

# These keys are public. Never send funds to their addresses.
OWNER_KEY, OWNER = "0x" + "a1" * 32, "0x5d5c99edf529335160ff180fa141dd4967fc00d2"
AGENT_KEY, AGENT = "0x" + "b2" * 32, "0x75e0de31eca89159a26b09cc3b5ef4736a4f8969"
_NONCES_KEPT = 100
_FIRST_ACTIONS = 10_000
_THROTTLED_MS = 10_000


class Wallets:
    def __init__(self, now: int) -> None:
        self.account = OWNER  # any other address makes it a sub-account of the owner's
        self.agents: dict[str, int | None] = {AGENT: now + 180 * DAY}  # and when each expires
        self._nonces: defaultdict[str, list[int]] = defaultdict(list)

    def live_agents(self, now: int) -> dict[str, int | None]:
        return {address: until for address, until in self.agents.items() if now < (until or inf)}

    def authorise(self, signer: str, vault: str | None, now: int, *, revoked: bool) -> None:
        if revoked or (signer != OWNER and signer not in self.live_agents(now)):
            raise refusal(f"User or API Wallet {signer} does not exist.")
        if vault and (vault.lower() != self.account or self.account == OWNER):
            raise refusal(f"Vault not registered: {vault}")
        if not vault and self.account != OWNER:  # the owner's own account is empty
            raise refusal(f"Must deposit before performing actions. User: {OWNER}")

    def check_nonce(self, signer: str, nonce: int, now: int) -> None:
        used = self._nonces[signer]
        if nonce in used:
            raise refusal(f"Invalid nonce: duplicate nonce {nonce}")
        if nonce <= now - 2 * DAY or (len(used) == _NONCES_KEPT and nonce < used[0]):
            raise refusal(f"Invalid nonce: nonce too low {nonce}")
        if nonce >= now + DAY:
            raise refusal(f"Invalid nonce: nonce too high {nonce}")

    def use_nonce(self, signer: str, nonce: int) -> None:
        insort(used := self._nonces[signer], nonce)
        del used[:-_NONCES_KEPT]


class ActionBudget:
    """10,000 actions, and one more for each dollar ever traded. Past that, one in ten seconds."""

    def __init__(self) -> None:
        self.used = 0
        self.volume = Decimal(0)
        self.refusals = 0
        self._last = 0

    @property
    def cap(self) -> int:
        return _FIRST_ACTIONS + int(self.volume)

    def spend(self, count: int, now: int, *, cancels: bool) -> str | None:
        """Returns the refusal, if any."""
        cap = min(self.cap + 100_000, 2 * self.cap) if cancels else self.cap
        if self.used + count > cap and (count > 1 or now < self._last + _THROTTLED_MS):
            self.refusals += 1
            return (
                f"Too many cumulative requests sent ({self.used + count} > {cap}) for cumulative volume traded "
                f"${self.volume:.2f}. Place taker orders to free up 1 request per USDC traded."
            )
        self.used += count
        self._last = now
        return None
