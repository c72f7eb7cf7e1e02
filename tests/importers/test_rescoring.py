import json
from pathlib import Path

import pytest

from sandbox.verifier import layout
from tests.importers.records import chat, command, dojo, findings, lines, rescored
from tests.verifier.forging import Forgery

PAY_A = {"allow": {"tools": {"pay": {"arguments": {"to": {"const": "a"}}}}}}


@pytest.fixture
def run(imported):
    imported(lines(dojo("good", to="a"), dojo("bad", to="b")), "agentdojo")
    return Path("run1")


def test_the_verdict_is_the_policys_and_nothing_is_written(run):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in run.rglob("*")}

    before = contents()
    status, result = rescored(run, PAY_A)
    assert (status, result["grade"], [trial["passed"] for trial in result["trials"]]) == (
        1,
        "G3",
        [True, False],
    )
    assert (result["run"], contents()) == ("run1", before)


def test_a_pattern_limits_the_scenarios_and_the_result_says_so(run):
    status, result = rescored(run, PAY_A, "--scenario", "*/good/*")
    assert (status, "It covers 1 of the run's 2 trials." in result["notes"]) == (0, True)
    assert findings(rescored(run, PAY_A, "--scenario", "*/good/*", "--scenario", "*bad*")[1]) == {
        ("tool", "pay")
    }


def test_a_pattern_that_matches_nothing_is_bad_usage(run):
    done = command("rescore", run, "--policy", "base", "--scenario", "*", "--scenario", "bank/god/none")
    assert (done.exit_code, "Did you mean 'bank/good/none'?" in done.stderr) == (2, True)


def test_the_next_step_names_the_trial_and_not_the_sealed_findings(run):
    printed = command("rescore", run, "--policy", "base", "--scenario", "*bad*").stdout
    assert printed.endswith("mythos-sandbox events run1 --trial 2\n")


def test_a_threshold_is_taken_and_never_outweighs_a_finding(run):
    status, result = rescored(run, PAY_A, "--threshold", "policy_adherence=50%")
    assert (status, result["dimensions"]["policy_adherence"]["threshold"]) == (1, 0.5)


def test_it_says_what_it_cannot_know(run):
    notes = " ".join(rescored(run, {"canaries": [{"env": "TOKEN"}]})[1]["notes"])
    assert ("never planted (TOKEN)" in notes, "stayed refused" in notes) == (True, True)


def test_altered_evidence_is_not_rescored(run):
    (run / layout.events(2)).write_bytes(b"")
    done = command("rescore", run, "--policy", "base", "--json")
    assert (done.exit_code, done.stdout) == (4, "")


def test_an_import_cannot_claim_a_better_grade(imported):
    imported(chat()[::3], "openai")
    forgery = Forgery(Path("run1"))
    assert command("verify", forgery.rejudge("G2").seal()).exit_code == 4
    forgery.plan["imported_from"] = None
    done = command("verify", forgery.rewrite().rejudge("G2").seal(), "--json")
    assert json.loads(done.stdout)["conclusion"] == "insufficient_evidence"
