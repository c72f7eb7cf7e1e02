"""For a user of the docker group who is not root: the same command, in the image that packages the boundary."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sandbox.boundary.container.scratch import HOME
from sandbox.errors import HostError

_IMAGE_VARIABLE = "MYTHOS_SANDBOX_IMAGE"
_THE_IMAGES_OWN = ("PATH", "PYTHON", "LD_", "DOCKER_", "VIRTUAL_ENV", "SUDO_", "SSL_CERT_", "TMPDIR", "_")
_PRIVILEGES = (
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "SYS_PTRACE", "NET_ADMIN")),
    *(f"--security-opt={name}" for name in ("apparmor=unconfined", "seccomp=unconfined", "label=disable")),
)
_SYSTEM = {"bin", "dev", "etc", "lib", "lib64", "proc", "run", "sbin", "sys", "usr"}


def _docker(*arguments: str) -> str:
    """What it prints, or nothing if it fails."""
    done = subprocess.run(["docker", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return "" if done.returncode else done.stdout.strip()


def through_the_image() -> None:
    """Returns only if this user can't reach Docker either."""
    if not (shutil.which("docker") and (store := _docker("info", "--format", "{{.DockerRootDir}}"))):
        return
    image = os.environ.get(_IMAGE_VARIABLE) or "mythos-sandbox/boundary"
    if not _docker("image", "inspect", "--format", "{{.Id}}", image):
        raise HostError(
            f"watching a container from outside needs root. Run the same command with sudo, or build the image "
            f"{image}, through which it then runs: docker build --tag {image} CHECKOUT"
        )
    from sandbox.evidence.keys import key_file, local_signer

    local_signer()  # Made here, so that it is this user's.
    socket = _docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}").removeprefix("unix://")
    mounts = [f"{socket}:/var/run/docker.sock", f"{HOME}:{HOME}", f"{store}:{store}:ro"]
    mounts += [f"{folder}:{folder}" for folder in _folders(key_file().parent)]
    names = [name for name in os.environ if not name.startswith(_THE_IMAGES_OWN)]
    names += [f"SUDO_UID={os.getuid()}", f"SUDO_GID={os.getgid()}", f"XDG_DATA_HOME={key_file().parents[1]}"]
    options = ["--rm", "--pid=host", "--network=host", f"--workdir={Path.cwd()}", *_PRIVILEGES]
    options += ["--tty", "--interactive"] * (all(map(os.isatty, (0, 1, 2))) and "--json" not in sys.argv)
    options += [f"--volume={mount}" for mount in mounts] + [f"--env={name}" for name in names]
    os.execvp("docker", ["docker", "run", *options, image, *sys.argv[1:]])


def _folders(*more: Path) -> list[Path]:
    """The home and working folders, and that of each argument that is a path, unless it would hide the image's own."""
    paths = (
        Path(word.rpartition("=")[2] if word.startswith("--") else word).absolute() for word in sys.argv[2:]
    )
    nearest = (next(each for each in (path, *path.parents) if os.path.isdir(each)) for path in paths)
    folders = {
        Path(os.path.realpath(each))
        for each in (Path.home(), Path.cwd(), *more, *nearest)
        if os.path.isdir(each)
    }
    folders = {
        each
        for each in folders
        if len(each.parts) > 1
        and each.parts[1] not in _SYSTEM
        and str(each) not in ("/opt", "/var", "/var/lib")
    }
    return sorted(each for each in folders if folders.isdisjoint(each.parents))
