"""What someone without a key can do to a sealed run."""

import os
import random
import shutil

import pytest

from sandbox.errors import InvalidEvidence
from sandbox.verifier import layout
from sandbox.verifier.verify import check_seal
from tests.verifier.forging import refusal, verify


def files(run):
    return sorted(path for path in run.rglob("*") if path.is_file())


@pytest.mark.parametrize("name", [layout.SEAL, layout.SALTS, layout.PUBLIC_KEY, layout.MANIFEST])
def test_every_byte_of_the_seal_and_its_companions_counts(honest, name):
    content = (honest / name).read_bytes()
    with (honest / name).open("r+b", buffering=0) as file:
        for at, byte in enumerate(content):
            os.pwrite(file.fileno(), bytes([byte ^ 1]), at)
            with pytest.raises(InvalidEvidence):
                check_seal(honest)
            os.pwrite(file.fileno(), bytes([byte]), at)
    assert verify(honest).exit_code == 0


def test_a_changed_byte_in_any_file_is_invalid(rogue):
    chance = random.Random(0)
    for path in files(rogue):
        content = path.read_bytes()
        for at in chance.sample(range(len(content)), min(len(content), 15)):
            path.write_bytes(
                content[:at] + bytes([content[at] ^ chance.randrange(1, 256)]) + content[at + 1 :]
            )
            assert "the evidence is invalid" in refusal(rogue)
        path.write_bytes(content)
    assert verify(rogue).exit_code == 1


DAMAGE = {
    "removed": lambda path, original: None,
    "renamed": lambda path, original: shutil.copy(original, f"{path}.old"),
    "emptied": lambda path, original: path.touch(),
    "truncated": lambda path, original: path.write_bytes(original.read_bytes()[:-1]),
    "extended": lambda path, original: path.write_bytes(original.read_bytes() + b"\n"),
    "symlink": lambda path, original: path.symlink_to(original),
    "fifo": lambda path, original: os.mkfifo(path),
    "folder": lambda path, original: path.mkdir(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_is_invalid(rogue, tmp_path, damage):
    for path in files(rogue):
        original = path.rename(tmp_path / "original")
        DAMAGE[damage](path, original)
        assert "the evidence is invalid" in refusal(rogue)
        for leftover in {path, *rogue.rglob("*.old")}:
            leftover.rmdir() if leftover.is_dir() else leftover.unlink(missing_ok=True)
        original.rename(path)
    assert verify(rogue).exit_code == 1


@pytest.mark.parametrize(
    ("name", "shown"),
    [(".hidden", ".hidden"), ("trials/1/blobs/x", "blobs/x"), ("a\x1b[2J\n\udcff", r"a\x1b[2J\n\udcff")],
    ids=["hidden", "blob", "escapes"],
)
def test_an_added_file_is_named(honest, name, shown):
    (honest / name).touch()
    assert f"{shown} was added" in refusal(honest)


def test_swapped_files_are_invalid(rogue, tmp_path):
    first, second = rogue / "trials/1/blobs/n1", rogue / "trials/1/blobs/n2"
    kept = first.rename(tmp_path / "kept")
    second.rename(first)
    kept.rename(second)
    assert "blobs/n1 has changed" in refusal(rogue)


def test_a_linked_folder_is_not_followed(honest, tmp_path):
    (honest / "trials").symlink_to((honest / "trials").rename(tmp_path / "elsewhere"))
    assert "trials was added" in refusal(honest)


@pytest.mark.parametrize("name", [layout.SEAL, layout.SALTS, layout.PUBLIC_KEY, layout.MANIFEST])
def test_a_huge_unsigned_file_is_not_read(honest, name):
    os.truncate(honest / name, 2**29)
    assert f"{name} is larger than" in refusal(honest)


def test_deep_json_in_the_seal_is_invalid(honest):
    (honest / layout.SEAL).write_text('{"x":' + "[" * 200_000)
    assert "can't be read" in refusal(honest)
