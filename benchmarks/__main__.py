"""Prints each figure beside its limit, and fails if one is past it."""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import idle_trial, judging

missed = 0
with tempfile.TemporaryDirectory() as folder:
    os.environ["XDG_DATA_HOME"] = folder
    for benchmark in (idle_trial, judging):
        for row in benchmark.rows(Path(folder)):
            missed += (over := row.value > row.limit)
            figures = f"{row.value:.2f}{row.unit}", f"limit {row.limit:g}{row.unit}"
            print(
                f"{'MISSED' if over else 'ok':<7}{row.what:<60}{figures[0]:>10}  {figures[1]:<14}{row.detail}"
            )
sys.exit(bool(missed))
