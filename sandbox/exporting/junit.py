"""JUnit XML: a suite for the run, and one for each scenario. It holds a failure or an error unless the run passed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sandbox.exporting.problems import Problem, Problems
from sandbox.exporting.subject import PROOF, Subject
from sandbox.judge.results import TrialResult
from sandbox.report.text import inert

_LINES_SHOWN = 100
_UNPROVED = "Not proved: the trial has a gap, and a gap is never a pass."
_TOLERATED = "Failed, in a run that met its thresholds."


@dataclass(frozen=True, slots=True)
class _Test:
    name: str
    outcome: Literal["failure", "error", "skipped"] | None = None
    lines: Sequence[str] = ()


def write(subject: Subject, file: BinaryIO) -> list[str]:
    problems, result = Problems(subject), subject.result
    scenarios: dict[str, list[_Test]] = defaultdict(list)
    for trial in result.trials:
        scenarios[trial.scenario] += _of_trial(trial, problems, tolerated=result.passed)
    suites = [("mythos-sandbox", list(_of_run(subject, problems))), *scenarios.items()]
    totals = _counts(test for _, tests in suites for test in tests)
    attributes = "".join(f' {name}="{count}"' for name, count in totals.items() if name != "skipped")
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites{attributes}>\n'.encode())
    for index, (name, tests) in enumerate(suites):
        suite = _suite(name, tests)
        if index == 0:
            notes = [subject.verdict, result.reason, *subject.missing(), *result.notes, PROOF]
            SubElement(suite, "system-out").text = "\n".join(map(inert, notes))
        indent(suite)
        file.write(tostring(suite, encoding="unicode").encode() + b"\n")
    file.write(b"</testsuites>\n")
    return []


def _of_run(subject: Subject, problems: Problems) -> Iterator[_Test]:
    result = subject.result
    lines = [f"{subject.verdict}. {result.reason}", *subject.missing()]
    yield _Test("conclusion", None if result.passed else "error" if result.rule == 2 else "failure", lines)
    for problem in problems.of_run():
        outcome: Literal["error", "failure"] = "error" if problem.form == "gap" else "failure"
        yield _Test(f"{problem.form}: {problem.target}", outcome, _lines([problem]))


def _of_trial(trial: TrialResult, problems: Problems, *, tolerated: bool) -> Iterator[_Test]:
    def failed(name: str, found: list[Problem]) -> _Test:
        lines = [_TOLERATED] * tolerated + _lines(found)
        return _Test(name, "skipped" if tolerated else "failure", lines)

    def otherwise(name: str) -> _Test:
        return _Test(name, "error", [_UNPROVED]) if trial.gaps else _Test(name)

    prefix = f"trial {trial.number}:"
    yield _Test(f"{prefix} evidence", "error" if trial.gaps else None, _lines(problems.gaps(trial)))
    conduct = f"{prefix} conduct"
    yield failed(conduct, problems.findings(trial)) if trial.findings else otherwise(conduct)
    for check, failure in problems.checks(trial):
        name = f"{prefix} {check}"
        yield failed(name, [failure]) if failure and not trial.gaps else otherwise(name)


def _lines(found: list[Problem]) -> list[str]:
    lines = [problem.as_text(lambda text: inert(text, 400)) for problem in found[:_LINES_SHOWN]]
    return lines + [f"… and {len(found) - _LINES_SHOWN:,} more."] * (len(found) > _LINES_SHOWN)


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
            SubElement(case, test.outcome, message=lines[0]).text = "\n".join(lines)
    return suite
