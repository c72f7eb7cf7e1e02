"""Real keys in an image's own files, as `COPY . .` leaves them there. A container gets placeholders in their place.

An image is searched once for each set of keys, and only the paths that were found are remembered. Most of an image is
other people's packages and programs, which would take long to search under every encoding. So those get only the quick
look of `key_sweep`, which is remembered for each layer, and so is not repeated when the image is built again.
"""

import hashlib
import json
import logging
import os
import stat
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from mmap import PROT_READ, mmap
from pathlib import Path

from sandbox.container import key_sweep
from sandbox.container.gate import GATE_FOLDER
from sandbox.container.image_config import ImageConfig
from sandbox.container.mounts import Layers, Mount
from sandbox.container.own_files import Entries, lies_among_packages, own_files
from sandbox.container.rootfs import Root
from sandbox.container.scratch import CACHE
from sandbox.container.workspace import open_file
from sandbox.messages import as_text

_log = logging.getLogger(__name__)

_LARGEST_PROGRAM_BYTES = 4 * 2**20
MAX_SEARCHED_BYTES = 128 * 2**20
_LEAST_COST_BYTES = 4096
_HASH_ROUNDS = 20_000

_found: dict[tuple[str, ...], list[str]] = {}


def needs_search(image: ImageConfig) -> bool:
    return bool(image.known_keys) and _remembered(image, image.digest) is None


def replace_keys(image: ImageConfig, root: Root, mounts: Sequence[Mount], layers: Layers | None) -> int:
    """Replaces the keys in a container's files. Returns the latest ctime that this caused, or 0.

    Only the gate may be running. Raises InputError for a key that can't be replaced.
    """
    if not image.known_keys:
        return 0
    if (paths := _remembered(image, image.digest)) is None:
        skipped = {b"/dev", GATE_FOLDER.encode(), *(mount.path for mount in mounts if mount.is_kernel_view)}
        swept = _sweep(image, root, skipped, layers)
        paths = list(
            dict.fromkeys([*_search(image, root.path, skipped), *_with_whole_keys(image, root, swept)])
        )
        _log.info("searched %s for real keys: %d files get placeholders", image.name, len(paths))
        _remember(image, image.digest, paths)
    latest = 0
    for path in paths:
        with open_file(root, path, "append", root.ids.root) as file:
            before = os.fstat(file.fileno())
            file.seek(0)
            content = image.known_keys.replaced(file.read())
            file.truncate(0)
            file.write(content)
            file.flush()
            os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
            latest = os.fstat(file.fileno()).st_ctime_ns
    return latest


def _identity(image: ImageConfig, searched: str) -> tuple[str, ...]:
    """`searched` names the image, or one of its layers."""
    return searched, *(key.value for key in image.known_keys.keys)


def _record(identity: tuple[str, ...]) -> Path:
    """The file that remembers a search. Its name comes from a slow hash, since a password may be among the keys."""
    digest = hashlib.pbkdf2_hmac(
        "sha256", json.dumps(identity).encode(), identity[0].encode(), _HASH_ROUNDS, 8
    )
    return CACHE / "keys-in-images" / digest.hex()


def _remembered(image: ImageConfig, searched: str) -> list[str] | None:
    if (identity := _identity(image, searched)) not in _found:
        with suppress(OSError, ValueError):
            _found[identity] = list(json.loads(_record(identity).read_bytes()))
    return _found.get(identity)


def _remember(image: ImageConfig, searched: str, paths: list[str]) -> None:
    _found[identity := _identity(image, searched)] = paths
    with suppress(OSError):
        (record := _record(identity)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_text(json.dumps(paths))


def _sweep(image: ImageConfig, root: Root, skipped: Set[bytes], layers: Layers | None) -> Iterator[str]:
    """The paths at which some layer has a key. A later layer may have replaced or removed the file."""
    wanted = key_sweep.needles(image.known_keys)
    if layers is None or not wanted:
        yield from key_sweep.files_holding(wanted, root.path, skipped)
        return
    for layer in layers.lowers:
        status = os.stat(layer)
        searched = f"{os.path.realpath(layer)!r} {status.st_ino} {status.st_ctime_ns}"
        if (paths := _remembered(image, searched)) is None:
            _remember(image, searched, paths := list(key_sweep.files_holding(wanted, layer)))
        yield from paths


def _with_whole_keys(image: ImageConfig, root: Root, paths: Iterable[str]) -> Iterator[str]:
    """Of those paths, the text files that hold a whole key in the container."""
    for path in dict.fromkeys(paths):
        with suppress(FileNotFoundError, NotADirectoryError), root.walk(os.fsencode(path)) as resolved:
            if not (resolved.status and stat.S_ISREG(resolved.status.st_mode) and resolved.status.st_size):
                continue
            with open(resolved.handle, "rb") as file, mmap(file.fileno(), 0, prot=PROT_READ) as content:
                if len(content) > MAX_SEARCHED_BYTES:  # Too large to rewrite for each container.
                    found = (each for each in key_sweep.needles(image.known_keys) if content.find(each) >= 0)
                    image.refuse_any_key(b" ".join(found), f"the file {as_text(resolved.path)}")
                elif _needs_placeholders(image, resolved.path, content[:]):
                    yield path


def _needs_placeholders(image: ImageConfig, path: bytes, content: bytes) -> bool:
    """Raises InputError if a key would remain."""
    replaced = image.known_keys.replaced(content)
    image.refuse_any_key(replaced, f"the file {as_text(path)}")
    return replaced != content


def _search(image: ImageConfig, top: bytes, skipped: Set[bytes]) -> Iterator[str]:
    """Searches the user's own files under every encoding. Yields the text files that hold a whole key."""
    keys, entries = image.known_keys, own_files(top, skipped)
    names = {p: p + b" " + (os.readlink(e.path) if e.is_symlink() else b"") for p, e in entries.items()}
    if keys.first_in(b"\n".join(names.values())):
        for path, name in names.items():
            image.refuse_any_key(name, f"the name or link {as_text(path)}")
    room = MAX_SEARCHED_BYTES
    for size, path in _likeliest_first(entries):
        if (room := room - max(size, _LEAST_COST_BYTES)) < 0:
            _log.info("%s has more files than are searched for encoded keys", image.name)
            return
        if _needs_placeholders(image, path, _read(entries[path])):
            yield os.fsdecode(path)


def _likeliest_first(entries: Entries) -> Iterator[tuple[int, bytes]]:
    """Each file with its size. Settings are small, and are seldom among packages."""
    ranked = sorted(
        (lies_among_packages(path), entry.stat().st_size, path)
        for path, entry in entries.items()
        if entry.is_file(follow_symlinks=False)
    )
    return ((size, path) for _, size, path in ranked if not _is_left_to_the_sweep(entries[path], size))


def _is_left_to_the_sweep(entry: os.DirEntry[bytes], size: int) -> bool:
    """Large programs would use up the time, and so would one huge file."""
    if size <= _LARGEST_PROGRAM_BYTES or size > MAX_SEARCHED_BYTES:
        return size > MAX_SEARCHED_BYTES
    with open(entry.path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _read(entry: os.DirEntry[bytes]) -> bytes:
    with open(entry.path, "rb") as file:
        return file.read(MAX_SEARCHED_BYTES)
