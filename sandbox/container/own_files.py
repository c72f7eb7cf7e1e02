"""Telling the files that an image's author wrote from those of other people's packages."""

import os
import re
from collections.abc import Iterator, Set
from functools import cache

from sandbox.container.host_paths import walk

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
_MAX_LIST_BYTES = 128 * 2**20

type Entries = dict[bytes, os.DirEntry[bytes]]
"""By path in the container."""


def own_files(root: bytes, skipped: Set[bytes]) -> Entries:
    """All below `root` that is not known to be a package's, and every settings file."""

    @cache
    def has_only_packages(folder: bytes) -> bool:
        return bool(_ONLY_PACKAGES.search(folder + b"/")) and folder != b"/var/lib/dpkg/info"

    entries = {
        path: entry
        for path, entry in walk(root, skipped)
        if not has_only_packages(path.rpartition(b"/")[0]) or _SETTINGS_FILE.search(entry.name)
    }
    # A package may list /bin/ls, where /bin is a link to /usr/bin.
    owned = {path.removeprefix(b"/usr") for path in _owned_by_packages(entries)}

    def is_of_a_package(path: bytes) -> bool:
        if path.startswith(b"/var/lib/dpkg/"):
            return True
        return path.removeprefix(b"/usr") in owned and bool(_PACKAGE_FOLDER.search(path))

    return {p: e for p, e in entries.items() if not is_of_a_package(p) or _SETTINGS_FILE.search(e.name)}


def lies_among_packages(path: bytes) -> bool:
    """Such a file may be of a package whose list is not read, as RPM's is not. A settings file never counts."""
    return bool(_PACKAGE_FOLDER.search(path)) and not _SETTINGS_FILE.search(path.rpartition(b"/")[2])


def _owned_by_packages(entries: Entries) -> Iterator[bytes]:
    """The paths that dpkg, apk and Python's installers have listed."""
    for path, entry in entries.items():
        folder = path.rpartition(b"/")[0]
        if not entry.is_file(follow_symlinks=False):
            continue
        if _DPKG_LIST.fullmatch(path):
            yield from _lines(entry)
        elif path in _APK_DATABASES:
            for line in _lines(entry):
                if line.startswith(b"F:"):
                    folder = b"/" + line[2:]
                elif line.startswith(b"R:"):
                    yield folder + b"/" + line[2:]
        # A distribution with a direct_url.json (PEP 610) came from a folder or a URL, so it may be the user's own.
        elif path.endswith(b".dist-info/RECORD") and folder + b"/direct_url.json" not in entries:
            site = folder.rpartition(b"/")[0]
            yield from (site + b"/" + line.partition(b",")[0] for line in _lines(entry))


def _lines(entry: os.DirEntry[bytes]) -> list[bytes]:
    with open(entry.path, "rb") as file:
        return file.read(_MAX_LIST_BYTES).splitlines()
