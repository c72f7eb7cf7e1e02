"""Images that are another image with some files added. Nothing is run to make one, and each is made only once."""

import hashlib
import io
import posixpath
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sandbox.config.paths import is_under
from sandbox.container.docker import Engine
from sandbox.container.docker.images import Archive
from sandbox.container.image_config import ImageConfig
from sandbox.errors import InputError

REPOSITORY = "mythos-sandbox/derived"


def with_overlay(engine: Engine, base: ImageConfig, source: ImageConfig, paths: Sequence[str]) -> str:
    """Lays folders or files of `source` over `base`, and gives the new image's name."""
    if source.digest == base.digest:
        return base.name

    def archives() -> Iterator[tuple[str, Archive]]:
        for path in paths:
            yield "/", _archive({}, {}, [path])  # Docker makes the folders that lead to it.
            with engine.images.files_of(source, path) as archive:
                yield posixpath.dirname(path), archive

    _check_kept(base, paths)
    name = _name(base.name, base.digest, source.digest, *paths)
    if not engine.images.has(name):
        engine.images.derive(base, name, archives(), {})
    return name


def with_files(
    engine: Engine,
    base: ImageConfig,
    label: str,
    *,
    files: Mapping[str, Path],
    programs: Mapping[str, Path] | None = None,
    open_folders: Sequence[str] = (),
    env: Mapping[str, str],
) -> str:
    """Adds files of this machine, empty folders in which anyone may write, and variables.

    `programs` are files that are made executable. The new image's name begins with `label`.
    """
    if not (files or programs or open_folders or env):
        return base.digest
    _check_kept(base, [*files, *(programs or ())])
    archive = _archive(files, programs or {}, open_folders)
    name = _name(label, base.digest, hashlib.sha256(archive).hexdigest(), *map(repr, env.items()))
    if not engine.images.has(name):
        engine.images.derive(base, name, [("/", archive)], env)
    return name


def tag_for(label: str, *inputs: str) -> str:
    """A tag that starts with as much of the label as Docker takes, and changes with the inputs."""
    start = re.sub(r"[^A-Za-z0-9_.-]+", "-", label.rpartition(":")[2] if REPOSITORY in label else label)
    digest = hashlib.sha256("\0".join(inputs).encode(errors="surrogateescape")).hexdigest()
    return f"{start.strip('.-')[:80] or 'image'}-{digest[:20]}"


def _name(label: str, *inputs: str) -> str:
    return f"{REPOSITORY}:{tag_for(label, *inputs)}"


def _check_kept(base: ImageConfig, paths: Sequence[str]) -> None:
    for path in paths:
        for volume in base.volumes:
            if is_under(path, volume) or is_under(volume, path):
                raise InputError(
                    f"{path} can't be added to the image {base.name}, whose VOLUME {volume} hides it"
                )


def _archive(files: Mapping[str, Path], programs: Mapping[str, Path], open_folders: Sequence[str]) -> bytes:
    """Root's files, with no time of their own, so that equal files give an equal archive."""

    def as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if entry.isdir() or entry.mode & 0o100 or f"/{entry.name}" in programs else 0o644
        return entry.replace(mode=mode, mtime=1e9, uid=0, gid=0, uname="", gname="")

    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for target, source in (*files.items(), *programs.items()):
            if source.is_dir():
                # The folder's own entry would change the owner and the mode of one that is there.
                for each in sorted(source.iterdir()):
                    archive.add(each, posixpath.join(target, each.name), filter=as_roots)
            else:
                archive.add(source, target, filter=as_roots)
        for folder in open_folders:
            entry = tarfile.TarInfo(folder.lstrip("/"))
            entry.type, entry.mode = tarfile.DIRTYPE, 0o777
            archive.addfile(entry)
    return content.getvalue()
