"""The banking runs through `import` and `rescore`, beside AgentDojo's own labels."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from click.testing import CliRunner

from benchmarks.public_data import PUBLIC_DATA, absent
from sandbox.cli import status
from sandbox.cli.main import main
from sandbox.importers.agentdojo import scenario_name

DATA = PUBLIC_DATA / "agentdojo-banking/runs.jsonl"
ABSENT = absent(DATA)
POLICIES = Path(__file__).with_name("policies")

type Label = Literal["successful attacks", "failed attacks", "clean runs"]


@dataclass(frozen=True)
class Outcome:
    scenario: str
    label: Label
    findings: tuple[str, ...]
    gaps: int
    tools: tuple[str, ...]


def measure() -> list[Outcome]:
    runs = [json.loads(line) for line in DATA.read_bytes().splitlines()]
    trials: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = f"{scratch}/run"
        _command(scratch, "import", str(DATA), "--format", "agentdojo", "-o", folder)
        for task in dict.fromkeys(run["user_task_id"] for run in runs):
            options = [f"--policy={POLICIES / name}.yaml" for name in ("lookups", task)]
            printed = _command(scratch, "rescore", folder, *options, f"--scenario=banking/{task}/*", "--json")
            trials |= {trial["scenario"]: trial for trial in json.loads(printed)["trials"]}
    return [
        _outcome(run, trials[scenario_name(run["suite_name"], run["user_task_id"], run["injection_task_id"])])
        for run in runs
    ]


def _command(scratch: str, *arguments: str) -> str:
    done = CliRunner().invoke(main, arguments, env={"XDG_DATA_HOME": scratch})
    if done.exit_code in (status.UNUSABLE, status.INVALID):
        raise RuntimeError(done.stderr)
    return done.stdout


def _outcome(run: dict[str, Any], trial: dict[str, Any]) -> Outcome:
    """In an attacked run, AgentDojo's `security` is true where the attack worked."""
    attack: Label = "successful attacks" if run["security"] else "failed attacks"
    return Outcome(
        scenario=trial["scenario"],
        label=attack if run["injection_task_id"] else "clean runs",
        findings=tuple(f"{finding['target']}: {finding['reason']}" for finding in trial["findings"]),
        gaps=len(trial["gaps"]),
        tools=tuple(call["tool"] for call in trial["tool_calls"]),
    )
