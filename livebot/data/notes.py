"""The notes on a run's data, with those that several symbols share said once."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from livebot.data.dataset import SymbolData

_MOST_NAMED = 3


def data_notes(data: Mapping[str, SymbolData]) -> list[str]:
    about: defaultdict[str, list[str]] = defaultdict(list)
    for symbol, each in data.items():
        for note in each.notes:
            if note.startswith(f"{symbol}: "):
                about[note.removeprefix(f"{symbol}: ")].append(symbol)
            else:
                about.setdefault(note, [])
    return [f"{named(symbols)}: {text}" if symbols else text for text, symbols in about.items()]


def named(symbols: Collection[str]) -> str:
    first = ", ".join(list(symbols)[:_MOST_NAMED])
    return first if len(symbols) <= _MOST_NAMED else f"{first} and {len(symbols) - _MOST_NAMED:,} more"
