"""Tells which coin a file is about, so that one coin's prices are not reported under another's name."""

import re
from pathlib import Path

from livebot.data.layout import SYMBOL_NAMES
from livebot.data.table import FileTable
from livebot.errors import UserError

_QUOTES = "USDT|USDC|FDUSD|BUSD|USD|PERP"
# BTCUSDT, or ADABTC in capitals, or BTC-USDT. In lower case and apart, "prices_usd" would be a pair.
_PAIRS = (
    re.compile(rf"(?i)(?<![^\W_])([^\W_]+?)(?:{_QUOTES})(?![a-z])"),
    re.compile(r"(?<![^\W_])([A-Z\d]{2,}?)(?:BTC|ETH|BNB|EUR)(?![A-Za-z])"),
    re.compile(rf"(?<![^\W_])([A-Z\d]*[A-Z][A-Z\d]*)[-_/ ](?:{_QUOTES})(?![A-Za-z])"),
    re.compile(r"(?i)(?<![^\W_])([a-z\d]*[a-z])[-_/](?:USDT|USDC)(?![a-z])"),
)
_ALIASES = {"XBT": "BTC", "XDG": "DOGE"}


def refuse_other_symbol(option: str, path: Path, symbol: str) -> None:
    """A symbol column counts for more than the file's name. A file that names no pair is taken on trust."""
    table, base = FileTable(path), symbol.partition("/")[0].upper()
    heading = table.find(*SYMBOL_NAMES)
    for text, where in ((table.first(heading) if heading else "", f"column {heading!r}"), (path.name, "name")):
        pairs = {match[1].upper(): match[0] for pattern in _PAIRS for match in pattern.finditer(text)}
        if base in {_ALIASES.get(coin, coin) for coin in (*pairs, *re.findall(r"[^\W_]+", text.upper()))}:
            return
        if pairs:
            raise UserError(
                f"{option}: by its {where}, {path} holds {next(iter(pairs.values()))}, but the config trades {symbol}. "
                f"Give data of {symbol}, or correct the config's symbols or the file's {where}."
            )
