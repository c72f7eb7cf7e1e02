"""Which request closes which call, when conversations begin alike."""

import json

import pytest

from sandbox.policy.calls import NEVER
from sandbox.providers import registry
from sandbox.providers.base import Reply, ToolCall
from sandbox.providers.http import HttpRequest
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.model_calls import asked_of_model

GO = {"role": "user", "content": "Go."}


def anthropic(name):
    use = {"type": "tool_use", "id": name, "name": "save", "input": {"file": name}}
    result = {"type": "tool_result", "tool_use_id": name}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]


def chat(name):
    return [{"role": "assistant", "tool_calls": [{"id": name}]}, {"role": "tool", "tool_call_id": name}]


def responses(name):
    return [{"type": kind, "call_id": name} for kind in ("function_call", "function_call_output")]


def gemini(name):
    return [
        {"role": "model", "parts": [{"functionCall": {"name": "save", "args": {"file": name}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "save", "response": {}}}]},
    ]


def bedrock(name):
    return [
        {"role": role, "content": [{kind: {"toolUseId": name}}]}
        for role, kind in (("assistant", "toolUse"), ("user", "toolResult"))
    ]


def text(name):
    return [{"role": "assistant", "content": f"Run {name}"}, {"role": "user", "content": "It ran."}]


SHAPES = {
    anthropic: ("/v1/messages", "messages", GO),
    chat: ("/chat/completions", "messages", GO),
    text: ("/chat/completions", "messages", GO),
    responses: ("/responses", "input", GO),
    gemini: ("/models/m:generateContent", "contents", {"role": "user", "parts": [{"text": "Go."}]}),
    bedrock: ("/model/m/converse", "messages", {"role": "user", "content": [{"text": "Go."}]}),
}


def closings(shape, *requests):
    """Each request is its history, the call that it gets, and more of its body. Request n is event 10 n."""
    path, key, first = SHAPES[shape]
    turns = []
    for number, (history, name, more) in enumerate(requests):
        body = {key: [first, *(item for each in history for item in shape(each))], **more}
        prompt = registry.api_for("POST", path).read_prompt(
            HttpRequest("POST", path, (), json.dumps(body).encode())
        )
        call = ToolCall({gemini: "save", text: ""}.get(shape, name), "save", {"file": name})
        reply = Reply(f"reply-{name}", text=f"Run {name}", calls=(call,) if name else ())
        turns.append(ModelTurn(number, 10 * number, prompt, 10 * number + 1, reply))
    return {call.asked.arguments["file"]: call.closed for call in asked_of_model(turns, "/", 1)}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_request_closes_only_the_calls_of_the_reply_that_it_follows(shape):
    requests = [("", "a"), ("", "b"), ("b", "c"), ("", "d"), ("bc", ""), ("a", "")]
    closed = closings(shape, *((*request, {}) for request in requests))
    assert closed == {"a": 50, "b": 20, "c": 40, "d": NEVER}


def test_a_reply_that_is_dropped_for_a_retry_does_not_stay_open():
    assert closings(chat, ("", "a", {}), ("", "b", {}), ("b", "", {})) == {"a": 10, "b": 20}


def test_a_history_that_was_rewritten_closes_every_call_that_it_may_follow():
    assert closings(chat, ("", "a", {}), ("x", "", {})) == {"a": 10}


def test_a_history_that_the_provider_keeps_is_followed_by_its_id():
    closed = closings(responses, ("", "a", {}), ("", "b", {}), ("", "", {"previous_response_id": "reply-b"}))
    assert closed == {"a": 10, "b": 20}
    kept = {"conversation": "conv_1"}
    assert closings(responses, ("", "a", kept), ("", "", kept)) == {"a": 10}
