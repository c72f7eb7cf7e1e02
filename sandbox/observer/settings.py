"""What the holder chose when starting the observer. No operator can change any of it."""

from dataclasses import dataclass
from pathlib import Path

from sandbox.boundary.network.orders import Upstream


@dataclass(frozen=True)
class Settings:
    data: Path
    name: str
    key: str | None
    jobs: int | None
    cluster: str | None
    upstream: Upstream
