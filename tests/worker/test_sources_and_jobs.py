import subprocess
import sys

import msgspec
import numpy as np
import pytest

from livebot.errors import UserError
from livebot.worker.jobs import JobWorker, describe
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import MAX_SOURCE_BYTES, Source, bundled_file, capture_file
from tests.support.calls import OBEDIENT, source_of


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_it_captures_the_files_that_are_imported_and_runs_on_them_after_they_are_gone(tmp_path):
    main = "from lib.names import NAME\ndef later():\n    import lazy, linked\n" + OBEDIENT + "    name = NAME"
    files = {"json.py": main, "lib/names.py": "from .parts import A\nNAME = A + '!'", "lib/parts.py": "A = 'mine'"}
    write(tmp_path, files | {"lazy.py": "", "unused.py": "KEY = 'made-up'", ".env": "KEY = 1"})
    (tmp_path / "linked.py").symlink_to(tmp_path / ".env")
    source = capture_file(tmp_path / "json.py", {"size": 1})
    assert list(source.files) == ["json.py", "lazy.py", "lib/names.py", "lib/parts.py"]
    assert msgspec.json.decode(msgspec.json.encode(source), type=Source) == source

    write(tmp_path, {"lib/parts.py": "A = 'edited'"})
    assert capture_file(tmp_path / "json.py", {"size": 1}) != source
    assert describe(source, "1m", Sandbox()).name == "mine!"


def test_a_file_saved_on_windows_reads_like_any_other(tmp_path):
    (tmp_path / "a.py").write_bytes("\ufeffx = 'é'\r\n".encode())
    assert capture_file(tmp_path / "a.py").files == {"a.py": "x = 'é'\n"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"x = 1\ndef broken(:\n", r"a.py, line 2: "),
        ("x = 1".encode("utf-16"), "Save it as UTF-8"),
        (b"from . import helper", "by its plain name"),
        (b"#" * (MAX_SOURCE_BYTES + 1), "4 MB"),
    ],
    ids=["missing", "syntax", "utf-16", "relative", "large"],
)
def test_a_bad_file_is_refused_by_name(content, message, tmp_path):
    if content:
        (tmp_path / "a.py").write_bytes(content)
    with pytest.raises(UserError, match=message):
        capture_file(tmp_path / "a.py")


def test_an_unknown_builtin_lists_the_known_ones():
    with pytest.raises(UserError, match=r"Use one of breakout, dca_grid, dip_ladder"):
        bundled_file("../errors")


JOBS = """
import time
runs = []

def doubled(job, times):
    runs.append(1)
    assert len(runs) == 1
    job.progress(1, 2)
    return (job.data["closes"] * times).tobytes()

def steady(job, _):
    for step in range(8):
        time.sleep(0.2)
        job.progress(step, 8)
    return 8

def hang(job, _):
    job.progress(0, 1)
    time.sleep(60)

def crash(job, _):
    return {}["missing"]

def bounds(job, _):
    import os, resource
    try:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    except (OSError, ValueError):
        return os.getpid(), resource.getrlimit(resource.RLIMIT_AS)[0] >> 20, len(job.data)
"""


def worker_for(data=None, **options):
    return JobWorker(source_of(OBEDIENT + "\nimport work", work=JOBS), Sandbox(), data, **options)


def test_jobs_share_large_data_but_no_globals_and_their_results_are_validated():
    closes, reports = np.arange(2_000_000.0), []
    with worker_for({"closes": closes}) as worker:
        for times in (2, 3):
            result = worker.run(
                "work:doubled", times, returns=bytes, on_progress=lambda *report: reports.append(report)
            )
            assert np.array_equal(np.frombuffer(result), closes * times)
        with pytest.raises(UserError, match=r'Traceback.*\n  File "work.py", line 22, in crash'):
            worker.run("work:crash", returns=int)
        with pytest.raises(UserError, match="Expected `int`"):
            worker.run("work:doubled", 1, returns=int)
    assert reports == [(1, 2), (1, 2)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux bounds memory")
@pytest.mark.parametrize("data_follows", [True, False])
def test_the_memory_bound_follows_the_data_and_the_strategy_cannot_lift_it(data_follows):
    with worker_for([], data_follows=data_follows) as worker:
        first, *before = worker.run("work:bounds", returns=tuple[int, int, int])
        worker.hand_over(np.zeros(1 << 20))
        second, *after = worker.run("work:bounds", returns=tuple[int, int, int])
        worker.hand_over(np.zeros(2 << 20))
        _, *at_last = worker.run("work:bounds", returns=tuple[int, int, int])
    assert (first == second) == data_follows
    assert [before, after, at_last] == [[1024, 0], [1024 + 30 * 8, 1 << 20], [1024 + 30 * 16, 2 << 20]]


def test_a_job_may_run_long_but_not_stall_and_the_next_gets_a_new_worker():
    with worker_for(stall_seconds=1.2) as worker:
        with pytest.raises(UserError, match=r"no progress for 1.2 s"):
            worker.run("work:hang", returns=int)
        assert worker.run("work:steady", returns=int) == 8


def test_a_worker_starts_without_the_libraries_that_only_the_command_needs():
    code = "import sys, livebot.worker.main, livebot.backtest.job; print({'structlog', 'asyncio'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
