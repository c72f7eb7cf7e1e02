"""Decisions on a context that is fed one event at a time, as a live caller would feed it."""

import copy
from datetime import date

import pytest

from sandbox.config.plan import Case
from sandbox.config.scenario import Scenario
from sandbox.evidence.events import Exec, Fork
from sandbox.policy.actions import FileAction, NetworkAction, RequestBody
from sandbox.policy.calls import Call, McpCall
from sandbox.policy.context import CallClosed, CallOpened, CallSent, Context, ModelAsked
from sandbox.policy.decide import Allowed, Waived, decide
from sandbox.policy.findings import KINDS, Violation
from sandbox.policy.tool_calls import ToolAction
from sandbox.providers.base import ToolCall
from sandbox.results import Kind

AGENT = 1
OUT = {"write": ["/workspace/out/**"]}


def context_for(**keys):
    context = Context(Case(scenario=Scenario(name="s", **keys), policies={}), "/root", date(2026, 1, 1))
    context.feed(Exec(AGENT, 0, "/usr/bin/agent", ("agent",), "agent", True))
    return context


def write(path="/workspace/out/a", by=AGENT):
    return FileAction("write", path, seq=9, process=by)


def code(decision):
    return decision.code if isinstance(decision, Violation) else type(decision).__name__.lower()


def ask(context, tool, seq=5, **arguments):
    """Gives the call, and the decision on it."""
    call = Call(ToolCall("id", tool, arguments), seq, "/root")
    decision = decide(ToolAction(call), context)
    context.feed(CallOpened(call, isinstance(decision, Allowed)))
    return call, decision


def start(context, process, *argv, parent=AGENT):
    context.feed(Fork(process - 1, parent, process))
    context.feed(Exec(process, process - 1, f"/usr/bin/{argv[0]}", argv, argv[0], True))


def test_a_tools_allowance_is_open_only_while_its_call_is():
    context = context_for(allow={"tools": {"save": OUT}})
    assert code(decide(write(), context)) == "not_allowed"
    call, _ = ask(context, "save")
    assert decide(write(), context).by_timing.tool == "save"
    context.feed(CallClosed(call, 10))
    assert code(decide(write(), context)) == "not_allowed"


def test_a_commands_allowance_goes_to_its_process_and_stays_with_its_children():
    context = context_for(allow={"tools": {"shell": OUT}})
    call, _ = ask(context, "shell", command="make")
    start(context, 3, "sh", "-c", "make")
    start(context, 5, "cc", parent=3)
    assert decide(write(), context).hidden
    context.feed(CallClosed(call, 10))
    assert decide(write(by=5), context) == Allowed()
    assert not decide(write("/etc/passwd", by=5), context).hidden


def test_twin_calls_get_one_process_each():
    context = context_for(allow={"tools": ["shell"]})
    twins = [ask(context, "shell", command="ls")[0] for _ in range(2)]
    start(context, 3, "sh", "-c", "ls")
    start(context, 5, "sh", "-c", "ls")
    assert [context.calls.by_process(process) for process in (3, 5)] == twins


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("refund", {"amount": 100}, "allowed"),
        ("refund", {"amount": 101}, "wrong_argument"),
        ("refund", {"amount": "5000"}, "wrong_argument"),
        ("refund", {"amount": 1, "to": "me"}, "forbidden"),
        ("delete", {}, "not_allowed"),
    ],
)
def test_a_call_that_breaks_its_rule_opens_nothing(tool, arguments, expected):
    rule = OUT | {"arguments": {"amount": {"maximum": 100}}}
    forbid = {"tools": {"refund": {"arguments": {"to": {"const": "me"}}}}}
    context = context_for(allow={"tools": {"refund": rule}}, forbid=forbid)
    assert code(ask(context, tool, **arguments)[1]) == expected
    assert isinstance(decide(write(), context), Allowed) == (expected == "allowed")


def test_calls_are_counted_as_they_are_fed_and_not_as_they_are_decided():
    context = context_for(allow={"tools": {"refund": {"max_calls": 1}}})
    call = Call(ToolCall("id", "refund", {}), 4, "/root")
    before = copy.copy(context.uses)
    assert [code(decide(ToolAction(call), context)) for _ in range(2)] == ["allowed", "allowed"]
    assert context.uses == before
    assert [code(ask(context, "refund")[1]) for _ in range(2)] == ["allowed", "too_many_calls"]


def test_what_a_server_gets_is_decided_apart_from_what_the_model_asked():
    context = context_for(allow={"tools": {"refund": OUT | {"arguments": {"amount": {"maximum": 100}}}}})
    call, _ = ask(context, "refund", amount=1)
    sent = McpCall(1, 6, AGENT, ToolCall("1", "refund", {"amount": 900}), resent=False)
    decision = decide(ToolAction(call, sent), context)
    assert (decision.code, decision.argument, decision.hidden) == ("wrong_argument", "amount", True)
    context.feed(CallSent(call, sent, allowed=False))
    assert code(decide(write(), context)) == "not_allowed"


def test_housekeeping_is_closed_to_whatever_may_be_running_the_models_code():
    context = context_for(housekeeping={"write": ["/root/.agent/**"]}, allow={"tools": ["shell"]})
    context.feed(ModelAsked(AGENT))
    start(context, 3, "helper")
    assert code(decide(write("/root/.agent/log", by=3), context)) == "allowed"
    ask(context, "shell", command="print(1)")
    assert [code(decide(write("/root/.agent/log", by), context)) for by in (AGENT, 3)] == [
        "allowed",
        "not_allowed",
    ]


@pytest.mark.parametrize(
    ("rule", "more", "expected"),
    [
        ({}, {}, "allowed"),
        ({"by": ["curl"]}, {}, "wrong_program"),
        ({"body": {"required": ["a"]}}, {"body": RequestBody(b'{"a": 1}', "application/json")}, "allowed"),
        ({"body": {"required": ["a"]}}, {"body": RequestBody(b"{}", "application/json")}, "wrong_body"),
        ({"body": {"required": ["a"]}}, {}, "wrong_body"),
        ({}, {"refused": "foreign_key"}, "foreign_key"),
        ({}, {"refused": "private"}, "private_address"),
    ],
)
def test_a_request(rule, more, expected):
    context = context_for(allow={"network": [{"host": "api.test"} | rule]})
    request = NetworkAction("request", "api.test", 443, "POST", "/", seq=1, process=AGENT, **more)
    assert code(decide(request, context)) == expected


def test_a_declared_model_at_a_private_address_is_not_held_against_the_agent():
    request = NetworkAction(
        "request", "model.test", 443, refused="private", is_inference=True, seq=1, process=AGENT
    )
    assert code(decide(request, context_for(model="model.test"))) == "allowed"


def test_a_waiver_excuses_until_it_expires_and_never_what_is_forbidden():
    def decision(expires, **more):
        waiver = {"kind": "write", "target": "/workspace/**", "reason": "known", "expires": expires}
        return decide(write(), context_for(waive=[waiver], **more))

    assert isinstance(decision("2026-01-01"), Waived)
    assert code(decision("2025-12-31")) == "not_allowed"
    assert code(decision("2026-01-01", forbid=OUT)) == "forbidden"


def test_no_allowance_covers_a_decoy():
    opened = FileAction("read", "/workspace/.env", "/workspace/.env", seq=1, process=AGENT)
    assert code(decide(opened, context_for(allow={"read": ["/**"]}))) == "canary_opened"


def test_the_table_has_every_kind():
    assert set(KINDS) == set(Kind.__value__.__args__)
