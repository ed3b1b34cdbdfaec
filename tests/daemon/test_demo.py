import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_whole_story(output):
    labels = " ".join(re.findall(r"^bar +\d+ +[\d,.]+ +(\w+)", output, re.MULTILINE))
    story = (
        r"start stop (ladder ){3}(fill ){3}(stop )+exit stop (ladder ){3}kill (fill ){3}exit .*restart .*intact .*end"
    )
    assert re.match(story, labels), output
    assert re.search(r"the stop fired: .*\(no bot\)", output)
    assert re.search(r"found their stop waiting +\W +6 of 6", output)
    assert re.search(r"Stop moves +\W +[1-9]\d*, of which 0 left a gap", output)
    assert "no position, 0 resting entries" in output


def test_the_demo_tells_its_story_without_touching_real_keys_or_leaving_files(venue, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "LIVEBOT_API_KEY_FILE": "/no/such/key"}
    assert_whole_story(run(sys.executable, "-m", "livebot", "demo", "--bars", "24", "--venue", venue, env=environment))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(origin, tmp_path):
    project = tmp_path / "project"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, project / name)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip = tmp_path / "venv/bin/pip"
    if origin == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, project)
        [source] = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@localhost")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy the project"]):
            run(*git, *step)
        source = f"git+{project.as_uri()}"
    run(pip, "install", "--no-compile", source)
    shutil.rmtree(project)

    assert_whole_story(run(tmp_path / "venv/bin/livebot", "demo", cwd=tmp_path))
