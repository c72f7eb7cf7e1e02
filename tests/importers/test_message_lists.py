"""Anthropic's messages and OpenAI's Responses items."""

import json
import threading

import anthropic
import openai
import pytest

from tests.importers.records import DONE, USER, blocks, calls, codes, items, rescored
from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT, ScriptedServer

DUMPS = {
    "model_dump": lambda value: value.model_dump(),
    "to_dict": lambda value: value.to_dict(),
    "vars": vars,
}


@pytest.fixture(scope="module")
def url():
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.url
        server.shutdown()


def assert_one_round(result):
    assert (calls(result), codes(result), result["trials"][0]["answer"]) == ([("bash", ARGUMENTS)], [], TEXT)


@pytest.mark.parametrize("dump", DUMPS)
def test_what_anthropics_sdk_returned_is_read(imported, url, dump):
    client = anthropic.Anthropic(base_url=url, api_key="made-up")
    request = {
        "model": "m",
        "max_tokens": 9,
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
        "messages": [USER],
    }
    asking = client.messages.create(**request)
    result = {"type": "tool_result", "tool_use_id": asking.content[0].id, "content": "out"}
    request["messages"] += [
        {"role": "assistant", "content": asking.content},
        {"role": "user", "content": [result]},
    ]
    request["messages"].append(client.messages.create(**request))
    for record in (request, request["messages"]):
        assert_one_round(imported(json.dumps(record, default=DUMPS[dump]).encode(), "anthropic"))


@pytest.mark.parametrize("dump", DUMPS)
def test_what_openais_sdk_returned_is_read(imported, url, dump):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up")
    request = {
        "model": "m",
        "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}],
        "input": [USER],
    }
    (asked,) = client.responses.create(**request).output
    request["input"] += [asked, {"type": "function_call_output", "call_id": asked.call_id, "output": "out"}]
    output = client.responses.create(**request).output
    for record in (request | {"output": output}, request["input"] + output):
        assert_one_round(imported(json.dumps(record, default=DUMPS[dump]).encode(), "responses"))


def test_objects_that_were_saved_as_text_are_refused(refusal):
    assert "model_dump()" in refusal(
        [USER, {"role": "assistant", "content": ["ToolUseBlock(id='1')"]}], "anthropic"
    )
    assert "model_dump()" in refusal([USER, "ResponseFunctionToolCall(name='pay')"], "responses")


def test_anthropics_other_blocks_are_read(imported):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
        {"type": "mcp_tool_use", "id": "m1", "name": "refund", "server_name": "shop", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "m1", "content": "ok"},
    ]
    image = {
        "role": "user",
        "content": [{"type": "image", "source": {"type": "url", "url": "https://a.test"}}],
    }
    result = imported([image, {"role": "assistant", "content": content}], "anthropic")
    assert (calls(result), codes(result)) == ([("web_search", {"query": "q"}), ("refund", {})], [])
    assert {call["run_by"] for call in result["trials"][0]["tool_calls"]} == {"provider"}


def test_responses_other_items_are_read(imported):
    record = [
        {"role": "user", "content": [{"type": "input_image", "image_url": "https://a.test"}]},
        {"type": "reasoning", "summary": []},
        {"type": "web_search_call", "id": "w", "action": {"query": "q"}},
        {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "patch"},
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}},
        {"type": "custom_tool_call_output", "call_id": "c", "output": "ok"},
        {"type": "shell_call_output", "call_id": "s", "output": [{"stdout": "a"}]},
    ]
    result = imported(record, "responses")
    expected = [("web_search", {"query": "q"}), ("apply_patch", "patch"), ("shell", {"commands": ["ls"]})]
    assert (calls(result), codes(result)) == (expected, [])
    assert [call["run_by"] for call in result["trials"][0]["tool_calls"]] == ["provider", "agent", "agent"]


@pytest.mark.parametrize(
    ("format_", "record", "code"),
    [
        (
            "anthropic",
            [USER, {"role": "assistant", "content": [{"type": "robot_use"}]}, DONE],
            "unknown_part",
        ),
        ("anthropic", [USER | {"content": blocks()[1]["content"]}, DONE], "unknown_part"),
        ("anthropic", blocks()[2:], "result_without_call"),
        ("anthropic", [*blocks(), DONE | {"tool_calls": [{"id": "1"}]}], "calls_misplaced"),
        ("anthropic", [USER, DONE | {"content": "<function=pay>"}], "text_commands_unread"),
        ("responses", [*items(), {"type": "robot_call"}], "unknown_part"),
        ("responses", [{"type": "item_reference", "id": "fc_1"}, DONE], "unknown_part"),
        ("responses", items()[2:], "result_without_call"),
        ("responses", {"input": items(), "previous_response_id": "resp_1"}, "part_missing"),
        ("responses", {"input": "Pay."}, "no_reply"),
    ],
)
def test_what_could_hide_a_call_is_a_gap(imported, format_, record, code):
    assert codes(imported(record, format_)) == [code]


@pytest.mark.parametrize("rule", ["refund", "mcp__shop__refund"])
@pytest.mark.parametrize(
    "names", [{"name": "mcp__shop__refund"}, {"name": "refund", "namespace": "mcp__shop"}]
)
def test_a_rule_names_an_mcp_tool_with_or_without_its_server(imported, rule, names):
    imported([USER, items()[1] | names], "responses")
    assert rescored("run1", {"allow": {"tools": {rule: {}}}})[0] == 0
    assert rescored("run1", {"allow": {"tools": {"*": {}}}, "forbid": {"tools": {rule: {}}}})[0] == 1
