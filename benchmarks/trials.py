"""Trials of an agent that does nothing, beside a bare container, and a lane beside its bare trials."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import BARE, COMMAND, IMAGE, Row, medians, output, ratio, time_and_peak, watched

MORE = 30
IDLE = {"agent": {"command": ["true"]}}


def rows(folder: Path) -> Iterator[Row]:
    one, bare = watched(folder, "idle", **IDLE), partial(output, [*BARE, IMAGE, "true"])
    ours, theirs = medians(partial(output, one), bare, rounds=15)
    yield ratio("One idle trial, against docker run", ours, theirs, 4)
    yield Row(
        "  its memory", max(time_and_peak(one, 0.005)[1] for _ in range(3)), " MB", 200, "all processes"
    )
    many = [*one, "--trials", str(1 + MORE)]
    first, every, on_all_cores, theirs = medians(
        partial(output, one),
        partial(output, many),
        partial(output, [*many, "--jobs", "2"]),
        lambda: [bare() for _ in range(10)],
        rounds=3,
    )
    yield ratio("Each further trial, against docker run", (every - first) / MORE, theirs / 10, 1.25)
    yield ratio("  with --jobs 2", (on_all_cores - first) / MORE, theirs / 10, None)
    reference = ["--image", "mythos-sandbox/support", "--jobs", "1"]
    cases = sorted(map(str, Path(__file__).parents[1].glob("scenarios/support/dev/*.yaml")))
    lane, plain = medians(
        partial(output, [COMMAND, "eval", "support", "--split", "dev", *reference]),
        partial(output, [COMMAND, "run", *cases, *reference]),
        rounds=7,
    )
    yield ratio("A lane, against running its cases as plain scenarios", lane, plain, 1.05)
