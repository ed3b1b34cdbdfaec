"""What an alert says, as JSON and as text."""

import shlex
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, structs

from ports.records import Alert

_MOST_NAMED = 12
_COVER = {True: ", covered by a stop", False: ", NOT covered by a stop", None: ""}
_TAKE_A_SYMBOL = ("status", "pause", "resume", "flatten", "teardown", "adopt")
_USUAL_OPTIONS = {"adopt": "--stop PRICE", "check": "--online"}


class Sender(Struct, frozen=True):
    """The bot that alerts come from."""

    name: str
    mode: str
    config: str  # the path to put in commands

    def command_for(self, alert: Alert) -> str | None:
        if alert.command is None:
            return None
        verb, _, options = alert.command.partition(" ")
        symbol = ["--symbol", alert.symbol] if alert.symbol and verb in _TAKE_A_SYMBOL else []
        return shlex.join(["livebot", verb, self.config, *symbol, *(options or _USUAL_OPTIONS.get(verb, "")).split()])


class Message(Struct, frozen=True):
    """One alert, or a burst of one kind."""

    sender: Sender
    alerts: list[Alert]
    count: int  # more than the alerts if some had to be dropped

    def as_json(self) -> dict[str, Any]:
        first, *others = (structs.asdict(alert) | {"command": self.sender.command_for(alert)} for alert in self.alerts)
        head = {"bot": self.sender.name, "mode": self.sender.mode}
        return head | first | {"count": self.count, "others": others, "text": self.as_text(4000)}

    def as_text(self, limit: int) -> str:
        """At most `limit` UTF-16 units. The description is what gets cut, never the position or the command."""
        first, *others = sorted(self.alerts, key=lambda alert: alert.covered is not False)
        subject = first.runner or first.symbol
        head = f"{self.sender.name} ({self.sender.mode}): {first.kind}" + (f" on {subject}" if subject else "")
        facts = []
        if first.position:
            facts.append(f"Position: {_position(first)}")
        if command := self.sender.command_for(first):
            facts.append(f"Run: {command}")
        facts.append(f"At {datetime.fromtimestamp(first.time // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC")
        if self.count > 1:
            facts += [f"And {self.count - 1} more of this kind:", *map(_brief, others[:_MOST_NAMED])]
        if self.count - 1 > _MOST_NAMED:
            facts.append(f"See the rest with: livebot status {shlex.quote(self.sender.config)}")
        tail = "\n".join(facts)
        description = clip(first.message, max(limit - units(head) - units(tail) - 2, limit // 4))
        return clip(f"{head}\n{description}\n{tail}", limit)


class Report(Struct, frozen=True):
    """Lines of news that need nobody, such as fills."""

    sender: Sender
    lines: list[str]
    left_out: int

    def as_text(self, limit: int) -> str:
        more = [f"And {self.left_out} more. The journal has them all."] if self.left_out else []
        return clip("\n".join([f"{self.sender.name} ({self.sender.mode})", *self.lines, *more]), limit)


def units(text: str) -> int:
    """A length in UTF-16 units, which is how the chat services count at their strictest."""
    return len(text.encode("utf-16-le", "replace")) // 2


def clip(text: str, limit: int) -> str:
    data = text[: limit + 1].encode("utf-16-le", "replace")
    if len(data) <= 2 * limit:
        return data.decode("utf-16-le")
    return data[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def _position(alert: Alert) -> str:
    return f"{alert.position}{_COVER[alert.covered]}"


def _brief(alert: Alert) -> str:
    subject = alert.runner or alert.symbol or clip(alert.message, 80)
    return f"- {subject}: {_position(alert)}" if alert.position else f"- {subject}"
