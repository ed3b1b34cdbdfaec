"""Takes keys, signatures, addresses and account ids out of a venue's traffic, and leaves it readable to the adapter."""

import json
import re
from urllib.parse import quote

from ports.exchange import Credentials

REMOVED = "removed"
OWN_ADDRESS, OTHER_ADDRESS = "0x" + "1" * 40, "0x" + "2" * 40

_SHORTEST_SECRET = 6  # anything shorter would be found inside ordinary words and numbers
_SECRET_NAMES = "signature|sign|api_?key|secret|passphrase|listenKey"
_ACCOUNT_NAMES = "uid|mainUid|parentUid|userId|memberId|inviterId|affiliateId|accountId|accountAlias|subAcct"
_PRIVATE_NAMES = "conn_?id|label|note|ips?|email"
_FIELD = re.compile(
    rf'("(?:({_SECRET_NAMES}|{_ACCOUNT_NAMES})|{_PRIVATE_NAMES})"\s*:\s*)'
    r'("(?:[^"\\]|\\.)+"|\d+|\{[^{}]*\}|\[[^\[\]]*\])',
    re.IGNORECASE,
)
_PATTERNS = [
    (re.compile(rf"\b((?:{_SECRET_NAMES}|{_ACCOUNT_NAMES})=)[^&\s\"\\]+", re.IGNORECASE), rf"\1{REMOVED}"),
    (re.compile(r'("op"\s*:\s*"auth".*?"args"\s*:\s*)\[[^\]]*\]'), r"\1[]"),  # a login whose parts have no names
    (re.compile(r"\b0x(?!0+\b)[0-9a-fA-F]{56,}"), "0x" + "3" * 64),  # a transaction's hash leads to its account
    (re.compile(rf"\b(?!{OWN_ADDRESS})0x(?!0+\b)[0-9a-fA-F]{{40}}\b"), OTHER_ADDRESS),
    (re.compile(r"\b(?!0x)[A-Za-z0-9]{56,}"), REMOVED),  # a signature or stream key, as an error may quote it
    (re.compile(r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)"), "0.0.0.0"),
    (re.compile(r"(?<![\w:])(?=[\w:]*::|(?:\w+:){7})[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])"), "::"),
]


class Scrubber:
    """It works on the text, so that all else stays as the venue wrote it. A value once removed is removed anywhere."""

    def __init__(self, credentials: Credentials) -> None:
        self._known: dict[str, re.Pattern[str]] = {}
        self._own_address = credentials.key if re.fullmatch("0x[0-9a-fA-F]{40}", credentials.key) else None
        for secret in credentials.key, credentials.secret.removeprefix("0x"), credentials.passphrase:
            self._learn(secret)

    def __call__(self, text: str) -> str:
        text = _FIELD.sub(self._blank, text)
        for secret, pattern in self._known.items():
            stand_in = OWN_ADDRESS if secret == self._own_address else "0" if secret.isdigit() else REMOVED
            text = pattern.sub(stand_in, text)
        for pattern, replacement in _PATTERNS:
            text = pattern.sub(replacement, text)
        return text

    def _blank(self, field: re.Match[str]) -> str:
        name, is_unique, value = field.groups()
        if is_unique and value[0] not in "{[":
            self._learn(value.strip('"'))
        return name + {'"': f'"{REMOVED}"', "{": "{}", "[": "[]"}.get(value[0], "0")

    def _learn(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_SECRET and secret not in self._known and secret != REMOVED:
            spellings = "|".join(map(re.escape, {secret, quote(secret, safe=""), json.dumps(secret)[1:-1]}))
            whole = rf"(?<![\d.])(?:{spellings})(?!\.?\d)" if secret.isdigit() else spellings
            self._known[secret] = re.compile(whole, re.IGNORECASE)
