"""Results by day, symbol and exit reason, from the code that gives a backtest's.

A year of trades takes Python a second or more to sum up. In a thread that would compete with orders for the GIL, so
this module also runs as a process of its own.
"""

import asyncio
import gc
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import msgspec

from livebot.totals import totals, totals_by
from ports.journal import Journal, JournalError, JournalReader, Profit

_SPANS_KEPT = 8


class ResultsCache:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._known: dict[tuple[int, int], tuple[Profit, bytes]] = {}
        self._one_at_a_time = asyncio.Lock()

    async def between(self, since: int, until: int) -> bytes:
        """As JSON, for whole UTC days. It is worked out again only once their trades have changed."""
        async with self._one_at_a_time:
            profit = await self._journal.read(lambda journal: journal.profit(since, until))
            known = self._known.pop((since, until), None)
            if known is None or known[0] != profit:
                known = profit, await self._sum_up(since, until)
            self._known = dict([*self._known.items(), ((since, until), known)][-_SPANS_KEPT:])
            return known[1]

    async def _sum_up(self, since: int, until: int) -> bytes:
        command = sys.executable, "-P", "-m", __name__, self._journal.path, str(since), str(until)
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
        results, complaint = await process.communicate()
        if process.returncode:
            raise JournalError(f"The results cannot be summed up. {complaint.decode(errors='replace')[-300:]}")
        return results


def results_between(path: Path, since: int, until: int) -> dict[str, object]:
    with JournalReader(path) as journal:
        trades = [entry.trade for entry in journal.trades(since, until)]
    return {
        "total": totals(trades),
        "day": [*totals_by("day", trades).items()],
        "symbol": [*totals_by("symbol", trades).items()],
        "exit_reason": [*totals_by("exit_reason", trades).items()],
    }


if __name__ == "__main__":
    gc.disable()  # it frees nothing before it ends
    sys.stdout.buffer.write(msgspec.json.encode(results_between(Path(sys.argv[1]), *map(int, sys.argv[2:]))))
