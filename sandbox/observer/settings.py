"""What the holder chose when starting the observer, and the limits on what it accepts. docs/observer.md states each."""

from dataclasses import dataclass
from pathlib import Path

from sandbox.proxy.process import Upstream

CONNECTIONS = 512
"""Past these, a new one displaces another."""
HEAD_SECONDS = 15
"""For a connection to send a request's head, and for a submission's body."""
REQUEST_BYTES = 4096
UPLOAD_IDLE_SECONDS = 60
UPLOADS_AT_ONCE = 4
QUEUE = 256


@dataclass(frozen=True)
class Settings:
    """The options of `serve` that the worker process needs. No operator can change any of them."""

    data: Path
    name: str
    key: str | None
    jobs: int | None
    cluster: str | None
    upstream: Upstream
    verbose: bool


@dataclass(frozen=True)
class ObserverLimits:
    """The limits that the holder can set."""

    image_bytes: int = 10 * 10**9
    """For an archive, and for its layers once they are unpacked."""
    images: int = 8
    """How many images are kept for each operator. The least recently used goes first."""
    queue: int = 4
    """Unfinished submissions of each operator."""
