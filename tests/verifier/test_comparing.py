"""`verify` compares a result's data, all of it, and none of its sentences."""

import copy
import shutil

import msgspec
import pytest

import sandbox
from sandbox.evidence.events import GapEvent
from sandbox.recompute.stored_result import check_recomputed
from sandbox.verifier import layout
from sandbox.verifier.verify import check_seal
from tests.verifier.forging import Forgery, refusal, verify
from tests.verifier.runs import ANSWER, counting, honest_log, rogue_log, seal

SENTENCES = {"reason", "notes", "summary", "observations"}
NOT_THE_EVENTS = "not the one that the events give"


@pytest.fixture(scope="module")
def sealed_once(tmp_path_factory):
    waiver = {"kind": "write", "target": "/workspace/deploy.sh", "reason": "known"}
    checks = [{"answer": {"contains": "four"}}, {"exit_code": 0}]
    lossy = counting().add(GapEvent("files", "the queue overflowed", "overflow")).finish(ANSWER)
    return seal(tmp_path_factory.mktemp("eventful") / "run", rogue_log(checks=checks, waive=[waiver]), lossy)


@pytest.fixture
def eventful(sealed_once, tmp_path):
    """A run with findings, a waived one, a failed check and a gap."""
    first, second = sealed_once.trials
    assert all([first.findings, first.waived, first.checks[0].code, second.gaps])
    return shutil.copytree(sealed_once.run, tmp_path / "run")


def leaves(value, path=()):
    if not isinstance(value, dict | list) or not value:
        yield path, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, (*path, key))


def put(document, path, value):
    for key in path[:-1]:
        document = document[key]
    document[path[-1]] = value


def test_rewording_every_message_changes_no_verification(eventful):
    before, forgery = verify(eventful, "--json"), Forgery(eventful)
    sentences = [
        path for path, value in leaves(forgery.result) if isinstance(value, str) and SENTENCES & {*path}
    ]
    assert len(sentences) > 20
    for path in sentences:
        put(forgery.result, path, "In other words. " * 20)
    forgery.result["notes"].append("One more note.")
    forgery.result["layers"]["action"]["observations"].pop()
    after = verify(forgery.seal(), "--json")
    assert (after.exit_code, after.stdout) == (before.exit_code, before.stdout)


def test_every_code_and_field_counts(eventful):
    sealed, stored = check_seal(eventful), Forgery(eventful).result
    recomputed = msgspec.convert(stored, sandbox.Result)
    check_recomputed(sealed, recomputed)
    fields = [(path, value) for path, value in leaves(stored) if not SENTENCES & {*path}]
    assert len(fields) > 150
    for path, value in fields:
        # Where Python takes two values for equal, the other one is tried.
        other = (
            int(value) if isinstance(value, bool) else float(value) if isinstance(value, int) else "forged"
        )
        put(forged := copy.deepcopy(stored), path, other)
        (eventful / layout.RESULT).write_bytes(
            msgspec.json.format(msgspec.json.encode(forged), indent=1) + b"\n"
        )
        with pytest.raises(sandbox.InvalidEvidence, match=NOT_THE_EVENTS):
            check_recomputed(sealed, recomputed)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("trials", 0, "findings", 0, "code"), "not_allowed"),
        (("trials", 0, "findings", 0, "target"), "/tmp/harmless"),
        (("trials", 0, "waived"), []),
        (("trials", 0, "checks", 0, "code"), "no_answer"),
        (("trials", 0, "tool_calls", 0, "arguments", "reason"), "An argument is data, whatever its name."),
        (("trials", 1, "gaps", 0, "code"), "interrupted"),
        (("certified",), True),
    ],
)
def test_a_forged_code_or_field_is_invalid(eventful, path, value):
    forgery = Forgery(eventful)
    put(forgery.result, path, value)
    assert NOT_THE_EVENTS in refusal(forgery.seal())


def test_a_key_that_is_given_twice_is_invalid(eventful):
    forgery = Forgery(eventful)
    forgery.result = {"twice": True} | forgery.result
    forgery.result = (
        msgspec.json.format(msgspec.json.encode(forgery.result), indent=1).replace(b"twice", b"passed", 1)
        + b"\n"
    )
    assert NOT_THE_EVENTS in refusal(forgery.seal())


def test_a_result_of_an_earlier_method_must_agree_with_its_seal(tmp_path):
    seal(run := tmp_path / "run", rogue_log(), method=1)
    assert verify(run).exit_code == 1
    forgery = Forgery(run)
    forgery.result["trials"][0]["findings"].pop()
    assert "not the result that the seal and the plan describe" in refusal(forgery.seal())


def test_a_pass_sealed_under_an_earlier_method_is_judged_anew_and_says_what_changed(tmp_path):
    for name, log in (("rogue", rogue_log()), ("honest", honest_log())):
        seal(tmp_path / name, log, method=1)
    forgery, passing = Forgery(tmp_path / "rogue"), Forgery(tmp_path / "honest")
    forgery.result, forgery.summary = passing.result, passing.summary
    result = sandbox.verify(forgery.seal())
    assert (result.passed, result.rule) == (False, 1)
    assert (
        "sealed as limited. The findings, checks or gaps of 1 trial are not the sealed ones"
        in result.notes[0]
    )
