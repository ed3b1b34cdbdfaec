"""Each peer's own environment, under .tools/."""

import os
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).resolve().parents[2] / ".tools" / "peers"


def install(requirement: str, python: str = sys.executable, beside: tuple[str, ...] = ()) -> Path:
    """The interpreter of an environment that holds `name==version`, made with `python` the first time.

    `beside` names further packages that its jobs import.
    """
    home = HOME / requirement.partition("==")[0]
    interpreter, stamp = home / "bin" / "python", home / " ".join((requirement, *beside))
    if not stamp.exists():
        print(f"Installing {requirement} into {home}", file=sys.stderr)
        # A pyenv shim such as python3.12 runs only once its version is chosen.
        chosen = {"PYENV_VERSION": python.removeprefix("python")} if python.startswith("python3.") else {}
        try:
            subprocess.run([python, "-m", "venv", "--clear", home], env=os.environ | chosen, check=True)
            subprocess.run([interpreter, "-m", "pip", "install", "--quiet", requirement, *beside], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{requirement} could not be installed with {python}: {error}")
        stamp.touch()
    return interpreter
