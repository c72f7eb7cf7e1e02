"""A sparse file costs its maker nothing, so it may not cost a reader much."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import archives
from sandbox.recompute.sealed_run import open_sealed
from sandbox.verifier import folder
from sandbox.verifier.layout import MAX_BLOB_BYTES
from tests.support.outputs import CAPPED, stored_run
from tests.support.product import ROOT, cli, python
from tests.verifier.forging import Forgery

HUGE = 200 * 2**30


def sparse(path, size):
    path.touch()
    os.truncate(path, size)


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "cases/1.json",
        "trials/1/events.jsonl",
        "trials/1/blobs/n1",
        "trials/1/blobs/added",
        f"reviews/{'0' * 16}.json",
    ],
)
def test_a_sparse_file_of_200_gb_is_invalid_at_once(tmp_path, name):
    sparse(stored_run(tmp_path / "run") / name, HUGE)
    done = cli("verify", tmp_path / "run", **CAPPED)
    assert (done.returncode, name in done.stderr) == (4, True), done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "events",
        "learn",
        "review",
        "redact -o copy",
        "rescore --policy python",
        "export --format har",
    ],
)
def test_every_command_refuses_it(tmp_path, command):
    sparse(stored_run(tmp_path / "run") / "trials/1/blobs/n1", HUGE)
    assert cli(*command.split(), "run", cwd=tmp_path, **CAPPED).returncode == 4


def with_blobs(run, count):
    shutil.rmtree(run / "reviews")  # They name the seal, which is about to change.
    blobs = [run / f"trials/1/blobs/z{number}" for number in range(count)]
    for blob in blobs:
        blob.write_bytes(b"x")
    return blobs


def test_of_many_sparse_blobs_the_first_that_differs_ends_the_check(tmp_path):
    blobs = with_blobs(run := stored_run(tmp_path / "run"), 4000)
    Forgery(run).seal()
    for blob in blobs:
        sparse(blob, MAX_BLOB_BYTES)
    done = cli("verify", run, **CAPPED)
    assert (done.returncode, "z0 has changed" in done.stderr) == (4, True)


@pytest.mark.parametrize("linked", [False, True])
def test_holes_and_hard_links_with_right_digests_have_a_limit(tmp_path, monkeypatch, linked):
    first, *others = with_blobs(run := stored_run(tmp_path / "run"), 5)
    first.write_bytes(b"x" * 2**20)
    for blob in others:
        blob.unlink()
        blob.hardlink_to(first) if linked else sparse(blob, 2**20)
    Forgery(run).seal()
    monkeypatch.setattr(folder, "MAX_HOLE_BYTES", 4 * 2**20)
    open_sealed(run)
    monkeypatch.setattr(folder, "MAX_HOLE_BYTES", 3 * 2**20)
    with pytest.raises(InputError, match="--sparse=never"):
        open_sealed(run)


def test_a_genuine_run_verifies_after_a_sparse_copy(sandbox, tmp_path):
    code = "import urllib.request; urllib.request.urlopen('http://a.test', bytes(20 << 20))"
    run = sandbox.run(python(code), services={"a.test": {"http": [{}]}}, allow={"network": ["a.test"]})
    subprocess.run(["cp", "-r", "--sparse=always", run.folder, copy := tmp_path / "copy"], check=True)
    assert sum(map(folder.hole_bytes, copy.rglob("*"))) == 20 << 20
    assert cli("verify", copy, **CAPPED).returncode == 0


def test_an_archive_with_a_sparse_file_is_not_unpacked(tmp_path):
    sparse(tmp_path / "holes", 2**20)
    packing = ["tar", "--create", "--sparse", "holes"]
    archive = subprocess.run(packing, cwd=tmp_path, capture_output=True, check=True).stdout
    assert len(archive) <= tarfile.RECORDSIZE
    with pytest.raises(InvalidEvidence, match="sparse"):
        archives.unpack(io.BytesIO(archive), tmp_path / "run")


def test_sparse_sealed_cases_are_not_read(tmp_path):
    sparse(tmp_path / "v1.age", HUGE)
    key = ROOT / "scenarios/example-holdout.key"
    done = cli("holdout", "open", "v1.age", "--key", key, "-o", "open", cwd=tmp_path, **CAPPED)
    assert (done.returncode, "sparse" in done.stderr, (tmp_path / "open").exists()) == (2, True, False)
