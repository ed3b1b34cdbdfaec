"""Where the control socket is."""

import hashlib
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

SOCKET_NAME = "control.sock"
MAX_REQUEST_BYTES = 65_536

_LONGEST_ADDRESS = 103  # macOS's limit; Linux allows four bytes more


@contextmanager
def socket_address(state_dir: Path) -> Iterator[str]:
    """An address to bind or connect to at once. A path too long for a socket is reached from inside its folder."""
    path = state_dir / SOCKET_NAME
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
    else:
        with chdir(state_dir):
            yield SOCKET_NAME


def spare_address(state_dir: Path, bot: str) -> str | None:
    """Where a bot also listens, in case its folder is gone or takes no socket. Only Linux has such names."""
    digest = hashlib.sha256(os.fsencode(f"{state_dir}|{bot}")).hexdigest()[:32]
    return f"\0livebot-control-{digest}" if sys.platform == "linux" else None


def peer_user(connection: socket.socket) -> int:
    """The spare address has no file mode to keep others out, so each end checks who the other is."""
    _process, user, _group = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(user)
