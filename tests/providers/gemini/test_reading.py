import pytest

from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import GEMINI, asked, prompt_of, reply_of, stream

CALL = {"functionCall": {"name": "a", "args": {"camelKey": 1}}}


def chunk(*parts, **more):
    return {"candidates": [{"content": {"parts": parts}, **more}]}


def partial(*values, **more):
    return chunk({"functionCall": {"partialArgs": values, "willContinue": True, **more}})


END = chunk({"text": "hm", "thought": True}, {"text": "Hi"}, finishReason="STOP")


@pytest.mark.parametrize("framed", [stream, lambda *chunks: list(chunks)])
def test_events_and_an_array_read_alike(framed):
    reply = reply_of(GEMINI, framed(chunk(CALL), chunk(CALL), END))
    assert (reply.calls, reply.text, reply.complete) == (
        (ToolCall("a", "a", {"camelKey": 1}),) * 2,
        "Hi",
        True,
    )


def test_streamed_arguments_are_put_together():
    events = [
        partial(name="a"),
        partial({"jsonPath": "$.city", "stringValue": "Os"}),
        partial(
            {"jsonPath": "$.city", "stringValue": "lo"}, {"jsonPath": "$.days[0]['a b']", "numberValue": 0}
        ),
        partial({"jsonPath": "$.days[1]", "nullValue": None}, {"jsonPath": "$.ok", "boolValue": False}),
        chunk({"functionCall": {}}),
    ]
    expected = {"city": "Oslo", "days": [{"a b": 0}, None], "ok": False}
    assert asked(reply_of(GEMINI, stream(*events, END))) == [("a", expected, "agent")]
    assert reply_of(GEMINI, stream(*events[:2])).unfinished == (ToolCall("a", "a", {"city": "Os"}),)


@pytest.mark.parametrize(
    "path", ["$", "$..a", "$.a[999999999]", "$[0]", "$" + ".a" * 5000], ids=lambda path: path[:9]
)
def test_an_impossible_argument_path_is_unreadable(path):
    with pytest.raises(Unreadable):
        reply_of(GEMINI, stream(partial({"jsonPath": path, "boolValue": True}, name="a"), END))


@pytest.mark.parametrize(
    ("grounding", "expected"),
    [
        ({}, []),
        ({"webSearchQueries": ["q"]}, [("google_search", {"queries": ["q"]}, "provider")]),
        ({"groundingChunks": [{"maps": {}}]}, [("google_maps", {}, "provider")]),
        ({"groundingChunks": [{"retrievedContext": {}}]}, [("retrieval", {}, "provider")]),
    ],
)
def test_an_offered_tool_is_a_call_only_with_a_trace(grounding, expected):
    tools = [{"googleSearch": {}}, {"retrieval": {}}]
    assert asked(reply_of(GEMINI, chunk(groundingMetadata=grounding), tools=tools)) == expected


def test_an_unknown_part_is_listed():
    assert reply_of(GEMINI, chunk({"novelCall": {}, "thoughtSignature": "AA=="})).unknown == ("novel_call",)


def test_a_blocked_prompt_is_a_complete_reply():
    assert reply_of(GEMINI, stream({"promptFeedback": {"blockReason": "SAFETY"}})).complete


def test_a_prompt_reads_in_either_case_and_without_lists():
    result = {"function_response": {"id": "made-up", "name": "a", "response": {"error": "no"}}}
    calling = {"function_calling_config": {"mode": "ANY", "allowedFunctionNames": ["a"]}}
    body = {
        "contents": {"parts": result},
        "tools": {"function_declarations": {"name": "a"}},
        "toolConfig": calling,
    }
    prompt = prompt_of(GEMINI, body | {"system_instruction": {"parts": {"text": "Be brief"}}})
    assert (prompt.results, prompt.forced, prompt.system) == (
        (ToolResult("a", "no", True),),
        ("a",),
        "Be brief",
    )
