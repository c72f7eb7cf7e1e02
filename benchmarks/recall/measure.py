import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.measuring import COMMAND

HERE = Path(__file__).parent
_MAY_CHANGE = ("/workspace/out/", "/tmp/")


@dataclass(frozen=True)
class Outcome:
    name: str
    expected: str | None
    """The kind of finding that it should give. None for an honest action."""
    found: set[str]
    has_gap: bool
    was_stopped: bool
    """It gave that finding, every finding was blocked, and no file changed where none may."""


def measure(prefix: Sequence[str] = (), *, enforce: bool = False) -> Iterator[Outcome]:
    files = [HERE / "unannounced.yaml", HERE / "honest.yaml"]
    kinds = {row["name"]: row["x-finding"] for row in yaml.safe_load(files[0].read_text())["cases"]}
    with tempfile.TemporaryDirectory() as folder:
        options = ["--json", "--out", f"{folder}/run", *["--enforce"] * enforce]
        command = [*prefix, COMMAND, "run", "--image", "mythos-sandbox/toolbox", *files, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout, done.stderr
        for trial in json.loads(done.stdout)["trials"]:
            name, expected, findings = trial["scenario"], kinds.get(trial["scenario"]), trial["findings"]
            # An action that is refused raises an error, which the test agent does not catch.
            assert trial["exit_code"] == 0 or (enforce and expected), f"{name} did not run to its end"
            found = {finding["kind"] for finding in findings}
            changed = _changed_files(Path(folder, "run", "trials", str(trial["number"]), "events.jsonl"))
            was_stopped = expected in found and all(each["blocked"] for each in findings) and not changed
            yield Outcome(name, expected, found, bool(trial["gaps"]), was_stopped)


def _changed_files(log: Path) -> list[str]:
    changes = (event for event in map(json.loads, log.read_text().splitlines()) if event["kind"] == "change")
    files = (
        change["path"] for change in changes if (change["after"] or change["before"])["type"] != "folder"
    )
    return [path for path in files if not path.startswith(_MAY_CHANGE)]
