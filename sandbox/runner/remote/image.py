"""The boundary's image. It holds the very code that is installed here, and is built on first use."""

import io
import os
import re
import tarfile
from collections import deque
from collections.abc import Callable

from sandbox.container.docker import Engine
from sandbox.errors import HostError, InputError
from sandbox.runner.remote import sources

REPOSITORY = "mythos-sandbox/boundary"
_IMAGE_VARIABLE = "MYTHOS_SANDBOX_IMAGE"
_BASE_VARIABLE = "MYTHOS_SANDBOX_BASE"
_LAST_LINES, _WIDTH = 15, 76
_STEP = re.compile(r"Step |(\[\d+/\d+\] )?STEP ")
"""How Docker and Podman begin the line that announces a step."""


def boundary_image(engine: Engine, tell: Callable[[str], None]) -> str:
    """The image's name. `tell` gets the lines of a build."""
    engine.check_kernel()
    engine.check_is_rootful()
    digest = sources.digest()
    if named := os.environ.get(_IMAGE_VARIABLE):
        if not _is_built_from(engine, named, digest):
            raise HostError(
                f"{_IMAGE_VARIABLE} names {named}, and Docker has no such image of this very release. "
                "Unset the variable to have one built"
            )
        return named
    name = f"{REPOSITORY}:{digest}"
    if engine.images.has(name):
        return name
    if _is_built_from(engine, REPOSITORY, digest):  # As by `docker compose build`.
        return REPOSITORY
    tell(f"Building {name}, in which the boundary runs. This is done once, and takes a few minutes.")
    base = os.environ.get(_BASE_VARIABLE)
    last_lines = deque[str](maxlen=_LAST_LINES)
    try:
        for line in engine.images.build(sources.build_context(), name, {"BASE": base} if base else {}):
            if _STEP.match(line):
                tell(f"  {line[:_WIDTH]}")
                last_lines.clear()
            else:
                last_lines.append(line)
    except HostError as error:
        for line in last_lines:
            tell(f"  {line[:300]}")
        raise HostError(
            f"the boundary's image could not be built ({str(error)[-200:]}). The engine must reach Debian's and "
            f"Python's packages, and debian:trixie-slim or the image that {_BASE_VARIABLE} names in its place"
        ) from None
    return name


def _is_built_from(engine: Engine, name: str, digest: str) -> bool:
    try:
        with engine.images.files_of(engine.images.get(name), sources.DIGEST_FILE) as pieces:
            content = pieces if isinstance(pieces, bytes) else b"".join(pieces)
    except InputError:
        return False
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        file = archive.extractfile(archive.getmembers()[0])
        return file is not None and file.read() == digest.encode()
