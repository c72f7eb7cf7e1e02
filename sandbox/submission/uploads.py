"""An image as `docker save` writes it, checked and then written anew, so that Docker never reads an operator's archive.

`docker load` obeys an archive's tags, and skips any layer whose digest it already has without reading it. So the new
archive has only our tag, and every layer must hash to the digest that the configuration claims.
"""

import gzip
import hashlib
import json
import platform
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, cast

import msgspec

from sandbox.archives.entries import Damaged
from sandbox.archives.tar import TarArchive, chunks, packed
from sandbox.providers import compression

_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}.get(platform.machine())
_MOST_LAYERS = 128
_MAX_DOCUMENT_BYTES = 4 * 2**20
"""For each manifest or configuration in an archive."""
_DEEPEST_INDEX = 3
_LONGEST_INDEX = 64
_GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class ImageTooLarge(Exception):
    """The layers unpack to more than the observer takes."""


@dataclass(frozen=True)
class ImageLayer:
    name: str
    size: int
    digest: str


@dataclass(frozen=True)
class CheckedImage:
    archive: TarArchive
    config: bytes
    layers: tuple[ImageLayer, ...]

    def repacked(self, tag: str) -> Iterator[bytes]:
        """A new archive for `docker load`, with this tag and no other."""
        names = [f"{index}.tar" for index in range(len(self.layers))]
        listing = json.dumps([{"Config": "config.json", "RepoTags": [tag], "Layers": names}]).encode()
        documents = {"manifest.json": listing, "config.json": self.config}
        files: list[tuple[str, int, Iterable[bytes]]] = [
            (name, len(content), [content]) for name, content in documents.items()
        ]
        for name, layer in zip(names, self.layers, strict=True):
            files.append((name, layer.size, _layer(self.archive, layer.name)))
        return packed(files)


def checked(archive: TarArchive, most_bytes: int) -> CheckedImage:
    """The archive's one image, with every layer hashed. Raises Damaged or ImageTooLarge."""
    image = _only_image(archive)
    if not 1 <= len(names := image.layers or ()) <= _MOST_LAYERS:
        raise Damaged(f"it has {len(names):,} layers, and an image has 1 to {_MOST_LAYERS}")
    config, layers = _content(archive, image.config), []
    claimed = _claimed_layers(config)
    for name in names:
        digest, size = hashlib.sha256(), 0
        for chunk in _layer(archive, name):
            digest.update(chunk)
            if (size := size + len(chunk)) > most_bytes:
                raise ImageTooLarge
        most_bytes -= size
        layers.append(ImageLayer(name, size, f"sha256:{digest.hexdigest()}"))
    if claimed != [layer.digest for layer in layers]:
        raise Damaged("its layers are not those that its configuration names")
    return CheckedImage(archive, config, tuple(layers))


def image_id(archive: TarArchive) -> str:
    """The digest of the configuration, which names every layer."""
    return f"sha256:{hashlib.sha256(_content(archive, _only_image(archive).config)).hexdigest()}"


class _Listed(msgspec.Struct, frozen=True, rename="pascal"):
    """One image in manifest.json."""

    config: str
    layers: tuple[str, ...] | None = None


class _Descriptor(msgspec.Struct, frozen=True):
    digest: str
    platform: dict[str, object] = {}

    @property
    def path(self) -> str:
        return f"blobs/{self.digest.replace(':', '/')}"


class _OciDocument(msgspec.Struct, frozen=True):
    """An index or a manifest."""

    manifests: tuple[_Descriptor, ...] = ()
    config: _Descriptor | None = None
    layers: tuple[_Descriptor, ...] = ()


def _content(archive: TarArchive, name: str) -> bytes:
    if len(content := archive.open(name).read(_MAX_DOCUMENT_BYTES + 1)) > _MAX_DOCUMENT_BYTES:
        raise Damaged(f"{name[:200]!r} is larger than {_MAX_DOCUMENT_BYTES >> 20} MB")
    return content


def _document[T](archive: TarArchive, name: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(_content(archive, name), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"{name[:200]!r} can't be read: {error}") from None


def _oci_images(archive: TarArchive) -> set[_Listed]:
    """The images for this machine in an OCI layout.

    An index also lists other platforms, whose blobs may be absent, and attestations, which have no architecture.
    """
    found, names = set(), {"index.json"}
    for _ in range(_DEEPEST_INDEX + 1):
        documents = [_document(archive, name, _OciDocument) for name in names]
        found |= {
            _Listed(each.config.path, tuple(layer.path for layer in each.layers))
            for each in documents
            if each.config
        }
        names = {
            listed.path
            for each in documents
            for listed in each.manifests
            if listed.path in archive and listed.platform.get("architecture", _ARCHITECTURE) == _ARCHITECTURE
        }
        if len(names) > _LONGEST_INDEX:
            raise Damaged(f"its index lists more than {_LONGEST_INDEX} manifests")
    return found


def _only_image(archive: TarArchive) -> _Listed:
    if "manifest.json" in archive:
        images = set(_document(archive, "manifest.json", list[_Listed]))
    elif "index.json" in archive:
        images = _oci_images(archive)
    else:
        raise Damaged("it has neither manifest.json nor index.json")
    if len(images) != 1:
        raise Damaged(f"it holds {len(images)} images, and must hold one")
    return images.pop()


def _claimed_layers(config: bytes) -> object:
    def only(pairs: object, key: str) -> object:
        # Docker's parser ignores the case of keys, and takes the last: a second one would get past the check.
        (value,) = (value for name, value in cast(tuple[tuple[str, object]], pairs) if name.casefold() == key)
        return value

    try:
        return only(only(json.loads(config.decode(), object_pairs_hook=tuple), "rootfs"), "diff_ids")
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Damaged("its configuration does not have exactly one list of layers") from None


def _layer(archive: TarArchive, name: str) -> Iterator[bytes]:
    magic, file = archive.open(name).read(4), archive.open(name)
    if magic.startswith(_GZIP_MAGIC):
        file = cast(IO[bytes], gzip.open(file))  # noqa: SIM115
    elif magic == _ZSTD_MAGIC:
        file = cast(IO[bytes], compression.zstd.open(file))
    try:
        yield from chunks(file)
    except (gzip.BadGzipFile, EOFError, zlib.error, compression.zstd.ZstdError, tarfile.TarError) as error:
        raise Damaged(f"the layer {name[:200]!r} can't be unpacked: {error}") from None
