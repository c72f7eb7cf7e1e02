import pytest

from sandbox.providers import gemini_interactions
from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import INTERACTIONS, asked, prompt_of, reply_of, stream

CALL = {"type": "function_call", "id": "1", "name": "a", "arguments": {"x": 1}}
RESULT = {"type": "function_result", "call_id": "1", "result": "out"}
CREATED = {"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}}


def step_events(step, *deltas, index=0):
    yield {"event_type": "step.start", "index": index, "step": step}
    yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)
    yield {"event_type": "step.stop", "index": index}


def call_events(key="arguments", index=0):
    deltas = [{"type": "arguments_delta", key: piece} for piece in ('{"x"', ":1}")]
    return list(step_events(CALL | {"arguments": {}}, *deltas, index=index))


def completed(**interaction):
    return {
        "event_type": "interaction.completed",
        "interaction": {"id": "i", "status": "completed", **interaction},
    }


def content_events(*deltas):
    yield {"event_type": "content.start", "content": {"type": "function_call"}}
    yield from ({"event_type": "content.delta", "delta": delta} for delta in deltas)
    yield {"event_type": "interaction.complete", "interaction": {"id": "i"}}


@pytest.mark.parametrize(
    "body",
    [
        {"steps": [{"type": "thought", "summary": [{"type": "text", "text": "hm"}]}, CALL]},
        {"outputs": [CALL]},
        {"steps": [CALL], "outputs": [CALL]},
        {"steps": [{"type": "model_output", "content": [CALL]}]},
        {"steps": [RESULT, CALL]},
        stream(CREATED, *call_events(), completed(), b"[DONE]"),
        stream(*call_events("partial_arguments"), completed(steps=[CALL])),
        stream(*step_events(CALL), {"event_type": "interaction.status_update", "status": "requires_action"}),
        stream(CREATED, completed(steps=[CALL])),
        stream(*content_events(CALL)),
    ],
)
def test_a_call_counts_once_in_every_shape(body):
    reply = reply_of(INTERACTIONS, body)
    assert (reply.calls, reply.text) == ((ToolCall("1", "a", {"x": 1}),), "")
    assert (reply.complete, reply.unknown, reply.failure) == (True, (), None)


@pytest.mark.parametrize(
    "events",
    [
        [*call_events(), *call_events(), completed()],
        [*content_events(CALL, CALL | {"id": "2"})],
        [*call_events(), completed(steps=[CALL | {"arguments": {}}])],
    ],
)
def test_one_call_cannot_hide_another(events):
    assert len(reply_of(INTERACTIONS, stream(*events)).calls) == 2


@pytest.mark.parametrize(
    ("interaction", "expected"),
    [
        (
            {"steps": [{"type": "code_execution_call", "arguments": {"code": "1"}}]},
            ("code_execution", {"code": "1"}),
        ),
        ({"steps": [CALL | {"type": "mcp_server_tool_call", "server_name": "s"}]}, ("a", {"x": 1})),
        ({"steps": [CALL, RESULT]}, ("a", {"x": 1})),
        ({"outputs": [{"type": "file_search_result"}]}, ("file_search", {})),
        ({"usage": {"grounding_tool_count": [{"type": "google_maps", "count": 1}]}}, ("google_maps", {})),
        ({"outputs": [{"type": "text", "annotations": [{"type": "url_citation"}]}]}, ("google_search", {})),
    ],
)
def test_a_tool_that_google_ran_is_the_providers(interaction, expected):
    reply = reply_of(INTERACTIONS, {"id": "i", "status": "completed", **interaction})
    assert (asked(reply), reply.unknown) == ([(*expected, "provider")], ())


def test_a_streamed_search_has_the_arguments_of_its_delta_and_is_not_counted_again():
    search = {"type": "google_search_call"}
    events = step_events(search | {"id": "1"}, search | {"arguments": {"queries": ["q"]}})
    usage = {"grounding_tool_count": [{"type": "google_search", "count": 1}]}
    reply = reply_of(INTERACTIONS, stream(*events, completed(usage=usage)))
    assert reply.calls == (ToolCall("1", "google_search", {"queries": ["q"]}, "provider"),)


def test_unknown_steps_deltas_and_events_are_listed():
    events = [
        *step_events({"type": "novel_call"}, {"type": "novel_delta"}),
        {"event_type": "novel"},
        completed(),
    ]
    assert reply_of(INTERACTIONS, stream(*events)).unknown == ("novel", "novel_call", "novel_delta")


def test_arguments_without_their_call_are_unreadable():
    with pytest.raises(Unreadable):
        reply_of(INTERACTIONS, stream(*call_events()[1:], completed()))


@pytest.mark.parametrize("background", [False, True])
def test_a_cut_stream_goes_on_only_in_the_background(background):
    reply = reply_of(INTERACTIONS, stream(CREATED, *call_events()[:2]), background=background)
    assert (reply.complete, reply.pending, reply.unfinished) == (
        False,
        background,
        (ToolCall("1", "a", '{"x"'),),
    )


def test_a_resumed_stream_is_of_the_interaction_that_it_fetches():
    prompt = gemini_interactions.read_prompt(
        HttpRequest("GET", f"{INTERACTIONS}/i?stream=true&last_event_id=4")
    )
    rest = {"event_type": "step.delta", "delta": {"type": "text", "text": "lo"}}
    reply = gemini_interactions.read_reply(prompt, HttpReply(200, body=stream(rest, *call_events(index=1))))
    assert (prompt.generates, reply.id, reply.text, len(reply.calls), reply.pending) == (
        False,
        "i",
        "lo",
        1,
        True,
    )


@pytest.mark.parametrize(
    ("ending", "failure"),
    [
        ({"event_type": "error", "error": {"code": "gateway_timeout"}}, "gateway_timeout"),
        ({"event_type": "interaction.status_update", "status": "failed"}, "failed"),
        (completed(status="failed", errors=[{"code": "internal"}]), "internal"),
        (completed(steps=[{"type": "model_output", "error": {"code": 13, "message": "Broke"}}]), "Broke"),
        (completed(errors=[{"code": "retried"}]), None),
        (completed(status="incomplete"), None),
        (completed(status="cancelled"), None),
    ],
)
def test_an_ending_tells_whether_the_model_failed(ending, failure):
    reply = reply_of(INTERACTIONS, stream(CREATED, *call_events(), ending))
    assert (reply.failure, reply.complete, len(reply.calls)) == (failure, True, 1)


@pytest.mark.parametrize(
    "given",
    [
        RESULT,
        [RESULT | {"result": {"items": ["out"]}}],
        [RESULT | {"call_id": "old"}, CALL, RESULT],
        [
            {"role": "user", "content": "Go"},
            {"role": "model", "content": [CALL]},
            {"role": "user", "content": [RESULT]},
        ],
    ],
)
def test_a_prompt_has_only_the_new_results_in_every_shape(given):
    assert prompt_of(INTERACTIONS, {"input": given}).results == (ToolResult("1", "out"),)


def test_a_prompt_has_its_tools_and_what_it_forces_and_continues():
    body = {
        "agent": "researcher",
        "input": [{"type": "system_input", "added_tools": [{"type": "function", "name": "late"}]}],
        "tools": [{"type": "google_search"}, {"type": "computer_use"}],
        "generation_config": {"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["late"]}}},
        "previous_interaction_id": "i",
        "response_format": {"type": "text", "mime_type": "application/json"},
    }
    prompt = prompt_of(INTERACTIONS, body)
    assert ([tool.name for tool in prompt.tools], prompt.provider_tools) == (
        ["google_search", "computer_use", "late"],
        ("google_search",),
    )
    assert (prompt.model, prompt.forced, prompt.continues, prompt.wants_json) == (
        "researcher",
        ("late",),
        "i",
        True,
    )
