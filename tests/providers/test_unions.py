"""Gateways that send every field of a union, with null or an empty value in those that they don't use."""

import json
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from sandbox.providers.json_values import Unreadable, as_record, is_blank
from tests.providers.recordings import MODEL, needs_recordings
from tests.providers.traffic import (
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    asked,
    encoded,
    events_of,
    framed_like,
    prompt_of,
    reply_of,
    stream,
)

# What stands under these keys is the model's or the user's own, and no gateway has a struct for it.
OPAQUE = {
    "args",
    "arguments",
    "input",
    "json",
    "response",
    "action",
    "parameters",
    "parameters_json_schema",
    "parametersJsonSchema",
    "input_schema",
    "schema",
    "responseJsonSchema",
}


def is_opaque(path, value):
    is_history = path == ("input",)
    is_response = path == ("response",)
    return not isinstance(value, dict | list) or (
        path[-1:] and path[-1] in OPAQUE and not (is_history or is_response)
    )


def learn(structs, value, path=()):
    """Notes every field that is seen at each place, with one of its values."""
    if is_opaque(path, value):
        return
    for key, inner in value.items() if isinstance(value, dict) else ((None, item) for item in value):
        if key is not None and inner is not None:
            structs.setdefault(path, {}).setdefault(key, inner)
        learn(structs, inner, path if key is None else (*path, key))


def zero(structs, example, path):
    if isinstance(example, dict) and not is_opaque(path, example):
        return {key: zero(structs, inner, (*path, key)) for key, inner in structs.get(path, {}).items()}
    return type(example)()


def filled(structs, value, with_null, path=()):
    if is_opaque(path, value):
        return value
    if isinstance(value, list):
        return [filled(structs, item, with_null, path) for item in value]
    unused = {
        key: None if with_null else zero(structs, v, (*path, key)) for key, v in structs.get(path, {}).items()
    }
    return unused | {key: filled(structs, inner, with_null, (*path, key)) for key, inner in value.items()}


def documents(body):
    return [json.loads(body)] if body[:1] == b"{" else events_of(body)


@cache
def structs_of(api, side):
    structs = {}
    for exchange in MODEL:
        if exchange.api is api:
            learn(structs, documents(getattr(exchange, side).body))
    return structs


def through_gateway(exchange, side, with_null):
    body, structs = getattr(exchange, side).body, structs_of(exchange.api, side)
    if body[:1] == b"\0":
        # A frame's header names its one event.
        events = [
            {n: filled(structs, e, with_null, (n,)) for n, e in each.items()} for each in documents(body)
        ]
        return framed_like(body, events)
    sent = filled(structs, documents(body), with_null)
    return encoded(sent[0]) if body[:1] == b"{" else framed_like(body, sent)


@needs_recordings
@pytest.mark.parametrize("with_null", [False, True])
@pytest.mark.parametrize("exchange", [e for e in MODEL if e.request.body], ids=repr)
def test_real_traffic_reads_the_same_with_every_field(exchange, with_null):
    assert exchange.read(through_gateway(exchange, "reply", with_null)) == exchange.read()
    before = exchange.prompt()
    after = exchange.api.read_prompt(
        replace(exchange.request, body=through_gateway(exchange, "request", with_null))
    )
    assert replace(after, tools=()) == replace(before, tools=())
    assert [t.name for t in after.tools if t.run_by == "agent"] == [
        t.name for t in before.tools if t.run_by == "agent"
    ]


FUNCTION = {"name": "a", "arguments": '{"x":1}', "input": ""}
NO_FUNCTION = {"name": "", "arguments": "", "input": ""}
NO_PIECE = {"index": 0, "id": "", "type": "", "function": NO_FUNCTION, "custom": NO_FUNCTION}
NO_ERROR = {"error": {"code": 0, "type": "", "message": ""}}
NO_PART = {
    "text": "",
    "functionCall": {"name": "", "args": {}},
    "executableCode": {"language": "LANGUAGE_UNSPECIFIED", "code": ""},
    "toolCall": {},
    "novel": {},
}
NO_STEP = {
    "type": "",
    "id": "",
    "name": "",
    "arguments": None,
    "content": [],
    "text": None,
    "error": {"code": 0},
}


def chat_message(*pieces):
    return {"content": "", "function_call": NO_FUNCTION, "tool_calls": [NO_PIECE | piece for piece in pieces]}


def chat_chunk(*pieces):
    return {
        "choices": [{"delta": chat_message(*pieces), "message": chat_message(), "finish_reason": ""}],
        **NO_ERROR,
    }


@pytest.mark.parametrize(
    ("target", "body"),
    [
        (
            CHAT,
            {
                "choices": [{"message": chat_message({"type": "function", "function": FUNCTION}, {})}],
                **NO_ERROR,
            },
        ),
        (
            CHAT,
            {
                "choices": [
                    {
                        "message": chat_message(
                            {"type": "function", "function": FUNCTION, "custom": {"name": "b"}}
                        )
                    }
                ]
            },
        ),
        (
            CHAT,
            stream(
                chat_chunk({}),
                chat_chunk({"function": {"name": "a"}}),
                chat_chunk({"function": FUNCTION | {"name": ""}}),
                b"[DONE]",
            ),
        ),
        (
            MESSAGES,
            {
                "content": [
                    {"type": "text", "name": ""},
                    {"type": "tool_use", "name": "a", "input": {"x": 1}, "text": ""},
                ],
                **NO_ERROR,
            },
        ),
        (
            RESPONSES,
            {
                "output": [{"type": "function_call", **FUNCTION, "environment": {"type": ""}, "action": {}}],
                **NO_ERROR,
            },
        ),
        (
            GEMINI,
            {
                "candidates": [
                    {
                        "content": {
                            "parts": [NO_PART, NO_PART | {"functionCall": {"name": "a", "args": {"x": 1}}}]
                        }
                    }
                ],
                **NO_ERROR,
            },
        ),
        (
            CONVERSE,
            {
                "output": {
                    "message": {
                        "content": [
                            {"text": "", "toolUse": {"name": ""}},
                            {"text": "", "toolUse": {"name": "a", "input": {"x": 1}, "type": ""}},
                        ]
                    }
                }
            },
        ),
        (
            INTERACTIONS,
            {
                "steps": [
                    NO_STEP | {"type": "model_output"},
                    NO_STEP | {"type": "function_call", **FUNCTION},
                ],
                "outputs": None,
                **NO_ERROR,
            },
        ),
        (
            OLLAMA,
            {
                "message": {"tool_calls": [{"function": NO_FUNCTION}, {"id": None, "function": FUNCTION}]},
                "tool_calls": None,
                "done": True,
                "error": "",
            },
        ),
    ],
)
def test_a_real_call_is_kept_and_no_empty_one_is_made_up(target, body):
    reply = reply_of(target, body)
    assert asked(reply) == [("a", {"x": 1}, "agent")]
    assert (reply.complete, reply.failure, reply.unknown) == (True, None, ())


def test_type_decides_for_a_custom_tool_and_for_an_unknown_one():
    custom = {"type": "custom", "custom": {"name": "a", "arguments": "", "input": "{}"}}
    reply = reply_of(CHAT, {"choices": [{"message": chat_message(custom, {"type": "mcp"})}]})
    assert (asked(reply), reply.unknown) == ([("a", "{}", "agent")], ("mcp",))


def test_blank_halves_of_a_request_offer_and_force_nothing():
    tools = [NO_PIECE | {"type": "custom", "custom": {"name": "a"}}, NO_PIECE | {"type": "web_search"}]
    blanks = {"tool_choice": NO_PIECE, "function_call": {"name": ""}, "response_format": {"type": ""}}
    prompt = prompt_of(CHAT, {"messages": [], "tools": tools, **blanks})
    assert [(tool.name, tool.run_by) for tool in prompt.tools] == [("a", "agent"), ("web_search", "provider")]
    assert (prompt.forced, prompt.wants_json) == ((), False)


class Inner(Struct):
    name: str


class Outer(Struct):
    inner: list[Inner] | None = None


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.recursive(
        st.sampled_from([None, False, 0, "", 1]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("name"), inner),
    )
)
def test_a_value_that_does_not_fit_is_passed_over_only_if_it_is_blank(value):
    assert is_blank(value) == ("1" not in json.dumps(value))
    if is_blank(value):
        assert is_blank(as_record({"inner": value}, Outer))
    else:
        with pytest.raises(Unreadable):
            as_record({"inner": value}, Outer)
