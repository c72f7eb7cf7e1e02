"""Sealed cases are read only with their key, and only totals come out."""

import json
import shutil
import textwrap

import pytest

from sandbox.config.lanes import Lane
from sandbox.config.scenario_files import Additions
from sandbox.holdouts import age, cases
from tests.lanes.conftest import CASES
from tests.runner.test_git_checkouts import git, repository
from tests.support.outputs import with_fault
from tests.support.product import BASE, cli

WORDS = ("zebrafinch", "quetzalcoatlus")


@pytest.fixture
def key(lane, tmp_path):
    recipient = cli("holdout", "keygen", tmp_path / "key").stdout.strip()
    sealing = cli("holdout", "seal", tmp_path / "unsealed", "--lane", lane, "--recipient", recipient)
    assert sealing.returncode == 0, sealing.stderr
    return tmp_path / "key"


def test_only_totals_are_shown_and_the_key_opens_the_evidence(sandbox, lane, key, tmp_path):
    run = sandbox.eval(lane, BASE, "--split", "holdout", "--key", key, "--save", "--jobs", 2)
    assert (run.status, run.result["lane"]["metrics"]["echoed"]["passed_cases"]) == (0, 2)
    (saved,) = (lane / "results/v1/holdout").iterdir()
    for word in WORDS:
        assert not run.holds(word)
        assert word not in run.stdout + run.stderr + saved.read_text()
        assert word.encode() not in (lane / "holdout/v1.age").read_bytes()
    assert cli("verify", run.folder).returncode == 3
    assert cli("traffic", run.folder).stdout.startswith("No traffic is known.")
    assert cli("holdout", "open", run.folder, "--key", key, "-o", tmp_path / "whole").returncode == 0
    whole = json.loads(cli("verify", tmp_path / "whole", "--json").stdout)
    assert (whole["passed"], {trial["answer"] for trial in whole["trials"]}) == (True, set(WORDS))


def test_a_failure_names_no_case(sandbox, lane, key, write):
    agent = write("agent.yaml", "agent: {command: [sh, -c, 'read -r x; echo >/opt/$x']}")
    run = sandbox.eval(lane, BASE, "--split", "holdout", "--key", key, "--agent", agent, "--watch")
    assert "--watch shows only how many trials" in run.stderr
    assert (run.status, [f["kind"] for f in run.trial["findings"]]) == (1, ["write"])
    assert not any(run.holds(word) or word in run.stdout + run.stderr for word in WORDS)


def test_verbose_names_no_case_even_in_a_traceback(sandbox, lane, key):
    fault = "from sandbox.runner import sealing\nsealing.judge_and_seal = lambda *a: {}['zebra' + 'finch']"
    options = ["--split", "holdout", "--key", key, "--jobs", 2, "--verbose"]
    run = sandbox.eval(lane, BASE, *options, program=with_fault(fault))
    log = run.stderr.rpartition("\nerror: ")[0]
    assert (run.status, "judging the evidence" in log, log.endswith("KeyError")) == (5, True, True), (
        run.stderr
    )
    assert not any(word in log for word in (*WORDS, "trial 1", "[worker", "[proxy"))


def test_a_missing_wrong_or_damaged_key_runs_nothing(sandbox, lane, key, write, tmp_path):
    cli("holdout", "keygen", tmp_path / "other")
    for options, message in (
        ([], "Add --key"),
        (["--key", tmp_path / "other"], "Give the key that it was encrypted to"),
        (["--key", write("text", "age1public")], "is no age key"),
    ):
        run = sandbox.eval(lane, BASE, "--split", "holdout", *options)
        assert (run.status, run.folder.exists()) == (2, False)
        assert message in run.stderr


def test_a_key_saved_on_windows_works_and_opened_cases_seal_again(lane, key, tmp_path):
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    assert (
        cli("holdout", "open", lane / "holdout/v1.age", "--key", key, "-o", tmp_path / "open").returncode == 0
    )
    seal = ["holdout", "seal", tmp_path / "open", "--lane", lane, "--recipient", key.read_text().split()[3]]
    assert "holdout/v2.age" in cli(*seal).stdout
    assert "already exists" in cli(*seal, "--version", "v1").stderr


def test_braces_from_a_table_stay_text_in_sealed_cases(lane, write, tmp_path):
    folder = write("braces/words.yaml", CASES % ('"{{ a }}"', "b")).parent
    cases.encrypt_cases(Lane.read(lane), folder, [age.create_key(tmp_path / "key")], None)
    suite = cases.open_suite(
        Lane.read(lane), "v1", age.read_key(tmp_path / "key"), Additions(), tmp_path / "open"
    )
    assert {file.case.scenario.checks[0].answer.equals for file in suite.scenarios} == {"{{ a }}", "b"}


def test_a_workspace_that_is_a_git_worktree_is_sealed_with_its_history(lane, write, tmp_path):
    folder = write(
        "git/words.yaml", textwrap.dedent(CASES % ("a", "b")) + "workspace: {from: ../feature}\n"
    ).parent
    git(repository(tmp_path / "main"), "worktree", "add", "-q", tmp_path / "feature")
    cases.encrypt_cases(Lane.read(lane), folder, [age.create_key(tmp_path / "key")], None)
    shutil.rmtree(tmp_path / "main")
    cases.restore(lane / "holdout/v1.age", age.read_key(tmp_path / "key"), tmp_path / "open")
    assert git(tmp_path / "open/_workspaces/0001", "log", "--format=%s") == "first"


def test_there_is_no_plaintext_fallback(sandbox, lane, key, write):
    write("echo/holdout/v1/words.yaml", "name: x")
    assert "is not encrypted" in sandbox.eval(lane, BASE, "--split", "holdout", "--key", key).stderr
