"""Storing a body as a *patch*: only what it adds to an earlier one, its *base*.

Each request to a model repeats the conversation so far, so whole bodies would grow with the square of its length.

A patch is a line with the base's name and the number of its first bytes that are *kept*, and then the rest of the body
as a zstd frame. The frame's dictionary is the base's own rest, with a little before it.

The base is a blob in the same folder. It may be a patch too, and those down to a whole blob are a *chain*. The writer
keeps to the limits below by storing a body whole, so a reader takes anything past them as invalid.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from sandbox.errors import InvalidEvidence
from sandbox.providers.compression import zstd
from sandbox.scanning.prompts import shared_start

SUFFIX = ".patch"
MIN_BODY_BYTES = 4096
"""A smaller file takes one block of the disk anyway."""
MAX_BODY_BYTES = 32 * 2**20
MAX_CHAIN_LINKS = 4096
MAX_CHAIN_BYTES = 4 * 2**30
"""Of a chain's bodies together, which must all be rebuilt to get at its last."""
MAX_TOTAL_BYTES = 32 * 2**30
"""Of the bodies that one attempt's patches stand for."""

_HEAD = re.compile(rb"([a-z]{1,8}[0-9]{1,12}(?:\.patch)?) ([0-9]{1,9})\n")
_CONTEXT_BYTES = 32 * 1024
_MAX_SHARE_OF_BODY = 0.9
_RECENT_BYTES, _RECENT_BODIES, _RECENT_OUTGROWN = 64 * 2**20, 256, 4
_MAX_PIECES, _SHORTEST_PIECE, _BYTES_A_PIECE = 2**16, 24, 64


def is_patch(name: str) -> bool:
    return name.endswith(SUFFIX)


def make(content: bytes, base_name: str, base: bytes) -> bytes:
    kept, option = shared_start(content, base), zstd.CompressionParameter
    options: dict[int, int] = {
        option.compression_level: 1,
        option.window_log: (len(base) + len(content) - 2 * kept + _CONTEXT_BYTES).bit_length(),
        option.enable_long_distance_matching: 1,
        option.checksum_flag: 1,
    }
    compressor = zstd.ZstdCompressor(options=options, zstd_dict=_dictionary(base, kept))
    head = f"{posixpath.basename(base_name)} {kept}\n".encode()
    return head + compressor.compress(content[kept:], compressor.FLUSH_FRAME)


def _dictionary(base: bytes, kept: int) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(base[max(kept - _CONTEXT_BYTES, 0) :], is_raw=True).as_prefix


def is_complete(stored: bytes) -> bool:
    """False for a patch that was not written to its end."""
    try:
        return zstd.get_frame_size(frame := Patch.parse("", stored).frame) == len(frame)
    except (InvalidEvidence, zstd.ZstdError):
        return False


@dataclass(frozen=True)
class Patch:
    name: str
    base: str
    kept: int
    size: int
    """Of the body."""
    frame: bytes

    @classmethod
    def parse(cls, name: str, stored: bytes) -> "Patch":
        if not (head := _HEAD.match(stored)):
            raise InvalidEvidence(f"{name} is not a patch")
        kept, frame = int(head[2]), stored[head.end() :]
        try:
            rest = zstd.get_frame_info(frame).decompressed_size
        except zstd.ZstdError:
            raise InvalidEvidence(f"{name} is not a patch") from None
        if (
            rest is None
            or not MIN_BODY_BYTES <= kept + rest <= MAX_BODY_BYTES
            or len(frame) > 2 * (kept + rest)
        ):
            raise InvalidEvidence(f"{name} stands for a body of a size that this tool stores whole")
        return cls(name, posixpath.join(posixpath.dirname(name), head[1].decode()), kept, kept + rest, frame)

    def applied_to(self, base: bytes) -> bytes:
        try:
            decompressor = zstd.ZstdDecompressor(_dictionary(base, self.kept))
            rest = decompressor.decompress(self.frame, self.size - self.kept + 1)
        except (ValueError, zstd.ZstdError):
            raise InvalidEvidence(f"{self.name} does not fit its base") from None
        content = b"".join((memoryview(base)[: self.kept], rest))
        if len(content) != self.size or not decompressor.eof or decompressor.unused_data:
            raise InvalidEvidence(f"{self.name} does not fit its base")
        return content


@dataclass(frozen=True)
class _Body:
    name: str
    content: bytes
    links: int
    chain_bytes: int
    pieces: frozenset[int] = frozenset()

    def has_room_for(self, size: int) -> bool:
        return self.links < MAX_CHAIN_LINKS and self.chain_bytes + size <= MAX_CHAIN_BYTES

    @property
    def weight(self) -> int:
        return len(self.content) + len(self.pieces) * _BYTES_A_PIECE


class _Recent:
    """The bodies that are likely to be a base soon: the latest of each conversation.

    One that a longer body was built on is *outgrown*. Only a few of those are kept, so that a busy conversation does
    not push out one that waits for it.
    """

    def __init__(self) -> None:
        self.bodies: dict[str, _Body] = {}
        """Oldest first."""
        self._outgrown: dict[str, None] = {}
        self._weight = 0

    def add(
        self, name: str, content: bytes, base: _Body | None, pieces: frozenset[int] = frozenset()
    ) -> _Body:
        links, before = (base.links + 1, base.chain_bytes) if base else (0, 0)
        self.bodies[name] = body = _Body(name, content, links, before + len(content), pieces)
        self._weight += body.weight
        if base and len(base.content) <= len(content):
            self._outgrown[base.name] = None
        while (
            len(self._outgrown) > _RECENT_OUTGROWN
            or len(self.bodies) > _RECENT_BODIES
            or self._weight > _RECENT_BYTES
        ):
            self.forget(next(iter(self._outgrown or self.bodies)))
        return body

    def forget(self, name: str) -> None:
        self._outgrown.pop(name, None)
        if body := self.bodies.pop(name, None):
            self._weight -= body.weight


class PatchWriter:
    """Chooses a base for each body of one attempt."""

    def __init__(self) -> None:
        self._recent = _Recent()
        self._room = MAX_TOTAL_BYTES

    def patch(self, name: str, content: bytes) -> bytes | None:
        """What to store under `name` with SUFFIX. None if the body is to be stored whole, under `name`."""
        if not MIN_BODY_BYTES <= len(content) <= min(MAX_BODY_BYTES, self._room):
            return None
        pieces = _pieces(content)
        base = max(reversed(self._recent.bodies.values()), key=lambda b: len(b.pieces & pieces), default=None)
        if base and not base.has_room_for(len(content)):
            self._recent.forget(base.name)
        elif (
            base and len(patch := make(content, base.name, base.content)) < len(content) * _MAX_SHARE_OF_BODY
        ):
            self._room -= len(content)
            self._recent.add(name + SUFFIX, content, base, pieces)
            return patch
        self._recent.add(name, content, None, pieces)
        return None


def _pieces(content: bytes) -> frozenset[int]:
    """Hashes by which two bodies are alike. A brace ends each message in JSON, and compressed data has some too."""
    return frozenset(
        hash(piece) for piece in content.split(b"}", _MAX_PIECES) if len(piece) >= _SHORTEST_PIECE
    )


class PatchReader:
    """Rebuilds bodies. In the order in which they were written, each takes one step."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        """`read` gives a file as it is stored."""
        self._read = read
        self._recent = _Recent()
        self._counted: set[str] = set()
        self._totals: dict[str, int] = {}

    def content(self, name: str) -> bytes:
        """The body of any blob."""
        if not is_patch(name):
            return self._read(name)
        too_long = InvalidEvidence(f"{name} rests on a longer chain of patches than this tool writes")
        chain: list[str] = []
        size = 0
        while name not in self._recent.bodies and is_patch(name):
            chain.append(name)
            patch = self._counted_patch(name)
            name, size = patch.base, size + patch.size
            if len(chain) > MAX_CHAIN_LINKS or size > MAX_CHAIN_BYTES:
                raise too_long
        body = self._recent.bodies.get(name) or self._recent.add(name, self._read(name), None)
        for name in reversed(chain):
            patch = Patch.parse(name, self._read(name))
            if not body.has_room_for(patch.size):
                raise too_long
            body = self._recent.add(name, patch.applied_to(body.content), body)
        return body.content

    def _counted_patch(self, name: str) -> Patch:
        patch, folder = Patch.parse(name, self._read(name)), posixpath.dirname(name)
        if name not in self._counted:
            self._counted.add(name)
            self._totals[folder] = self._totals.get(folder, 0) + patch.size
        if self._totals[folder] > MAX_TOTAL_BYTES:
            raise InvalidEvidence(f"the patches beside {name} stand for more than this tool writes")
        return patch


def bases_first(names: Collection[str], read: Callable[[str], bytes]) -> Iterator[tuple[str, str | None]]:
    """Each name with its base, if it is a patch. They come in the order of their numbers, but each after its base."""
    waiting = set(names)
    for name in sorted(
        names, key=lambda name: (posixpath.dirname(name), len(name.removesuffix(SUFFIX)), name)
    ):
        chain: list[tuple[str, str | None]] = []
        link: str | None = name
        while link and link in waiting:
            waiting.remove(link)
            chain.append((link, Patch.parse(link, read(link)).base if is_patch(link) else None))
            link = chain[-1][1]
        yield from reversed(chain)
