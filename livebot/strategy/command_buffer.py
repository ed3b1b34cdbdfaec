"""The commands of one strategy call, within its limits."""

import orjson

from livebot.book.commands import Command, EmitEvent, OpenPosition, PlaceExitOrder, PlaceOrder, SetDisplay
from livebot.strategy.calls import MAX_COMMANDS

# Events go to the journal and the log, and display data into every snapshot.
MAX_RECORDED_BYTES = 128 << 10  # all of a call's events and display data, as JSON
MAX_DISPLAY_BYTES = 4 << 10  # of one position
_MOST_IDS = 1_000_000  # far more than a call's entries, since one that raised has used up its id


class CommandBuffer:
    def __init__(self, most: int = MAX_COMMANDS) -> None:
        self._most = most
        self.commands: list[Command] = []
        self._recorded = 0

    def add(self, command: Command) -> None:
        """Raises, and keeps nothing, if the command is past a limit."""
        if len(self.commands) >= self._most:
            raise RuntimeError(f"One call may give at most {self._most:,} orders, changes and events.")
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


def new_id_in(command: Command) -> str | None:
    if isinstance(command, PlaceOrder | PlaceExitOrder):
        return command.order_id
    return command.position_id if isinstance(command, OpenPosition) else None


def check_new_id(command: Command, last_id: int) -> None:
    """The runner counts on from each new id, so a huge one would be saved, and spoil every later call."""
    if (new_id := new_id_in(command)) and not (new_id[1:].isdigit() and int(new_id[1:]) <= last_id + _MOST_IDS):
        raise ValueError(f"{new_id!r} is not an id that the env gave out")


def _size_of(data: object) -> int:
    try:
        return len(orjson.dumps(data))
    except orjson.JSONEncodeError as error:  # nested too deeply, or an integer of over 64 bits
        raise ValueError(f"This data cannot be recorded: {error}.") from None
