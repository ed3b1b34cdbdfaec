"""The command's side of confinement: what a worker may read, and how it is launched."""

import os
import re
import subprocess
import sys
import sysconfig
import zoneinfo
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
import structlog

from livebot.errors import UserError
from livebot.worker.confine import cannot_confine

if TYPE_CHECKING:
    from livebot.config import Config

log = structlog.get_logger()

_OWN_PACKAGES = [Path(__file__).parents[2] / name for name in ("livebot", "ports")]
_SYSTEM_LIBRARIES = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"]
_MACOS_LIBRARIES = ["/System/Library", "/System/Volumes/Preboot/Cryptexes", "/opt/homebrew/Cellar", "/usr/local/Cellar"]


class Sandbox(msgspec.Struct, frozen=True):
    """A `trusted` strategy is confined too, but still runs where that cannot be done."""

    trusted: bool = False
    config_file: Path | None = None
    state_dir: Path | None = None

    @classmethod
    def of(cls, config: "Config") -> Self:
        return cls(config.strategy.trusted, config.file, config.state_dir)

    def refusal(self, message: str) -> UserError:
        """The error for a worker's refusal, with the config's name before each field of it."""
        name = f"{self.config_file}: " if self.config_file else ""
        return UserError(re.sub(r"(?m)^(?=strategy\.(symbol_)?params|timeframe:)", lambda _: name, message))

    def private_paths(self) -> list[Path]:
        """What no strategy may read."""
        secrets = [Path(value) for name, value in os.environ.items() if _names_secret_file(name) and value]
        return list(filter(None, (self.config_file, self.state_dir, *secrets)))

    def readable(self) -> list[str]:
        """Python, its packages, the system's libraries and time zones."""
        candidates = [
            *import_path(),
            *_OWN_PACKAGES,
            sysconfig.get_config_var("LIBDIR") or "/usr/lib",
            Path(sys.base_prefix, "lib"),
            *_SYSTEM_LIBRARIES,
            *zoneinfo.TZPATH,
        ]
        granted = sorted({Path(path).resolve() for path in candidates if os.access(path, os.R_OK)})
        for path in self.private_paths():
            if folder := next((folder for folder in granted if path.resolve().is_relative_to(folder)), None):
                raise UserError(f"{path} lies in {folder}, which strategies may read. Move it out of there.")
        return list(map(str, granted))

    def launcher(self, readable: list[str]) -> list[str]:
        """What goes before the worker's command line. On Linux that is nothing, as the worker confines itself."""
        if sys.platform == "linux":
            return []
        wrapper = ["/usr/bin/sandbox-exec", "-p", seatbelt_profile(readable)]
        problem = _failure_of(wrapper) if sys.platform == "darwin" else f"it is {sys.platform}"
        if problem is None:
            return wrapper
        if not self.trusted:
            raise UserError(cannot_confine(problem))
        log.warning("strategy_unconfined", reason=problem)
        return []


def import_path() -> list[str]:
    """The standard library and installed packages. A checkout or working folder may hold secrets, so it is left out."""
    standard = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))
    installed = Path(msgspec.__file__).parents[1]
    return [
        entry
        for entry in sys.path
        if entry.startswith(standard) or Path(entry).name.endswith("-packages") or Path(entry) == installed
    ]


def seatbelt_profile(readable: list[str]) -> str:
    """A profile for macOS that denies all but starting Python and reading its libraries."""

    def under(*paths: str | Path) -> str:
        return " ".join(f"(subpath {msgspec.json.encode(str(path)).decode()})" for path in paths)

    python = Path(sys.executable).resolve()
    files: list[str | Path] = [python, Path(sys.prefix, "pyvenv.cfg"), "/dev/null", "/dev/urandom"]
    return f"""(version 1)
(deny default)
(allow process-exec {under(Path(sys.executable).parent, python.parents[1])})
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os"))
(allow sysctl-read (sysctl-name "kern.version") (sysctl-name "kern.hostname"))
(allow file-read-metadata)
(allow file-read* (literal "/"))
(allow file-read* file-map-executable {under(*readable, *_MACOS_LIBRARIES, *files)})
"""


def _failure_of(wrapper: list[str]) -> str | None:
    try:
        trial = subprocess.run(
            [*wrapper, sys.executable, "-I", "-S", "-c", "pass"], capture_output=True, env={}, cwd="/"
        )
    except OSError as error:
        return f"sandbox-exec: {error.strerror}"
    return f"sandbox-exec failed: {trial.stderr.decode(errors='replace').strip()}" if trial.returncode else None


def _names_secret_file(variable: str) -> bool:
    return variable.startswith("LIVEBOT_") and variable.endswith("_FILE")
