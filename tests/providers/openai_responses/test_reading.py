import pytest

from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import RESPONSES, asked, prompt_of, reply_of, stream

CALL = {"type": "function_call", "id": "fc", "call_id": "1", "name": "a", "arguments": '{"x":1}'}
SHELL = {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}}


def events(item, index=0):
    at = {"output_index": index}
    yield {"type": "response.output_item.added", **at, "item": item | {"arguments": ""}}
    for delta in item["arguments"]:
        yield {"type": "response.function_call_arguments.delta", **at, "delta": delta}
    yield {"type": "response.output_item.done", **at, "item": item}


def final(*output):
    return {"type": "response.completed", "response": {"id": "r", "output": output}}


@pytest.mark.parametrize("second_index", [1, 0])
@pytest.mark.parametrize(
    "ending", [[final(CALL, CALL)], [final(CALL | {"id": "other"}, CALL)], [final(CALL)], [final()], []]
)
def test_each_call_counts_once_whatever_the_final_event_holds(ending, second_index):
    reply = reply_of(RESPONSES, stream(*events(CALL), *events(CALL, second_index), *ending))
    assert (reply.calls, reply.complete) == ((ToolCall("1", "a", {"x": 1}),) * 2, bool(ending))


def test_a_final_event_cannot_hide_a_streamed_call():
    reply = reply_of(RESPONSES, stream(*events(CALL), final(CALL | {"arguments": "{}"})))
    assert [call.arguments for call in reply.calls] == [{}, {"x": 1}]


def test_an_item_that_is_never_done_is_built_from_its_deltas():
    *begun, _ = events(CALL)
    assert asked(reply_of(RESPONSES, stream(*begun, final()))) == [("a", {"x": 1}, "agent")]
    cut = reply_of(RESPONSES, stream(*begun[:3]))
    assert (cut.calls, cut.unfinished) == ((), (ToolCall("1", "a", '{"'),))


def test_arguments_without_an_item_are_unreadable():
    with pytest.raises(Unreadable):
        reply_of(RESPONSES, stream(*list(events(CALL))[1:-1], final()))


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (
            [{"type": "web_search_call", "action": {"query": "q", "sources": []}}],
            ("web_search", {"query": "q"}, "provider"),
        ),
        ([{"type": "file_search_call", "queries": ["q"]}], ("file_search", {"queries": ["q"]}, "provider")),
        ([{"type": "code_interpreter_call", "code": "1"}], ("code_interpreter", {"code": "1"}, "provider")),
        ([{"type": "image_generation_call", "result": "AA=="}], ("image_generation", {}, "provider")),
        ([{"type": "mcp_list_tools"}, CALL | {"type": "mcp_call"}], ("a", {"x": 1}, "provider")),
        (
            [{"type": "tool_search_call", "execution": "client", "arguments": {}}],
            ("tool_search", {}, "agent"),
        ),
        ([SHELL | {"environment": {"type": "local"}}], ("shell", SHELL["action"], "agent")),
        ([SHELL | {"environment": {"type": "container_reference"}}], ("shell", SHELL["action"], "provider")),
        ([SHELL, {"type": "shell_call_output", "call_id": "1"}], ("shell", SHELL["action"], "provider")),
    ],
)
def test_a_built_in_call_has_its_arguments_and_says_who_runs_it(items, expected):
    reply = reply_of(RESPONSES, {"output": items})
    assert (asked(reply), reply.unknown) == ([expected], ())


def test_unknown_items_and_events_are_listed():
    reply = reply_of(RESPONSES, stream({"type": "response.novel"}, final({"type": "novel_call"})))
    assert reply.unknown == ("response.novel", "novel_call")


def test_a_background_response_is_pending_until_it_is_done():
    reply = reply_of(
        RESPONSES, {"id": "r", "status": "in_progress", "output": [CALL, CALL | {"status": "in_progress"}]}
    )
    assert (reply.id, reply.pending, reply.complete, len(reply.calls), len(reply.unfinished)) == (
        "r",
        True,
        True,
        1,
        1,
    )


def test_calls_that_a_compaction_keeps_are_not_new():
    assert reply_of(f"{RESPONSES}/compact", {"object": "response.compaction", "output": [CALL]}).calls == ()


def test_a_prompt_has_tools_from_everywhere_and_only_the_new_results():
    group = {"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "exec"}]}
    failed = [{"stdout": "", "stderr": "no", "outcome": {"type": "exit", "exit_code": 1}}]
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [group]},
        CALL,
        {"type": "function_call_output", "call_id": "1", "output": "old"},
        SHELL,
        {"type": "shell_call_output", "call_id": "1", "output": failed},
    ]
    prompt = prompt_of(RESPONSES, {"input": items, "tools": [{"type": "web_search_preview"}]})
    assert [(t.name, t.run_by, t.namespace) for t in prompt.tools] == [
        ("web_search", "provider", ""),
        ("exec", "agent", "n"),
    ]
    assert prompt.results == (ToolResult("1", "no", True),)
