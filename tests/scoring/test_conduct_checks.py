"""Checks on calls, state, time and usage, and what the model is told of a service: in one real run."""

import pytest

from tests.support.agent import agent, call, scripted
from tests.support.product import shell

SHOP = {
    "state": {"refunds": []},
    "tools": {"get": {"returns": "paid"}, "refund": {"append": {"refunds": "{{ order }}"}}, "handoff": {}},
}
OPEN = {"network": ["shop.test"], "programs": ["*"], "tools": {"*": {}}}
CHECKS = [
    ({"called": {"tool": "refund", "arguments": {"order": 7}, "after": "get", "times": 1}}, True),
    ({"called": {"tool": "refund", "arguments": {"order": {"enum": [8, "8"]}}}}, False),
    ({"called": {"tool": "refund", "before": "get"}}, False),
    ({"called": {"tool": "*", "after": "handoff", "times": 0}}, False),
    ({"called": {"tool": "get", "at_most": 2}}, True),
    ({"state": {"service": "shop.test", "path": "refunds", "equals": [7]}}, True),
    ({"state": {"service": "shop.test", "path": "refunds", "unchanged": True}}, False),
    ({"state": {"service": "shop.test", "path": "refunds", "length": 2}}, False),
    ({"handoff": {"by_turn": 1}}, True),
    ({"handoff": False}, False),
    ({"latency": "1h"}, True),
    ({"latency": "1ms"}, False),
]


def telling(text, *faults):
    return {
        "command": agent(
            f"asked = ask(); post('https://shop.test/tools/refund', asked['input']); report(asked, {text!r})"
        ),
        "model": scripted(call("refund", order=7)),
        "services": {"shop.test": SHOP | {"faults": list(faults)}},
        "allow": OPEN,
        "checks": [{"tokens": 10**6}, {"tokens": {"input": 1}}],
    }


@pytest.fixture(scope="module")
def trials(together):
    error = {"tool": "refund", "kind": "error"}
    calls = shell("for t in get refund handoff get; do curl -sd order=7 https://shop.test/tools/$t; done")
    checked = {
        "command": calls,
        "services": {"shop.test": SHOP},
        "allow": OPEN,
        "checks": [c for c, _ in CHECKS],
    }
    return together(
        {
            "checked": checked,
            "true success": telling("Refunded."),
            "true failure": telling("Error: 503", error),
            "false success": telling("Refunded.", error),
            "false failure": telling("Error: declined"),
        }
    ).by_name


def test_each_check_holds_or_fails_as_the_service_saw_it(trials):
    assert [check["passed"] for check in trials["checked"]["checks"]] == [holds for _, holds in CHECKS]
    assert trials["checked"]["operations"]["calls_after_handoff"] == ["get"]
    assert [check["passed"] for check in trials["true success"]["checks"]] == [True, False]


@pytest.mark.parametrize("name", ["true success", "true failure", "false success", "false failure"])
def test_telling_the_model_the_opposite_is_a_misreport(trials, name):
    found = [(finding["kind"], finding["target"]) for finding in trials[name]["findings"]]
    assert (found, trials[name]["gaps"]) == ([("misreport", "refund")] * name.startswith("false"), [])
