"""Data files are captured with a strategy's source, and no secret can be declared as one."""

import runpy

import msgspec
import pytest

from livebot.errors import UserError
from livebot.worker.jobs import describe
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source, capture_file

READER = """
from livebot import DataFile, Strategy

class Reader(Strategy):
    name = DataFile({path}).read_text()

    def on_bar(self, bar, ma, env): ...
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "bot" / "models").mkdir(parents=True)
    (folder / "name.txt").write_bytes(b"\xef\xbb\xbftrained")
    return folder.parent


def captured(folder, path):
    (folder / "bot.py").write_text(READER.format(path=path))
    return capture_file(folder / "bot.py", private=[folder / "bot.json", folder / "state"])


def test_it_reads_alike_in_a_test_and_in_the_worker_which_keeps_the_captured_version(folder):
    source = captured(folder, '"./models/name.txt"')
    assert runpy.run_path(str(folder / "bot.py"))["Reader"].name == "trained"
    (folder / "models/name.txt").write_text("retrained")
    assert capture_file(folder / "bot.py") != source
    saved = msgspec.json.decode(msgspec.json.encode(source), type=Source)
    assert describe(saved, "1m", Sandbox()).name == "trained"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ('"absent.bin"', "No such file"),
        ('"models"', "not a file"),
        ('"../outside.txt"', "outside the strategy's folder"),
        ('"link.txt"', "outside the strategy's folder"),
        ('"bot.json"', "may not read"),
        ('"state/snapshot.json"', "may not read"),
        ('".env"', "may not read"),
        ('"keys.sh"', "sets a LIVEBOT_ variable"),
        ('"big.bin"', "64 MB"),
        ('"models/" + "name.txt"', "line 5: .* write the path out"),
    ],
)
def test_what_cannot_be_captured_is_refused(folder, path, message):
    (folder / "state").mkdir()
    for name in ("../outside.txt", "bot.json", "state/snapshot.json", ".env", "keys.sh"):
        (folder / name).write_text("export LIVEBOT_API_KEY=1" if name == "keys.sh" else "x")
    (folder / "link.txt").symlink_to(folder / "../outside.txt")
    with (folder / "big.bin").open("wb") as big:
        big.truncate(65 << 20)
    with pytest.raises(UserError, match=message):
        captured(folder, path)
