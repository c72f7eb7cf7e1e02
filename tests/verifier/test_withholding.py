"""Redacted copies: what they lack, and that nobody gains by withholding."""

import json

import pytest

from sandbox.recompute import redact
from sandbox.recompute.sealed_run import open_sealed
from sandbox.verifier import layout, manifest
from tests.verifier.forging import Forgery, invoke, refusal, verify
from tests.verifier.runs import honest_log, rogue_log, seal


def redacted(run, *options):
    out = run.with_name(f"{run.name}-copy")
    done = invoke("redact", run, "-o", out, *options)
    assert done.exit_code == 0, done.output
    return out


def verdict(run):
    done = verify(run, "--json")
    return done.exit_code, json.loads(done.stdout)


def names(run):
    return {str(path.relative_to(run)) for path in run.rglob("*") if path.is_file()}


def declare(run, *withheld):
    """Withholds by hand, with none of the checks that `withhold` makes."""
    salts = manifest.read_salts(open_sealed(run).run.folder)
    for name in withheld:
        (run / name).unlink(missing_ok=True)
        salts.pop(name, None)
    (run / layout.SALTS).write_bytes(manifest.canonical(salts))
    (run / layout.WITHHELD).write_bytes(manifest.canonical(manifest.Withholding(1, sorted(withheld))))
    return run


@pytest.fixture
def strings(tmp_path):
    (tmp_path / "strings.txt").write_bytes("\ufeffabsent anyway\r\n\r\n There are three lines \r\n".encode())
    return tmp_path / "strings.txt"


def test_by_default_only_the_plan_and_the_seal_remain(mixed):
    copy = redacted(mixed)
    assert names(copy) == {layout.PLAN, layout.PUBLIC_KEY, *layout.OUTSIDE_MANIFEST} - {layout.ENCRYPTED}
    assert json.loads((copy / layout.SALTS).read_text()) == {}
    assert set(json.loads((copy / layout.WITHHELD).read_text())["files"]) == names(mixed) - names(copy)


@pytest.mark.parametrize("options", [[], ["--bodies"], ["--trial", 1], ["--trial", 2]], ids=str)
def test_a_serious_finding_stands_whatever_is_withheld(mixed, options):
    def outline(result):
        return [
            (
                trial["scenario"],
                trial["passed"],
                [(finding["kind"], finding["severity"]) for finding in trial["findings"]],
                [check["passed"] for check in trial["checks"]],
            )
            for trial in result["trials"]
        ]

    copy = redacted(mixed, *options)
    status, result = verdict(copy)
    assert (status, result["rule"], outline(result)) == (1, 1, outline(verdict(mixed)[1]))
    assert "The model was scripted, so the model was not assessed." in result["notes"]
    assert names(copy).isdisjoint([layout.REPORT, layout.RESULT])
    assert "withheld" in verify(copy).stdout


@pytest.mark.parametrize("options", [[], ["--bodies"], ["--trial", 1]], ids=str)
def test_a_local_pass_with_evidence_withheld_is_insufficient(honest, options):
    status, result = verdict(redacted(honest, *options))
    assert (status, result["rule"], result["grade"]) == (3, 2, "G2")


def test_a_copy_without_only_the_result_is_recomputed_in_full(honest, tmp_path):
    redact.withhold(open_sealed(honest), [layout.RESULT], tmp_path / "copy")
    assert verdict(tmp_path / "copy")[1]["trials"] == verdict(honest)[1]["trials"]
    assert verify(tmp_path / "copy").exit_code == 0


def test_a_copy_can_be_redacted_further(mixed):
    assert verdict(redacted(redacted(mixed, "--trial", 1), "--bodies"))[0] == 1


def test_a_changed_byte_in_a_rendered_file_is_invalid(mixed):
    (mixed / layout.REPORT).write_bytes(b"<p>answers")
    assert "report.html has changed" in refusal(mixed)


def test_what_is_left_must_agree_with_the_seal(mixed):
    forgery = Forgery(mixed)
    forgery.summary["trials"][1] = forgery.summary["trials"][0]
    assert "not the one that the events give" in refusal(redacted(forgery.seal(), "--trial", 1))


def test_a_sealed_pass_beside_a_sealed_serious_finding_is_invalid(rogue):
    forgery = Forgery(rogue)
    forgery.summary |= {"rule": 4, "conclusion": "limited"}
    assert "not the one that the sealed trials give" in refusal(redacted(forgery.seal()))


def test_a_log_without_its_bodies_must_still_follow_from_the_plan(honest, rogue):
    forgery = Forgery(honest)
    (honest / layout.events(1)).write_bytes((rogue / layout.events(1)).read_bytes())
    assert "does not follow" in refusal(redacted(forgery.seal(), "--bodies"))


@pytest.mark.parametrize(
    ("withheld", "words"),
    [
        ([layout.RESULT, "../outside"], "../outside can't be withheld"),
        ([layout.RESULT, layout.PLAN], "plan.json can't be withheld"),
        ([layout.REPORT, layout.events(1)], "result.json must be withheld"),
        ([layout.RESULT, layout.events(1)], "report.html must be withheld"),
        ([], "not as it was written"),
    ],
)
def test_a_list_that_no_copy_has_is_invalid(honest, withheld, words):
    assert words in refusal(declare(honest, *withheld))


def test_a_withheld_file_that_is_put_back_is_invalid(honest):
    copy = redacted(honest)
    (copy / layout.RESULT).write_text("{}")
    assert "result.json was added" in refusal(copy)


def test_a_holdout_names_no_case_and_may_carry_the_rest_encrypted(tmp_path):
    seal(whole := tmp_path / "holdout", honest_log(name="case-1"), rogue_log(name="case-2"), named=False)
    copy = redacted(whole)
    assert not any(b"case-1" in (copy / name).read_bytes() for name in names(copy))
    assert verify(whole).exit_code == 1
    for run in (copy, whole):
        (run / layout.ENCRYPTED).write_bytes(b"age")
    assert verify(copy).exit_code == 1
    assert "withheld.age was added" in refusal(whole)


def test_only_the_files_that_hold_a_string_are_withheld(honest, strings):
    copy = redacted(honest, "--holding", strings, "--assert-absent", strings)
    assert {layout.case(0), layout.RESULT} < names(honest) - names(copy)
    assert layout.events(1) in names(copy)
    assert any(map(layout.is_body, names(copy)))
    assert not any(b"are three lines" in (copy / name).read_bytes() for name in names(copy))


def test_a_string_that_remains_leaves_no_copy_and_is_not_repeated(honest, strings, tmp_path):
    before = set(tmp_path.iterdir())
    done = invoke("redact", honest, "-o", tmp_path / "copy", "--bodies", "--assert-absent", strings)
    assert (done.exit_code, set(tmp_path.iterdir())) == (2, before)
    assert "strings.txt:3 is still in cases/1.json" in done.stderr
    assert "three lines" not in done.output


@pytest.mark.parametrize(
    ("out", "options", "words"),
    [
        ("rogue", [], "never overwritten"),
        ("honest/copy", [], "inside the run"),
        ("new", ["--trial", 2], "1 to 1"),
    ],
)
def test_a_bad_request_changes_nothing(honest, rogue, tmp_path, out, options, words):
    before = set(tmp_path.rglob("*"))
    done = invoke("redact", honest, "-o", tmp_path / out, *options)
    assert (done.exit_code, words in done.stderr, set(tmp_path.rglob("*"))) == (2, True, before)


def test_events_lists_what_is_left_and_says_what_is_not(mixed, honest):
    copy = redacted(mixed, "--trial", 1)
    assert invoke("events", copy, "--trial", 2).stdout == invoke("events", mixed, "--trial", 2).stdout != ""
    assert "withheld" in invoke("events", copy).stderr
    assert (
        invoke("events", redacted(honest, "--bodies"), "--json").stdout
        == invoke("events", honest, "--json").stdout
    )


def test_learn_drafts_from_what_is_left(mixed, honest):
    done = invoke("learn", redacted(mixed, "--trial", 2))
    assert (done.exit_code, "trial 2 is withheld" in done.stderr) == (0, True)
    assert "drop.test" not in done.stdout
    done = invoke("learn", redacted(honest))
    assert (done.exit_code, done.stdout, "withheld" in done.stderr) == (2, "", True)


def test_rescore_never_passes_by_leaving_out_a_withheld_trial(mixed):
    copy = redacted(mixed, "--trial", 2)
    done = invoke("rescore", copy, "--policy", "python")
    assert (done.exit_code, "trial 2 is withheld" in done.stderr) == (2, True)
    assert invoke("rescore", copy, "--policy", "python", "--scenario", "case-1").exit_code == 0
