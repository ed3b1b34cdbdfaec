"""How much one call may record. Events go to the journal and the log, and display data into every snapshot."""

import orjson

from livebot.book.commands import Command, EmitEvent, SetDisplay

MAX_RECORDED_BYTES = 128 << 10  # all of a call's events and display data, as JSON
MAX_DISPLAY_BYTES = 4 << 10  # of one position


class RecordingQuota:
    """One call's count."""

    def __init__(self) -> None:
        self._recorded = 0

    def charge(self, command: Command) -> None:
        """Raises `ValueError`, and counts nothing, if the command is past a limit."""
        if isinstance(command, EmitEvent):
            size = _size_of([command.type, command.data])
        elif isinstance(command, SetDisplay):
            if (size := _size_of(command.display)) > MAX_DISPLAY_BYTES:
                raise ValueError(f"A position's display data may have {MAX_DISPLAY_BYTES:,} bytes, not {size:,}.")
        else:
            return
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
