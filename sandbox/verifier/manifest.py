"""The manifest: the list of a run's files, each with its digest.

A file that can hold users' content has the digest SHA-256(salt + content). The salts stand apart, in a
file that nothing signs: a wrong salt fails its file, and a file withheld with its salt can't be guessed.
"""

import hashlib
from collections.abc import Mapping
from itertools import filterfalse
from typing import BinaryIO, Literal

import msgspec

from sandbox.errors import InvalidEvidence
from sandbox.verifier import layout
from sandbox.verifier.folder import Folder

SALT_BYTES = 16
MAX_LISTING_BYTES = 256 * 2**20
"""For the seal, the manifest and the salts, which are read before anything vouches for them."""
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    files: dict[str, str]


class Withholding(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a copy lacks. Nothing signs this, so anyone can withhold, and nobody may gain by it."""

    version: Literal[1]
    files: list[str]


def canonical(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, order="deterministic"), indent=1) + b"\n"


def read_canonical[T](folder: Folder, name: str, kind: type[T]) -> T:
    """Reads a file that no digest covers. Of all the ways to spell its value, only one is accepted."""
    content = folder.read(name, MAX_LISTING_BYTES)
    try:
        value = msgspec.json.decode(content, type=kind)
    except UNREADABLE as error:
        raise InvalidEvidence(f"{name} can't be read: {error}") from None
    if canonical(value) != content:
        raise InvalidEvidence(f"{name} is not as it was written")
    return value


def salted_digest(file: BinaryIO, salt: bytes) -> str:
    digest = hashlib.sha256(salt)
    while chunk := file.read(2**18):
        digest.update(chunk)
    return digest.hexdigest()


def describe(folder: Folder, salts: Mapping[str, bytes]) -> Manifest:
    files = {}
    for name in filterfalse(layout.is_outside_manifest, folder.names):
        with folder.open(name) as file:
            files[name] = salted_digest(file, salts.get(name, b""))
    return Manifest(files)


def read_salts(folder: Folder) -> dict[str, bytes]:
    return read_canonical(folder, layout.SALTS, dict[str, bytes])


def check_files(folder: Folder, manifest: Manifest) -> frozenset[str]:
    """Raises unless the folder holds exactly the manifest's files, but for the withheld ones, which it returns."""
    folder.include_sealed(manifest.files)
    withheld = _withheld(folder, manifest)
    expected = manifest.files.keys() - withheld
    if added := list(filterfalse(layout.is_outside_manifest, folder.names - expected)):
        raise InvalidEvidence(f"{min(added)} was added after the run was sealed")
    if missing := expected - folder.names:
        raise InvalidEvidence(f"{min(missing)} is missing")
    salts = read_salts(folder)
    # A salt of free length could take over the start of its file, and leave the digest the same.
    lengths = {len(salt) for salt in salts.values()}
    if salts.keys() != expected - set(layout.NEVER_WITHHELD) or lengths - {SALT_BYTES}:
        raise InvalidEvidence(f"{layout.SALTS} does not fit the manifest")
    for name in folder.within_hole_limit(sorted(filterfalse(layout.is_outside_manifest, folder.names))):
        with folder.open(name) as file:
            if salted_digest(file, salts.get(name, b"")) != manifest.files[name]:
                raise InvalidEvidence(f"{name} has changed since the run was sealed")
    return withheld


def _withheld(folder: Folder, manifest: Manifest) -> frozenset[str]:
    if layout.ENCRYPTED in folder.names:
        folder.open(layout.ENCRYPTED).close()  # Raises unless it is a regular file.
        if layout.WITHHELD not in folder.names:
            raise InvalidEvidence(f"{layout.ENCRYPTED} was added to a run that lacks nothing")
    if layout.WITHHELD not in folder.names:
        return frozenset()
    listed = read_canonical(folder, layout.WITHHELD, Withholding).files
    withheld = frozenset(listed)
    if not listed or listed != sorted(withheld):
        raise InvalidEvidence(f"{layout.WITHHELD} is not as it was written")
    if impossible := withheld - (manifest.files.keys() - layout.NEVER_WITHHELD):
        raise InvalidEvidence(f"{min(impossible)} can't be withheld")
    # Nothing could be held against a result or a report whose sources are gone.
    if derived := list(filter(layout.is_derived, manifest.files.keys() - withheld)):
        raise InvalidEvidence(f"{min(derived)} must be withheld whenever anything is")
    return withheld
