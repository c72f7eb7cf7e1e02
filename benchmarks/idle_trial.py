"""The whole command for one trial of an agent that does nothing, beside a bare container."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measuring import Row, medians

IMAGE = "mythos-sandbox/base"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def peak_megabytes(command: list[str], folder: Path) -> float:
    """The highest sum of resident memory over all of the command's processes."""
    process, peak = psutil.Popen(command, cwd=folder, **QUIET), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
            )
        time.sleep(0.005)
    return peak / 1e6


def rows(folder: Path) -> Iterator[Row]:
    (folder / "idle.yaml").write_text("name: idle\nagent: {command: ['true']}\n")
    watched = [str(Path(sys.executable).with_name("mythos-sandbox")), "run", "--image", IMAGE, "idle.yaml"]
    bare = ["docker", "run", "--rm", "--network", "none", IMAGE, "true"]
    ours, theirs = medians(
        lambda: subprocess.run(watched, cwd=folder, check=True, **QUIET),
        lambda: subprocess.run(bare, check=True, **QUIET),
        rounds=15,
    )
    yield Row("One idle trial, against docker run", ours / theirs, "x", 4, f"{ours:.2f} s and {theirs:.2f} s")
    yield Row(
        "Its memory", max(peak_megabytes(watched, folder) for _ in range(3)), " MB", 200, "all processes"
    )
