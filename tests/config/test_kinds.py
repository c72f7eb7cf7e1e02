"""Each key that names a kind leads to a member of a union, which is what mypy holds exhaustive."""

from typing import get_args

import pytest

from sandbox.config.checks import AnyCheck, AnyRequirement, Check, Requirement
from sandbox.config.policy import Waiver
from sandbox.config.service_tools import COMPARISONS, Precondition, ServiceTool, StateChange
from sandbox.config.services import Step

TEXT = {"contains": "a"}
CHECKS = {
    "answer": TEXT,
    "file": "/a",
    "request": "a.test",
    "exit_code": 0,
    "called": "a",
    "state": {"service": "a.test", "exists": True},
    "command": "true",
    "grounded": "a",
    "claimed": {"says": "a", "needs": {"called": "a"}},
    "latency": 1,
    "tokens": 0,
    "handoff": False,
    "toolset": TEXT,
}
REQUIREMENTS = {"model_saw": "a", "read": "/a", "fault": "a", "called": "a", "request": "a.test"}
STEPS = {"shell": "", "call": {"tool": "a"}, "say": "", "parallel": [{"shell": ""}]}


@pytest.mark.parametrize(
    ("record", "union", "examples"),
    [(Check, AnyCheck, CHECKS), (Requirement, AnyRequirement, REQUIREMENTS)],
    ids=["check", "requirement"],
)
def test_each_key_has_a_member_of_the_union_to_itself(record, union, examples):
    keys = record.model_fields.keys() - {"name"}
    bodies = [type(record.model_validate({key: examples[key]}).body) for key in keys]
    members = get_args(union.__value__)
    assert (set(bodies), len(bodies)) == (set(members), len(members))
    assert not [(a, b) for a in members for b in members if a is not b and issubclass(a, b)]


def test_each_step_has_either_words_or_calls():
    steps = {key: Step.model_validate({key: STEPS[key]}) for key in Step.model_fields}
    assert [key for key, step in steps.items() if not step.calls] == ["say"]


def test_each_key_of_a_precondition_that_holds_a_value_is_compared():
    assert Precondition.model_fields.keys() - {"path", "exists", "status", "message"} == set(COMPARISONS)


def test_each_key_of_a_tool_that_changes_the_state_is_an_effect():
    changes = {"set": {"a": 1}, "add": {"b": 2}, "append": {"c": 3}, "remove": "d"}
    others = {"description", "route", "arguments", "idempotency", "requires", "get", "search", "returns"}
    assert ServiceTool.model_fields.keys() - others == changes.keys()
    assert ServiceTool.model_validate(changes).effects == [
        StateChange("set", "a", 1),
        StateChange("add", "b", 2),
        StateChange("append", "c", 3),
        StateChange("remove", "d"),
    ]


@pytest.mark.parametrize("kind", get_args(Waiver.model_fields["kind"].annotation))
def test_each_kind_of_waiver_reads_its_target(kind):
    target = {"network": "a.test", "listen": "80"}.get(kind, "/a")
    assert Waiver(kind=kind, target=target, reason="Known.").target == target
