"""Verifying what a real observer sealed. tests/verifier/test_steps.py breaks each step in turn, with no Docker."""

import json
import sqlite3

import msgspec
import pytest
import yaml

from sandbox.evidence import keys
from sandbox.evidence.attesting import attest
from sandbox.verifier import layout, merkle, transparency_log
from sandbox.verifier.transparency_log import Attestation
from tests.support.observing import Nodes
from tests.support.product import cli
from tests.verifier.forging import Forgery, TrustedCopy, verify


class Case(TrustedCopy):
    def __init__(self, observer, attested, folder):
        super().__init__(attested.folder, yaml.safe_load(observer.holder("trust")), folder)
        self.signer = keys.load_signer(str(observer.data / "keys/signing-key.pem"))
        self.attestation = msgspec.json.decode((self.run / layout.ATTESTATION).read_bytes(), type=Attestation)
        self.log = [transparency_log.decode(each.entry.encode()) for each in self.attestation.entries]

    def reattest(self):
        nodes, signer = Nodes(), self.signer
        for size, entry in enumerate(self.log):
            merkle.append(nodes, size, transparency_log.encode(entry))
        logged = list(enumerate(map(transparency_log.encode, self.log)))
        said = attest(
            nodes, len(logged), logged, observer="observer", operator="vendor", agent="greeter", signer=signer
        )
        (self.run / layout.ATTESTATION).write_bytes(msgspec.json.encode(said))
        Forgery(self.run).seal(signer)


SUPPORTED, GAP = (0, "G1", "supported"), (3, "G1", "insufficient_evidence")


@pytest.fixture
def case(observer, attested, tmp_path):
    return Case(observer, attested, tmp_path)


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


def test_a_redacted_copy_is_attested_at_g1_and_insufficient_below(case, tmp_path):
    case.verify()
    case.trust["suites"] = [case.result["observed"]["suite_digest"]]
    assert cli("redact", case.run, "-o", tmp_path / "copy").returncode == 0
    case.run = tmp_path / "copy"
    assert (case.verify(), "attested, not recomputed" in case.said) == (SUPPORTED, True)
    assert verify(case.run).exit_code == 3


def test_online_later_plans_count_and_a_rewritten_log_is_a_gap(own_observer, sandbox, tiny, tmp_path):
    own_observer.add_suite("greets", checks=[{"answer": {"equals": "hi"}}])
    token = own_observer.start().holder("token", "issue", "vendor", "greeter")
    first, _ = (own_observer.submit(sandbox, token, "greets", image=tiny).finish() for _ in "12")
    case = Case(own_observer, first, tmp_path)
    assert case.verify("--online")[0] == 2
    case.listed["url"] = own_observer.url
    for options, plans, online in ((["--offline"], 1, False), ([], 2, True)):
        assert case.verify(*options) == SUPPORTED
        assert (case.result["observed"]["plans"], case.result["observed"]["checked_online"]) == (
            plans,
            online,
        )
    with sqlite3.connect(own_observer.data / "observer.sqlite") as database:
        database.execute("UPDATE nodes SET digest = zeroblob(32) WHERE position = 0")
    assert (case.verify(), "has been rewritten" in case.said) == (GAP, True)
    own_observer.kill()
    assert (case.verify(), case.verify("--online")[0]) == (SUPPORTED, 2)
