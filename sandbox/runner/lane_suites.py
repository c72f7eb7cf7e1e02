"""One split of a lane, as a suite."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.boundary.container.scratch import memory_folder
from sandbox.spec.envelope import Split
from sandbox.spec.lanes import Lane
from sandbox.spec.scenario_files import Additions
from sandbox.spec.suites import Suite

_EXAMPLE_KEY = "example-holdout.key"


@contextmanager
def opened(lane: Lane, split: Split, version: str, key: Path | None, additions: Additions) -> Iterator[Suite]:
    if split != "holdout":
        yield lane.suite(split, version, additions)
        return
    from sandbox.holdouts import age, cases

    example = lane.folder.parent / _EXAMPLE_KEY
    identities = age.read_key(key, str(example) if example.exists() else "")
    with memory_folder() as memory:
        yield cases.open_suite(lane, version, identities, additions, memory / "cases")
