"""Passes what a worker prints to the log, at a rate that cannot drown it."""

import time

import structlog

log = structlog.get_logger()

LONGEST_LINE = 2_000
BURST_LINES = 1_000
LINES_PER_SECOND = 20


class OutputRelay:
    def __init__(self) -> None:
        self.last_line = ""
        self._unfinished = b""
        self._allowance = float(BURST_LINES)
        self._counted_at = time.monotonic()
        self._dropping = False

    def feed(self, data: bytes) -> None:
        """No data means that the worker has ended."""
        text = self._unfinished + (data or b"\n")
        whole, _, rest = text.rpartition(b"\n")
        self._unfinished = rest[:LONGEST_LINE]
        for line in whole.splitlines():
            if not self._admits(1):
                break
            if line:
                self.last_line = line[:LONGEST_LINE].decode(errors="replace")
                log.info("strategy_output", text=self.last_line)

    def traceback(self, runner: str, text: str) -> None:
        if self._admits(1 + len(text) // 200):
            log.error("strategy_raised", runner=runner, traceback=text)

    def _admits(self, lines: int) -> bool:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._counted_at) * LINES_PER_SECOND, BURST_LINES)
        self._counted_at = now
        if self._allowance >= lines:
            self._dropping &= self._allowance < BURST_LINES / 2
            self._allowance -= lines
            return True
        if not self._dropping:
            self._dropping = True
            log.warning("strategy_output_dropped", kept_lines_per_second=LINES_PER_SECOND)
        return False
