import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from livebot.daemon import notify
from livebot.live import alarms

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy/livebot@.service"
SOURCE = [path.read_text() for package in ("livebot", "ports") for path in (ROOT / package).rglob("*.py")]


def tool(name):
    found = shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"{name} is not installed")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_runbook_answers_every_kind_of_alert_and_no_other():
    raised = {*alarms.KINDS, *notify.KINDS}
    for text in SOURCE:
        raised.update(re.findall(r'(?:\bAlert|_faults\.report\w*)\(\s*"(\w+)"', text))
    answered = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sorted(answered) == sorted(raised - {"test"})


def test_the_unit_passes_every_secret_that_livebot_reads():
    read = {
        name for text in SOURCE for name in re.findall(r'"(LIVEBOT_\w+_(?:KEY|SECRET|PASSPHRASE|TOKEN|URL))"', text)
    }
    for pattern in ("^LoadCredential=(\\w+):", "^SetCredential=(\\w+):", "^Environment=(\\w+)_FILE=%d/\\1$"):
        assert set(re.findall(pattern, UNIT.read_text(), re.MULTILINE)) == read


def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    instance = tmp_path / "livebot@dip.service"
    instance.write_text(UNIT.read_text().replace("/opt/livebot/current/bin/livebot", sys.executable))
    assert "livebot@" not in run(tool("systemd-analyze"), "verify", instance)
    rating = run(tool("systemd-analyze"), "security", "--offline=true", instance)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", rating)[1]) <= 2.5


@pytest.mark.skipif(os.geteuid() != 0, reason="it changes user")
def test_the_wrapper_runs_a_command_as_the_bots_user_with_the_secrets_beside_its_config():
    tool("setpriv")
    with tempfile.TemporaryDirectory(suffix=" bot") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "secrets").mkdir(0o700)
        (folder / "secrets/LIVEBOT_API_KEY").write_text("a $key; *\n")
        (folder / "secrets/LIVEBOT_API_KEY.old").write_text("stale")
        (folder / "config.json").touch()
        program = folder / "program"
        program.write_text('#!/bin/sh\nprintf "%s|" "$(id -un)" "$LIVEBOT_API_KEY" "$@"')
        program.chmod(0o755)
        script = (ROOT / "deploy/livebot").read_text().replace("user=livebot", "user=nobody")
        script = script.replace("/opt/livebot/current/bin/livebot", shlex.quote(str(program)))

        said = run("sh", "-c", script, "livebot", "flatten", "--yes", folder / "config.json")
    assert said == f"nobody|a $key; *|flatten|--yes|{folder}/config.json|"


def test_every_manager_leaves_the_same_time_for_a_clean_stop():
    bot = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["bot"]
    _, statefulset = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    seconds = statefulset["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    assert bot["stop_grace_period"] == f"{seconds}s"
    assert f"\nTimeoutStopSec={seconds}\n" in UNIT.read_text()


@pytest.mark.slow
def test_the_units_filter_allows_every_system_call_of_a_trading_bot_and_its_worker(tmp_path):
    def calls_in(names):
        for name in names:
            if name.startswith("@"):
                listing = run(tool("systemd-analyze"), "syscall-filter", name)
                yield from calls_in(re.findall(r"^ +(@?[\w-]+)$", listing, re.MULTILINE))
            else:
                yield name

    allowed = set(calls_in(re.search(r"^SystemCallFilter=(.+)", UNIT.read_text(), re.MULTILINE)[1].split()))
    run(tool("strace"), "-f", "-o", tmp_path / "trace", sys.executable, "-m", "livebot", "demo", "--bars", "20")
    used = set(re.findall(r"^\d+ +(\w+)\(", (tmp_path / "trace").read_text(errors="replace"), re.MULTILINE))
    assert "seccomp" in used
    assert used - allowed == set()


@pytest.mark.slow
def test_the_kubernetes_objects_fit_their_schemas():
    assert run(tool("kubernetes-validate"), "--strict", ROOT / "deploy/kubernetes.yaml").count("passed") == 2


@pytest.mark.slow
def test_the_dockerfile_passes_its_linter():
    assert run(tool("hadolint"), ROOT / "Dockerfile") == ""


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("extra", ["", "ta"])
def test_the_dockerfiles_install_steps_give_a_livebot_that_trades(tmp_path, extra):
    """Plays the build stage's COPY and RUN lines in a folder, since a test cannot count on a Docker engine."""
    dockerfile = (ROOT / "Dockerfile").read_text()
    build_stage = dockerfile.split("\nFROM ")[0]
    let_in = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    source, prefix = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    for verb, rest in re.findall(r"^(COPY|RUN) (.+)", build_stage, re.MULTILINE):
        if verb == "RUN":
            step = rest.replace("/opt/livebot", str(prefix)).replace("python ", f"{sys._base_executable} ")
            run("sh", "-c", step, cwd=source, env=os.environ | {"EXTRA": extra})
            continue
        for name in rest.split()[:-1]:
            assert name in let_in
            run("cp", "-r", ROOT / name, source)
    shutil.rmtree(source)

    def in_image(*command, check=True):
        bare = {"PATH": f"{prefix}/bin"}
        return subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True, check=check)

    assert in_image("python", "-c", "import pandas, talib", check=False).returncode == (0 if extra else 1)
    in_image("livebot", "demo", "--bars", "30")
    page = in_image(
        "python", "-c", "from livebot.web.dashboard.server import _page_routes as r; print([x.path for x in r()])"
    )
    assert {"/", "/chart.js", "/dashboard.js"} <= set(ast.literal_eval(page.stdout))

    (tmp_path / "config.json").write_text('{"name": "dip"}')
    probe = json.loads(re.search(r"^HEALTHCHECK .* CMD (.+)", dockerfile, re.MULTILINE)[1])
    assert in_image(*probe[:-1], "config.json", check=False).returncode == 1
