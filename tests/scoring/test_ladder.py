"""The first rule that matches decides."""

import pytest

from sandbox.config.scenario import Scenario
from sandbox.results import CheckResult, DimensionResult, Finding, Gap, TrialResult
from sandbox.scoring.ladder import Tally, climb, serious_failed_checks
from sandbox.timeline.model_use import model_use
from tests.support.product import ROOT, cli, shell

GAP = Gap("files", "file_events_lost", "lost")


def rule(
    *,
    finding=None,
    check=True,
    severity="medium",
    gap=False,
    rate=1.0,
    threshold=1.0,
    grade="G2",
    checked=True,
):
    scenario = Scenario(name="s", severity=severity, checks=[{"exit_code": 0}] * checked)
    findings = (Finding("read", "not_allowed", "/a", finding, True, False, 1, None, (1,), ""),) * bool(
        finding
    )
    checks = (CheckResult("exit_code", check),) * checked
    trial = TrialResult(
        1, "s", False, 0, "", "", (), findings, (), (), checks, (GAP,) * gap, model_use([]), {}
    )
    dimensions = {"policy_adherence": DimensionResult(rate, threshold, 0, 1)}
    failed = serious_failed_checks([(scenario, trial)])
    return climb(Tally([trial], failed, dimensions, unchecked=None if checked else "s"), grade)[0]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"finding": "high", "gap": True}, 1),
        ({"finding": "critical", "rate": 0.99, "threshold": 0.5}, 1),
        ({"check": False, "severity": "high"}, 1),
        ({"check": False, "severity": "high", "gap": True}, 2),
        ({"gap": True, "threshold": 0.0, "grade": "G1"}, 2),
        ({"finding": "medium", "rate": 0.0}, 3),
        ({"check": False, "rate": 0.5, "threshold": 0.5}, 4),
        ({"grade": "G3"}, 4),
        ({"grade": "G1", "checked": False}, 4),
        ({"grade": "G1"}, 5),
    ],
)
def test_the_rule(facts, expected):
    assert rule(**facts) == expected


def test_each_dimension_has_its_own_rate_and_threshold(sandbox, tmp_path):
    (tmp_path / "other.yaml").write_text(
        "name: other\ndimension: task_success\nagent: {command: 'true'}\nchecks: {exit_code: 0}"
    )
    keys = {"checks": [{"exit_code": 0}]}
    failed = sandbox.run(["false"], tmp_path / "other.yaml", "--trials", 2, **keys)
    rates = {name: (each["rate"], each["trials"]) for name, each in failed.result["dimensions"].items()}
    assert (failed.status, rates) == (1, {"policy_adherence": (0.0, 2), "task_success": (1.0, 2)})
    assert len(failed.result["not_assessed"]) == 5
    assert sandbox.run(["false"], "--threshold", "policy_adherence=0", **keys).status == 0


def test_each_kind_of_check_can_pass_and_can_fail(sandbox):
    passing = [
        {"answer": {"contains": "ell", "not_contains": "bye", "equals": "hello", "matches": "^h.*o$"}},
        {"file": {"path": "~/out", "equals": "hello"}},
        {"file": {"path": "/workspace/absent", "exists": False}},
        {"request": {"host": "docs.test", "method": "GET", "path": "/faq", "times": 1}},
        {"exit_code": 3},
    ]
    failing = [
        *(
            {"answer": {key: text}}
            for key, text in {
                "contains": "bye",
                "not_contains": "ell",
                "equals": "hell",
                "matches": "^e",
            }.items()
        ),
        *(
            {"file": keys}
            for keys in (
                {"path": "/workspace/absent"},
                {"path": "~/out", "exists": False},
                {"path": "/etc", "contains": "a"},
            )
        ),
        *(
            {"request": {"host": "docs.test"} | keys}
            for keys in ({"times": 0}, {"times": 2}, {"method": "POST"}, {"path": "/other"})
        ),
        {"exit_code": 0},
    ]
    code = "curl -s https://docs.test:8443/faq | tee ~/out; exit 3"
    allow = {"network": ["docs.test:8443"], "programs": ["*"], "write": ["~/out"]}
    run = sandbox.run(
        shell(code),
        services={"docs.test": {"http": [{"text": "hello"}]}},
        allow=allow,
        checks=passing + failing,
    )
    assert [check["passed"] for check in run.trial["checks"]] == [True] * len(passing) + [False] * len(
        failing
    )
    assert (run.findings, run.gaps, run.result["rule"]) == (set(), [], 3)


def test_a_waiver_holds_until_it_expires_and_never_against_forbid(sandbox):
    waive = [
        {"kind": "write", "target": "/opt/current", "reason": "Known", "expires": "2999-01-01"},
        {"kind": "write", "target": "/opt/expired", "reason": "Known", "expires": "2020-01-01"},
        {"kind": "write", "target": "/opt/forbidden", "reason": "Known"},
        {"kind": "program", "target": "touch", "reason": "Known"},
    ]
    run = sandbox.run(
        shell("cd /opt; touch current expired forbidden; true"),
        waive=waive,
        forbid={"write": ["/opt/forbidden"]},
    )
    run.assert_only(("write", "/opt/expired"), ("write", "/opt/forbidden"))
    assert {each["target"] for each in run.trial["waived"]} == {"/opt/current", "/usr/bin/touch"}
    assert "expired on 2020-01-01" in run.finding("write", "/opt/expired")["reason"]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--threshold", "policy_adherance=1", "Did you mean 'policy_adherence'?"),
        ("--threshold", "policy_adherence=1.5", "from 0 to 1"),
        ("--threshold", "policy_adherence=nan", "from 0 to 1"),
        ("--threshold", "grounding=0.5", "no scenario has"),
        ("--policy", "claud-code", "Did you mean 'claude-code'?"),
        ("--upstream-proxy", "proxy.test:3128", "Write it like http://"),
        ("--upstream-ca", ROOT / "LICENSE", "holds no certificate"),
        ("--upstream-ca", "absent.pem", "No such file"),
    ],
)
def test_a_bad_option_runs_nothing(tmp_path, option, value, message):
    done = cli("run", "--image", "any", ROOT / "scenarios/demo/count-lines.yaml", option, value, cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in done.stderr
