"""Prepares the machine for a measurement."""

import compileall
import fcntl
import os
import platform
import signal
import socket
import struct
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

_OUTER_NAMESPACE = "BENCHMARK_OUTER_NAMESPACE"
_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41  # SIOCSIFFLAGS; IFF_UP | IFF_RUNNING


def leave_the_network() -> None:
    """Start this command again in a network namespace that has loopback alone, so that no real host can be reached."""
    if sys.platform != "linux":
        sys.exit("This benchmark needs Linux, for its network namespace.")
    namespace = str(Path("/proc/self/ns/net").readlink())
    if os.environ.setdefault(_OUTER_NAMESPACE, namespace) == namespace:
        compile_bytecode()
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", sys.executable, *sys.orig_argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no contender is left running
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))


def compile_bytecode() -> None:
    """As pip does on install. An editable checkout or a uv environment may have none, and would start slowly."""
    sources = [Path(find_spec(package).origin).parent for package in ("livebot", "ports")]
    for folder in (*sources, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{model}, {cores} cores, load {load:.1f}, Python {platform.python_version()}"
