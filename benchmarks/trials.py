"""Trials of an agent that does nothing, beside a bare container, and a lane beside its bare trials."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measuring import (
    BARE,
    COMMAND,
    IMAGE,
    QUIET,
    Row,
    medians,
    output,
    ratio,
    time_and_peak,
    watched,
)
from tests.support.product import is_gone, marked_sleep, wait_for, wait_for_marked

MORE = 30
IDLE = {"agent": {"command": ["true"]}}


def agent_outlives(folder: Path, victim: str) -> float:
    """Seconds from killing one of the product's processes to the death of an agent that it watched."""
    word, sleeping = marked_sleep(100)
    command = psutil.Popen(
        watched(folder, "sleeps", "--jobs", 2, "--trials", 2, agent={"command": sleeping}), **QUIET
    )
    agents, children = wait_for_marked(word, 2), command.children(recursive=True)
    (
        command if victim == "command" else next(each for each in children if victim in each.cmdline()[-1])
    ).kill()
    began = time.perf_counter()
    wait_for(lambda: (all if victim == "command" else any)(map(is_gone, agents)))
    seconds = time.perf_counter() - began
    if victim != "command":
        command.terminate()
    command.wait()
    return seconds


def rows(folder: Path) -> Iterator[Row]:
    one, bare = watched(folder, "idle", **IDLE), partial(output, [*BARE, IMAGE, "true"])
    ours, theirs = medians(partial(output, one), bare, rounds=15)
    yield ratio("One idle trial, against docker run", ours, theirs, 3.5)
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
    yield ratio("Each further trial, against docker run", (every - first) / MORE, theirs / 10, 0.8)
    yield ratio("  with --jobs 2", (on_all_cores - first) / MORE, theirs / 10, None)
    slowest = max(agent_outlives(folder, victim) for victim in ("command", "proxy_main", "worker_main"))
    yield Row("An agent's life after the command, a proxy or a worker is killed", slowest, " s", 2)
    reference = ["--image", "mythos-sandbox/support", "--jobs", "1"]
    cases = sorted(map(str, Path(__file__).parents[1].glob("scenarios/support/dev/*.yaml")))
    lane, plain = medians(
        partial(output, [COMMAND, "eval", "support", "--split", "dev", *reference]),
        partial(output, [COMMAND, "run", *cases, *reference]),
        rounds=7,
    )
    yield ratio("A lane, against running its cases as plain scenarios", lane, plain, 1.05)
