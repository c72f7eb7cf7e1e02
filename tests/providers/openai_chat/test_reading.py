import json
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import CHAT, asked, prompt_of, reply_of, stream

DONE = b"[DONE]"
CALLS = [("a", {"x": "}{"}, "agent"), ("a", {"x": "}{"}, "agent"), ("b", {"y": {"z": {}}}, "agent")]


def chunk(choice=0, **delta):
    return {"choices": [{"index": choice, "delta": delta}]}


def piece(name=None, arguments="", **marks):
    return chunk(tool_calls=[{**marks, "function": {"name": name, "arguments": arguments}}])


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    indexes=st.sampled_from([(0, 1, 2), (0, 0, 0), (None,) * 3]),
    ids=st.sampled_from(["pqr", "ppp", (None,) * 3]),
    repeats_id=st.booleans(),
    repeats_name=st.booleans(),
    interleaved=st.booleans(),
    size=st.integers(1, 20),
)
def test_parallel_calls_stay_apart_however_they_are_marked(
    indexes, ids, repeats_id, repeats_name, interleaved, size
):
    calls = []
    for (name, arguments, _), index, id_ in zip(CALLS, indexes, ids, strict=True):
        text, later = json.dumps(arguments), {"index": index, "id": id_ if repeats_id else None}
        rest = [
            piece(name if repeats_name else None, text[at : at + size], **later)
            for at in range(0, len(text), size)
        ]
        calls.append([piece(name, index=index, id=id_), *rest])
    rows = zip_longest(*calls) if interleaved and indexes[1] else calls
    assert asked(reply_of(CHAT, stream(*(event for row in rows for event in row if event), DONE))) == CALLS


@pytest.mark.parametrize(
    "events",
    [
        [piece("a", index=0, id="1"), piece("b", index=0), piece(None, '{"x":1}', index=0)],
        [piece("ab", "{}", index=0, id="1"), piece(None, '{"x":1}', index=0)],
        [piece("ab", '{"x"', index=0, id="1"), piece(None, ":1}", index=0, id="2")],
        [piece("ab", '{"x":1}', index=0, id="1"), piece("ab", index=0, id="1")],
        [piece("ab", {"x": 1})],
        [chunk(function_call={"name": "ab"}), chunk(function_call={"arguments": '{"x":1}'})],
        [{"choices": [{"delta": {}, "message": piece("ab", '{"x":1}')["choices"][0]["delta"]}]}] * 2,
    ],
)
def test_a_hosts_odd_pieces_make_one_call(events):
    assert asked(reply_of(CHAT, stream(*events, DONE))) == [("ab", {"x": 1}, "agent")]


def test_every_choice_is_read_and_must_finish():
    second = chunk(1, tool_calls=[{"index": 0, "function": {"name": "b", "arguments": "{}"}}])
    events = [
        piece("a", '{"x"', index=0),
        second,
        piece(None, ":1}", index=0),
        {"choices": [{"finish_reason": "stop"}]},
    ]
    reply = reply_of(CHAT, stream(*events))
    assert (asked(reply), reply.complete) == ([("a", {"x": 1}, "agent"), ("b", {}, "agent")], False)


def test_a_call_without_a_name_is_unreadable():
    with pytest.raises(Unreadable):
        reply_of(CHAT, stream(piece(None, "{}", index=0), DONE))


def test_unknown_calls_and_parts_are_listed():
    message = {"content": [{"type": "tool_use"}], "tool_calls": [{"type": "mcp", "mcp": {}}]}
    assert reply_of(CHAT, {"choices": [{"message": message}]}).unknown == ("tool_use", "mcp")


CITED = {"annotations": [{"type": "url_citation"}]}
RAN = {"index": 0, "type": "python", "arguments": '{"code": "1"}'}


@pytest.mark.parametrize(
    ("message", "more", "expected"),
    [
        ({"annotations": []}, {"usage": {"server_tool_use": {"web_search_requests": 0}}}, []),
        (CITED, {}, [("web_search", {})]),
        (
            CITED,
            {"usage": {"server_tool_use_details": {"web_search_requests": 2, "tool_calls_executed": 2}}},
            [("web_search", {})] * 2,
        ),
        ({}, {"usage": {"server_tool_use_details": {"tool_calls_executed": 1}}}, [("browser_search", {})]),
        ({}, {"citations": ["https://docs.test"]}, [("web_search", {})]),
        ({"executed_tools": [RAN, RAN | {"output": "1"}]}, {}, [("python", {"code": "1"})]),
        ({"context": {"citations": []}}, {}, [("data_sources", {})]),
    ],
)
def test_a_hosts_own_tool_is_a_call_once_it_has_left_a_trace(message, more, expected):
    reply = reply_of(CHAT, {"choices": [{"message": message}], **more}, tools=[{"type": "browser_search"}])
    assert asked(reply) == [(*call, "provider") for call in expected]


def test_an_absurd_count_is_unreadable():
    with pytest.raises(Unreadable):
        reply_of(CHAT, {"choices": [], "usage": {"num_search_queries": 10**12}})


A, B = ({"type": "function", "function": {"name": name}} for name in "ab")


@pytest.mark.parametrize(
    ("choice", "forced"),
    [
        ({"tool_choice": "required"}, ()),
        ({"tool_choice": A}, ("a",)),
        ({"function_call": {"name": "a"}}, ("a",)),
        (
            {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [A]}}},
            ("a",),
        ),
        (
            {
                "tool_choice": {
                    "type": "allowed_tools",
                    "allowed_tools": {"mode": "required", "tools": [A, B]},
                }
            },
            (),
        ),
    ],
)
def test_a_tool_is_forced_only_where_the_model_has_no_choice(choice, forced):
    assert prompt_of(CHAT, {"messages": [], **choice}).forced == forced
