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
from livebot.live.snapshot.schema import load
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
    assert ledger.callbacks and ledger.unjournaled and ledger.desired_entries and ledger.positions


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
        asyncio.run(SnapshotStore(folder, BINDING).write(b"{}"))
    assert (folder / "snapshot.json").read_bytes() == SAMPLE.read_bytes()


def write_changes(store, state):
    asyncio.run(store.write_changes(msgspec.json.encode(state)))


def paused(folder, *reasons):
    """Writes one set of changes for each reason, as a running bot does."""
    store = SnapshotStore(folder, BINDING)
    state = load(store).state
    for reason in reasons:
        state.runners[0].halt = reason
        write_changes(store, state)
    return store, state


def halt_in(folder):
    return load(SnapshotStore(folder, BINDING)).state.runners[0].halt


def test_the_newest_changes_count_until_a_later_snapshot_holds_them(folder):
    paused(folder, "a long first reason", "second", "third")
    assert halt_in(folder) == "third"
    store, state = paused(folder, "fourth")
    assert halt_in(folder) == "fourth"
    state.runners[0].halt = "fifth"
    asyncio.run(store.write(msgspec.json.encode(state)))
    assert halt_in(folder) == "fifth"


@pytest.mark.parametrize("tear", [lambda data: data[:300], lambda data: data.replace(b"second", b"sec\x6fnx")])
def test_torn_changes_give_way_to_the_ones_before_and_never_overwrite_them(folder, tear):
    paused(folder, "first", "second")
    (torn,) = (path for path in folder.glob("changes-*") if b"second" in path.read_bytes())
    torn.write_bytes(tear(torn.read_bytes()))
    assert halt_in(folder) == "first"
    paused(folder, "third")
    assert b"third" in torn.read_bytes()


def test_changes_without_a_snapshot_are_not_an_empty_folder(folder):
    paused(folder, "first")
    for path in folder.glob("snapshot*"):
        path.unlink()
    with pytest.raises(UserError, match="missing"):
        halt_in(folder)


def test_changes_in_format_1_open(folder):
    shutil.copy(SAMPLE.with_name("changes-1.json"), folder / "changes-a.json")
    assert halt_in(folder) == "flattened by the operator"


def test_only_its_owner_can_read_a_snapshot(tmp_path):
    asyncio.run(SnapshotStore(tmp_path / "state", BINDING).write(b"{}"))
    assert [path.stat().st_mode & 0o077 for path in (tmp_path / "state", tmp_path / "state/snapshot.json")] == [0, 0]


def test_changes_that_the_disk_refuses_raise_in_the_caller_and_later_ones_are_saved(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store, state = paused(folder, "first")
    state.runners[0].halt = "second"
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "pwrite", full)
        write_changes(store, state)
    assert halt_in(folder) == "first"
    write_changes(store, state)
    assert halt_in(folder) == "second"


def test_changes_that_were_padded_with_line_ends_open_and_are_written_over(folder):
    """Release 0.1.0 padded both files, so one may hold nothing else."""
    (folder / "changes-a.json").write_bytes(SAMPLE.with_name("changes-1.json").read_bytes() + b"\n" * 40_000)
    (folder / "changes-b.json").write_bytes(b"\n" * 40_000)
    assert halt_in(folder) == "flattened by the operator"
    for reason in ("later", "later still"):
        paused(folder, reason)
        assert halt_in(folder) == reason
