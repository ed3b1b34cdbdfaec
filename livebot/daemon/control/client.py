"""The caller's end of the control socket. It needs only the standard library, so that commands answer quickly."""

import json
import os
import socket
from pathlib import Path
from typing import Any

from livebot.config.file import find_state_dir, is_state_dir, read_document
from livebot.daemon.control.address import MAX_REQUEST_BYTES, peer_user, socket_address, spare_address
from livebot.errors import OperationFailed, UserError


class NotRunning(OperationFailed):
    pass


def ask_bot(config: Path, command: str, **arguments: Any) -> Any:
    """`ask` the bot of this config file or state folder."""
    state_dir = find_state_dir(config)
    name = "" if is_state_dir(config) else str(read_document(config).get("name"))
    return ask(state_dir, command, bot=name, **arguments)


def ask(state_dir: Path, command: str, *, bot: str = "", timeout: float | None = 60.0, **arguments: Any) -> Any:
    """Have the bot carry out a command, and return its result. The bot carries on even if the wait is given up.

    With its name, `bot`, it is reached even if its folder has no socket.
    """
    # Options that are not given stay out, since the bot may be of an older release than this command.
    given = {name: value for name, value in arguments.items() if value is not None or name == "payload"}
    request = json.dumps({"command": command, **given}).encode() + b"\n"
    if len(request) > MAX_REQUEST_BYTES:
        raise UserError(f"The command takes {len(request):,} bytes. Keep it under {MAX_REQUEST_BYTES:,}.")
    try:
        line = _exchange(state_dir, bot, request, timeout)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunning(
            f"No bot is running on {state_dir}. Start it with `livebot run`. If it does run, and its name or folder "
            "has changed since, name the state folder in place of the config."
        ) from None
    except PermissionError:
        raise OperationFailed(f"{state_dir} belongs to another user. Run the command as the bot's user.") from None
    except TimeoutError:
        raise OperationFailed(
            f"`{command}` is not done after {timeout:g} s. The bot keeps trying; `livebot status` shows what is left."
        ) from None
    except OSError as error:
        raise OperationFailed(f"The bot on {state_dir} cannot be reached: {error.strerror}.") from None
    if not line.endswith(b"\n"):
        raise OperationFailed(f"The bot stopped before it confirmed `{command}`. Give the command again.")
    reply = json.loads(line)
    if "mistake" in reply:
        raise UserError(reply["mistake"])
    if "failure" in reply:
        raise OperationFailed(reply["failure"])
    return reply["result"]


def _exchange(state_dir: Path, bot: str, request: bytes, timeout: float | None) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        _connect(connection, state_dir, bot)
        connection.sendall(request)
        with connection.makefile("rb") as replies:
            return replies.readline()


def _connect(connection: socket.socket, state_dir: Path, bot: str) -> None:
    try:
        with socket_address(state_dir) as address:
            connection.connect(address)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError, PermissionError):
        spare = spare_address(state_dir, bot)
        if not spare or connection.connect_ex(spare) or os.geteuid() not in (0, peer_user(connection)):
            raise
