"""The `exchange` section: which venue, and how it is reached."""

import re
from typing import TypedDict
from urllib.parse import urlsplit

from pydantic import Field, ValidationInfo, field_validator

from livebot.config.secrets import read_secret
from livebot.config.section import Section, Url, Word
from livebot.errors import UserError
from livebot.redaction import conceal
from ports.exchange import SUPPORTED, Proxy, find_venue, has_demo, signs_with_wallet


class Route(TypedDict):
    """Keyword arguments of `open_exchange`."""

    demo: bool
    base_url: str | None
    proxy: Proxy | None


class ExchangeConfig(Section):
    id: Word = Field(
        description="The venue's ccxt id. Any with linear perpetuals serves downloads, backtests and paper mode.",
        examples=list(SUPPORTED),
    )
    demo: bool = Field(False, description="Use the venue's demo hosts.")
    account: str | None = Field(None, description="On Hyperliquid, the address of the account that holds the funds.")
    base_url: Url | None = Field(None, description="Send all exchange traffic here, as to a simulator.")
    proxy: str | None = Field(None, description="An HTTP or SOCKS proxy. One with a password goes in LIVEBOT_PROXY.")

    @field_validator("id")
    @classmethod
    def _known(cls, venue: str) -> str:
        if venue not in SUPPORTED:
            find_venue(venue)
        return venue

    @field_validator("demo")
    @classmethod
    def _has_a_demo(cls, demo: bool, info: ValidationInfo) -> bool:
        if demo and (venue := info.data.get("id")) and venue not in SUPPORTED and not has_demo(venue):
            raise ValueError(f"ccxt knows no demo hosts for {venue}. Leave it out.")
        return demo

    @field_validator("account")
    @classmethod
    def _an_address(cls, account: str | None, info: ValidationInfo) -> str | None:
        if account is None or "id" not in info.data:
            return account
        if not signs_with_wallet(info.data["id"]):
            raise ValueError(f"{info.data['id']} knows the account by its API key. Remove this")
        if not re.fullmatch("0x[0-9a-fA-F]{40}", account):
            raise ValueError("takes an address: 0x and 40 hex digits. A private key belongs in LIVEBOT_API_SECRET")
        return account.lower()

    @field_validator("base_url")
    @classmethod
    def _host_only(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.path.strip("/") or parts.query:
            raise ValueError("takes a scheme, host and port only, as in http://127.0.0.1:9000")
        return url.rstrip("/")

    @field_validator("proxy")
    @classmethod
    def _no_password(cls, url: str | None) -> str | None:
        if url is not None and Proxy.parse(url).password:
            raise ValueError(
                "holds a password. Leave it out of the config, and set LIVEBOT_PROXY to the whole address."
            )
        return url

    @property
    def venue(self) -> str:
        """Tells a demo account from a real one."""
        return f"{self.id}-demo" if self.demo else self.id

    def route(self) -> Route:
        """LIVEBOT_PROXY outranks `proxy`."""
        url = read_secret("LIVEBOT_PROXY") or self.proxy
        try:
            proxy = Proxy.parse(url) if url else None
        except ValueError as error:
            raise UserError(f"LIVEBOT_PROXY: {error}.") from None
        if proxy and proxy.password:
            conceal(proxy.password)
        return Route(demo=self.demo, base_url=self.base_url, proxy=proxy)
