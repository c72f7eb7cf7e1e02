"""Checking a run, which is hostile input until each step has passed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sandbox.evidence.reading import Run
from sandbox.judge.results import Result
from sandbox.verify.opening import Sealed, open_sealed
from sandbox.verify.recomputing import judging, recompute

__all__ = ["Opened", "judging", "open_run", "open_sealed", "recompute"]


@dataclass(frozen=True)
class Opened:
    sealed: Sealed

    @property
    def run(self) -> Run:
        return self.sealed.run

    @cached_property
    def result(self) -> Result:
        return replace(recompute(self.sealed), run=str(self.run.folder.path))


def open_run(path: Path, trust: None = None) -> Opened:
    return Opened(open_sealed(path))
