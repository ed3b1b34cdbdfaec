"""The API wallet: it signs each action, and is watched, because once it lapses no exit can be sent."""

from datetime import UTC, datetime

from msgspec.structs import replace

from ports.durations import DAY_MS
from ports.exchange.adapter.parsing import parsing, rows
from ports.exchange.connection.messages import Json, Request
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.hyperliquid import rest
from ports.exchange.venues.hyperliquid.signing import Signer
from ports.execution import KeyRefused
from ports.shared_reads import Cached

WARNING_MS = 14 * DAY_MS
_NONCE_LEAD_MS = 60_000  # further ahead than this, the last nonce came from a clock that has since been corrected


class Wallet:
    def __init__(self, client: RestClient) -> None:
        assert client.credentials
        self.account = client.credentials.key.lower()
        self.identified = False  # it is known whether the account is a sub-account, which each action must say
        self._client = client
        self._signer = Signer(client.credentials.secret, testnet=bool(client.ccxt.options.get("sandboxMode")))
        self._owner = self.account
        self._nonce = 0
        self._approved = False
        self._valid_until: int | None = None
        self._warned_on: int | None = None  # days left
        self._check = Cached(self._read_approval, 1.0)

    def seal(self, request: Request) -> Request:
        """Sign an action as it leaves, so that no wait for budget ages it."""
        if request.path != "exchange":
            return request
        now, action = self._client.clock.endpoint(), request.params["action"]
        self._nonce = self._nonce + 1 if now <= self._nonce < now + _NONCE_LEAD_MS else now
        vault, expiry = None if self._owner == self.account else self.account, now + rest.EXPIRY_MS
        body = {"action": action, "nonce": self._nonce, "expiresAfter": expiry}
        body["signature"] = self._signer.sign(action, self._nonce, vault, expiry)
        return replace(request, params=body | ({"vaultAddress": vault} if vault else {}))

    def doubt(self) -> None:
        """The venue has refused the wallet."""
        self._approved = False
        self._check.outdate()

    async def ensure_approved(self) -> None:
        """Raises `KeyRefused`. Reads are not signed, so their success says nothing about the wallet."""
        if not self._approved:
            await self._check.get()

    async def review(self) -> None:
        """Read the approval again, and warn once a day when its end is near."""
        await self._check.get()
        if self._valid_until is not None:
            left = self._valid_until - self._client.clock.endpoint()
            if left < WARNING_MS and left // DAY_MS != self._warned_on:
                self._warned_on = left // DAY_MS
                when = f"{datetime.fromtimestamp(self._valid_until / 1000, UTC):%Y-%m-%d %H:%M} UTC"
                self._client.notify(
                    "wallet_expiry",
                    f"The API wallet expires at {when}, in {left / DAY_MS:.1f} days. After that no order or exit can "
                    "be sent. Approve a new one, put its key in LIVEBOT_API_SECRET and restart.",
                )

    async def _read_approval(self) -> None:
        try:
            with parsing():
                self._valid_until = await self._approval_end()
        except KeyRefused:
            self._approved = False
            raise
        self._approved = self.identified = True

    async def _approval_end(self) -> int | None:
        """The list of wallets is asked first, since a role costs three times as much."""
        signer = self._signer.address
        agents = await self._agents()
        if signer not in agents and not self.identified:
            role = await self._read("userRole", self.account)
            if role["role"] == "subAccount":
                self._owner = role["data"]["master"].lower()
                agents = await self._agents()
            elif role["role"] != "user":
                found = {"agent": "an API wallet's address", "vault": "a vault"}.get(
                    role["role"], "unknown to the venue"
                )
                raise KeyRefused(f"exchange.account is {found}. Give the address of the account that holds the funds")
        if signer == self._owner:
            raise KeyRefused("LIVEBOT_API_SECRET is the account's own key, which can withdraw. Use an API wallet's")
        if signer in agents:
            return None if agents[signer] is None else int(agents[signer])
        role = await self._read("userRole", signer)  # a wallet without a name is not in the list
        if role["role"] != "agent" or role["data"]["user"].lower() != self._owner:
            raise KeyRefused("The API wallet is not approved for this account on this network, or it has expired")
        return None

    async def _agents(self) -> dict[str, Json]:
        return {row["address"].lower(): row["validUntil"] for row in rows(await self._read("extraAgents", self._owner))}

    async def _read(self, kind: str, user: str) -> Json:
        return await rest.info(self._client, kind, Priority.URGENT, user=user)
