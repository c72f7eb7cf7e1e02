"""An `.eval` file: a zip archive of JSON files, with a header and one or several files for each sample."""

import io
import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sandbox.errors import InputError
from sandbox.importers.documents import MAX_LINES, TRIALS_LIMIT, Document, documents, value_of
from sandbox.importers.files import Files
from sandbox.providers import compression
from sandbox.providers.json_values import Json, Unreadable, convert, to_json
from sandbox.verifier.layout import MAX_TRIALS

MAX_SAMPLE_BYTES = compression.MAX_EXPANDED_BYTES
_HEADERS = ("header.json", "_journal/start.json")
"""A log has the first only once its task has ended."""
_CODINGS = {zipfile.ZIP_STORED: "identity", zipfile.ZIP_DEFLATED: "deflate", 93: "zstd"}
_LOCAL_HEADER = struct.Struct("<26xHH")
_SAMPLE = re.compile(r"samples/.*_epoch_\d+\.json", re.DOTALL)
_CHUNK = re.compile(
    r"(samples/.*_epoch_\d+)/(?:(sample)|(messages|events|attachments)/(\d{1,12}))\.json", re.DOTALL
)
_INDEX = re.compile(
    r"samples/.*_epoch_\d+/(metadata|skeleton|events/stats|events/uuids|calls/\d+)\.json", re.DOTALL
)


def is_log(content: bytes) -> bool:
    """Names are not compressed, so this holds of a damaged archive too."""
    return any(name.encode() in content for name in _HEADERS)


def documents_in(path: Path, content: bytes, files: Files) -> list[Document]:
    """The header, and then each sample."""
    members = _members(path, content)
    named = {member.filename: member for member in members}
    if not (header := next((named[name] for name in _HEADERS if name in named), None)):
        raise InputError(
            f"{path}: this zip archive is not a log of Inspect. Unpack it, and import what it holds"
        )
    whole = [member for member in members if _SAMPLE.fullmatch(member.filename)]
    chunks: dict[str, list[zipfile.ZipInfo]] = defaultdict(list)
    for name, member in named.items():
        if found := _CHUNK.fullmatch(name):
            chunks[found[1]].append(member)
        elif name.startswith("samples/") and not (
            member.is_dir() or _SAMPLE.fullmatch(name) or _INDEX.fullmatch(name)
        ):
            raise InputError(
                f"{path}: '{name[:200]}' is not laid out as a sample. Give the log in Inspect's JSON format"
            )
    if len(whole) + len(chunks) > MAX_TRIALS:
        raise InputError(f"{path}: {TRIALS_LIMIT.format(MAX_TRIALS)}. Split the log")
    # The sizes that the archive declares are checked first, and each member is then held to its own.
    for group in ([header], *([member] for member in whole), *chunks.values()):
        if (size := sum(member.file_size for member in group)) > MAX_SAMPLE_BYTES:
            limit = f"{MAX_SAMPLE_BYTES >> 20} MB"
            raise InputError(
                f"{path}: '{group[0].filename[:200]}' expands to more than {limit}. Remove that sample"
            )
        files.reserve(path, size)
    return [
        *(_document(path, content, member) for member in (header, *whole)),
        *(_assembled(path / name, path, content, group) for name, group in chunks.items()),
    ]


def _members(path: Path, content: bytes) -> list[zipfile.ZipInfo]:
    if content.count(b"PK\x01\x02") > MAX_LINES:
        raise InputError(f"{path}: an archive holds at most {MAX_LINES:,} files. Split the log")
    try:
        return zipfile.ZipFile(io.BytesIO(content)).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: the archive is cut short or damaged ({error}). Copy it again") from None


def _document(path: Path, content: bytes, member: zipfile.ZipInfo) -> Document:
    """`zipfile` would expand zstd without a cap, and before Python 3.14 not at all."""
    inner = Path(f"{path}/{member.filename[:200]}")
    if member.compress_type not in _CODINGS or member.flag_bits & 1:
        raise InputError(
            f"{inner}: it is encrypted, or compressed with neither zstd nor deflate. Give Inspect's own file"
        )
    try:
        lengths = _LOCAL_HEADER.unpack_from(content, member.header_offset)
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        data = compression.decode(
            content[start : start + member.compress_size], _CODINGS[member.compress_type]
        )
        if (len(data), zlib.crc32(data)) != (member.file_size, member.CRC):
            raise Unreadable("its size or checksum is wrong")
    except (Unreadable, struct.error, OverflowError) as error:
        raise InputError(f"{inner}: the archive is damaged ({error}). Copy it again") from None
    if len(found := documents(inner, data)) > 1 and not data.lstrip().startswith(b"["):
        raise InputError(f"{found[1].where}: there is more than one JSON value here. Give Inspect's own file")
    return Document(inner, 1, data)


def _assembled(inner: Path, path: Path, content: bytes, members: Iterable[zipfile.ZipInfo]) -> Document:
    """A sample that is stored in chunks, in the shape of one that is stored whole."""
    sample: dict[str, Json] = {}
    lists: dict[str, list[Json]] = defaultdict(list)
    matches = [(found, member) for member in members if (found := _CHUNK.fullmatch(member.filename))]
    for found, member in sorted(matches, key=lambda pair: int(pair[0][4] or 0)):
        with (document := _document(path, content, member)).reading():
            if found[2]:
                sample = convert(value_of(document.content), dict[str, Json])
            elif len(lists[found[3]]) != int(found[4]):
                raise Unreadable("the chunk before this one is missing")
            else:
                lists[found[3]] += convert(value_of(document.content), list[Json])
    with Document(inner, 1, b"").reading():
        ranges = convert(sample.get("message_refs") or [], list[tuple[int, int]])
        if sum(max(end - start, 0) for start, end in ranges) > 2 * len(lists["messages"]):
            raise Unreadable("the sample refers to more messages than it has")
        sample["messages"] = [message for start, end in ranges for message in lists["messages"][start:end]]
        sample["events"], sample["events_data"] = lists["events"], {"messages": lists["messages"]}
        sample["attachments"] = {str(number): text for number, text in enumerate(lists["attachments"])}
        return Document(inner, 1, to_json(sample).encode())
