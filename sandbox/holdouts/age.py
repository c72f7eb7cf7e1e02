"""Folders as age files: a gzipped tar, which the `age` and `tar` programs open too."""

import io
import os
import shutil
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyrage
from pyrage.x25519 import Identity, Recipient

from sandbox.errors import InputError
from sandbox.spec.loading import read_bytes

MAX_UNPACKED_BYTES = 16 * 2**30


@dataclass(frozen=True)
class Key:
    file: Path
    identities: Sequence[Identity]


def create_key(file: Path) -> str:
    identity = Identity.generate()
    with open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as new:
        new.write(f"# public key: {identity.to_public()}\n{identity}\n")
    return str(identity.to_public())


def read_key(file: Path | None, hint: str = "") -> Key:
    if file is None:
        raise InputError(f"a holdout opens only with its key. Add --key {hint or 'FILE'}")
    lines = map(str.strip, read_bytes(file, "an age key").decode("utf-8-sig", "replace").splitlines())
    try:
        if identities := [Identity.from_str(line) for line in lines if line and not line.startswith("#")]:
            return Key(file, identities)
    except pyrage.IdentityError:
        pass
    raise InputError(f"{file} is no age key. Give a UTF-8 file with a line that starts with AGE-SECRET-KEY-1")


def recipient(text: str) -> Recipient:
    try:
        return Recipient.from_str(text.strip())
    except pyrage.RecipientError:  # The text is not repeated, since it may be a secret key.
        raise InputError(
            "a recipient is a public key that starts with age1. `holdout keygen` prints one"
        ) from None


def encrypt(folder: Path, recipients: Sequence[str], target: BinaryIO) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with _in_memory() as plain:
        with tarfile.open(fileobj=plain, mode="w:gz", compresslevel=3) as archive:
            archive.add(folder, ".", filter=anonymous)
        plain.seek(0)
        pyrage.encrypt_io(plain, target, list(map(recipient, recipients)))


def decrypt(source: Path, key: Key, folder: Path) -> None:
    """Into a new folder, which is removed if anything fails."""
    with _in_memory() as plain, source.open("rb") as sealed:
        try:
            pyrage.decrypt_io(sealed, plain, list(key.identities))
        except (pyrage.DecryptError, OSError) as error:
            remedy = "Give the key that it was sealed to" if "matching" in str(error) else "Restore the file"
            raise InputError(f"{source} does not open with {key.file} ({error}). {remedy}") from None
        plain.seek(0)
        folder.mkdir(mode=0o700, parents=True)
        try:
            with tarfile.open(fileobj=plain, mode="r|gz") as archive:
                archive.extractall(folder, _bounded(archive), filter=_with_its_mode)
        except (tarfile.TarError, OSError, EOFError) as error:
            shutil.rmtree(folder)
            raise InputError(f"{source} can't be unpacked: {error}") from None


def _with_its_mode(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """Nothing may lead outside the folder. A workspace's permissions are part of its case."""
    return tarfile.data_filter(member, folder).replace(mode=member.mode & 0o777, deep=False)


def _bounded(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    room = MAX_UNPACKED_BYTES
    for member in archive:
        if (room := room - max(member.size, 8192)) < 0:
            raise tarfile.TarError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GB")
        yield member


@contextmanager
def _in_memory() -> Iterator[io.BufferedRandom]:
    with open(os.memfd_create("holdout"), "r+b") as file:
        yield file
