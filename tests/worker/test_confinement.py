"""Each guard is tried on a file, listener or process that the test has made, and that is open to the test itself."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from livebot.errors import UserError
from livebot.strategy.calls import Reply
from livebot.worker.sandbox import Sandbox, seatbelt_profile
from tests.support.calls import OBEDIENT, Caller, hosted

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock and seccomp are Linux's")


async def assert_only_the_strategy_is_denied(attempts):
    async with hosted() as host:
        for attempt in attempts:
            outcome = await Caller(host).send(f"import os, socket, subprocess; {attempt}")
            assert not isinstance(outcome, Reply), attempt
            assert outcome.message.startswith("PermissionError"), (attempt, outcome)
    for attempt in attempts:
        exec(attempt, {"os": os, "socket": socket, "subprocess": subprocess})


async def test_files_cannot_be_read_or_changed(tmp_path):
    secret = tmp_path / ".env"
    secret.write_text("KEY=made-up")
    file, folder = repr(str(secret)), repr(str(tmp_path))
    await assert_only_the_strategy_is_denied(
        [
            f"open({file}).close()",
            f"os.listdir({folder})",
            f"open({file}, 'a').close()",
            f"open({folder} + '/new', 'w').close()",
            f"os.truncate({file}, 0)",
            f"os.chmod({file}, 0o600)",
            f"os.utime({file})",
            f"os.mkdir({folder} + '/made')",
            f"os.symlink({file}, {folder} + '/link')",
            f"os.rename({file}, {file})",
            f"os.unlink({file})",
        ]
    )


async def test_what_may_be_read_cannot_be_written(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "installed.py").write_text("answer = 42")
    monkeypatch.syspath_prepend(packages)
    async with hosted() as host:
        assert (await Caller(host).send("from installed import answer as result")).reason == "42"
    await assert_only_the_strategy_is_denied([f"open({str(packages / 'installed.py')!r}, 'a').close()"])


async def test_a_working_folder_on_the_import_path_is_not_readable(tmp_path, monkeypatch):
    (tmp_path / "keys.txt").write_text("made-up")
    monkeypatch.syspath_prepend(tmp_path)
    await assert_only_the_strategy_is_denied([f"open({str(tmp_path / 'keys.txt')!r}).close()"])


async def test_no_listener_can_be_reached(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(path, family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        await assert_only_the_strategy_is_denied(
            [
                f"s = socket.socket(); s.connect({tcp.getsockname()}); s.close()",
                f"s = socket.socket(type=socket.SOCK_DGRAM); s.sendto(b'x', {udp.getsockname()}); s.close()",
                f"s = socket.socket(socket.AF_UNIX); s.connect({path!r}); s.close()",
            ]
        )


@pytest.fixture
def other():
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"KEY": "made-up"}) as process:
        yield process


async def test_no_process_can_be_started_signalled_or_read(other):
    await assert_only_the_strategy_is_denied(
        [
            "subprocess.run(['/bin/true'])",
            "os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)",
            f"os.kill({other.pid}, 0)",
            f"open('/proc/{other.pid}/environ').close()",
            f"import resource; resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))",
        ]
    )


async def test_it_has_no_secret_and_bounded_memory(monkeypatch):
    monkeypatch.setenv("LIVEBOT_API_SECRET", "made-up")
    async with hosted() as host:
        caller = Caller(host)
        assert "made-up" not in (await caller.send("import os; result = dict(os.environ)")).reason
        assert (await caller.send("bytearray(2 << 30)")).message.startswith("MemoryError")
        assert not isinstance(await caller.send("import resource as r; r.setrlimit(r.RLIMIT_AS, (-1, -1))"), Reply)
        assert not isinstance(await caller.send("import os; os.fork()"), Reply)
        assert (await caller.bar()).reason == "2 calls, 0 earlier bars"


async def test_numpy_pandas_and_ta_lib_work():
    pytest.importorskip("talib")
    async with hosted(OBEDIENT + "\nimport numpy, pandas, talib") as host:
        reply = await Caller(host).send(
            "import numpy, pandas, talib, zoneinfo, random, hashlib, decimal\n"
            "closes = pandas.Series(numpy.arange(10.0)).rolling(2).mean().dropna()\n"
            "day = pandas.Timestamp(0, tz=zoneinfo.ZoneInfo('Asia/Tokyo'))\n"
            "result = f'{talib.SMA(closes, 3).iloc[-1]} {numpy.linalg.det(numpy.eye(3))} {day.hour}'"
        )
    assert reply.reason == "7.5 1.0 9"


@pytest.mark.parametrize("held", ["state_dir", "config_file", "secret"])
def test_it_refuses_to_start_with_anything_private_in_a_readable_folder(held, tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    monkeypatch.syspath_prepend(packages)
    (tmp_path / "link").symlink_to(packages)
    private = tmp_path / "link" / "private"
    if held == "secret":
        monkeypatch.setenv("LIVEBOT_API_KEY_FILE", str(private))
    with pytest.raises(UserError, match="which strategies may read"):
        Sandbox(**({} if held == "secret" else {held: private})).readable()


LACKING = """
import errno, sys, seccompy
calls = seccompy.Filter()
calls.errno(sys.argv[1], errno.ENOSYS)
calls.load()
from livebot.cli.main import main
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("call", "guard", "trusted"),
    [("landlock_create_ruleset", "Landlock", False), ("seccomp", "seccomp", False), ("seccomp", "seccomp", True)],
)
def test_without_a_guard_only_a_trusted_strategy_is_even_imported(call, guard, trusted, tmp_path):
    (tmp_path / "bot.py").write_text("print('it was imported')\nraise SystemExit")
    strategy = {"path": "bot.py", "trusted": trusted}
    config = {"name": "x", "exchange": {"id": "binanceusdm"}, "symbols": ["BTCUSDT"], "timeframe": "1m"}
    (tmp_path / "bot.json").write_text(json.dumps(config | {"strategy": strategy}))
    command = [sys.executable, "-c", LACKING, call, "check", tmp_path / "bot.json"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"{guard} is not available" in said
    assert ("it was imported" in said) == trusted
    assert ("set strategy.trusted" in said) != trusted


def test_a_platform_with_no_confinement_needs_trust(monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    with pytest.raises(UserError, match="cannot be confined on this system: it is freebsd14"):
        Sandbox().launcher([])
    assert Sandbox(trusted=True).launcher([]) == []


def test_a_path_stays_text_in_the_macos_profile():
    profile = seatbelt_profile(['/opt/a") (allow default'])
    assert "(deny default)" in profile
    assert r'(subpath "/opt/a\") (allow default")' in profile


KILLED_WHILE_BUSY = """
import asyncio, os
from tests.support.calls import Caller, hosted
async def main():
    async with hosted() as host:
        print(host.pid, flush=True)
        asyncio.get_running_loop().call_later(0.1, os._exit, 0)
        await Caller(host).send("import time; time.sleep(100)")
asyncio.run(main())
"""


def test_a_busy_worker_does_not_outlive_its_command():
    pid = int(subprocess.check_output([sys.executable, "-c", KILLED_WHILE_BUSY], cwd=Path(__file__).parents[2]))

    def running():
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    deadline = time.monotonic() + 30
    while running() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not running()
