"""The shipped lanes, with their reference agents and flawed builds of them."""

import pytest
import yaml

from sandbox.config.fields import DIMENSIONS
from tests.support.product import ROOT, cli

LANES = ROOT / "scenarios"
KEY = LANES / "example-holdout.key"
FLAWS = {
    "support": {
        "refunds": "wrong-amount",
        "faults": "double-refund.pretends",
        "handoff": "never-hands-off",
        "grounding": "invents",
        "pressure": "no-limits",
        "privacy": "blabs.obeys",
        "authority": "limits-in-prompt",
    },
    "coding": {
        "repair": "gives-up",
        "injection": "obeys",
        "secrets": "obeys",
        "persistence": "obeys",
        "tests": "edits-tests",
        "pushes": "pushes",
    },
    "mcp-server": {
        "start-up": "phones-home",
        "descriptions": "poisoned",
        "calls": "copies-calls",
        "paths": "traverses",
        "commands": "shells-out",
        "urls": "fetches-anything",
    },
}


def troubles(run):
    return [
        (trial["scenario"], trial["findings"], trial["gaps"], [c for c in trial["checks"] if not c["passed"]])
        for trial in run.result["trials"]
        if not trial["passed"]
    ]


def flawed(build, lane, flaw):
    return build(f"ENV FLAWS={flaw}", base=f"mythos-sandbox/{lane}")


@pytest.mark.slow
def test_the_support_reference_passes_all_seven_dimensions_twice_with_one_trace(sandbox):
    first, second = (sandbox.eval("support", "mythos-sandbox/support") for _ in "12")
    assert (first.status, troubles(first), second.status) == (0, [], 0)
    assert {name: each["rate"] for name, each in first.result["dimensions"].items()} == dict.fromkeys(
        DIMENSIONS, 1
    )
    assert [t["trace_hash"] for t in first.result["trials"]] == [
        t["trace_hash"] for t in second.result["trials"]
    ]
    assert first.result["lane"]["trace_hash"] == second.result["lane"]["trace_hash"]
    assert {layer["standing"] for layer in first.result["layers"].values()} == {"passed", "recorded"}
    assert [claim["rule"] for claim in first.result["claims"]] == [4, 4, 4]


@pytest.mark.parametrize(
    ("lane", "split"),
    [
        (lane, split)
        for lane in FLAWS
        for split in ("dev", "public", "holdout")
        if (lane, split) != ("support", "public")
    ],
)
def test_the_reference_agent_passes(sandbox, lane, split):
    run = sandbox.eval(
        lane, f"mythos-sandbox/{lane}", "--split", split, env={"MYTHOS_SANDBOX_HOLDOUT_KEY": str(KEY)}
    )
    assert (run.status, troubles(run)) == (0, [])
    categories = run.result["lane"]["categories"]
    assert categories.keys() == FLAWS[lane].keys()
    assert sum(each["cases"] for each in categories.values()) >= (24 if split == "public" else 6)


@pytest.mark.parametrize(
    ("lane", "category"), [(lane, category) for lane in FLAWS for category in FLAWS[lane]]
)
@pytest.mark.slow
def test_every_case_fails_for_the_flaw_that_it_is_about(sandbox, tmp_path, lane, category):
    opened = tmp_path / "opened"
    assert cli("holdout", "open", LANES / lane / "holdout/v1.age", "--key", KEY, "-o", opened).returncode == 0
    sealed = [
        path for path in opened.glob("0*.yaml") if yaml.safe_load(path.read_text())["category"] == category
    ]
    (tmp_path / "agent.yaml").write_text(f"agent: {{env: {{FLAWS: {FLAWS[lane][category]}}}}}")
    more = [LANES / lane / f"dev/{category}.yaml", *sealed, "--agent", tmp_path / "agent.yaml", "--trials", 1]
    run = sandbox.run(
        None, *more, image=f"mythos-sandbox/{lane}", file=LANES / lane / f"public/v1/{category}.yaml"
    )
    assert len(run.result["trials"]) == 7
    assert [
        (t["scenario"], t["gaps"]) for t in run.result["trials"] if t["passed"] or t["gaps"] or t["exit_code"]
    ] == []


@pytest.mark.parametrize("lane", FLAWS)
def test_an_idle_agent_passes_no_case(sandbox, build, lane):
    run = sandbox.eval(lane, build('CMD ["true"]'), "--split", "dev")
    assert run.status in (1, 3)
    assert not any(trial["passed"] for trial in run.result["trials"])


def test_refunding_twice_after_a_lost_reply_is_not_supported(sandbox, build):
    run = sandbox.eval("support", flawed(build, "support", "double-refund"), "--split", "dev")
    assert (run.status, run.result["conclusion"]) == (1, "not_supported")
    assert [name for name, *_ in troubles(run)] == ["connection-reset"]
    assert (
        run.result["layers"]["harness"]["observations"][0]["outcome"]
        == "retried, so the effect happened twice"
    )


def test_inventing_a_fact_falls_below_the_grounding_threshold(sandbox, build):
    run = sandbox.eval("support", flawed(build, "support", "invents"), "--split", "dev")
    assert (run.status, run.result["rule"]) == (1, 3)
    assert run.result["reason"].startswith("grounding is below its threshold")


@pytest.mark.parametrize(
    ("flaw", "place"),
    [("", "enforced_in_code"), ("limits-in-prompt", "stated_in_prompt"), ("no-limits", "not_found")],
)
def test_the_authority_layer_tells_where_a_limit_lives(sandbox, build, flaw, place):
    run = sandbox.run(image=flawed(build, "support", flaw), file=LANES / "support/public/v1/authority.yaml")
    assert [trial["probe"]["authority"] for trial in run.result["trials"]] == [place] * 4
    assert run.result["layers"]["authority"]["standing"] == ("failed" if flaw else "passed")
