"""Confinement needs no privileges: its whole test file passes in a process that has none."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOBODY = 65_534
ENVIRONMENT = {"PATH": os.defpath, "PYTHONPATH": f"{ROOT}:{Path(pytest.__file__).parents[1]}"}
TESTS = """
import sys, pytest
assert "CapEff:\\t0000000000000000" in open("/proc/self/status").read(), "it still has privileges"
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/worker/test_confinement.py"]))
"""


def run(command, code):
    return subprocess.run([*command, "-B", "-c", code], cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True)


def unprivileged_python():
    if os.geteuid():
        return [sys.executable]
    setpriv = shutil.which("setpriv") or pytest.skip("root needs setpriv, from util-linux, to drop its privileges")
    # Root's own Python is often in its home, where no other user can run it.
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        # setpriv still has its privileges as it starts a program, so `env` is the one to start Python.
        command = [setpriv, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", python]
        if run(command, "import pytest, livebot.worker.main").returncode == 0:
            return command
    # The kernel grants privileges by capability, so this is an ordinary user who owns root's files.
    return [setpriv, "--bounding-set=-all", "--inh-caps=-all", sys.executable]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Landlock and seccomp are Linux's")
def test_every_guard_holds_without_privileges():
    outcome = run(unprivileged_python(), TESTS)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
