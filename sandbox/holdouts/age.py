"""Folders as age files: a gzipped tar, which the `age` and `tar` programs open too."""

import io
import os
import re
import sys
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyrage
from pyrage.x25519 import Identity, Recipient

from sandbox.config.load import read_bytes
from sandbox.errors import InputError
from sandbox.evidence import output_folders
from sandbox.verifier.folder import hole_bytes

MAX_UNPACKED_BYTES = 16 * 2**30
_WORKSPACE = re.compile(r"_workspaces/|workspace-[0-9]")
"""Where an archive of cases, or of an observer's suite, keeps its workspaces."""


@dataclass(frozen=True)
class AgeKey:
    file: Path
    identities: Sequence[Identity]


def create_key(file: Path) -> str:
    """Writes a new key, and returns its recipient."""
    output_folders.check_outside_runs(file)
    if os.path.lexists(file):
        raise InputError(f"{file} already exists, and is never overwritten. Name another file")
    identity = Identity.generate()
    with output_folders.create_private(file) as new:
        new.write(f"# public key: {identity.to_public()}\n{identity}\n".encode())
    output_folders.hand_to_caller([file])
    return str(identity.to_public())


def read_key(file: Path | None, hint: str = "") -> AgeKey:
    if file is None:
        raise InputError(f"a holdout opens only with its key. Add --key {hint or 'FILE'}")
    lines = map(str.strip, read_bytes(file, "an age key").decode("utf-8-sig", "replace").splitlines())
    try:
        if identities := [Identity.from_str(line) for line in lines if line and not line.startswith("#")]:
            return AgeKey(file, identities)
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


def decrypt(source: Path, key: AgeKey, folder: Path, shown: Path | None = None) -> None:
    """Unpacks the file into a new or empty folder. `shown` is its name in errors, if it came out of an archive."""
    name = shown or source
    with _in_memory() as plain, source.open("rb") as encrypted:
        if hole_bytes(source):
            raise InputError(f"{name} is a sparse file, which no age file is. Restore the file")
        try:
            pyrage.decrypt_io(encrypted, plain, list(key.identities))
        except (pyrage.DecryptError, OSError) as error:
            # pyrage has one type of error for a wrong key and for a damaged file.
            remedy = "Give the key that it was encrypted to. If this is that key, restore the file"
            raise InputError(f"{name} does not open with {key.file} ({error}). {remedy}") from None
        plain.seek(0)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with tarfile.open(fileobj=plain, mode="r|gz") as archive:
                archive.extractall(folder, _bounded(archive), filter=_with_its_mode)
        except (tarfile.TarError, OSError, EOFError) as error:
            raise InputError(f"{name} can't be unpacked: {error}") from None


def _with_its_mode(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """Nothing may lead outside the folder. All is private but a workspace, whose permissions are part of its case."""
    kept = 0o777 if _WORKSPACE.match(os.path.normpath(member.name)) else 0o700
    return tarfile.data_filter(member, folder).replace(mode=member.mode & kept, deep=False)


def _bounded(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    room = MAX_UNPACKED_BYTES
    for member in archive:
        if (room := room - max(member.size, 8192)) < 0:
            raise tarfile.TarError(f"it holds more than {MAX_UNPACKED_BYTES >> 30} GB")
        yield member


@contextmanager
def _in_memory() -> Iterator[io.BufferedRandom | io.BytesIO]:
    with open(os.memfd_create("holdout"), "r+b") if sys.platform == "linux" else io.BytesIO() as file:
        yield file
