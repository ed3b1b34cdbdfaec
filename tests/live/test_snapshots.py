"""The snapshot's files, and the first format, which every later release must open."""

import asyncio
import errno
import json
import os
import shutil
from pathlib import Path

import msgspec
import pytest

from livebot.errors import UserError
from livebot.live.saved import load
from ports.snapshots import Binding, SnapshotStore

BINDING = Binding("sample", "live", "binanceusdm")
SAMPLE = Path(__file__).with_name("samples") / "snapshot-1.json"


@pytest.fixture
def folder(tmp_path):
    for name in ("snapshot.json", "snapshot.backup.json"):
        shutil.copy(SAMPLE, tmp_path / name)
    return tmp_path


def holds(found, saved):
    """Whether everything that was saved is still there. Later fields may join it."""
    if isinstance(saved, dict):
        return all(key in found and holds(found[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return len(found) == len(saved) and all(map(holds, found, saved))
    return found == saved


def test_format_1_opens_whole(folder):
    saved = load(SnapshotStore(folder, BINDING))
    assert holds(json.loads(msgspec.json.encode(saved.state)), json.loads(SAMPLE.read_text())["state"])
    (ledger,) = saved.state.runners
    assert (saved.symbols, saved.damage) == (["ETH/USDT:USDT"], None)
    assert {order.role for order in ledger.orders.values()} == {"entry", "stop", "take_profit"}
    assert ledger.notices and ledger.unjournaled and ledger.wishes and ledger.lots


@pytest.mark.parametrize("damage", [b"", SAMPLE.read_bytes()[:500], b"\0" * 4096, b"\xff\xfe", b'{"format": 1}', b"[]"])
def test_a_damaged_snapshot_is_kept_aside_and_the_backup_used(folder, damage):
    (folder / "snapshot.json").write_bytes(damage)
    saved = load(SnapshotStore(folder, BINDING))
    (kept,) = folder.glob("snapshot.damaged-*")
    assert (saved.busy, kept.read_bytes()) == (True, damage)
    assert kept.name in saved.damage
    assert load(SnapshotStore(folder, BINDING)).damage == "snapshot.json is missing"


def test_with_both_files_damaged_it_never_starts_from_empty(folder):
    for path in folder.iterdir():
        path.write_text("{")
    for _ in range(2):
        with pytest.raises(UserError, match=r"snapshot\.json is damaged.*snapshot\.backup\.json is damaged"):
            load(SnapshotStore(folder, BINDING))


@pytest.mark.parametrize(("name", "other"), [("bot", "dip"), ("mode", "paper"), ("venue", "binanceusdm-demo")])
def test_state_of_another_bot_mode_or_venue_is_refused_by_name(folder, name, other):
    with pytest.raises(UserError, match=f"belongs to {name} '{getattr(BINDING, name)}'.*'{other}'"):
        load(SnapshotStore(folder, msgspec.structs.replace(BINDING, **{name: other})))


def test_a_later_format_is_refused_rather_than_taken_for_damage(folder):
    (folder / "snapshot.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="Upgrade livebot"):
        load(SnapshotStore(folder, BINDING))


def test_a_write_that_fails_leaves_the_last_good_state(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        asyncio.run(SnapshotStore(folder, BINDING).write(b"{}", backup=False))
    assert (folder / "snapshot.json").read_bytes() == SAMPLE.read_bytes()


def test_only_its_owner_can_read_a_snapshot(tmp_path):
    asyncio.run(SnapshotStore(tmp_path / "state", BINDING).write(b"{}", backup=False))
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "state", tmp_path / "state/snapshot.json")] == [0, 0]
