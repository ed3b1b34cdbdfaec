"""The proxy through which an operator reaches a venue."""

from urllib.parse import unquote, urlsplit

from msgspec import Struct

# The proxy always looks up the venue's name itself, so `socks5` and `socks5h` are the same.
_PROTOCOLS = {"http": "HTTP", "socks4": "SOCKS4", "socks4a": "SOCKS4", "socks5": "SOCKS5", "socks5h": "SOCKS5"}


class Proxy(Struct, frozen=True):
    protocol: str
    host: str
    port: int
    username: str | None = None
    password: str | None = None

    @classmethod
    def parse(cls, url: str) -> "Proxy":
        """Raises a `ValueError` that never quotes the address, which may hold a password."""
        try:
            parts = urlsplit(url)
            protocol, host, port = _PROTOCOLS[parts.scheme], parts.hostname, parts.port
        except (KeyError, ValueError):
            host = None
        if not (host and port) or parts.path.strip("/") or parts.query or parts.fragment:
            raise ValueError(
                "not a proxy's address. Write it as http://host:port or socks5://host:port, "
                "with any / ? # or % in a user name or password percent-encoded"
            )
        username, password = (text and unquote(text) for text in (parts.username, parts.password))
        return cls(protocol, host, port, username, password)

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        return []
