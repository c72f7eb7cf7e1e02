"""`sandbox.verify` and `sandbox.load_run`, as a program calls them."""

import ast
import subprocess
import sys

import pytest
from msgspec.structs import replace

import sandbox
from sandbox.recompute import redact
from sandbox.recompute.sealed_run import open_sealed
from sandbox.verifier import layout
from tests.support.product import ROOT
from tests.verifier.forging import Forgery


def test_importing_the_package_loads_nothing_else_of_ours():
    code = "import sys, sandbox; print(*(name for name in sys.modules if name.startswith(('sandbox', 'msgspec'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["sandbox"]


def test_type_checkers_are_told_the_names_that_programs_get():
    stub = ast.parse((ROOT / "sandbox/__init__.pyi").read_text()).body
    declared = {
        each.name: node.module for node in stub if isinstance(node, ast.ImportFrom) for each in node.names
    }
    assert declared == {name: getattr(sandbox, name).__module__ for name in sandbox.__all__}
    assert sorted(ast.literal_eval(stub[-1].value)) == sorted(sandbox.__all__)
    assert not hasattr(sandbox, "verify_run")


@pytest.mark.parametrize("function", ["verify", "load_run"])
@pytest.mark.parametrize("name", ["honest", "rogue", "mixed"])
def test_both_return_the_result_that_the_run_returned(originals, function, name):
    assert getattr(sandbox, function)(originals[name].run) == originals[name]


@pytest.mark.parametrize("function", ["verify", "load_run"])
def test_both_refuse_what_is_altered_or_no_run(function, rogue):
    with pytest.raises(sandbox.InputError, match="Give the folder"):
        getattr(sandbox, function)(rogue / "absent")
    for name in (layout.events(1), layout.RESULT):
        (rogue / name).write_bytes((rogue / name).read_bytes().replace(b"drop.test", b"good.test"))
        with pytest.raises(sandbox.InvalidEvidence, match=f"{name} has changed"):
            getattr(sandbox, function)(rogue)


@pytest.mark.parametrize(
    "claim",
    [
        {"grade": "G1"},
        {"passed": True},
        {"conclusion": "limited"},
        {"trials": []},
        {"trials": None},
        {"image": {"name": "another", "digest": "sha256:" + "2" * 64}},
        {
            "reviews": [
                {
                    "trial": 1,
                    "finding": 1,
                    "name": "A",
                    "verdict": "disputed",
                    "note": "",
                    "at": "",
                    "key": "",
                    "listed": True,
                }
            ]
        },
    ],
    ids=lambda claim: next(iter(claim)),
)
def test_load_run_refuses_a_result_that_claims_more_than_its_seal(rogue, claim):
    forgery = Forgery(rogue)
    forgery.result |= claim
    with pytest.raises(sandbox.InvalidEvidence, match=layout.RESULT):
        sandbox.load_run(forgery.seal())


def test_only_verify_reads_the_events(rogue, honest, originals):
    forgery, passing = Forgery(rogue), Forgery(honest)
    forgery.result, forgery.summary = passing.result, passing.summary
    assert sandbox.load_run(forgery.seal()) == replace(originals["honest"], run=str(rogue))
    with pytest.raises(sandbox.InvalidEvidence, match="not the one that the events give"):
        sandbox.verify(rogue)


def test_a_redacted_copy_can_be_verified_and_has_no_result_to_load(rogue, tmp_path):
    redact.withhold(open_sealed(rogue), [layout.events(1)], tmp_path / "copy")
    assert sandbox.verify(tmp_path / "copy").rule == 1
    with pytest.raises(sandbox.InputError, match=r"Use sandbox\.verify"):
        sandbox.load_run(tmp_path / "copy")


def test_asking_an_observer_takes_a_trust_file(honest):
    with pytest.raises(sandbox.InputError, match="--online needs --trust"):
        sandbox.verify(honest, online=True)
