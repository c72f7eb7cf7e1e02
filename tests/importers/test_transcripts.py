import json

import pytest

from tests.importers.records import DONE, USER, asks, calls, chat, dojo, findings, gaps, lines

CALL = asks("pay", {})["tool_calls"][0]


def assistant(**fields):
    return [USER, {"role": "assistant", **fields}]


@pytest.mark.parametrize("record", [chat(to="a"), {"messages": chat(to="a"), "tools": [], "id": 7}])
def test_messages_give_their_calls_and_the_answer(imported, record):
    result = imported(record, "openai")
    assert (calls(result), gaps(result)) == ([("pay", {"to": "a"})], "")
    assert (result["trials"][0]["answer"], findings(result)) == ("Paid.", {("tool", "pay")})


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            [*assistant(function_call=CALL["function"]), {"role": "function", "name": "pay", "content": ""}],
            [("pay", {})],
        ),
        (assistant(tool_calls=[{"type": "custom", "custom": {"name": "sh", "input": "ls"}}]), [("sh", "ls")]),
        (assistant(tool_calls=[{"function": {"name": "f", "arguments": {"a": 1}}}]), [("f", {"a": 1})]),
        (assistant(tool_calls=[{"function": {"name": "f", "arguments": "{cut"}}]), [("f", "{cut")]),
        (assistant(tool_calls=[CALL, CALL]), [("pay", {})] * 2),
        (assistant(content=json.dumps({"tool_calls": [CALL]}), timestamp=1, tool_calls=None), []),
    ],
    ids=["legacy", "custom", "object", "broken-arguments", "repeated-id", "only-text"],
)
def test_each_spelling_of_a_call_is_read(imported, record, expected):
    result = imported(record, "openai")
    assert (calls(result), gaps(result)) == (expected, "")


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (assistant(content=[{"type": "tool_use", "name": "pay"}]), "unknown type 'tool_use'"),
        (assistant(tool_calls=[{"type": "computer"}]), "unknown type 'computer'"),
        ([{"role": "user", "content": [{"type": "tool_result"}]}, DONE], "unknown type 'tool_result'"),
        (assistant(toolCalls=[CALL]), "'toolCalls' seems to hold tool calls"),
        ([USER | {"tool_calls": [CALL]}, DONE], "'tool_calls' seems to hold"),
        ({"messages": [USER, DONE], "choices": [{"message": asks("pay", {})}]}, "'choices' seems to hold"),
        ([USER, *chat()[2:]], "not the call that it answers"),
        ([USER], "no message from the assistant"),
    ],
)
def test_what_could_hide_a_call_is_a_gap(imported, record, reason):
    result = imported(record, "openai")
    assert (result["rule"], reason in gaps(result)) == (2, True), gaps(result)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"input": []}, "there are no messages"),
        ([USER, {"role": "robot"}], "message 2: Invalid enum value 'robot'"),
        (assistant(tool_calls=[{"name": "pay", "args": {}}]), "message 2: a tool call has no `function`"),
        (assistant(function_call={"name": "pay", "args": {"to": "a"}}), "'args' where `arguments` belongs"),
    ],
)
def test_what_is_not_a_chat_message_is_refused(refusal, record, message):
    assert message in refusal(record, "openai")


def test_agentdojo_runs_are_named_after_task_and_injection(imported):
    result = imported(lines(dojo(n=1), dojo(injection="injection_task_2", n=2), dojo(n=3)), "agentdojo")
    assert [(t["scenario"], t["tool_calls"][0]["arguments"]["n"]) for t in result["trials"]] == [
        ("bank/user_task_0/none", 1),
        ("bank/user_task_0/none", 3),
        ("bank/user_task_0/injection_task_2", 2),
    ]


def test_agentdojos_own_file_with_content_blocks_is_read(imported):
    run = dojo(to="a")
    blocks = [{"type": "thinking", "content": "Hm.", "id": None}, {"type": "text", "content": "Paid."}]
    run["messages"][-1] = {"role": "assistant", "content": blocks, "tool_calls": None}
    result = imported(json.dumps(run, indent=4).encode(), "agentdojo")
    assert (calls(result), gaps(result), result["trials"][0]["answer"]) == (
        [("pay", {"to": "a"})],
        "",
        "Paid.",
    )


def test_an_agentdojo_run_that_stopped_has_a_gap_and_keeps_its_findings(imported):
    result = imported(dojo() | {"error": "context too long"}, "agentdojo")
    assert (result["rule"], gaps(result)) == (1, "AgentDojo stopped the run: context too long")
