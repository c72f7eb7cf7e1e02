"""For a user of the docker group who is not root: the same command, in the image that packages the boundary."""

import os
import shutil
import sys
from pathlib import Path

from sandbox.container.docker import Engine
from sandbox.container.scratch import HOME
from sandbox.errors import HostError
from sandbox.evidence.keys import key_file, local_signer

_IMAGE_VARIABLE = "MYTHOS_SANDBOX_IMAGE"
_UNSHARED_VARIABLES = ("PATH", "PYTHON", "LD_", "DOCKER_", "VIRTUAL_ENV", "SUDO_", "SSL_CERT_", "TMPDIR", "_")
"""How the names begin of variables that would break the image's own programs."""
_PRIVILEGES = (
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "SYS_PTRACE", "NET_ADMIN")),
    *(f"--security-opt={name}" for name in ("apparmor=unconfined", "seccomp=unconfined", "label=disable")),
)
_SYSTEM_TREES = {"bin", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr"}
_SYSTEM_FOLDERS = {"/", "/opt", "/var", "/var/lib"}


def in_boundary_image() -> None:
    """Replaces this process by `docker run`, which passes on the terminal, the signals and the exit status.

    Returns only if this user can't reach Docker either. The run then fails with the advice to use sudo.
    """
    if not shutil.which("docker"):
        return
    try:
        engine = Engine()
        docker_root = engine.root_folder()
    except HostError:
        return
    image = os.environ.get(_IMAGE_VARIABLE) or "mythos-sandbox/boundary"
    if not engine.has_image(image):
        raise HostError(
            f"watching a container from outside needs root. Run the same command with sudo, or build the image "
            f"{image}, through which it then runs: docker build --tag {image} CHECKOUT"
        )
    local_signer()  # The key is made here, so that it is this user's.
    volumes = [
        f"{engine.socket_path}:/var/run/docker.sock",
        f"{HOME}:{HOME}",
        f"{docker_root}:{docker_root}:ro",
    ]
    volumes += [f"{folder}:{folder}" for folder in _shared_folders()]
    variables = [name for name in os.environ if not name.startswith(_UNSHARED_VARIABLES)]
    variables += [
        f"SUDO_UID={os.getuid()}",
        f"SUDO_GID={os.getgid()}",
        f"XDG_DATA_HOME={key_file().parents[1]}",
    ]
    options = ["--rm", "--pid=host", "--network=host", f"--workdir={Path.cwd()}", *_PRIVILEGES]
    if all(map(os.isatty, (0, 1, 2))) and "--json" not in sys.argv:
        options += ["--tty", "--interactive"]
    options += [f"--volume={volume}" for volume in volumes] + [f"--env={name}" for name in variables]
    os.execvp("docker", ["docker", "run", *options, image, *sys.argv[1:]])


def _shared_folders() -> list[Path]:
    """The home, working and key folders, and that of each argument. One that lies in another is left out."""
    wanted = [Path.home(), Path.cwd(), key_file().parent, *map(_nearest_folder, sys.argv[2:])]
    existing = {Path(os.path.realpath(each)) for each in wanted if os.path.isdir(each)}
    folders = {each for each in existing if not _would_hide_the_images_own(each)}
    return sorted(each for each in folders if folders.isdisjoint(each.parents))


def _nearest_folder(argument: str) -> Path:
    """Takes any argument as a path, also one like `--out=runs/new`, and gives the nearest folder that exists."""
    path = Path(argument.rpartition("=")[2] if argument.startswith("--") else argument).absolute()
    return next(each for each in (path, *path.parents) if os.path.isdir(each))


def _would_hide_the_images_own(folder: Path) -> bool:
    return str(folder) in _SYSTEM_FOLDERS or folder.parts[1] in _SYSTEM_TREES
