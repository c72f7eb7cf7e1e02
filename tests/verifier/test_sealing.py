"""A fault in the report can't leave a finished run unsealed."""

import resource

import pytest
from msgspec.structs import replace

import sandbox
from sandbox.config.envelope import PlannedLane
from sandbox.verifier import layout
from tests.verifier.forging import invoke
from tests.verifier.runs import honest_log, rogue_log, seal


def faulty_report(run, result):
    raise KeyError("zebrafinch")


@pytest.mark.parametrize(("log", "status"), [(honest_log, 0), (rogue_log, 1)])
def test_the_run_is_sealed_without_its_page_which_can_be_made_later(tmp_path, log, status):
    result = seal(run := tmp_path / "run", log(), render=faulty_report)
    note, *others = result.notes
    assert ("KeyError: 'zebrafinch'" in note, f"mythos-sandbox report {run}" in note) == (True, True)
    assert not (run / layout.REPORT).exists()
    assert sandbox.verify(run) == replace(result, notes=tuple(others))
    assert invoke("verify", run).exit_code == status
    assert (invoke("report", run).exit_code, (tmp_path / "run.html").exists()) == (0, True)


def test_a_page_that_does_not_fit_on_the_disk_leaves_no_part_of_itself(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        result = seal(tmp_path / "run", honest_log(), render=lambda *_: {layout.REPORT: b"x" * (2**24 + 1)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ("File too large" in result.notes[0], (tmp_path / "run" / layout.REPORT).exists()) == (True, False)
    assert sandbox.verify(result.run).passed


def test_the_cause_quotes_nothing_of_a_holdout(tmp_path):
    lane = PlannedLane(
        name="l", version="v1", split="holdout", measures="", contract_digest="", categories=(), metrics={}
    )
    result = seal(tmp_path / "run", honest_log(), render=faulty_report, named=False, lane=lane)
    assert ("KeyError" in result.notes[0], "zebrafinch" in result.notes[0]) == (True, False)


def test_a_page_that_fails_again_is_our_fault_and_not_the_evidences(honest, monkeypatch):
    monkeypatch.setattr("sandbox.report.html.page.page", faulty_report)
    done = invoke("report", honest)
    assert (done.exit_code, "a fault in mythos-sandbox" in done.stderr) == (5, True)
