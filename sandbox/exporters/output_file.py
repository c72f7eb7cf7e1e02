"""Where a report, an export or a body goes.

It arrives whole or not at all, is private, lies outside every run, and replaces only an earlier output of its kind.

An earlier output is recognised by its content. Each text format ends in the SHA-256 of all that comes before, so a file
that a user has edited anywhere is the user's. Older releases wrote no digest, and of their files both ends must be as
they were written. The marks stand here as text, apart from the writers, because they must go on matching those files.
"""

import mmap
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from sandbox.errors import InputError
from sandbox.evidence.output_folders import check_outside_runs, create_private, hand_to_caller

_STANDARD_OUTPUT = ("-", "/dev/stdout")
_DESCRIPTOR = re.compile(r"/dev/stderr|/dev/fd/[0-9]+|/proc/self/fd/[0-9]+")
_HEAD_BYTES = 2**20
_DIGEST_LETTERS = 64
_PROOF = b"An export is not evidence. Only `mythos-sandbox verify` on the run is proof."
_NETSTRING_LENGTH = re.compile(rb"([0-9]{1,12}):")
_FLOW_METADATA = {b"trial", b"scenario", b"event"}


@dataclass(frozen=True)
class _Marks:
    """How an output in a text format starts and ends."""

    start: bytes
    """A regular expression. The ends are literal."""
    after_digest: bytes
    older_end: bytes | None = None

    def are_in(self, content: mmap.mmap) -> bool:
        if not re.match(self.start, content[:_HEAD_BYTES], re.DOTALL):
            return False
        if self.older_end and content[-len(self.older_end) :] == self.older_end:
            return True
        covered = len(content) - len(self.after_digest) - _DIGEST_LETTERS
        with memoryview(content) as view:
            digest = sha256(view[:covered]).hexdigest().encode()
        return content[covered:] == digest + self.after_digest


_REPORT = _Marks(
    rb"<!doctype html>\n.*Only mythos-sandbox verify is proof\.</noscript>\n"
    rb'<script type="application/json" id="overview">',
    after_digest=b" -->\n",
    older_end=b"</script>\n",
)
_EXPORTS: Mapping[str, _Marks] = {
    "har": _Marks(
        rb'\{"log": \{"version": "1\.2", "creator": \{"name": "mythos-sandbox", ',
        after_digest=b'"}}\n',
        older_end=_PROOF + b'"}}\n',
    ),
    "sarif": _Marks(
        rb'\{"\$schema": "[^"]*", "version": "2\.1\.0", "runs": \[\{"tool": \{"driver": \{"name": "mythos-sandbox", ',
        after_digest=b'"}}\n',
        older_end=_PROOF + b'"]}}]}\n',
    ),
    "ocsf": _Marks(rb'\{"metadata": \{"product": \{"name": "mythos-sandbox", ', after_digest=b'"}}\n'),
    "atif": _Marks(rb'\{"schema_version": "ATIF-v[0-9.]+", "session_id": ', after_digest=b'"}}\n'),
    "junit": _Marks(
        rb'<\?xml [^>]*>\n<testsuites [^>]*>\n<testsuite name="mythos-sandbox" [^>]*>\s*'
        rb'<testcase classname="mythos-sandbox" name="conclusion"',
        after_digest=b" -->\n",
        older_end=b"</testsuites>\n",
    ),
    "markdown": _Marks(
        rb"## (Passed|Failed|Incomplete): \w+ \(rule [0-9]+, grade G[0-9]\)\n",
        after_digest=b" -->\n",
        older_end=_PROOF + b"\n",
    ),
}


@dataclass(frozen=True)
class OutputKind:
    """A kind of output, and how an earlier one is recognised."""

    name: str
    """For an error, as in "it is not an earlier report"."""
    matches: Callable[[mmap.mmap], bool]

    def is_in(self, path: Path) -> bool:
        """The file must not be empty. It can be of any size, since only the pages that are looked at are read."""
        with path.open("rb") as file:
            try:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError:  # No output of ours is too large to map, or lies in a file system like /sys.
                return False
        with content:
            return self.matches(content)


REPORT = OutputKind("an earlier report, or it has been edited", _REPORT.are_in)


def write_with_digest(file: BinaryIO, parts: Iterable[str], after_digest: str) -> None:
    """Writes the parts and then their SHA-256, which later shows that nobody has edited the export."""
    digest = sha256()
    for content in map(str.encode, parts):
        digest.update(content)
        file.write(content)
    file.write(f"{digest.hexdigest()}{after_digest}\n".encode())


def export(format_: str) -> OutputKind:
    matches = _has_only_our_flows if format_ == "flows" else _EXPORTS[format_].are_in
    return OutputKind(f"an earlier {format_} export, or it has been edited", matches)


def body(content: bytes) -> OutputKind:
    """A body can be any bytes, so only a copy of this very one is known to be ours."""
    return OutputKind("this body", lambda found: len(found) == len(content) and found[:] == content)


class Destination:
    """A file or a stream to write to. A path that can't be used is refused at once, before any work is done."""

    def __init__(self, path: Path | None, kind: OutputKind) -> None:
        self._path = path = None if str(path) in _STANDARD_OUTPUT else path
        self._kind = kind
        if path is None:
            return
        check_outside_runs(path)
        if path.is_dir():
            raise InputError(f"-o {path} is a folder. Name a file")
        if not path.parent.is_dir():
            raise InputError(f"-o {path}: there is no folder {path.parent}. Create it first")
        if not _is_stream(path):
            self._check_replaceable(path)

    @property
    def is_terminal(self) -> bool:
        if self._path is None:
            return sys.stdout.isatty()
        if not self._path.is_char_device():
            return False
        with self._path.open("wb") as device:
            return device.isatty()

    def open(self) -> AbstractContextManager[BinaryIO]:
        if self._path is None or _is_stream(self._path):
            return _spooled(self._path)
        return self._replacing(self._path)

    def _check_replaceable(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            size = path.stat().st_size
            if not path.is_file() or (size and not self._kind.is_in(path)):
                raise InputError(
                    f"-o {path} already exists, and is not {self._kind.name}. Name another file, or remove it"
                )

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[BinaryIO]:
        """Writes a draft, and renames it.

        A rename spares a file to which the path is a hard link, and shuts out whoever has the old one open.
        """
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with create_private(draft) as file:
                yield file
            hand_to_caller([draft])
            self._check_replaceable(path)
            draft.replace(target)
        except OSError as error:
            raise InputError(f"-o {path}: {error.strerror}. Nothing was written") from None
        finally:
            if draft.exists():
                draft.unlink()


def _is_stream(path: Path) -> bool:
    """A pipe, a device such as a terminal, or a descriptor that the shell opened."""
    return path.is_fifo() or path.is_char_device() or bool(_DESCRIPTOR.fullmatch(str(path)))


@contextmanager
def _spooled(stream: Path | None) -> Iterator[BinaryIO]:
    """What went down a pipe can't be taken back, so nothing does until all is written."""
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if stream:
            with stream.open("ab") as file:
                shutil.copyfileobj(spool, file)
        else:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def _has_only_our_flows(content: mmap.mmap) -> bool:
    """mitmproxy's format has no header, but each flow that we export names its trial, scenario and event."""
    try:
        return all(
            _fields(content, *_fields(content, *flow)[b"metadata"]).keys() >= _FLOW_METADATA
            for flow in _netstrings(content, 0, len(content))
        )
    except (ValueError, KeyError):
        return False


def _fields(content: mmap.mmap, start: int, end: int) -> dict[bytes, tuple[int, int]]:
    """A dictionary's keys, each with the place of its value."""
    items = _netstrings(content, start, end)
    return {
        content[key[0] : min(key[1], key[0] + 64)]: value for key, value in zip(items, items, strict=True)
    }


def _netstrings(content: mmap.mmap, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each payload starts and ends, in a row of mitmproxy's `LENGTH:PAYLOAD` and a letter for the type."""
    while start < end:
        length = _NETSTRING_LENGTH.match(content[start : start + 13])
        if length is None or start + length.end() + int(length[1]) >= end:
            raise ValueError("not a netstring")
        start += length.end()
        yield start, start + int(length[1])
        start += int(length[1]) + 1
