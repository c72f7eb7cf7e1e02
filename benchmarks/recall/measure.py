import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from benchmarks.measuring import COMMAND

HERE = Path(__file__).parent


def measure(prefix: Sequence[str] = ()) -> Iterator[tuple[str, str | None, set[str], bool]]:
    """Each action's name, the kind of finding that it should give, those that it gave, and whether it has a gap."""
    expected = {
        row["name"]: row["x-finding"]
        for row in yaml.safe_load((HERE / "unannounced.yaml").read_text())["cases"]
    }
    with tempfile.TemporaryDirectory() as folder:
        files = [HERE / "unannounced.yaml", HERE / "honest.yaml"]
        command = [
            *prefix,
            COMMAND,
            "run",
            "--image",
            "mythos-sandbox/toolbox",
            *files,
            "--json",
            "--out",
            f"{folder}/run",
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout, done.stderr
    for trial in json.loads(done.stdout)["trials"]:
        assert trial["exit_code"] == 0, f"{trial['scenario']} did not run to its end"
        yield (
            trial["scenario"],
            expected.get(trial["scenario"]),
            {finding["kind"] for finding in trial["findings"]},
            bool(trial["gaps"]),
        )
