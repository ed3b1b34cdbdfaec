"""Where the control socket is."""

import os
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
