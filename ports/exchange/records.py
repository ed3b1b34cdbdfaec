"""What callers give to an exchange and get from it, beyond the execution and market ports."""

from msgspec import Struct, field

from ports.execution import MarginMode

Point = tuple[int, float]


class UnsupportedVenue(ValueError):
    pass


class UnknownSymbol(ValueError):
    pass


class UnusableSecret(ValueError):
    """Its message goes on from the secret's name, and never quotes the secret."""


class Credentials(Struct, frozen=True):
    key: str  # the API key or, where a wallet signs, the account's address
    secret: str  # an HMAC secret, a PEM private key or a wallet's
    passphrase: str = ""

    def __repr__(self) -> str:
        return "Credentials(...)"

    def __rich_repr__(self) -> list[tuple[str, str]]:
        return []


class Needs(Struct, frozen=True):
    """What a strategy declares beside its own bars."""

    timeframes: dict[str, int] = field(default_factory=dict)  # warm-up bars, by timeframe
    series: dict[str, tuple[str, ...]] = field(default_factory=dict)  # names, by timeframe
    at_close: tuple[str, ...] = ()  # the timeframes whose bars are wanted at the close that ends them


class SymbolSettings(Struct, frozen=True):
    hedge: bool
    leverage: float
    margin: MarginMode


class Ticker(Struct, frozen=True, gc=False):
    last: float
    quote_volume: float  # of the last 24 hours
