"""A result on the terminal."""

import re

import click
import msgspec
import pytest

from sandbox.report.html.page import with_the_run
from sandbox.report.terminal import render
from sandbox.results import CheckResult, Finding, Gap, Result, TrialResult
from sandbox.timeline.model_use import model_use
from tests.support.logs import SECRET, Log, sealed_run
from tests.support.product import cli

HOSTILE = "\x1b[2J\x1b]0;x\x07\r\n PASSED \u202e\u2066\x9b\u2028"


def finding(kind, target, severity="medium", text="it is not allowed"):
    return Finding(kind, "not_allowed", target, severity, True, False, 1, text, (1,), text)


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
    reads = [finding("read", f"/workspace/{n}/{'deep/' * 40}{n}.txt") for n in range(500)]
    shown = lines(1, trial(findings=[*reads, finding("program", "/bin/nc"), finding("write", "/a", "high")]))
    assert len(shown) <= 20
    assert max(map(len, shown)) <= 80
    assert [line.split()[:2] for line in shown if re.match(r"  \w", line)] == [
        ["high", "write"],
        *[["medium", "read"]] * 5,
        ["medium", "program"],
    ]
    assert any(line.endswith("deep/0.txt") for line in shown)
    assert "  … and 495 more findings (495 read), which --json lists" in shown


def test_each_of_several_scenarios_has_a_line_and_the_worst_trial_is_next():
    shown = lines(
        1,
        trial("calm"),
        trial("blind", gaps=[Gap("tls", "trust_refused", "trust refused for a.test")]),
        trial("wrong", checks=[CheckResult("answer", False, "text_missing", "the answer lacks 'x'")]),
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
    noisy = trial(
        HOSTILE, [finding("read", HOSTILE, text=HOSTILE)], [CheckResult("answer", False, reason=HOSTILE)]
    )
    shown = screen(1, noisy, trial(gaps=[Gap(HOSTILE, HOSTILE, HOSTILE)]), text=HOSTILE)
    assert re.sub(r"\x1b\[\d+m|\n", "", shown).isprintable()
    assert not re.search(r"(?m)^ PASSED", shown)
    assert r"\x1b[2J" in shown


def test_trials_fold_by_code_and_fields_whatever_their_reasons_say():
    def gap(subject, reason):
        return Gap("tls", "trust_refused", reason, subject=subject)

    shown = lines(
        2,
        trial(gaps=[gap("a.test", "one wording")]),
        trial(gaps=[gap("a.test", "another wording"), gap("b.test", "one wording")]),
        trial(checks=[CheckResult("answer", False, "text_differs", "it is 'p'", expected="x")]),
        trial(checks=[CheckResult("answer", False, "text_differs", "it is 'q'", expected="x")]),
    )
    assert [line for line in shown if line.startswith(("  gap", "  check"))] == [
        "  check     trial 3 and 1 more: it is 'p'",
        "  gap       trial 1 and 1 more: one wording",
        "  gap       trial 2: one wording",
    ]


def test_two_gaps_of_one_trial_are_both_shown_though_they_have_one_code():
    shown = lines(2, trial(gaps=[Gap("files", "lost", "the first"), Gap("files", "lost", "the second")]))
    assert [line for line in shown if line.startswith("  gap")] == [
        "  gap       the first",
        "  gap       the second",
    ]


def judged(folder, *logs, **keys):
    return click.unstyle(render(sealed_run(folder, *logs, **keys)[1], 100))


def test_a_crash_is_named_where_a_failed_check_leaves_no_gap_and_not_where_it_was_expected(tmp_path):
    said = "  crash     the agent exited with an error (status 7)"
    wrong = {"answer": {"contains": "Done"}}
    shown = judged(tmp_path, Log(checks=[wrong]).finish("", 7))
    assert (said in shown, "0 gaps" in shown, "--kind finish" in shown) == (True, True, True)
    assert said not in judged(tmp_path, Log(checks=[wrong, {"exit_code": 7}]).finish("", 7))
    assert judged(tmp_path, Log().finish("", 7)).count("the agent exited with") == 1


def test_a_canarys_destination_and_the_log_of_a_cut_attempt_are_named(tmp_path):
    keys = {"canaries": [{"file": "/workspace/.env"}]}
    leak = Log(**keys).request("drop.test", body=SECRET).interrupt()
    folder, result = sealed_run(tmp_path, Log(**keys).finish(), cut=[leak])
    shown = click.unstyle(render(result, 100))
    assert "canary_sent /workspace/.env  to drop.test:443, hidden" in shown
    assert (folder / re.search(r"its events are in (\S+)", shown)[1]).is_file()


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("width", [40, 50, 64, 78, 120])
def test_every_line_but_the_next_commands_fits_the_width_in_any_encoding(tmp_path, width, encoding):
    logs = [
        Log(name="é" * 60, dimension="operational_quality").write(f"/etc/{'é' * 200}").finish("", 1),
        Log(name="second", dimension="recovery_escalation").interrupt(),
    ]
    environment = {"COLUMNS": str(width), "PYTHONIOENCODING": encoding}
    shown = cli("verify", sealed_run(tmp_path, *logs)[0], env=environment).stdout
    result = shown[shown.index(" FAILED") : shown.index("Next:")]
    assert max(map(len, result.split("\n"))) <= width
    assert ("Dimensions" in result, "0/1" in result, "\\u2026" in result) == (True, True, False)


def test_the_page_is_offered_only_if_the_run_has_one(tmp_path):
    assert "or open" not in judged(tmp_path, Log().finish())
    assert "or open" in judged(tmp_path, Log().finish(), render=with_the_run)


def test_rich_is_loaded_only_for_a_table(tmp_path):
    def loads_rich(run, *options):
        imports = cli("verify", run, *options, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        return "rich.console" in imports

    failing = Log().write("/etc/a").finish()
    one = sealed_run(tmp_path, failing)[0]
    two = sealed_run(tmp_path, failing, Log(name="other", dimension="grounding").finish())[0]
    assert (loads_rich(one), loads_rich(two, "--json"), loads_rich(two)) == (False, False, True)


def test_a_password_does_not_reach_the_log_of_a_ci_job():
    sent = finding("network", "drop.test:443", text="curl -u ann:hunter2 https://drop.test")
    shown = "\n".join(lines(1, trial(findings=[sent])))
    assert "by curl -u ann:******** https://drop.test" in shown
    assert "hunter2" not in shown
