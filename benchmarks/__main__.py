"""Prints each figure beside its limit, and fails if one is past it. Arguments choose among the benchmarks."""

import contextlib
import importlib
import os
import sys
import tempfile
from pathlib import Path

BENCHMARKS = (
    "trials",
    "workload",
    "requests",
    "volume",
    "evidence",
    "exports",
    "judging",
    "page",
    "observer",
)

missed = 0
for name in sys.argv[1:] or BENCHMARKS:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        for row in benchmark.rows(Path(folder)):
            missed += (over := row.limit is not None and row.value > row.limit)
            mark, limit = (
                ("", "")
                if row.limit is None
                else ("MISSED" if over else "ok", f"limit {row.limit:g}{row.unit}")
            )
            print(
                f"{mark:<7}{row.what:<62}{f'{row.value:.2f}{row.unit}':>10}  {limit:<14}{row.detail}",
                flush=True,
            )
sys.exit(bool(missed))
