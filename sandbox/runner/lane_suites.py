"""One split of a lane, as a suite."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.boundary.container.scratch import memory_folder
from sandbox.spec.envelope import Split
from sandbox.spec.lanes import SHIPPED_LANES, Lane
from sandbox.spec.scenario_files import Additions
from sandbox.spec.suites import Suite

EXAMPLE_KEY = SHIPPED_LANES / "example-holdout.key"


@contextmanager
def opened(lane: Lane, split: Split, version: str, key: Path | None, additions: Additions) -> Iterator[Suite]:
    if split != "holdout":
        yield lane.suite(split, version, additions)
        return
    from sandbox.holdouts import age, cases

    is_example = (lane.folder.parent / EXAMPLE_KEY.name).exists()
    identities = age.read_key(key, str(lane.folder.parent / EXAMPLE_KEY.name) if is_example else "")
    with memory_folder() as memory:
        yield cases.open_suite(lane, version, identities, additions, memory / "cases")
