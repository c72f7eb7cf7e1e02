"""Measuring things in turn, so that a change in the machine's load falls on all of them alike."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

IMAGE = "mythos-sandbox/base"
COMMAND = str(Path(sys.executable).with_name("mythos-sandbox"))
BARE = ["docker", "run", "--rm", "--network", "none"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@dataclass(frozen=True)
class Row:
    what: str
    value: float
    unit: str
    limit: float | None
    """None for another tool's figure."""
    detail: str = ""


def in_turn[T](*works: Callable[[], T], rounds: int) -> list[list[T]]:
    """What each returned in each round. A first round warms the caches, and is not counted."""
    results = [[work() for work in works] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*results[1:], strict=True)]


def medians(*works: Callable[[], object], rounds: int) -> list[float]:
    """Seconds for each."""

    def timed(work: Callable[[], object]) -> Callable[[], float]:
        def seconds() -> float:
            began = time.perf_counter()
            work()
            return time.perf_counter() - began

        return seconds

    return list(map(statistics.median, in_turn(*map(timed, works), rounds=rounds)))


def ratio(what: str, ours: float, theirs: float, limit: float | None) -> Row:
    scale, unit = (1000, "ms") if max(ours, theirs) < 0.1 else (1, "s")
    return Row(what, ours / theirs, "x", limit, f"{ours * scale:.2f} {unit} and {theirs * scale:.2f} {unit}")


def watched(folder: Path, name: str, *options: object, image: str = IMAGE, **scenario: object) -> list[str]:
    """The command that runs this scenario."""
    (file := folder / f"{name}.yaml").write_text(json.dumps({"name": name, **scenario}))
    return [COMMAND, "run", "--image", image, str(file), "--jobs", "1", *map(str, options)]


def output(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def answer(command: list[str]) -> str:
    return json.loads(output([*command, "--json"]))["trials"][0]["answer"]


def time_and_peak(command: list[str], pause: float = 0.05) -> tuple[float, float]:
    """Seconds, and the highest sum of resident megabytes over all of the command's processes."""
    began, process, peak = time.perf_counter(), psutil.Popen(command, **QUIET), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
            )
        time.sleep(pause)
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak / 1e6
