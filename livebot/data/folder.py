"""Tells from their names which files in a folder hold what, and names the files that `download` writes."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from livebot.data.unpacking import SUFFIXES
from ports.durations import DAY_MS, HOUR_MS, MINUTE_MS
from ports.market import TIMEFRAME_MS

CANDLES, METRICS = "candles", "metrics"
_TERMS = "-terms.json"

# The first match counts. Mark prices and the like look like candles, but nothing trades at them.
_KINDS = {
    "other": r"mark|index|premium|markpriceklines|indexpriceklines|premiumindexklines|trades|aggtrades|bookticker",
    "funding": r"funding|fundingrates?",
    "oi": r"oi|open ?interest",
    "lsr": r"lsr|long ?short ?ratio",
    "liq_long": r"liq long",
    "liq_short": r"liq short",
    METRICS: r"metrics(?= \d{4}\b| \w+$)",  # in the file's own name, as in BTCUSDT-metrics-2026-01-31.zip
}
_PAIR = re.compile(r"\b(\w+?) ?(USD[TC])(?: \2)?\b")
_UNIT_MS = {"s": 1000, "m": MINUTE_MS, "min": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}


class DataFile(Struct, frozen=True):
    path: Path
    kind: str
    step: int | None  # if its name states a timeframe
    rank: tuple[int, bool]  # the lowest wins: near the top of the folder, and futures before spot


def pair_name(symbol: str) -> str:
    """`BTC/USDT:USDT` is `BTCUSDT`."""
    return re.sub(r"[\W_]", "", symbol.partition(":")[0]).upper()


def file_name(symbol: str, kind: str, timeframe: str) -> str:
    what = {CANDLES: timeframe, "funding": "funding"}.get(kind, f"{timeframe}-{kind}")
    return f"{pair_name(symbol)}-{what}.parquet"


def terms_name(symbol: str) -> str:
    return pair_name(symbol) + _TERMS


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_word: defaultdict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
        for path in sorted(root.rglob("*")):
            parts = path.relative_to(root).parts
            hidden = any(part.startswith(".") for part in parts)
            if path.suffix.lower() in SUFFIXES and not hidden and not path.name.endswith(_TERMS):
                words = re.findall(r"[^\W_]+", " ".join(parts).lower())
                for word in {*words, *map("".join, pairwise(words))}:
                    self._by_word[word].append((path, words))

    def symbols(self) -> list[str]:
        """Those that a file of candles is named for, as in BTCUSDT-1h.csv or BTC_USDT_USDT-1h-futures.feather."""
        files = {path: words for found in self._by_word.values() for path, words in found}
        candles = (words for path, words in files.items() if self._describe(path, words).kind == CANDLES)
        pairs = (_PAIR.findall(" ".join(words).upper()) for words in candles)
        return sorted({f"{base}/{quote}:{quote}" for found in pairs for base, quote in found[-1:]})

    def choices(self, symbol: str, kind: str, timeframe: str | None = None) -> list[list[Path]]:
        """Sets of files that could each supply a timeframe: its own, or else finer ones, or else unstated ones."""
        pair = pair_name(symbol).lower()
        files = [file for path, words in self._by_word[pair] if (file := self._describe(path, words)).kind == kind]
        size = TIMEFRAME_MS[timeframe] if timeframe else 0
        files = [file for file in files if not size or not file.step or size % file.step == 0]
        best = min((file.rank for file in files), default=None)
        by_step: defaultdict[int | None, list[Path]] = defaultdict(list)
        for file in files:
            if file.rank == best:
                by_step[file.step if size else None].append(file.path)
        stated = sorted(filter(None, by_step), reverse=True)
        return [by_step[step] for step in ([size] if size in stated else stated)] or list(by_step.values())

    def _describe(self, path: Path, words: list[str]) -> DataFile:
        text = " ".join(words)
        kind = next((kind for kind, names in _KINDS.items() if re.search(rf"\b({names})\b", text)), CANDLES)
        stated = re.search(r"\b(\d+)(s|m|min|h|d|w)\b", text)
        depth = sum(part != "futures" for part in path.relative_to(self.root).parts)
        return DataFile(
            path, kind, int(stated[1]) * _UNIT_MS[stated[2]] if stated else None, (depth, "futures" not in words)
        )
