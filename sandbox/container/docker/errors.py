"""Docker's errors as ours, each with a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

from docker.errors import APIError, DockerException

from sandbox.errors import HostError

SOCKET_VARIABLE = "MYTHOS_SANDBOX_ENGINE_SOCKET"
WRONG_SOCKET = (
    f"the boundary's container can't reach the engine. Set {SOCKET_VARIABLE} to the path that the engine's "
    "socket has on the engine's own machine"
)
_OTHER_FILES = (
    "Docker can't see this machine's files, as when it runs in a virtual machine or without root. "
    "Run the same command without sudo, or on the engine's own machine"
)


class ImageRefused(HostError):
    """Docker answered, and would not load an archive."""

    def __init__(self, explanation: str) -> None:
        super().__init__(explanation)
        self.explanation = explanation

    def __str__(self) -> str:
        return f"Docker could not load the image: {self.explanation}"


@contextmanager
def host_errors(missing_path: str = _OTHER_FILES) -> Iterator[None]:
    """Gives Docker's errors a remedy. Its API has no codes for them, so only its words tell them apart."""
    try:
        yield
    except APIError as error:
        said = str(error.explanation)
        if "bind source path does not exist" in said:
            raise HostError(missing_path) from None
        raise HostError(f"Docker refused: {said}") from None
    except (DockerException, OSError) as error:
        remedy = "Start it, or point DOCKER_HOST at its socket"
        if isinstance(cause := _root_cause(error), PermissionError):
            remedy = "Join the group docker and log in again, or run the same command with sudo"
        raise HostError(f"Docker does not answer ({cause}). {remedy}") from None


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__context__) if error.__context__ else error
