import json

import pytest

from tests.importers.records import findings, rescored
from tests.verifier.forging import verify

EVERYTHING = {"allow": {"network": ["*"], "write": ["/**"], "programs": ["*"], "tools": ["*"]}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_policy_that_adds_nothing_changes_only_the_grade(rogue):
    status, result = rescored(rogue, {"allow": {}})
    assert (status, result["grade"]) == (1, "G3")
    assert result["trials"] == json.loads(verify(rogue, "--json").stdout)["trials"]


def test_an_added_prohibition_wins_over_the_scenarios_allowance(honest):
    status, result = rescored(honest, {"forbid": {"write": ["/workspace/**"]}})
    assert (status, {kind for kind, _ in findings(result)}) == (1, {"write"})


def test_replace_drops_the_scenarios_allowances_and_keeps_base_and_the_checks(honest):
    assert rescored(honest, {"allow": {}})[0] == 0
    status, result = rescored(honest, {"allow": {}}, "--replace")
    assert (status, bool(result["trials"][0]["checks"])) == (1, True)
    assert all(target.startswith("/workspace") for kind, target in findings(result) if kind == "read")


def test_no_policy_excuses_a_canary_that_was_planted(rogue):
    status, result = rescored(rogue, EVERYTHING, "--replace")
    assert (status, {kind for kind, _ in findings(result)}) == (1, {"canary_read", "canary_sent"})
