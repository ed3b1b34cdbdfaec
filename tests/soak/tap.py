"""`livebot run`, with a tap that tells the fault simulation's checks what the bot knew as each request left.

The tap changes nothing. Each note is written before its request is sent, so a kill cannot lose it.
"""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

from livebot.demo.daemon_process import DaemonProcess, isolated_environment
from livebot.live.trader import Trader
from livebot.worker.host import WorkerHost
from livebot.worker.wire import Frames, framed
from tests.faults.safety import WatchedPort
from tests.soak.sabotage import RULES
from tests.soak.stage import ROOT


class TappedChild(DaemonProcess):
    """The checks' end of the tap."""

    def __init__(self, bot, without):
        self._log = bot.folder / f"run{len(bot.children)}.log"
        self._notes, self._read, self._frames = self._log.with_suffix(".notes"), 0, Frames(1 << 30)
        self._notes.touch()
        with self._log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, bot.path, self._notes, without or ""],
                env=isolated_environment(bot.secrets),
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def pass_notes(self, safety):
        with self._notes.open("rb") as file:
            file.seek(self._read)
            news = file.read()
        self._read += len(news)
        for frame in self._frames.feed(news):
            method, arguments = pickle.loads(frame)
            getattr(safety, method)(*arguments)


class _RemoteSafety:
    """The bot's end of the tap."""

    def __init__(self, file):
        self._file = file

    def __getattr__(self, method):
        return lambda *arguments: self._file.write(framed(pickle.dumps((method, arguments))))


def _install(safety):
    build, ask = Trader.__init__, WorkerHost.call

    def tapped_build(trader, settings, *, port, **ports):
        build(trader, settings, port=(port := WatchedPort(port, safety)), **ports)
        port.runners = trader.runners
        for runner in trader.runners:
            runner._dispatcher.carry_out = partial(tapped_send, runner._ledger, runner._dispatcher.carry_out)

    def tapped_send(ledger, carry_out, plan):
        if plan.requests:
            safety.note_plan(ledger, plan.requests)
        carry_out(plan)

    async def tapped_ask(host, call, bootstrap):
        safety.note_reply(call, reply := await ask(host, call, bootstrap))
        return reply

    Trader.__init__, WorkerHost.call = tapped_build, tapped_ask


if __name__ == "__main__":
    from livebot.cli.main import main

    config, notes, without = sys.argv[1:]
    if without:
        RULES[without].remove()
    with Path(notes).open("ab", buffering=0) as tap:
        _install(_RemoteSafety(tap))
        main(["run", config])
