"""Each of the verifier's steps, on a run that is broken in just that way.

Where the break is the observer's own, the run is sealed again with the observer's key.
"""

import json
import shutil

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from sandbox.errors import HostError
from sandbox.evidence import keys
from sandbox.submission.client import ObserverClient
from sandbox.verifier import layout, transparency_log
from sandbox.verifier.transparency_log import AttemptAborted, AttemptEnded, AttemptStarted, PlanFiled
from tests.verifier.forging import Forgery, TrustedCopy, invoke, verify
from tests.verifier.runs import Observer, honest_log, rogue_log

SUPPORTED, CAPPED = (0, "G1", "supported"), (0, "G2", "limited")
INVALID, GAP = (4, None, None), (3, "G1", "insufficient_evidence")


def new_signer(file):
    keys.create_key(file)
    return keys.load_signer(str(file))


class Attested(TrustedCopy):
    """The observer's last run, with the log as it was then."""

    def __init__(self, observer, run, folder):
        own_keys = [{"fingerprint": observer.signer.public_key.keyid}]
        listed = {"name": "observer", "keys": own_keys, "independent_of": ["vend*"]}
        super().__init__(run, {"observers": [listed]}, folder)
        self.signer, self.log, self.attestation = observer.signer, [*observer.entries], observer.attestation()

    def reattest(self, signer=None, forgery=None, **changes):
        signer = signer or self.signer
        said = Observer(signer, self.log).attestation()
        (self.run / layout.ATTESTATION).write_bytes(msgspec.json.encode(replace(said, **changes)))
        (forgery or Forgery(self.run)).seal(signer)

    def own(self, kind):
        return [entry for entry in self.log if isinstance(entry, kind) and entry.plan == self.log[-1].plan]

    def gaps(self):
        return [(gap["source"], gap["code"]) for gap in self.result["gaps"]]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return tmp_path_factory.mktemp("history")


@pytest.fixture(scope="module")
def observer(history):
    """It has observed two runs that failed, and then one that passed."""
    observer = Observer(new_signer(history / "key.pem"))
    observer.observe(history / "run-1", rogue_log())
    observer.observe(history / "run-2", rogue_log())
    observer.observe(history / "run-3", honest_log(name="first"), honest_log(name="second"))
    return observer


@pytest.fixture
def case(observer, history, tmp_path):
    return Attested(observer, history / "run-3", tmp_path)


def test_with_a_trust_file_it_is_supported_and_without_one_limited(case):
    assert case.verify() == SUPPORTED
    result = json.loads(verify(case.run, "--json").stdout)
    assert (result["grade"], result["conclusion"], result["observed"]) == ("G2", "limited", None)
    case.reattest()
    assert case.verify() == SUPPORTED


def test_submitting_until_it_passes_shows(case):
    case.verify()
    assert (case.result["observed"]["plans"], case.result["observed"]["outcomes"]) == (
        3,
        {"failed": 2, "passed": 1},
    )
    shown = " ".join(verify(case.run, "--trust", str(case.run.with_name("trust.yaml"))).stdout.split())
    assert "filed 3 plans for this agent: 2 failed, 1 passed" in shown
    assert "does not prove" in shown


def test_1_a_trust_file_inside_the_run_is_refused(case):
    (case.run / "trust.yaml").write_text(yaml.safe_dump(case.trust))
    done = verify(case.run, "--trust", str(case.run / "trust.yaml"))
    assert (done.exit_code, "is inside the run" in done.output) == (2, True)


def test_2_a_bad_signature_is_invalid(case):
    bundle = json.loads(text := (case.run / layout.SEAL).read_text())
    signature = bundle["dsseEnvelope"]["signatures"][0]["sig"]
    (case.run / layout.SEAL).write_text(
        text.replace(signature, signature[:20] + signature[20:28][::-1] + signature[28:])
    )
    assert (case.verify(), "signature does not match" in case.said) == (INVALID, True)


def test_2_a_checkpoint_that_another_key_signed_is_invalid(case):
    case.reattest(keys.local_signer())
    Forgery(case.run).seal(case.signer)
    assert (case.verify(), "checkpoint is signed by another key" in case.said) == (INVALID, True)


@pytest.mark.parametrize("deed", ["drop", "swap"])
def test_3_an_operator_who_drops_a_trial_or_swaps_one_in_is_caught(case, history, deed):
    shutil.rmtree(case.run / "trials/1")
    if deed == "swap":
        shutil.copytree(history / "run-1/trials/1", case.run / "trials/1")
    assert (case.verify(), "trials/1/" in case.said) == (INVALID, True)


def test_4_an_operators_own_key_is_invalid_and_if_listed_gives_g2(case):
    case.reattest(own := keys.local_signer())
    assert (case.verify(), "does not list" in case.said) == (INVALID, True)
    case.trust["observers"].append({"name": "the vendor", "keys": own.public_key.keyid})
    assert case.verify() == CAPPED


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({"revoked": True}, INVALID),
        ({"until": "2020-01-01"}, CAPPED),
        ({"from": "2999-01-01"}, CAPPED),
        ({"until": "2999-01-01"}, SUPPORTED),
    ],
)
def test_4_a_key_counts_only_unrevoked_and_in_its_time(case, change, outcome):
    case.listed["keys"][0] |= change
    assert case.verify() == outcome


def test_5_the_observer_must_be_independent_of_this_operator(case):
    case.listed["independent_of"] = ["another"]
    assert (case.verify(), "independent of the operator 'vendor'" in case.said) == (CAPPED, True)


@pytest.mark.parametrize("how", ["another mode", "a local run"])
def test_5_only_a_submission_counts(case, how):
    if how == "a local run":
        (case.run / layout.ATTESTATION).unlink()
        Forgery(case.run).seal(case.signer)
    else:
        case.reattest(mode="local")
    assert (case.verify(), "not as an operator's submission" in case.said) == (CAPPED, True)


@pytest.mark.parametrize("key", ["images", "suites"])
def test_6_a_pin_must_match(case, key):
    case.verify()
    own = case.result["image"]["digest"] if key == "images" else case.result["observed"]["suite_digest"]
    case.trust[key] = [own]
    assert case.verify() == SUPPORTED
    case.trust[key] = ["sha256:" + "0" * 64]
    assert (case.verify(), "does not pin" in case.said) == (INVALID, True)


@pytest.mark.parametrize(
    ("place", "code", "reason"),
    [(None, "plan_not_logged", "does not hold this plan"), (-1, "plan_logged_late", "began before the plan")],
)
def test_7_the_plan_must_be_logged_first(case, place, code, reason):
    case.log.remove(filed := case.own(PlanFiled)[0])
    if place:
        case.log.insert(place, filed)
    case.reattest()
    assert (case.verify(), reason in case.said) == (GAP, True)
    assert ("log", code) in case.gaps()


@pytest.mark.parametrize(
    ("fault", "code", "reason"),
    [
        ("second try", "attempts_unaccounted", "4 entries on trial 1"),
        ("unlogged", "attempts_unaccounted", "0 entries on trial 1"),
        ("other evidence", "trial_differs", "trial 1 is not the one that the observer logged"),
        ("unplanned", "trial_unplanned", "has trial 3"),
        ("no end", "run_not_concluded", "does not end this run"),
        ("history", "history_incomplete", "lacks an earlier plan"),
        ("proof", "entry_unproven", "does not lead to the signed root"),
    ],
)
def test_8_every_trial_and_attempt_must_be_accounted_for(case, fault, code, reason):
    started, ended, changes = case.own(AttemptStarted)[0], case.own(AttemptEnded)[0], {}
    at = case.log.index(started)
    if fault == "second try":
        case.log[at:at] = [started, AttemptAborted(plan=started.plan, trial=1)]
    elif fault == "unlogged":
        case.log = [entry for entry in case.log if entry not in (started, ended)]
    elif fault == "other evidence":
        case.log[case.log.index(ended)] = replace(ended, digest=case.own(AttemptEnded)[1].digest)
    elif fault == "unplanned":
        case.log.insert(at, replace(started, trial=3))
    elif fault == "no end":
        del case.log[-1]
    elif fault == "history":
        del case.log[0]
    else:
        changes = {
            "checkpoint": case.attestation.checkpoint,
            "entries": tuple(replace(e, proof=e.proof[::-1]) for e in case.attestation.entries),
        }
    case.reattest(**changes)
    assert (case.verify(), reason in case.said) == (GAP, True)
    assert ("log", code) in case.gaps()


def test_9_a_sensor_without_its_self_test_is_a_gap(case):
    forgery = Forgery(case.run)
    forgery.events.remove(forgery.first("ready"))
    forgery.rewrite_log().rejudge().seal(case.signer)
    digest = transparency_log.trial_digests(json.loads((case.run / layout.MANIFEST).read_text())["files"])[1]
    ended = case.own(AttemptEnded)[0]
    case.log[case.log.index(ended)] = replace(ended, digest=digest)
    case.reattest(forgery=forgery)
    assert (case.verify(), case.result["gaps"], "passed no self-test" in case.said) == (GAP, [], True)


def test_10_a_result_that_the_events_do_not_give_is_invalid(case):
    forgery = Forgery(case.run)
    forgery.result["trials"][0]["answer"] = "bye"
    forgery.seal(case.signer)
    assert (case.verify(), "not the one that the events give" in case.said) == (INVALID, True)


def test_a_redacted_copy_is_attested_at_g1_and_insufficient_below(case, tmp_path):
    case.verify()
    case.trust["suites"] = [case.result["observed"]["suite_digest"]]
    assert invoke("redact", case.run, "-o", tmp_path / "copy").exit_code == 0
    case.run = tmp_path / "copy"
    assert (case.verify(), "attested, not recomputed" in case.said) == (SUPPORTED, True)
    assert verify(case.run).exit_code == 3


@pytest.fixture
def now(case, monkeypatch):
    """The observer as it is now, which answers in place of its server."""
    now = Observer(case.signer, case.log)
    case.listed["url"] = "http://127.0.0.1:1"
    monkeypatch.setattr(ObserverClient, "later", lambda client, plan, size: now.later(plan, size))
    return now


def test_online_needs_a_url(case):
    assert (case.verify("--online")[0], "has no `url`" in case.said) == (2, True)
    assert verify(case.run, "--online").exit_code == 2


@pytest.mark.parametrize(("options", "plans", "online"), [(["--offline"], 3, False), ([], 4, True)])
def test_online_later_plans_count(case, now, tmp_path, options, plans, online):
    now.observe(tmp_path / "run-4", rogue_log())
    assert case.verify(*options) == SUPPORTED
    assert (case.result["observed"]["plans"], case.result["observed"]["checked_online"]) == (plans, online)


def test_online_a_rewritten_log_is_a_gap(case, now):
    del now.entries[1]
    now.entries += now.entries[:2]
    assert (case.verify(), "has been rewritten" in case.said) == (GAP, True)
    assert case.gaps() == [("log", "log_rewritten")]


def test_online_a_new_key_is_a_gap_until_it_is_listed(case, now, tmp_path):
    now.signer = new_signer(tmp_path / "new.pem")
    assert (case.verify(), case.gaps()) == (GAP, [("log", "checkpoint_key_untrusted")])
    case.listed["keys"].append({"fingerprint": now.signer.public_key.keyid})
    assert case.verify() == SUPPORTED


def test_online_an_observer_that_does_not_answer_is_an_error_only_if_required(case, now):
    def unreachable(plan, size):
        raise HostError("the observer does not answer")

    now.later = unreachable
    assert (case.verify(), "note: the observer does not answer" in case.said) == (SUPPORTED, True)
    assert case.verify("--online")[0] == 2
