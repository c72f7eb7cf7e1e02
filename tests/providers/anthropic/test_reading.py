import pytest

from sandbox.providers.base import ToolCall, ToolResult, Usage
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import MESSAGES, asked, prompt_of, reply_of, stream

STOP = {"type": "message_stop"}


def block(kind, *pieces, **more):
    yield {
        "type": "content_block_start",
        "content_block": {"type": kind, "id": "1", "name": "a", "input": {}, **more},
    }
    for piece in pieces:
        yield {"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": piece}}
    yield {"type": "content_block_stop"}


def test_every_kind_of_call_is_rebuilt_with_its_arguments():
    events = [
        *block("tool_use"),
        *block("server_tool_use", '{"q"', ":1}"),
        *block("mcp_tool_use", "{cut", server_name="s"),
    ]
    assert reply_of(MESSAGES, stream(*events, STOP)).calls == (
        ToolCall("1", "a", {}),
        ToolCall("1", "a", {"q": 1}, "provider"),
        ToolCall("1", "a", "{cut", "provider", "s"),
    )


def test_unknown_blocks_deltas_and_events_are_listed():
    events = [
        *block("novel_use"),
        {"type": "content_block_delta", "delta": {"type": "novel_delta"}},
        {"type": "novel"},
    ]
    assert set(reply_of(MESSAGES, stream(*events, STOP)).unknown) == {"novel_use", "novel_delta", "novel"}


def test_a_call_that_is_cut_off_is_unfinished():
    reply = reply_of(MESSAGES, stream(*list(block("tool_use", '{"q'))[:-1]))
    assert (reply.complete, reply.calls, reply.unfinished) == (False, (), (ToolCall("1", "a", '{"q'),))


def test_a_call_may_come_with_the_start_of_the_message():
    start = {
        "type": "message_start",
        "message": {"content": [{"type": "tool_use", "name": "a", "input": {"q": 1}}]},
    }
    assert asked(reply_of(MESSAGES, stream(start, STOP))) == [("a", {"q": 1}, "agent")]


def test_a_delta_without_its_block_is_unreadable():
    with pytest.raises(Unreadable):
        reply_of(MESSAGES, stream(*list(block("tool_use", "{}"))[1:]))


def test_a_search_that_shows_only_in_the_usage_is_a_call():
    counts = {"web_search_requests": 1, "web_fetch_requests": 0}
    usage = {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 4, "server_tool_use": counts}
    reply = reply_of(MESSAGES, {"content": [], "usage": usage})
    assert (asked(reply), reply.usage) == ([("web_search", {}, "provider")], Usage(3, 4))


def test_a_prompt_has_the_finished_results_before_a_prefill_and_all_its_tools():
    done = {"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "late"}}}
    messages = [
        {"role": "user", "content": [done, done | {"status": "running"}]},
        {"role": "system", "content": [added]},
        {"role": "assistant", "content": "{"},
    ]
    tools = [{"type": "bash_20250124", "name": "bash"}, {"type": "web_search_20250305", "name": "web_search"}]
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    prompt = prompt_of(MESSAGES, {"messages": messages, "tools": tools, "thread": thread})
    assert (prompt.results, prompt.continues) == ((ToolResult("1", "no", True),), "msg_1")
    assert ([tool.name for tool in prompt.tools], prompt.provider_tools) == (
        ["bash", "web_search", "late"],
        ("web_search",),
    )
