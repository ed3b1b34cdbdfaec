import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.reference
def test_every_conformance_case_passes():
    script = Path(os.environ["LIVEBOT_REFERENCE"], "conformance", "run.py")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
