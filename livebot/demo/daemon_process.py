"""A `livebot run` process, seen from outside."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from livebot.errors import OperationFailed

_POLL_SECONDS = 0.01
_LAST_LINES = 15


def isolated_environment(secrets: Mapping[str, str]) -> dict[str, str]:
    """This process's environment with only these secrets, so that no real key or service manager is ever reached."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("LIVEBOT_", "NOTIFY_SOCKET"))}
    return kept | dict(secrets)


class DaemonProcess:
    def __init__(self, config: Path, secrets: Mapping[str, str], log: Path, options: Sequence[str] = ()) -> None:
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "livebot", "run", str(config), *options],
                env=isolated_environment(secrets),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def logged(self, event: str) -> list[dict[str, Any]]:
        whole_lines = self.output.split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if f'"event":"{event}"' in line]

    async def until(self, holds: Callable[[], object], what: str, seconds: float = 60.0) -> None:
        """Wait for something that needs this process, and show its last words if that does not come."""
        deadline = asyncio.get_running_loop().time() + seconds
        while not holds():
            status = self.process.poll()
            if (status is not None and not holds()) or asyncio.get_running_loop().time() > deadline:
                why = f"{seconds:g} s passed" if status is None else f"The bot ended with status {status}"
                last_lines = "\n".join(self.output.splitlines()[-_LAST_LINES:])
                raise OperationFailed(f"{why} while waiting for {what}. Its log ends:\n{last_lines}")
            await asyncio.sleep(_POLL_SECONDS)

    async def ready(self) -> None:
        await self.until(lambda: self.logged("ready"), "it to get ready")

    async def ended(self) -> int:
        await self.until(lambda: self.process.poll() is not None, "it to end")
        return self.process.returncode

    async def end(self, number: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        return await self.ended()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
