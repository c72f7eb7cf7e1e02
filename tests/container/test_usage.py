"""Holding an agent to `limits.disk`."""

import os
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from sandbox.container import usage

MB = 2**20
NO_PROCESSES = b"/nonexistent"


@pytest.fixture
def disk(monkeypatch):
    """The disk's free space is what the test says, since other processes use the real one."""
    disk = SimpleNamespace(free=1000 * MB)
    monkeypatch.setattr(usage.shutil, "disk_usage", lambda _: disk)
    return disk


def write(disk, path, megabytes):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(os.urandom(megabytes * MB))
        os.fsync(file)
    disk.free -= megabytes * MB


def test_space_that_another_trial_frees_does_not_hide_what_this_one_writes(disk, tmp_path):
    watch = usage.DiskWatch([bytes(tmp_path)], 3 * MB, NO_PROCESSES)
    disk.free += 100 * MB
    assert not watch.exceeded()
    write(disk, tmp_path / "large", 4)
    assert watch.exceeded()


def test_a_file_with_several_names_counts_once(disk, tmp_path):
    watch = usage.DiskWatch([bytes(tmp_path)], 3 * MB, NO_PROCESSES)
    write(disk, tmp_path / "cached", 2)
    (tmp_path / "installed").hardlink_to(tmp_path / "cached")
    assert not watch.exceeded()


def test_a_volume_on_the_roots_own_disk_counts_once(disk, tmp_path):
    (tmp_path / "workspace").mkdir()
    watch = usage.DiskWatch([bytes(tmp_path), bytes(tmp_path / "workspace")], 3 * MB, NO_PROCESSES)
    write(disk, tmp_path / "workspace/out", 2)
    assert not watch.exceeded()
    write(disk, tmp_path / "workspace/more", 2)
    assert watch.exceeded()


def test_a_file_that_goes_during_the_count_does_not_hide_the_rest_of_its_folder(disk, tmp_path, monkeypatch):
    watch = usage.DiskWatch([bytes(tmp_path)], 3 * MB, NO_PROCESSES)
    (tmp_path / "a-lock").touch()
    write(disk, tmp_path / "large", 4)
    listed = sorted(os.scandir(bytes(tmp_path)), key=lambda entry: entry.name)
    (tmp_path / "a-lock").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(usage.os, "scandir", lambda _: nullcontext(listed))
        assert watch.exceeded()


def test_what_no_poll_showed_is_in_the_last_count(disk, tmp_path):
    watch = usage.DiskWatch([bytes(tmp_path)], 3 * MB, NO_PROCESSES)
    assert not watch.count_exceeds()
    write(disk, tmp_path / "large", 4)
    disk.free += 4 * MB
    assert (watch.exceeded(), watch.count_exceeds()) == (False, True)
