"""The errors that reach a user or a calling program, grouped by who must act.

Each message names the cause and the remedy. A failed assessment is a result, and never one of these.
"""

from collections.abc import Iterator
from contextlib import contextmanager


class SandboxError(Exception):
    """The base of every error that mythos-sandbox raises on purpose."""


class InputError(SandboxError):
    """A file, an option or an image that the user gave can't be used."""


class HostError(SandboxError):
    """This machine lacks something that the boundary needs."""


class EvidenceLost(SandboxError):
    """An agent ran, and its evidence could not be stored."""


class InvalidEvidence(SandboxError):
    """A run is not what was sealed."""


class InternalError(SandboxError):
    """A fault in mythos-sandbox itself, which another machine reported."""


@contextmanager
def extra(name: str, what: str) -> Iterator[None]:
    """Turns a failed import in the block into advice to install the extra `name`, which `what` needs."""
    try:
        yield
    except ModuleNotFoundError:
        raise HostError(f"{what} needs an extra. Run: pip install 'mythos-sandbox[{name}]'") from None
