"""Where an image keeps CA bundles. The search is made once for each image, and remembered."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sandbox import __version__

_CACHE = Path("/var/cache/mythos-sandbox", __version__)
_STORE_NAMES = {
    b"ca-bundle.crt",
    b"ca-bundle.pem",
    b"ca-certificates.crt",
    b"cacert.pem",
    b"cacerts",
    b"cacerts.txt",
    b"roots.pem",
    b"tls-ca-bundle.pem",
}


def find_stores(digest: str, layers: Iterable[bytes]) -> list[str]:
    """A later layer may have removed some of these paths."""
    with suppress(OSError, ValueError):
        return list(json.loads((_CACHE / digest).read_bytes()))
    stores = sorted({os.fsdecode(path) for layer in layers for path in _search(layer, b"")})
    with suppress(OSError):
        _CACHE.mkdir(parents=True, exist_ok=True)
        (_CACHE / digest).write_text(json.dumps(stores))
    return stores


def _search(tree: bytes, folder: bytes) -> Iterator[bytes]:
    with os.scandir(tree + folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if folder or entry.name not in (b"proc", b"sys", b"dev", b"workspace"):
                    yield from _search(tree, folder + b"/" + entry.name)
            elif entry.name in _STORE_NAMES and entry.is_file(follow_symlinks=False):
                yield folder + b"/" + entry.name
