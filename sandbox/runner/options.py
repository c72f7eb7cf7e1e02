"""The two records that start a run: what the user chose, and what the calling process contributes.

This module is loaded before the proxy process starts, so it imports nothing heavy.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.errors import InputError

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

    from sandbox.proxy.process import ProxyProcess, Upstream
    from sandbox.recompute.sealing import Attest
    from sandbox.runner.worker import Progress
    from sandbox.scanning.known_keys import KnownKeys

MAX_JOBS = 1024


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What the user chose. docs/commands.md describes each, as an option of `run`."""

    image: str | None
    """It replaces each scenario's own."""
    agent: Path | None
    policies: tuple[str, ...]
    enforce: bool
    trials: int | None
    thresholds: tuple[str, ...]
    """Each as DIMENSION=RATE."""
    out: Path | None
    jobs: int | None
    cluster: str | None
    resume: Path | None
    upstream_proxy: str | None = field(repr=False)
    upstream_ca: Path | None

    def __post_init__(self) -> None:
        if not isinstance(self.image, str | None):
            raise InputError(f"image={self.image!r}: give the name of an image that Docker has")
        for name, text in (("cluster", self.cluster), ("upstream_proxy", self.upstream_proxy)):
            if not isinstance(text, str | None):
                raise TypeError(f"{name} must be a str, and not {type(text).__name__}")
        if not isinstance(self.enforce, bool):
            raise TypeError(f"enforce must be a bool, and not {type(self.enforce).__name__}")
        for name, count in (("trials", self.trials), ("jobs", self.jobs)):
            if count is not None and not (type(count) is int and count >= 1):
                raise InputError(f"{name}={count!r}: give a whole number, 1 or more")
        if self.jobs and self.jobs > MAX_JOBS:
            raise InputError(f"jobs={self.jobs}: at most {MAX_JOBS:,} trials can run at once")


@dataclass(frozen=True, kw_only=True)
class RunHooks:
    """What the command or an observer adds to a run. The defaults are those of a calling program."""

    progress: "Progress | None" = None
    interrupted: Callable[[], bool] = lambda: False
    """Once this is true, the agents are killed, no trial begins, and what there is gets sealed."""
    during_trials: Callable[[], AbstractContextManager[None]] = nullcontext
    """Entered for as long as an agent may be running."""
    tell: Callable[[str], None] = lambda _: None
    """Gets a line about each slow step before the trials, such as building an image."""
    mask: "Callable[[KnownKeys], None]" = lambda _: None
    """Gets the run's real keys before any trial, to keep them out of what it shows."""
    proxy: "ProxyProcess | None" = None
    """One that was started ahead of the run. Whoever started it closes it."""
    upstream: "Upstream | None" = None
    """The upstream options, if they have been read already."""
    image_name: str | None = None
    """For the plan, if Docker knows the image by another name than its owner does."""
    signer: "Signer | None" = None
    """The user's own key, by default."""
    attest: "Attest | None" = None
