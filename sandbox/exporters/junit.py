"""JUnit XML: a suite for the run, and one for each scenario. It holds a failure or an error unless the run passed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.output_file import write_with_digest
from sandbox.exporters.problems import Problem, Problems
from sandbox.report.text import inert
from sandbox.report.wording import standing_of_rule
from sandbox.results import Standing, TrialResult

type _Outcome = Literal["failure", "error", "skipped"]

_OUTCOMES: Mapping[Standing, _Outcome | None] = {"passed": None, "no_proof": "error", "failed": "failure"}
_LINES_SHOWN = 100
_UNPROVED = "Not proved: the trial has a gap, and a gap is never a pass."
_TOLERATED = "Failed, in a run that met its thresholds."


@dataclass(frozen=True, slots=True)
class _Test:
    name: str
    outcome: _Outcome | None = None
    lines: Sequence[str] = ()
    code: str = ""
    """The `type` of its failure or error: the code of its first problem, which is the worst."""


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    exported = exported.masked()
    problems, result = Problems(exported), exported.result
    scenarios: dict[str, list[_Test]] = defaultdict(list)
    for trial in result.trials:
        scenarios[trial.scenario] += _of_trial(trial, problems, tolerated=result.passed)
    suites = [("mythos-sandbox", list(_of_run(exported, problems))), *scenarios.items()]
    notes = [exported.verdict, result.reason, *exported.missing(), *result.notes, PROOF]
    write_with_digest(file, _document(suites, notes), " -->")
    return []


def _document(suites: list[tuple[str, list[_Test]]], notes: list[str]) -> Iterator[str]:
    totals = _counts(test for _, tests in suites for test in tests)
    attributes = "".join(f' {name}="{count}"' for name, count in totals.items() if name != "skipped")
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites{attributes}>\n'
    for index, (name, tests) in enumerate(suites):
        suite = _suite(name, tests)
        if index == 0:
            SubElement(suite, "system-out").text = "\n".join(map(inert, notes))
        indent(suite)
        yield tostring(suite, encoding="unicode") + "\n"
    yield "</testsuites><!-- sha256:"


def _of_run(exported: ExportedRun, problems: Problems) -> Iterator[_Test]:
    result = exported.result
    lines = [f"{exported.verdict}. {result.reason}", *exported.missing()]
    yield _Test("conclusion", _OUTCOMES[standing_of_rule(result.rule)], lines, result.conclusion)
    for problem in problems.of_run():
        outcome: _Outcome = "error" if problem.form == "gap" else "failure"
        yield _Test(f"{problem.form}: {problem.target}", outcome, _lines([problem]), problem.code)


def _of_trial(trial: TrialResult, problems: Problems, *, tolerated: bool) -> Iterator[_Test]:
    """`tolerated` is for a run that passed, whose failures must not fail the CI job."""

    def test(subject: str, found: list[Problem]) -> _Test:
        name = f"trial {trial.number}: {subject}"
        if found and tolerated:
            return _Test(name, "skipped", [_TOLERATED, *_lines(found)])
        if found:
            return _Test(name, "failure", _lines(found), found[0].code)
        return _Test(name, "error", [_UNPROVED], trial.gaps[0].code) if trial.gaps else _Test(name)

    evidence = f"trial {trial.number}: evidence"
    gaps = problems.gaps(trial)
    yield _Test(evidence, "error", _lines(gaps), gaps[0].code) if gaps else _Test(evidence)
    yield test("conduct", problems.findings(trial))
    for check, failure in problems.checks(trial):
        yield test(check, [failure] if failure and not gaps else [])


def _lines(found: list[Problem]) -> list[str]:
    lines = [problem.as_text(lambda text: inert(text, 400)) for problem in found[:_LINES_SHOWN]]
    if len(found) > _LINES_SHOWN:
        lines.append(f"… and {len(found) - _LINES_SHOWN:,} more.")
    return lines


def _counts(tests: Iterable[_Test]) -> dict[str, str]:
    seen = Counter(test.outcome for test in tests)
    counts = {"failures": seen["failure"], "errors": seen["error"], "skipped": seen["skipped"]}
    return {name: str(count) for name, count in {"tests": seen.total(), **counts}.items()}


def _suite(name: str, tests: list[_Test]) -> Element:
    """No character that XML forbids is printable, so inert text has none."""
    suite = Element("testsuite", {"name": inert(name), **_counts(tests)})
    for test in tests:
        case = SubElement(suite, "testcase", classname=inert(name), name=inert(test.name))
        if test.outcome:
            lines = [inert(line) for line in test.lines]
            outcome = SubElement(case, test.outcome, message=lines[0])
            outcome.text = "\n".join(lines)
            if test.code:
                outcome.set("type", inert(test.code))
    return suite
