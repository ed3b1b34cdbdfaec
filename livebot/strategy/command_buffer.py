"""The commands of one strategy call, within its limits."""

import orjson

from livebot.book.commands import Command, EmitEvent, SetDisplay
from livebot.strategy.calls import MAX_COMMANDS

# Events go to the journal and the log, and display data into every snapshot.
MAX_RECORDED_BYTES = 128 << 10  # all of a call's events and display data, as JSON
MAX_DISPLAY_BYTES = 4 << 10  # of one position


class CommandBuffer:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self._recorded = 0

    def add(self, command: Command) -> None:
        """Raises, and keeps nothing, if the command is past a limit."""
        if len(self.commands) >= MAX_COMMANDS:
            raise RuntimeError(f"One call may give at most {MAX_COMMANDS:,} orders, changes and events.")
        if type(command) is EmitEvent:
            self._charge(_size_of([command.type, command.data]))
        elif type(command) is SetDisplay:
            if (size := _size_of(command.display)) > MAX_DISPLAY_BYTES:
                raise ValueError(f"A position's display data may have {MAX_DISPLAY_BYTES:,} bytes, not {size:,}.")
            self._charge(size)
        self.commands.append(command)

    def _charge(self, size: int) -> None:
        if (total := self._recorded + size) > MAX_RECORDED_BYTES:
            raise ValueError(
                f"One call's events and display data may have {MAX_RECORDED_BYTES:,} bytes, not {total:,}."
            )
        self._recorded = total


def _size_of(data: object) -> int:
    try:
        return len(orjson.dumps(data))
    except orjson.JSONEncodeError as error:  # nested too deeply, or an integer of over 64 bits
        raise ValueError(f"This data cannot be recorded: {error}.") from None
