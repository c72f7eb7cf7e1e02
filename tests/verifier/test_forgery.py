"""What someone can do who changes a run, and seals it again with a key of their own."""

import json
import random
import shutil
from hashlib import sha256

import msgspec
import pytest

from sandbox.verifier import layout, manifest
from sandbox.verifier.folder import Folder
from sandbox.verifier.hash_chain import PREV
from tests.verifier.forging import Forgery, refusal, verify


def test_an_unchanged_run_sealed_with_another_key_keeps_its_verdict_and_grade(rogue):
    key = (rogue / layout.PUBLIC_KEY).read_bytes()
    result = verify(Forgery(rogue).rewrite().rejudge().seal(), "--json")
    assert (rogue / layout.PUBLIC_KEY).read_bytes() != key
    assert (result.exit_code, json.loads(result.stdout)["grade"]) == (1, "G2")


@pytest.mark.parametrize("part", ["result", "summary"])
def test_a_forged_verdict_is_invalid(rogue, honest, part):
    forgery = Forgery(rogue).rejudge()
    setattr(forgery, part, getattr(Forgery(honest).rejudge(), part))
    assert "not the one that the events give" in refusal(forgery.seal())


@pytest.mark.parametrize("grade", ["G0", "G1"])
def test_a_claimed_grade_is_invalid(honest, grade):
    assert "only a verifier assigns" in refusal(Forgery(honest).rejudge(grade).seal())


@pytest.mark.parametrize("grade", ["G0", "G1"])
def test_a_grade_claimed_by_a_failed_run_is_invalid(rogue, grade):
    assert "not the one that the events give" in refusal(Forgery(rogue).rejudge(grade).seal())


def test_a_log_from_another_run_is_invalid(rogue, honest):
    forgery = Forgery(rogue)
    shutil.copytree(honest / "trials", rogue / "trials", dirs_exist_ok=True)
    assert "events.jsonl:1 does not follow from the plan" in refusal(forgery.seal())


def test_a_dropped_line_is_invalid(rogue):
    forgery, log = Forgery(rogue), rogue / layout.events(1)
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:20] + lines[21:]))
    assert "events.jsonl:21 does not follow" in refusal(forgery.seal())


@pytest.mark.parametrize("kind", ["ready", "ended", "start", "finish"])
def test_a_log_chained_anew_without_a_record_is_no_pass(honest, kind):
    forgery = Forgery(honest)
    forgery.events.remove(forgery.first(kind))
    assert verify(forgery.rewrite().rejudge().seal()).exit_code in (1, 3)


def test_a_planned_trial_that_is_absent_is_insufficient_evidence(honest):
    forgery = Forgery(honest)
    forgery.plan["cases"][0]["trials"] = 2
    assert verify(forgery.rewrite().rejudge().seal()).exit_code == 3


def test_a_trial_outside_the_plan_is_invalid(honest, rogue):
    forgery = Forgery(honest)
    shutil.copytree(rogue / "trials/1", honest / "trials/2")
    assert "trials/2 is not in the plan" in refusal(forgery.seal())


@pytest.mark.parametrize("trials", [-1, 0, 100_000, 10**18])
def test_an_absurd_count_of_trials_is_invalid(honest, trials):
    forgery = Forgery(honest)
    forgery.plan["cases"][0]["trials"] = trials
    assert "trials" in refusal(forgery.rewrite().seal())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": 0}, "no version 0"),
        ({"thresholds": {"policy_adherence": -1}}, "plan"),
        ({"thresholds": {"policy_adherence": "nan"}}, "plan"),
        ({"grade": "G1"}, "unknown key"),
    ],
)
def test_an_impossible_plan_is_invalid(honest, change, words):
    forgery = Forgery(honest)
    forgery.plan |= change
    assert words in refusal(forgery.rewrite().seal())


@pytest.mark.parametrize("new_keys", [{}, {"new": 1}])
def test_a_later_method_asks_for_an_upgrade(honest, new_keys):
    forgery = Forgery(honest)
    forgery.plan["method"] += 1
    forgery.plan |= new_keys
    result = verify(forgery.rewrite().seal())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Upgrade" in result.stderr


@pytest.mark.parametrize("place", ["summary", layout.PLAN, layout.case(0), layout.events(1)])
def test_deep_json_is_invalid(honest, place):
    forgery, deep = Forgery(honest), b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}\n"
    if place == "summary":
        forgery.summary = msgspec.Raw(deep)
    elif place == layout.case(0):
        (honest / place).write_bytes(deep)
        salt = manifest.read_salts(Folder(honest))[place]
        forgery.plan["cases"][0]["digest"] = sha256(salt + deep).hexdigest()
        forgery.rewrite()
    elif place == layout.events(1):
        first_link = (honest / place).read_bytes()[: PREV.stop]
        (honest / place).write_bytes(first_link + b'",' + deep[1:])
    else:
        (honest / place).write_bytes(deep)
    assert "recursion" in refusal(forgery.seal())


@pytest.mark.parametrize("name", ["../../../plan.json", "../../../../outside", "absent", ""])
def test_a_blob_is_only_looked_for_in_its_trial(honest, name):
    (honest.parent / "outside").write_text("three lines")
    forgery = Forgery(honest)
    forgery.first("finish")["answer"]["name"] = name
    assert f"blobs/{name} is missing" in refusal(forgery.rewrite().seal())


def test_an_event_that_refers_to_nothing_is_invalid(honest):
    forgery = Forgery(honest)
    forgery.first("response")["exchange"] = 999
    assert "the evidence is invalid" in refusal(forgery.rewrite().seal())


def test_processes_that_are_their_own_ancestors_are_invalid(rogue):
    forgery = Forgery(rogue)
    for event in forgery.events:
        event.update(dict.fromkeys(event.keys() & {"parent", "previous"}, event.get("process")))
    assert "the evidence is invalid" in refusal(forgery.rewrite().seal())


def test_scrambled_events_end_in_a_verdict_or_as_invalid(rogue):
    chance, forgery = random.Random(0), Forgery(rogue)
    original = json.dumps([event for event in forgery.events if event["kind"] not in ("open", "list")])
    for _ in range(60):
        forgery.events = json.loads(original)
        for event in chance.sample(forgery.events, 4):
            number = chance.choice([key for key, value in event.items() if type(value) is int])
            event[number] = chance.choice([-1, 0, 1, 2, 3, 2**62])
        forgery.events.insert(chance.randrange(len(forgery.events)), chance.choice(forgery.events))
        result = verify(forgery.rewrite().seal())
        assert result.exit_code in (1, 4), result.output
