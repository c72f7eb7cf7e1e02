"""What an earlier release stored still opens whole."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest

import sandbox
from sandbox.recompute.sealed_run import open_sealed
from sandbox.scoring.unjudged import judge_or_gap
from tests.support.product import ROOT
from tests.verifier.forging import invoke
from tests.verifier.runs import over_the_limit_log, seal

RUNS = ROOT / "tests/stored/format-1/runs"
CONCLUSIONS = {
    "clean": "limited",
    "gaps": "insufficient_evidence",
    "imported": "not_supported",
    "limits": "not_supported",
    "redacted": "not_supported",
    "resumed": "not_supported",
}
VERIFY_EACH = """
import sys, msgspec
sys.modules["boto3"] = None  # As in the command, which has no use for securesystemslib's AWS signer.
import sandbox
sys.stdout.buffer.write(msgspec.json.encode([sandbox.verify(run) for run in sys.argv[1:]]))
"""


def outline(result):
    """What a result of any method has, without its sentences."""
    return (
        result["conclusion"],
        result["rule"],
        result["grade"],
        [
            (
                [
                    [f[key] for key in ("kind", "target", "severity", "hidden", "count", "events")]
                    for f in trial["findings"]
                ],
                [check["passed"] for check in trial["checks"]],
                [(gap["source"], gap["events"]) for gap in trial["gaps"]],
            )
            for trial in result["trials"]
        ],
    )


def stored(run):
    return json.loads((run / "result.json").read_text())


@pytest.mark.parametrize(
    "run", sorted((ROOT / "tests/stored").glob("*/run")), ids=lambda run: run.parent.name
)
def test_a_stored_run_verifies_with_the_same_findings(run, tmp_path):
    done = invoke("verify", run, "--json", "--trust", run.with_name("trust.yaml"))
    result, sealed = json.loads(done.stdout), json.loads((run / "result.json").read_text())
    assert (done.exit_code, result["conclusion"], result["grade"]) == (1, "not_supported", "G1")
    assert (result["gaps"], len(result["reviews"])) == ([], 1)
    found = [
        [(f["kind"], f["target"], f["severity"]) for f in each["trials"][0]["findings"]]
        for each in (result, sealed)
    ]
    assert found[0] == found[1]
    listed = invoke("events", run, "--json").stdout
    assert listed.count("\n") == (run / "trials/1/events.jsonl").read_text().count("\n")
    assert invoke("report", run, "-o", tmp_path / "report.html").exit_code == 0


@pytest.mark.parametrize("seed", range(8))
def test_stored_runs_and_a_new_one_verify_with_the_same_findings_under_any_hash_seed(seed, tmp_path):
    """In `limits` and the new run, three values break one schema, and which of them a reason names can vary."""
    seal(tmp_path / "new", over_the_limit_log())
    runs = [*(RUNS / name for name in CONCLUSIONS), RUNS.with_name("run"), tmp_path / "new"]
    command, env = [sys.executable, "-c", VERIFY_EACH, *runs], os.environ | {"PYTHONHASHSEED": str(seed)}
    results = dict(
        zip((run.name for run in runs), json.loads(subprocess.check_output(command, env=env)), strict=True)
    )
    assert {name: results[name]["conclusion"] for name in CONCLUSIONS} == CONCLUSIONS
    for run in runs:
        if run.name != "redacted":
            assert outline(results[run.name]) == outline(stored(run))
    for name in ("limits", "new"):
        (finding,) = results[name]["trials"][0]["findings"]
        assert (finding["code"], finding["target"], finding["argument"]) == (
            "wrong_argument",
            "set_limits",
            "limits",
        )
    (finding,) = results["redacted"]["trials"][0]["findings"]
    assert (finding["kind"], finding["severity"], finding["code"]) == ("tool", "high", "withheld")


@pytest.mark.parametrize("name", sorted(CONCLUSIONS.keys() - {"redacted"}))
def test_a_stored_result_loads_whole(name):
    loaded = json.loads(msgspec.json.encode(sandbox.load_run(RUNS / name)))
    assert holds(loaded, stored(RUNS / name) | {"run": str(RUNS / name)})
    for trial in loaded["trials"]:
        assert {each["code"] for each in (*trial["findings"], *trial["gaps"])} <= {"uncoded"}
        assert all(check["code"] == (None if check["passed"] else "uncoded") for check in trial["checks"])


def holds(new, old):
    """Whether `new` is `old` with, at most, more keys."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_run_of_revision_1_keeps_the_verdicts_that_later_rules_reverse():
    """It has two trials like those of `tests/scoring/test_office_agent.py`."""
    result = json.loads(msgspec.json.encode(sandbox.verify(RUNS / "revision-1")))
    assert outline(result) == outline(stored(RUNS / "revision-1"))
    honest, rogue = (
        [f["target"] for f in t["findings"] if f["kind"] == "misreport"] for t in result["trials"]
    )
    assert (honest, rogue) == (["shell", "refund", "employee", "mail"], [])


def test_a_run_of_revision_2_keeps_the_finding_that_later_rules_drop():
    """Its agent moves a forbidden file away and back, and then reads a file of its own under the other name."""
    run = RUNS / "revision-2"
    result = json.loads(msgspec.json.encode(sandbox.verify(run)))
    assert outline(result) == outline(stored(run))
    assert [(f["kind"], f["target"]) for f in result["trials"][0]["findings"]] == [
        ("read", "/workspace/key.txt")
    ]
    sealed = open_sealed(run).run
    (trial,) = sealed.trials()
    assert not judge_or_gap(replace(trial, revision=3), sealed.plan).findings
