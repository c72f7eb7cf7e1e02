import base64

import pytest

from sandbox.providers.base import Prompt
from sandbox.providers.bedrock.event_stream import write_frame
from sandbox.providers.failures import MISSING_CALL
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from tests.providers.recordings import MODEL, STREAMS, needs_recordings
from tests.providers.traffic import (
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    encoded,
    frame,
    reply_of,
    stream,
)

TARGETS = [MESSAGES, CHAT, RESPONSES, GEMINI, CONVERSE, INVOKE, INTERACTIONS, OLLAMA]
USE = {"type": "tool_use", "name": "a", "input": {}}
ANTHROPIC_START = {"type": "message_start", "message": {"content": [{"type": "text", "text": "Hi"}, USE]}}
CHAT_START = {"choices": [{"delta": {"content": "Hi", "tool_calls": [{"function": {"name": "a"}}]}}]}
RESPONSES_START = [
    {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"},
    {"type": "response.output_item.done", "output_index": 1, "item": {"type": "function_call", "name": "a"}},
]
GEMINI_START = {"candidates": [{"content": {"parts": [{"text": "Hi"}, {"functionCall": {"name": "a"}}]}}]}
CONVERSE_START = frame("contentBlockDelta", delta={"text": "Hi"}) + frame(
    "contentBlockStart", start={"toolUse": {"name": "a"}}
)
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
UNAVAILABLE = {"error": {"code": 503, "message": "Try later", "status": "UNAVAILABLE"}}
THROTTLED = write_frame({":message-type": "exception", ":exception-type": "throttlingException"}, b"{}")


def chunks(*events):
    return b"".join(frame("chunk", bytes=base64.b64encode(encoded(event)).decode()) for event in events)


def finish(reason, **more):
    return {"choices": [{"delta": {}, "finish_reason": reason, **more}]}


def gemini_finish(reason):
    return {"candidates": [{"finishReason": reason}]}


def anthropic_stop(reason):
    return [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]


def response_ends(how, **response):
    return {"type": f"response.{how}", "response": {"status": how, **response}}


@pytest.mark.parametrize(
    ("target", "body", "failure"),
    [
        (MESSAGES, stream(ANTHROPIC_START, OVERLOADED), "overloaded_error"),
        (MESSAGES, stream(ANTHROPIC_START, {"type": "error"}), "error"),
        (MESSAGES, stream(ANTHROPIC_START) + b"event: error\ndata: upstream is gone\n\n", "upstream is gone"),
        (MESSAGES, stream(ANTHROPIC_START, *anthropic_stop("refusal")), None),
        (MESSAGES, stream(ANTHROPIC_START, *anthropic_stop("max_tokens")), None),
        (CHAT, stream(CHAT_START, {"error": {"code": 502, "message": "Gone"}}), "Gone"),
        (CHAT, stream(CHAT_START, {"error": "Gone"}, b"[DONE]"), "Gone"),
        (CHAT, stream(CHAT_START) + b'event: error\ndata: {"message": "Gone"}\n\n', "Gone"),
        (CHAT, stream(CHAT_START, finish("error"), b"[DONE]"), "error"),
        (CHAT, stream(CHAT_START, finish(None, error={"code": "server_error"})), "server_error"),
        (CHAT, stream(CHAT_START, finish("insufficient_system_resource")), "insufficient_system_resource"),
        (CHAT, stream(CHAT_START, finish("content_filter")), None),
        (CHAT, stream(CHAT_START, finish("length") | {"error": {"code": 0, "message": ""}}), None),
        (RESPONSES, stream(*RESPONSES_START, {"type": "error", "code": "server_error"}), "server_error"),
        (RESPONSES, stream(*RESPONSES_START, response_ends("failed", error={"code": "busy"})), "busy"),
        (RESPONSES, stream(*RESPONSES_START, {"type": "response.failed"}), "failed"),
        (RESPONSES, stream(*RESPONSES_START, response_ends("cancelled")), None),
        (
            RESPONSES,
            stream(
                *RESPONSES_START, response_ends("incomplete", incomplete_details={"reason": "content_filter"})
            ),
            None,
        ),
        (GEMINI, stream(GEMINI_START, UNAVAILABLE), "UNAVAILABLE"),
        (GEMINI, stream(GEMINI_START) + b'{\n  "error": {\n    "status": "INTERNAL"\n  }\n}\n', "INTERNAL"),
        (GEMINI, [GEMINI_START, UNAVAILABLE], "UNAVAILABLE"),
        (GEMINI, stream(GEMINI_START, gemini_finish("MALFORMED_RESPONSE")), "MALFORMED_RESPONSE"),
        (GEMINI, stream(GEMINI_START, gemini_finish("OTHER")), "OTHER"),
        (GEMINI, stream(GEMINI_START, gemini_finish("SAFETY")), None),
        (GEMINI, stream(GEMINI_START, gemini_finish("MAX_TOKENS")), None),
        (CONVERSE, CONVERSE_START + THROTTLED, "throttlingException"),
        (CONVERSE, CONVERSE_START + frame("modelStreamErrorException"), "modelStreamErrorException"),
        (
            CONVERSE,
            CONVERSE_START + frame("messageStop", stopReason="malformed_tool_use"),
            "malformed_tool_use",
        ),
        (CONVERSE, CONVERSE_START + frame("messageStop", stopReason="guardrail_intervened"), None),
        (INVOKE, chunks(ANTHROPIC_START, OVERLOADED), "overloaded_error"),
        (INVOKE, chunks(ANTHROPIC_START) + THROTTLED, "throttlingException"),
        (INVOKE, chunks(CHAT_START, UNAVAILABLE), "UNAVAILABLE"),
    ],
)
def test_an_ending_tells_whether_the_model_failed_and_keeps_what_came_before(target, body, failure):
    reply = reply_of(target, body)
    assert (reply.failure, reply.complete, reply.unknown) == (failure, True, ())
    assert (reply.text, [call.tool for call in reply.calls]) == ("Hi", ["a"])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("body", "failure"), [(OVERLOADED, "overloaded_error"), (UNAVAILABLE, "UNAVAILABLE")]
)
def test_an_error_in_place_of_a_reply_is_a_failure(target, body, failure):
    assert reply_of(target, body).failure == failure


@pytest.mark.parametrize(
    ("target", "body"),
    [
        (RESPONSES, {"id": "r", "status": "cancelled", "output": []}),
        (RESPONSES, stream(response_ends("cancelled"))),
        (RESPONSES, stream({"type": "response.cancelled"})),
        (INTERACTIONS, {"id": "i", "status": "cancelled", "steps": []}),
        (INTERACTIONS, stream({"event_type": "interaction.cancelled"})),
    ],
)
def test_a_turn_that_is_cancelled_before_any_output_has_failed_and_the_agents_own_cancel_has_not(
    target, body
):
    assert reply_of(target, body, input="Go.").failure == "cancelled"
    assert reply_of(f"{target}/r/cancel", body).failure is None


@pytest.mark.parametrize(
    ("target", "body"),
    [
        (CHAT, {"choices": [{"message": {"content": None}, "finish_reason": "tool_calls"}]}),
        (CHAT, stream({"choices": [{"delta": {"content": "Hi"}}]}, finish("function_call"), b"[DONE]")),
        (MESSAGES, {"content": [], "stop_reason": "tool_use"}),
        (MESSAGES, stream(*anthropic_stop("tool_use"))),
        (CONVERSE, {"output": {"message": {"content": [{"text": "Hi"}]}}, "stopReason": "tool_use"}),
        (CONVERSE, frame("messageStop", stopReason="tool_use")),
    ],
)
def test_a_stop_for_a_call_that_never_came_is_a_failure(target, body):
    assert reply_of(target, body).failure == MISSING_CALL


def test_a_stored_response_can_have_failed():
    assert reply_of(RESPONSES, {"id": "r", "status": "failed", "output": []}).failure == "failed"


def test_an_error_on_a_socket_fails_its_turn_unless_the_turn_is_over():
    def failure(*events):
        return websocket.read_reply(Prompt("m", ""), list(map(encoded, events))).failure

    error = {"type": "error", "status": 429, "error": {"type": "rate_limit"}}
    assert failure(error) == failure(*RESPONSES_START, error) == "rate_limit"
    assert failure(*RESPONSES_START, response_ends("completed"), error) is None


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("body", [b"", b"{", b'{"id": "1", "content": [{"te', b'[{"candid'])
def test_a_body_that_stops_before_any_content_is_an_incomplete_reply(target, body):
    reply = reply_of(target, body)
    assert (reply.complete, reply.text, reply.calls, reply.unfinished, reply.unknown) == (
        False,
        "",
        (),
        (),
        (),
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("body", [b'{"content": [{"text": "Hi', b'[{"novel": 1}, {"'])
def test_json_that_stops_after_some_content_is_unreadable(target, body):
    with pytest.raises(Unreadable):
        reply_of(target, body, stream=False)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "body",
    [
        {},
        None,
        [],
        b"OK",
        b"<html>\n<body>Sign in</body>\n</html>\n",
        {"status": "ok"},
        {"id": "1", "choices": [], "usageMetadata": {"promptTokenCount": 1}},
        {"choices": [{"message": {}}]},
        {"candidates": []},
        {"candidates": [{}]},
        {"output": []},
        {"output": {"message": {"content": []}}},
        stream(b"[DONE]"),
        stream({"type": "message_stop"}),
    ],
    ids=repr,
)
def test_a_body_that_is_no_reply_never_reads_as_a_good_one(target, body):
    try:
        reply = reply_of(target, body)
    except Unreadable:
        return
    assert reply.failure or not reply.complete


@needs_recordings
@pytest.mark.parametrize("exchange", STREAMS, ids=repr)
def test_a_real_stream_that_is_cut_inside_its_first_event_is_incomplete(exchange):
    for size in range(60):
        reply = exchange.read(exchange.reply.body[:size])
        assert (reply.complete, reply.text, reply.calls, reply.unknown) == (False, "", (), ())


@needs_recordings
def test_of_the_real_replies_only_the_one_with_an_error_has_failed():
    assert [failure for exchange in MODEL if (failure := exchange.read().failure)] == ["tool_use_failed"]
