"""Makes text safe to show: without secrets, and without characters that steer a terminal."""

import json
import re
from urllib.parse import quote

MASK = "[redacted]"

# Anything shorter is no real secret, and masking it would garble ordinary words and numbers.
_SHORTEST_SECRET = 6

_NAMED = r"signature|listen_?key|api[-_]?key|api[-_]?secret|bapi-sign|secret|token|password|authorization|cookie"
_PATTERNS = [
    # name=value, "name": "value" and ('name', 'value'), also inside a string that was escaped again
    re.compile(
        rf"""((?:{_NAMED})(?:=\\*["']?|\\*["']\s*:\s*\\*["']|',\ '|:\ (?=(?:bearer\ |basic\ )|[^\s"']{{16}}))"""
        r"""(?:bearer\ |basic\ )?)[^\s"'&\\,;)}]+""",
        re.IGNORECASE | re.VERBOSE,
    ),
    re.compile(r"(/bot)\d+(?::|%3A)[\w-]+"),  # Telegram's token is part of the path
    re.compile(r"""(://)[^/\s:@"]*:[^/\s@"]+(?=@)"""),  # user:password@host
    re.compile(r"()(?<![A-Za-z0-9])[A-Za-z0-9]{60,}"),  # a signature or listen key that stands alone
]
_HINTS = ("sign", "key", "secret", "token", "password", "authorization", "cookie")

_known: list[str] = []


def conceal(secret: str) -> None:
    """Mask this value from now on, also where a URL or JSON has escaped it."""
    spellings = {secret, quote(secret, safe=""), quote(secret), json.dumps(secret)[1:-1], *secret.splitlines()}
    merged = {spelling for spelling in spellings if len(spelling) >= _SHORTEST_SECRET}.union(_known)
    _known[:] = sorted(merged, key=len, reverse=True)


def mask_known(text: str) -> str:
    """Mask the concealed values alone: for records, in which a guess would lose data."""
    for secret in _known:
        text = text.replace(secret, MASK)
    return text


def redact(text: str) -> str:
    """Mask the concealed values, and whatever looks like a signature, listen key or token."""
    text = mask_known(text)
    lowered = text.lower()
    named = any(hint in lowered for hint in _HINTS)  # far cheaper than the first pattern
    for pattern in _PATTERNS if named else _PATTERNS[1:]:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def printable(text: str) -> str:
    """Spell out control characters, which text from a strategy or a venue may hold. Line breaks stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
