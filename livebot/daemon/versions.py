"""Each version of the strategy that a bot has run, and where it took over, for `livebot compare`."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec
import structlog
from msgspec import Struct

from livebot.daemon.captured import Captured
from livebot.live.trader import Trader
from livebot.risk.limits import RiskLimits
from ports.market import Bar
from ports.snapshots import write_atomically

log = structlog.get_logger()

_FOLDER = "strategies"


class Version(Struct, frozen=True):
    strategy: Captured
    limits: RiskLimits


class Handover(Struct, frozen=True):
    """A symbol's first bar with nothing left open by the version before, and the runners' states just before it."""

    time: int
    states: dict[str, str]  # by runner


Handovers = dict[str, Handover]  # by symbol


def read_versions(state_dir: Path, *, last: int = 0) -> list[tuple[Version, Handovers]]:
    """Oldest first, or only the `last` few. A damaged one is left out."""
    found = []
    for folder in _folders(state_dir)[-last:]:
        with suppress(OSError, ValueError):
            version = msgspec.json.decode((folder / "version.json").read_bytes(), type=Version)
            found.append((version, msgspec.json.decode((folder / "handovers.json").read_bytes(), type=Handovers)))
    return found


class VersionLog:
    """Trading never depends on it: a failed write only costs `compare` its knowledge of a reload."""

    def __init__(self, state_dir: Path, trader: Trader) -> None:
        self._state_dir, self._trader = state_dir, trader
        self._version: Version | None = None
        self._handovers: Handovers = {}
        if known := read_versions(state_dir, last=1):
            self._version, self._handovers = known[0]
        self._number = max((int(folder.name) for folder in _folders(state_dir)), default=0)
        self._inherited: dict[str, set[str]] = {}  # by runner, what was open when the version began
        self._changed = asyncio.Event()
        trader.bar_observers.append(self._before_bar)

    def begin(self, version: Version, *, afresh: bool = False) -> None:
        """The version that runs from now on. With its state started `afresh`, even the same one is new."""
        if afresh or version != self._version:
            self._version, self._handovers, self._number = version, {}, self._number + 1
        self._inherited = {runner.name: runner.view.open_ids for runner in self._trader.runners}

    async def run(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            try:
                await asyncio.to_thread(self._write, self._number, self._version, dict(self._handovers))
            except OSError as error:
                log.warning("strategy_version_not_saved", reason=str(error))

    def _before_bar(self, symbol: str, bar: Bar) -> None:
        if symbol in self._handovers or self._version is None:
            return
        views = {runner.name: runner.view for runner in self._trader.runners.of(symbol)}
        if all(view.open_ids.isdisjoint(self._inherited.get(name, ())) for name, view in views.items()):
            states = {name: view.strategy_state for name, view in views.items() if view.strategy_state}
            behind = [view.next_bar_time for view in views.values() if view.next_bar_time]
            self._handovers[symbol] = Handover(min([bar.time, *behind]), states)
            self._changed.set()

    def _write(self, number: int, version: Version | None, handovers: Handovers) -> None:
        folder = self._state_dir / _FOLDER / f"{number:06}"
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        if not (folder / "version.json").exists():
            write_atomically(folder / "version.json", msgspec.json.encode(version))
        write_atomically(folder / "handovers.json", msgspec.json.encode(handovers))


def _folders(state_dir: Path) -> list[Path]:
    return sorted((state_dir / _FOLDER).glob("[0-9]" * 6))
