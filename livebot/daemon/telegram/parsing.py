"""Reads the words after a Telegram command, in any order and as the command line spells them."""

from collections.abc import Sequence
from typing import get_args

from livebot.book.book import Direction
from livebot.book.symbols import canonical_symbol
from livebot.web.commands import Action, Command

_OPTION_NAMES = ("symbol", "direction", "position")


def runners_named(words: Sequence[str]) -> tuple[str | None, Direction | None]:
    """A symbol and a direction. Raises `ValueError` for anything else."""
    directions = [each for each in get_args(Direction) if each in map(str.lower, words)]
    if len(directions) > 1:
        raise ValueError("Name one side, or none for all.")
    rest = [word for word in words if word.lower() not in (*directions, *_OPTION_NAMES)]
    if not (rest or directions) and words:
        raise ValueError(f"{words[0]} needs a value.")
    return canonical_symbol(" ".join(rest)) if rest else None, next(iter(directions), None)


def bare_words(arguments: Sequence[str]) -> list[str]:
    """Without the dashes of options, which a phone may have joined into one."""
    return [word.lstrip("-\N{EM DASH}\N{EN DASH}") for word in arguments]


def command_of(action: Action, words: Sequence[str]) -> Command:
    if action == "pause" and "finish" in map(str.lower, words):
        action, words = "finish", [word for word in words if word.lower() != "finish"]
    if action != "close":
        return Command(action, *runners_named(words))
    if not (words := [word for word in words if word.lower() != "position"]):
        raise ValueError("Send /close ID. /status SYMBOL shows each position's id.")
    return Command(action, *runners_named(words[1:]), position=words[0].lower())
