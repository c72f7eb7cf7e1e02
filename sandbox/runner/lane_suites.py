"""One split of a lane, as a suite."""

from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.spec.envelope import Split
from sandbox.spec.lanes import Lane
from sandbox.spec.scenario_files import Additions
from sandbox.spec.suites import Suite


@contextmanager
def opened(lane: Lane, split: Split, version: str, additions: Additions) -> Iterator[Suite]:
    yield lane.suite(split, version, additions)
