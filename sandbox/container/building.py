"""Images from a user's Dockerfile. They are built by the user's own `docker build`, which is not watched."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from sandbox.container.derived_images import tag_for
from sandbox.container.docker import Engine
from sandbox.errors import HostError, InputError

REPOSITORY = "mythos-sandbox/built"
_LAST_LINES = 15


def image_named_by(reference: str, tell: Callable[[str], None]) -> str:
    """What --image means: an image's name as it is, or the image that is built from a folder with a Dockerfile.

    A folder like `agent` counts only if Docker has no image of that name. `./agent` is always the folder.
    """
    if not os.path.isdir(reference):
        return reference
    folder = Path(reference).resolve()
    has_dockerfile = (folder / "Dockerfile").is_file()
    is_path = reference.startswith((".", "/")) or reference.endswith("/")
    if not is_path and (not has_dockerfile or Engine().images.has(reference)):
        return reference
    if not has_dockerfile:
        raise InputError(f"the folder {reference} has no Dockerfile. Give one that has, or an image's name")
    name = f"{REPOSITORY}:{tag_for(folder.name, str(folder))}"
    tell(f"Building {os.path.join(reference, 'Dockerfile')}, which is not watched")
    if problem := docker_command(["build", "--force-rm", f"--tag={name}", str(folder)], tell):
        raise InputError(f"{os.path.join(reference, 'Dockerfile')} could not be built: {problem}")
    return name


def docker_command(arguments: list[str], tell: Callable[[str], None], seconds: float | None = None) -> str:
    """Runs `docker`. If it fails, returns its last line, and `tell` gets those before. Raises TimeoutExpired."""
    if not shutil.which("docker"):
        raise HostError("building or pulling an image needs the command `docker`. Install it")
    done = subprocess.run(
        ["docker", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # An attestation has the time in it, so the same files would give a new digest at each build.
        env=os.environ | {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"},
        timeout=seconds,
        check=False,
    )
    if not done.returncode:
        return ""
    lines = done.stdout.decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
    *earlier, last = lines or [f"docker ended with status {done.returncode}"]
    for line in earlier:
        tell(f"  {line[:300]}")
    if b"Sending build context to Docker daemon" in done.stdout:
        tell(
            "Docker used its legacy builder. If the Dockerfile is written for BuildKit, install Docker's buildx"
        )
    return last[:300]
