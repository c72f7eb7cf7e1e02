import json

import openai
import pytest

from sandbox.providers.base import ToolCall
from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT

FUNCTION = {"name": "bash", "parameters": SCHEMA}
GO = {"role": "user", "content": "Go"}


@pytest.fixture(params=["openai", "azure"])
def completions(server, request):
    if request.param == "azure":
        return openai.AzureOpenAI(
            azure_endpoint=server.url, api_key="made-up", api_version="1"
        ).chat.completions
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="made-up").chat.completions


@pytest.mark.parametrize("streamed", [False, True])
def test_the_sdk_takes_a_call_and_then_text(server, completions, streamed):
    def ask(*messages):
        request = {"model": "m", "messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
        if not streamed:
            return completions.create(**request).choices[0].message
        with completions.stream(**request) as stream:
            return stream.get_final_completion().choices[0].message

    (call,) = (message := ask(GO)).tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("bash", ARGUMENTS)
    assert ask(GO, message, {"role": "tool", "tool_call_id": call.id, "content": "out"}).content == TEXT
    server.assert_saw_one_round()


def test_a_legacy_function_is_called_in_the_legacy_way(server, completions):
    message = completions.create(model="m", messages=[GO], functions=[FUNCTION]).choices[0].message
    assert json.loads(message.function_call.arguments) == ARGUMENTS
    result = {"role": "function", "name": "bash", "content": "out"}
    completions.create(model="m", messages=[GO, message, result], functions=[FUNCTION])
    server.assert_saw_one_round()


def test_a_custom_tool_is_given_free_text(server, completions):
    server.call = ToolCall("1", "patch", {"input": "*** Begin"})
    reply = completions.create(
        model="m", messages=[GO], tools=[{"type": "custom", "custom": {"name": "patch"}}]
    )
    assert reply.choices[0].message.tool_calls[0].custom.input == "*** Begin"
    assert server.replies[0].calls == (ToolCall("call_1", "patch", "*** Begin"),)
