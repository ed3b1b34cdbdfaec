"""Finds the one list of decisions in a model's reply, or refuses the reply. It never completes or guesses.

Every step reads the text once, so no reply can stall the daemon.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

MAX_REPLY_CHARS = 400_000
MAX_ENTRIES = 500
_MAX_DEPTH = 32

_ZERO_WIDTH = re.compile("[\u200b-\u200d\u2060\ufeff]")
_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
_FENCE = re.compile(r"\A```[a-z]*|```\Z", re.IGNORECASE)

_WIDE = "\uff3b\u3010\u3014\uff3d\u3011\u3015\uff5b\uff5d\uff1a\uff0c\u3001\u3000\u00a0\u201c\u201d"
_NARROW = str.maketrans(_WIDE, '[[[]]]{}:,,  ""')
# A bracket in prose, as in "RSI [44, 41]" or "[Summary]", starts no value.
_VALUE_START = re.compile(r"""\[\s*+(?:[\[{"/#]|\Z)|\{\s*+(?:["'/#]|[a-zA-Z_]++\s*+:|\Z)|(?m:^\[ *+\] *+\r?$)""")
_ACTION_KEY = re.compile(r"""\baction ?["']? :""")
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+"?)'
    r"|[\u201c\u201d](?P<curly>(?:[^\u201d\\]++|\\.)*+)\u201d?"
    r"|[\w.+-]++|[ \t\r\n]++|.",
    re.DOTALL,
)
_BARE_QUOTE = re.compile(r'(\\.)|"', re.DOTALL)


class InvalidReply(Exception):
    """Nothing in the reply may be carried out."""

    def __init__(self, why: Literal["truncated", "no_decision", "ambiguous", "malformed"], detail: str) -> None:
        super().__init__(f"{why}: {detail}")
        self.why = why


def read_entries(text: str, finish_reason: str) -> list[Any]:
    """The reply's entries as JSON values, with numbers as `Decimal`. Each has yet to be judged."""
    if finish_reason != "stop":
        hint = " Raise max_output_tokens." if finish_reason == "length" else ""
        raise InvalidReply(
            "truncated", f"the model did not finish by itself (finish reason {finish_reason[:40]!r}).{hint}"
        )
    if len(text) > MAX_REPLY_CHARS:
        raise InvalidReply("malformed", f"the reply is over {MAX_REPLY_CHARS:,} characters")
    _, outside = _split(_after_thinking(text), "reasoning")
    blocks, _ = _split(outside, "decision")
    candidates = [_entries(_parse(code)) for code in (map(_block_json, blocks) if blocks else _bare_json(outside))]
    if not candidates:
        raise InvalidReply("no_decision", "the reply holds no decision")
    if any(candidate != candidates[0] for candidate in candidates):
        raise InvalidReply("ambiguous", "the reply holds decisions that differ")
    return candidates[0]


def read_reasoning(text: str) -> str:
    """For the log: the reasoning blocks or, without any, the words before the decision."""
    text = text[:MAX_REPLY_CHARS]
    try:
        text = _after_thinking(text)
        blocks, _ = _split(text, "reasoning")
    except InvalidReply:
        return text.strip()
    if blocks:
        return "\n\n".join(block.strip() for block in blocks)
    words = re.split("<decision>|```", text, maxsplit=1, flags=re.IGNORECASE)[0]
    value = _VALUE_START.search(words.translate(_NARROW))
    return words[: value.start() if value else None].strip()


def _after_thinking(text: str) -> str:
    text = _ZERO_WIDTH.sub("", text)
    tags = list(_THINK_TAG.finditer(text))
    if tags and not tags[-1][1]:
        raise InvalidReply("truncated", "<think> is never closed")
    return text[tags[-1].end() :] if tags else text


def _split(text: str, tag: str) -> tuple[list[str], str]:
    """What the tag's blocks hold, and the text outside them."""
    blocks: list[str] = []
    outside: list[str] = []
    position, inside = 0, False
    for found in re.finditer(f"<(/?){tag}>", text, re.IGNORECASE):
        closing = bool(found[1])
        if closing and not inside:
            raise InvalidReply("malformed", f"</{tag}> closes nothing")
        if closing == inside:
            (blocks if inside else outside).append(text[position : found.start()])
            position, inside = found.end(), not inside
    if inside:
        raise InvalidReply("truncated", f"<{tag}> is never closed")
    return blocks, "\n".join([*outside, text[position:]])


def _block_json(block: str) -> str:
    block = _FENCE.sub("", block.strip()).strip()
    if block[:1].translate(_NARROW) not in ("[", "{"):
        raise InvalidReply("malformed", "the decision block does not start with JSON")
    code, end = _repaired_value(block, 0)
    if end < len(block):
        raise InvalidReply("malformed", "the decision block holds more than one JSON value")
    return code


def _bare_json(text: str) -> Iterator[str]:
    """The outermost values that hold an `action` key, and an empty list that has a line to itself."""
    narrowed, position = text.translate(_NARROW), 0
    while found := _VALUE_START.search(narrowed, position):
        code, end = _repaired_value(text, found.start())
        if code == "[]" or _ACTION_KEY.search(code):
            if narrowed[position : found.start()].rstrip().endswith(","):
                raise InvalidReply("malformed", "a decision stands in a list that is not JSON")
            yield code
        position = end


def _repaired_value(text: str, start: int) -> tuple[str, int]:
    """The bracketed value at `start` with its punctuation repaired outside strings, and where it ends."""
    tokens: list[str] = []
    depth = 0
    for found in _TOKEN.finditer(text, start):
        if found["curly"] is not None:
            token = '"' + _BARE_QUOTE.sub(lambda match: match[1] or '\\"', found["curly"]) + '"'
        else:
            token = found["string"] or found[0].translate(_NARROW)
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
            if tokens[-1] == ",":
                tokens.pop()
        if token.strip(" \t\r\n"):
            tokens.append(token)
        if depth > _MAX_DEPTH:
            raise InvalidReply("malformed", "the JSON is nested too deeply")
        if depth == 0:
            return "[]" if tokens == ["[", "]"] else " ".join(tokens), found.end()
    raise InvalidReply("truncated", "the JSON is never closed")


def _parse(code: str) -> Any:
    try:
        return json.loads(code, parse_float=_number, parse_int=_number, parse_constant=str, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise InvalidReply("malformed", f"the decision is not JSON ({error.msg})") from None


def _number(digits: str) -> Decimal | str:
    try:
        return Decimal(digits)
    except InvalidOperation:  # an absurd exponent spoils its own entry only
        return digits


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise InvalidReply("ambiguous", "a key is repeated in one object")
    return fields


def _entries(value: Any) -> list[Any]:
    if isinstance(value, dict) and "decisions" in value:
        if "action" in value:
            raise InvalidReply("ambiguous", "the object is both a decision and a list of decisions")
        value = value["decisions"]
    if isinstance(value, dict) and "action" in value:
        return [value]
    if not isinstance(value, list):
        raise InvalidReply("malformed", "the JSON is neither a decision nor a list of decisions")
    if len(value) > MAX_ENTRIES:
        raise InvalidReply("malformed", f"the reply holds over {MAX_ENTRIES} decisions")
    return value
