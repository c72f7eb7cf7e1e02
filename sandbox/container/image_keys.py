"""Real keys in an image's own files, as `COPY . .` leaves them there. A container gets placeholders in their place.

An image is searched once for each set of keys, and only the paths that were found are remembered. Most of an image is
other people's packages, which would take long to search, so a file that a package owns is passed over.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from pathlib import Path

from sandbox.container.docker import ImageConfig
from sandbox.container.gate import GATE_FOLDER
from sandbox.container.mounts import Mount
from sandbox.container.rootfs import Root
from sandbox.container.scratch import CACHE
from sandbox.container.workspace import open_file
from sandbox.evidence.events import as_text

_log = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 * 2**20
MAX_SEARCHED_BYTES = 128 * 2**20
_LEAST_COST_BYTES = 4096
_HASH_ROUNDS = 20_000
_PACKAGE_FOLDER = re.compile(
    rb"^(/usr)?/(s?bin|lib\w*|include|share)/|^/usr/local/(lib|include|share)/|^/etc/ssl/certs/"
    rb"|/(site|dist)-packages/"
)
"""Here packages' files and the user's own lie side by side, and the packages' lists tell them apart."""
_ONLY_PACKAGES = re.compile(
    rb"^/usr/local/(go|cargo|rustup|include/(node|python[\d.]+\w?))/|^/var/(cache|lib/(dpkg|apt|rpm))/|^/nix/store/"
    rb"|/node_modules/|^/usr(/local)?/lib\w*/python[\d.]+/(?!(site|dist)-packages/)"
    rb"|/(site|dist)-packages/(.*/)?__pycache__/"
)
"""Toolchains and package stores, of which there is no list."""
_SETTINGS_FILE = re.compile(rb"^\.env|^\.\w+rc$|\.(env|sh)$")
"""These are searched even if a package owns them."""
_DPKG_LIST = re.compile(rb"/var/lib/dpkg/info/[^/]+\.list")
_APK_DATABASES = (b"/lib/apk/db/installed", b"/usr/lib/apk/db/installed")

type _Entries = dict[bytes, os.DirEntry[bytes]]
"""By path in the container."""

_found: dict[tuple[str, ...], list[str]] = {}


def needs_search(image: ImageConfig) -> bool:
    return bool(image.known_keys) and _remembered(image) is None


def replace_keys(image: ImageConfig, root: Root, mounts: Sequence[Mount]) -> int:
    """Replaces the keys in a container's files. Returns the latest ctime that this caused, or 0.

    Only the gate may be running. Raises InputError for a key that can't be replaced.
    """
    if not image.known_keys:
        return 0
    if (paths := _remembered(image)) is None:
        skipped = {b"/dev", GATE_FOLDER.encode(), *(mount.path for mount in mounts if mount.is_kernel_view)}
        paths = _found[_identity(image)] = list(_search(image, root.path, skipped))
        _log.info("searched %s for real keys: %d files get placeholders", image.name, len(paths))
        with suppress(OSError):
            (record := _record(image)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            record.write_text(json.dumps(paths))
    latest = 0
    for path in paths:
        with open_file(root, path, "append", (0, 0)) as file:
            before = os.fstat(file.fileno())
            file.seek(0)
            content = image.known_keys.replaced(file.read())
            file.truncate(0)
            file.write(content)
            file.flush()
            os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
            latest = os.fstat(file.fileno()).st_ctime_ns
    return latest


def _identity(image: ImageConfig) -> tuple[str, ...]:
    return image.digest, *(key.value for key in image.known_keys.keys)


def _record(image: ImageConfig) -> Path:
    """The file that remembers a search. Its name comes from a slow hash, since a password may be among the keys."""
    identity = json.dumps(_identity(image)).encode()
    digest = hashlib.pbkdf2_hmac("sha256", identity, image.digest.encode(), _HASH_ROUNDS, 8)
    return CACHE / "files-with-keys" / digest.hex()


def _remembered(image: ImageConfig) -> list[str] | None:
    if _identity(image) not in _found:
        with suppress(OSError, ValueError):
            _found[_identity(image)] = list(json.loads(_record(image).read_bytes()))
    return _found.get(_identity(image))


def _search(image: ImageConfig, top: bytes, skipped: Set[bytes]) -> Iterator[str]:
    """Yields the text files that hold a whole key."""
    keys, entries = image.known_keys, _candidates(dict(_walk(top, skipped)))
    names = {p: p + b" " + (os.readlink(e.path) if e.is_symlink() else b"") for p, e in entries.items()}
    if keys.first_in(b"\n".join(names.values())):
        for path, name in names.items():
            image.refuse_any_key(name, f"the name or link {as_text(path)}")
    room = MAX_SEARCHED_BYTES
    for size, path in _likeliest_first(entries):
        if (room := room - max(size, _LEAST_COST_BYTES)) < 0:
            _log.info("%s has more files than are searched for real keys", image.name)
            return
        content = _read(entries[path])
        replaced = keys.replaced(content)
        image.refuse_any_key(replaced, f"the file {as_text(path)}")
        if replaced != content:
            yield os.fsdecode(path)


def _walk(top: bytes, skipped: Set[bytes]) -> Iterator[tuple[bytes, os.DirEntry[bytes]]]:
    """Follows no link. Of a folder that holds only packages, yields only the settings files."""
    folders = [b""]
    while folders:
        folder = folders.pop()
        only_packages = _ONLY_PACKAGES.search(folder + b"/") and folder != b"/var/lib/dpkg/info"
        with os.scandir(top + folder + b"/") as entries:
            for entry in entries:
                if (path := folder + b"/" + entry.name) in skipped:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                if not only_packages or _SETTINGS_FILE.search(entry.name):
                    yield path, entry


def _candidates(entries: _Entries) -> _Entries:
    # A package may list /bin/ls, where /bin is a link to /usr/bin.
    owned = {path.removeprefix(b"/usr") for path in _owned_by_packages(entries)}

    def is_of_a_package(path: bytes) -> bool:
        if path.startswith(b"/var/lib/dpkg/"):
            return True
        return path.removeprefix(b"/usr") in owned and bool(_PACKAGE_FOLDER.search(path))

    return {p: e for p, e in entries.items() if not is_of_a_package(p) or _SETTINGS_FILE.search(e.name)}


def _owned_by_packages(entries: _Entries) -> Iterator[bytes]:
    """The paths that dpkg, apk and Python's installers have listed."""
    for path, entry in entries.items():
        folder = path.rpartition(b"/")[0]
        if not entry.is_file(follow_symlinks=False):
            continue
        if _DPKG_LIST.fullmatch(path):
            yield from _read(entry).splitlines()
        elif path in _APK_DATABASES:
            for line in _read(entry).splitlines():
                if line.startswith(b"F:"):
                    folder = b"/" + line[2:]
                elif line.startswith(b"R:"):
                    yield folder + b"/" + line[2:]
        # A distribution with a direct_url.json (PEP 610) came from a folder or a URL, so it may be the user's own.
        elif path.endswith(b".dist-info/RECORD") and folder + b"/direct_url.json" not in entries:
            site = folder.rpartition(b"/")[0]
            yield from (site + b"/" + line.partition(b",")[0] for line in _read(entry).splitlines())


def _likeliest_first(entries: _Entries) -> Iterator[tuple[int, bytes]]:
    """Each file with its size. Settings are small, and are seldom among packages."""
    ranked = sorted(
        (
            bool(_PACKAGE_FOLDER.search(path)) and not _SETTINGS_FILE.search(entry.name),
            entry.stat().st_size,
            path,
        )
        for path, entry in entries.items()
        if entry.is_file(follow_symlinks=False)
    )
    return ((size, path) for _, size, path in ranked if size <= MAX_FILE_BYTES)


def _read(entry: os.DirEntry[bytes]) -> bytes:
    with open(entry.path, "rb") as file:
        return file.read(MAX_SEARCHED_BYTES)
