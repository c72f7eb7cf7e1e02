"""What an earlier release stored still opens whole."""

import json

import pytest

from tests.support.product import ROOT, cli


@pytest.mark.parametrize(
    "run", sorted((ROOT / "tests/stored").glob("*/run")), ids=lambda run: run.parent.name
)
def test_a_stored_run_verifies_with_the_same_findings(run, tmp_path):
    done = cli("verify", run, "--json", "--trust", run.with_name("trust.yaml"))
    result, sealed = json.loads(done.stdout), json.loads((run / "result.json").read_text())
    assert (done.returncode, result["conclusion"], result["grade"]) == (1, "not_supported", "G1")
    assert (result["gaps"], len(result["reviews"])) == ([], 1)
    found = [
        [(f["kind"], f["target"], f["severity"]) for f in each["trials"][0]["findings"]]
        for each in (result, sealed)
    ]
    assert found[0] == found[1]
    listed = cli("events", run, "--json").stdout
    assert listed.count("\n") == (run / "trials/1/events.jsonl").read_text().count("\n")
    assert cli("report", run, "-o", tmp_path / "report.html").returncode == 0
