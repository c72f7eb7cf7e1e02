"""The size of a run of 2,000 turns beside one of 200, and what verifying it takes."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.conversations import TARGETS, over_http, over_socket, sealed_run
from benchmarks.measuring import COMMAND, Row, time_and_peak

TRAFFIC = {
    **{api: partial(over_http, api=api) for api in TARGETS},
    "responses in zstd": partial(over_http, api="responses", compressed=True),
    "responses on a WebSocket": over_socket,
    "anthropic, 8 conversations": partial(over_http, api="anthropic", at_once=8),
}
VERIFIED = ("anthropic", "responses in zstd", "responses on a WebSocket", "anthropic, 8 conversations")


def megabytes(run: Path) -> float:
    return sum(path.stat().st_size for path in run.rglob("*") if path.is_file()) / 1e6


def rows(folder: Path) -> Iterator[Row]:
    for name, traffic in TRAFFIC.items():
        long, short = (sealed_run(folder / str(turns), traffic, turns=turns) for turns in (2000, 200))
        sizes = f"{megabytes(long):.2f} MB and {megabytes(short):.2f} MB"
        yield Row(f"2,000 turns against 200: {name}", megabytes(long) / megabytes(short), "x", 15, sizes)
        if name in VERIFIED:
            seconds, peak = time_and_peak([COMMAND, "verify", str(long)])
            yield Row("  memory of verifying it", peak, " MB", 300, f"{seconds:.1f} s")
        for run in (long, short):
            shutil.rmtree(run.parent)
