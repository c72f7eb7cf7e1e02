"""The errors that reach a user, grouped by who must act."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A file, an option or an image that the user gave can't be used."""


class HostError(Exception):
    """This machine lacks something that the boundary needs."""


class EvidenceLost(Exception):
    """An agent ran, and its evidence could not be stored."""


class InvalidEvidence(Exception):
    """A run is not what was sealed."""


@contextmanager
def extra(name: str, what: str) -> Iterator[None]:
    """Around the import of packages that only that extra installs."""
    try:
        yield
    except ModuleNotFoundError:
        raise HostError(f"{what} needs an extra. Run: pip install 'mythos-sandbox[{name}]'") from None
