"""Whom the reader trusts, as plain data. No key is trusted that it does not list.

`sandbox.config.trust` reads it from the reader's trust file.
"""

from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path


@dataclass(frozen=True)
class TrustedKey:
    fingerprint: str
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    revoked: bool = False

    def was_valid(self, moment: datetime) -> bool:
        return (self.valid_from or moment) <= moment <= (self.valid_until or moment)


@dataclass(frozen=True)
class TrustedObserver:
    name: str
    keys: tuple[TrustedKey, ...]
    independent_of: tuple[str, ...] = ()
    """Patterns over operators' names, in which only `*` and `?` are special."""
    url: str | None = None
    ca: str | None = None

    def is_independent_of(self, operator: str) -> bool:
        patterns = (pattern.replace("[", "[[]") for pattern in self.independent_of)
        return bool(operator) and any(fnmatchcase(operator, pattern) for pattern in patterns)

    def accepts(self, fingerprint: str, moment: datetime) -> bool:
        return any(
            key.fingerprint == fingerprint and not key.revoked and key.was_valid(moment) for key in self.keys
        )


@dataclass(frozen=True)
class TrustRoot:
    file: Path
    """Where it was read."""
    observers: tuple[TrustedObserver, ...]
    images: tuple[str, ...] = ()
    """If there are any, the run's image must be among these digests. So it is with `suites`."""
    suites: tuple[str, ...] = ()
    reviewers: frozenset[tuple[str, str]] = frozenset()
    """Each one's name and fingerprint."""

    def holder_of(self, fingerprint: str) -> tuple[TrustedObserver, TrustedKey] | None:
        pairs = ((observer, key) for observer in self.observers for key in observer.keys)
        return next(((observer, key) for observer, key in pairs if key.fingerprint == fingerprint), None)
