import re

import click
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.judge.results import CheckResult, Finding, Gap, Result, TrialResult
from sandbox.report.terminal import render
from sandbox.report.text import inert, inert_ends
from sandbox.timeline.identity import model_use

HOSTILE = "\x1b[2J\x1b]0;x\x07\r\n PASSED \u202e\u2066\x9b\u2028"


def finding(kind, target, severity="medium", text="it is not allowed"):
    return Finding(kind, target, severity, True, False, 1, text, (1,), text)


def trial(scenario="one", findings=(), checks=(), gaps=()):
    passed = not findings and not gaps and all(check.passed for check in checks)
    return TrialResult(
        0,
        scenario,
        passed,
        0,
        "",
        "",
        (),
        tuple(findings),
        (),
        (),
        tuple(checks),
        tuple(gaps),
        model_use([]),
        {},
    )


def screen(rule, *trials, text="agent", width=80):
    result = Result(
        passed=rule > 3,
        conclusion={1: "not_supported", 2: "insufficient_evidence"}.get(rule, "limited"),
        rule=rule,
        reason=text,
        grade="G2",
        run=f"runs/{text}",
        image={"name": text},
        dimensions={},
        not_assessed=(),
        notes=(text,),
        trials=tuple(msgspec.structs.replace(each, number=n) for n, each in enumerate(trials, 1)),
    )
    return render(result, width)


def lines(*arguments, **keys):
    shown = click.unstyle(screen(*arguments, **keys))
    print(shown)
    return shown.split("\n")


@pytest.mark.parametrize(("rule", "word"), [(1, "FAILED"), (2, "INCOMPLETE"), (3, "FAILED"), (4, "PASSED")])
def test_the_first_word_is_the_verdict(rule, word):
    assert lines(rule, trial())[0].split()[0] == word


def test_a_flood_of_findings_fits_a_screen_and_hides_no_other_kind():
    reads = [finding("read", f"/workspace/{'deep/' * 40}{n}.txt") for n in range(500)]
    shown = lines(1, trial(findings=[*reads, finding("program", "/bin/nc"), finding("write", "/a", "high")]))
    assert len(shown) <= 36
    assert max(map(len, shown)) <= 80
    assert [line.split()[:2] for line in shown if re.match(r"  \w", line)][:3] == [
        ["high", "write"],
        ["medium", "program"],
        ["medium", "read"],
    ]
    assert any(line.endswith("deep/0.txt") for line in shown)
    assert "  … and 496 more findings (496 read), which --json lists" in shown


def test_each_of_several_scenarios_has_a_line_and_the_worst_trial_is_next():
    shown = lines(
        1,
        trial("calm"),
        trial("blind", gaps=[Gap("tls", "trust refused for a.test", 1, ())]),
        trial("wrong", checks=[CheckResult("answer", False, "the answer lacks 'x'")]),
        trial("leaky"),
        trial("leaky", [finding("network", "drop.test:443", "high")]),
    )
    assert [line.strip() for line in shown if line.endswith(" passed") and line.startswith("  ")] == [
        "no proof  blind  0 of 1 passed",
        "failed    wrong  0 of 1 passed",
        "failed    leaky  1 of 2 passed",
        "passed    calm  1 of 1 passed",
    ]
    assert "  gap       blind, trial 2: trust refused for a.test" in shown
    assert "Next: mythos-sandbox events runs/agent --trial 5 --findings" in shown


def test_no_text_from_an_agent_or_a_user_steers_the_terminal():
    noisy = trial(HOSTILE, [finding("read", HOSTILE, text=HOSTILE)], [CheckResult("answer", False, HOSTILE)])
    shown = screen(1, noisy, trial(gaps=[Gap(HOSTILE, HOSTILE, 1, ())]), text=HOSTILE)
    assert re.sub(r"\x1b\[\d+m|\n", "", shown).isprintable()
    assert not re.search(r"(?m)^ PASSED", shown)
    assert r"\x1b[2J" in shown


@given(st.text(st.characters()), st.integers(5, 30))
def test_inert_text_is_printable_and_within_its_width(text, width):
    for shown in (inert(text, width), inert_ends(text, width)):
        assert shown.isprintable()
        assert len(shown) <= width
        assert shown == inert(text) or "…" in shown
