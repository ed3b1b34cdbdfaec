import asyncio
import os
import socket
import sys
import tempfile

import pytest

from ports.systemd import Systemd
from tests.support.exchange import running, until


@pytest.fixture(params=["path", "abstract"] if sys.platform == "linux" else ["path"])
def manager(request, monkeypatch):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        abstract = request.param == "abstract"
        manager.bind("\0" * abstract + f"{folder}/notify")
        manager.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" * abstract + f"{folder}/notify")
        monkeypatch.setenv("WATCHDOG_USEC", "4000")
        monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
        yield manager


def heard(manager):
    messages = []
    while True:
        try:
            messages.append(manager.recv(4096).decode())
        except BlockingIOError:
            return messages


def test_the_life_cycle_is_told_and_a_status_stays_one_line(manager):
    systemd = Systemd()
    systemd.ready("2 runners\nMAINPID=1")
    systemd.status("waiting")
    systemd.stopping()
    assert heard(manager) == ["READY=1\nSTATUS=2 runners MAINPID=1", "STATUS=waiting", "STOPPING=1"]


async def test_the_watchdog_is_fed_only_on_progress(manager):
    verdicts = [True, False, False, True]
    async with running(Systemd().run(lambda: bool(verdicts) and verdicts.pop(0))):
        await until(lambda: not verdicts)
    assert heard(manager) == ["WATCHDOG=1"] * 2


async def test_another_processs_watchdog_is_not_fed(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_PID", str(os.getppid()))
    async with running(Systemd().run(lambda: True)):
        await asyncio.sleep(0)
    assert heard(manager) == []


def test_a_manager_that_does_not_read_or_has_gone_stops_nothing(manager):
    systemd = Systemd()
    for _ in range(1000):
        systemd.ready("busy")
    assert 0 < len(heard(manager)) < 1000
    manager.close()
    systemd.stopping()
