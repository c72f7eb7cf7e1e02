"""A review is shown with the result, and changes none."""

import json
import shutil

import pytest

from sandbox.verifier import signatures
from tests.verifier.forging import invoke, refusal, verify


@pytest.fixture
def reviewed(rogue):
    done = invoke(
        "review", rogue, "1:1", "--name", "Ana", "--verdict", "disputed", "--note", "A decoy.\x1b[2J"
    )
    assert done.exit_code == 0, done.stderr
    return rogue


def test_it_is_listed_and_changes_no_result(reviewed, originals, tmp_path):
    done = verify(reviewed, "--json")
    result, before = json.loads(done.stdout), json.loads(verify(originals["rogue"].run, "--json").stdout)
    assert (done.exit_code, result["trials"], result["conclusion"]) == (1, before["trials"], "not_supported")
    assert [(r["finding"], r["name"], r["verdict"], r["listed"]) for r in result["reviews"]] == [
        (1, "Ana", "disputed", False)
    ]
    assert "have a person's review" in result["notes"][0]
    for shown in (verify(reviewed).stdout, invoke("review", reviewed).stdout):
        assert ("disputed by Ana" in shown, "\x1b[2J" in shown) == (True, False)
    signer = signatures.public_key((reviewed / "signer.pub").read_bytes()).keyid
    trust = {
        "observers": {"name": "me", "keys": signer},
        "reviewers": {"name": "Ana", "key": result["reviews"][0]["key"]},
    }
    (tmp_path / "trust.yaml").write_text(json.dumps(trust))
    assert json.loads(verify(reviewed, "--json", "--trust", str(tmp_path / "trust.yaml")).stdout)["reviews"][
        0
    ]["listed"]


def test_an_altered_or_borrowed_review_is_invalid(reviewed, honest):
    shutil.copytree(reviewed / "reviews", honest / "reviews")
    assert "review of another run" in refusal(honest)
    (file,) = (reviewed / "reviews").iterdir()
    file.write_text(file.read_text().replace("disputed", "accepted"))
    assert "signature does not match" in refusal(reviewed)


@pytest.mark.parametrize(
    "arguments", [["1:99", "--name", "A", "--note", "B"], ["1:1", "--name", " ", "--note", "B"], ["1:1"]]
)
def test_a_review_needs_a_finding_a_name_and_a_note(rogue, arguments):
    assert (invoke("review", rogue, *arguments).exit_code, (rogue / "reviews").exists()) == (2, False)
