"""Turns a reply's entries into proposals, one by one, so that a faulty one cannot hold up a close."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from livebot.llm.names import SymbolResolver
from ports.execution import Side

_OPENS: dict[str, Side] = {"open_long": "long", "open_short": "short"}
_CLOSES: dict[str, Side] = {"close_long": "long", "close_short": "short"}
_IDLE = ("hold", "wait")
_ACTIONS = (*_CLOSES, *_OPENS, *_IDLE)
_REVERSALS = ({"close_long", "open_short"}, {"close_short", "open_long"})

UNREADABLE = ("unknown_action", "unknown_symbol", "bad_field")  # the rejections that are about form alone

_TERMS = ("leverage", "position_size_usd", "stop_loss", "take_profit", "confidence")
_PLAIN_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,30})?")
_LEAST, _MOST = Decimal("1e-15"), Decimal("1e15")


class Rejection(Struct, frozen=True):
    why: str
    detail: str


class ProposedEntry(Struct, frozen=True):
    side: Side
    leverage: int
    size_usd: Decimal
    stop_loss: Decimal
    take_profit: Decimal
    confidence: Decimal


class Proposal(Struct, frozen=True):
    """One that is not rejected is an entry (`terms`), an exit (`closes`), or neither."""

    symbol: str  # the market, or the model's own word where that names none
    action: str
    reasoning: str = ""
    terms: ProposedEntry | None = None
    closes: Side | None = None
    rejection: Rejection | None = None


def screen(entries: Iterable[Any], offered: Collection[str], held: Mapping[str, Collection[Side]]) -> list[Proposal]:
    """Apply the rules that need no price, and order the result: closes, entries, the rest."""
    names = SymbolResolver({*offered, *held})
    proposals: dict[Proposal, Proposal] = {}
    for entry in entries:
        proposal = _read(entry if isinstance(entry, dict) else {}, names, held)
        proposals.setdefault(replace(proposal, reasoning=""), proposal)
    return sorted(_without_conflicts(proposals.values()), key=lambda each: (not each.closes, not each.terms))


def _read(entry: dict[str, Any], names: SymbolResolver, held: Mapping[str, Collection[Side]]) -> Proposal:
    action, name = _text(entry, "action", 40).lower(), _text(entry, "symbol", 40)
    symbol = names.resolve(name)
    proposal = Proposal(symbol or name.upper(), action, _text(entry, "reasoning", 2000))

    def rejected(why: str, detail: str) -> Proposal:
        return replace(proposal, rejection=Rejection(why, detail))

    if action in _IDLE:
        return proposal
    if action not in _ACTIONS:
        return rejected("unknown_action", f"the action must be one of {', '.join(_ACTIONS)}")
    if symbol is None:
        return rejected("unknown_symbol", "it is neither offered nor held")
    if side := _CLOSES.get(action):
        if side not in held.get(symbol, ()):
            return rejected("no_position", f"no {side} position is open")
        return replace(proposal, closes=side)
    try:
        return replace(proposal, terms=_terms(entry, _OPENS[action]))
    except ValueError as error:
        return rejected("bad_field", str(error))


def _text(entry: dict[str, Any], key: str, most: int) -> str:
    value = entry.get(key)
    # JSON can spell half of a surrogate pair, which no journal could store.
    return value.strip()[:most].encode(errors="replace").decode() if isinstance(value, str) else ""


def _terms(entry: dict[str, Any], side: Side) -> ProposedEntry:
    leverage, size, stop, target, confidence = (_number(entry, key) for key in _TERMS)
    if leverage != leverage.to_integral_value():
        raise ValueError("leverage must be a whole number")
    if confidence > 100:
        raise ValueError("confidence must be from 0 to 100")
    return ProposedEntry(side, int(leverage), size, stop, target, confidence)


def _number(entry: dict[str, Any], key: str) -> Decimal:
    value = entry.get(key)
    if isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        value = Decimal(value)
    if isinstance(value, Decimal) and (0 if key == "confidence" else _LEAST) <= value <= _MOST:
        return value
    raise ValueError(f"{key} is missing" if value is None else f"{key} must be one plain number above zero")


def _without_conflicts(proposals: Collection[Proposal]) -> list[Proposal]:
    by_symbol: defaultdict[str, list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        by_symbol[proposal.symbol].append(proposal)
    disputed = {symbol: group for symbol, group in by_symbol.items() if _contradict(group)}
    conflict = Rejection("conflict", "the reply says different things about this symbol")
    return [proposal for proposal in proposals if proposal.symbol not in disputed] + [
        Proposal(symbol, "+".join(each.action for each in group[:4]), rejection=conflict)
        for symbol, group in disputed.items()
    ]


def _contradict(group: list[Proposal]) -> bool:
    if any(proposal.closes for proposal in group):
        # An entry that is already rejected does not count as conflicting with a close.
        group = [proposal for proposal in group if not proposal.rejection]
    return len(group) > 1 and not (len(group) == 2 and {proposal.action for proposal in group} in _REVERSALS)
