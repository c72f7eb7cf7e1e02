"""Runs in archives: one that a person sent as a file, and the files that another of our machines sends."""

import os
import posixpath
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from sandbox.archives import files
from sandbox.archives.entries import ArchiveEntry, Damaged
from sandbox.errors import HostError, InputError, InvalidEvidence
from sandbox.host.temporary import temporary_folder
from sandbox.messages import first_few
from sandbox.verifier import layout
from sandbox.verifier.folder import MAX_FILES, Folder

MAX_ENTRIES = 200_000
MAX_BYTES = 16 * 2**30
MAX_RATIO = 100
"""Real runs shrink to about a quarter, and Deflate can shrink zeros to a thousandth."""
BYTES_AT_ANY_RATIO = 256 * 2**20
SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
_MARKS = (layout.PLAN, layout.SALTS, layout.MANIFEST, layout.SEAL)
_MOST_NAMED = 5


def unpack(file: IO[bytes], folder: Path) -> None:
    """For what an observer or a cluster's worker sent, which is not compressed. The file must be able to seek."""
    limits = files.ArchiveLimits(MAX_FILES, file.seek(0, os.SEEK_END))
    file.seek(0)
    try:
        files.write(_listed(file, limits), folder)
    except Damaged as error:
        raise InvalidEvidence(f"the archive can't be used: {error}") from None


def archive_in(path: Path) -> Path | None:
    """The file that a run's path names or leads into, as `runs.zip/monday` does. None for a folder."""
    return next((each for each in (path, *path.parents) if os.path.isfile(each)), None)


def is_archive(path: Path) -> bool:
    if (archive := archive_in(path)) is None:
        return False
    with archive.open("rb") as file:
        return files.format_of(file) is not None


def may_be_run(path: Path | str) -> bool:
    return os.path.isdir(path) or is_archive(Path(path))


@contextmanager
def folder_of(path: Path) -> Iterator[Path | Folder]:
    """A run for the verifier: its path or, if that is an archive's, its files in a temporary folder for the block."""
    if (archive := archive_in(path)) is None:
        yield path
        return
    if not is_archive(archive):
        raise InputError(
            f"{archive} is no .zip or .tar.gz. Give the folder of a run, or such an archive of it"
        )
    with temporary_folder() as scratch:
        try:
            _unpack_run(archive, path.relative_to(archive), scratch)
        except files.ArchiveTooLarge as error:
            raise InputError(
                f"{archive} is over the limit: {error}. If you trust it, unpack it and give the folder"
            ) from None
        except Damaged as error:
            raise InputError(f"{archive} can't be opened: {error}") from None
        except OSError as error:
            raise HostError(
                f"{archive} can't be unpacked in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room"
            ) from None
        yield Folder(path, scratch / "run")


def _unpack_run(archive: Path, within: Path, scratch: Path) -> None:
    most_bytes = min(max(archive.stat().st_size * MAX_RATIO, BYTES_AT_ANY_RATIO), MAX_BYTES)
    limits = files.ArchiveLimits(MAX_ENTRIES, most_bytes)
    with ExitStack() as stack:
        held = _listed(stack.enter_context(archive.open("rb")), limits)
        inner = [entry for name, entry in held.items() if name.lower().endswith(SUFFIXES)]
        if len(inner) == 1 and not _runs(held):  # GitHub zips whatever is uploaded, and so an archive too.
            files.write({"inner": inner[0]}, scratch)
            held = _listed(stack.enter_context((scratch / "inner").open("rb")), limits)
        top = _chosen(_runs(held), archive, within)
        files.write(
            {name.removeprefix(top): entry for name, entry in held.items() if name.startswith(top)},
            scratch / "run",
        )


def _listed(file: IO[bytes], limits: files.ArchiveLimits) -> dict[str, ArchiveEntry]:
    return {
        name: entry for name, entry in files.listed(file, limits).items() if not layout.is_desktop_file(name)
    }


def _runs(held: Mapping[str, ArchiveEntry]) -> list[str]:
    """The folders that hold a run, as prefixes of names. One mark alone could be anyone's file.

    A run within another is a part of that one, whose seal it breaks.
    """
    marks = Counter(name.removesuffix(base) for name in held if (base := posixpath.basename(name)) in _MARKS)
    runs: list[str] = []
    for top in sorted(top for top, count in marks.items() if count > 1):
        if not (runs and top.startswith(runs[-1])):
            runs.append(top)
    return runs


def _chosen(runs: list[str], archive: Path, within: Path) -> str:
    if not runs:
        raise InputError(f"{archive} holds no run. Pack the whole folder that holds {layout.PLAN}")
    meant = [top for top in runs if Path(top).is_relative_to(within)]
    if len(meant) == 1:
        return meant[0]
    problem = f"holds {len(meant):,} runs" if meant else "is no run"
    choices = [shlex.quote(str(archive / top)) for top in meant or runs]
    raise InputError(f"{archive / within} {problem}. Name one of these: {first_few(choices, _MOST_NAMED)}")
