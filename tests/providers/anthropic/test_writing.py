import anthropic
import pytest

from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT

CLIENTS = {
    "Anthropic": {"api_key": "made-up"},
    "AnthropicVertex": {"access_token": "made-up", "project_id": "p", "region": "global"},
    "AnthropicBedrock": {"aws_access_key": "made-up", "aws_secret_key": "made-up", "aws_region": "us-east-1"},
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", CLIENTS)
def test_the_sdk_takes_a_call_and_then_text(server, kind, streamed):
    client = getattr(anthropic, kind)(base_url=server.url, max_retries=0, **CLIENTS[kind])
    messages = [{"role": "user", "content": "Go"}]
    model = "m-v1:0" if kind == "AnthropicBedrock" else "m@1"
    request = {"model": model, "max_tokens": 9, "tools": [{"name": "bash", "input_schema": SCHEMA}]}

    def ask():
        if not streamed:
            return client.messages.create(messages=messages, **request)
        with client.messages.stream(messages=messages, **request) as stream:
            return stream.get_final_message()

    (use,) = ask().content
    assert (use.name, use.input) == ("bash", ARGUMENTS)
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "out"}
    messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    assert ask().content[0].text == TEXT
    server.assert_saw_one_round()
    assert server.prompts[0].model == model


@pytest.mark.parametrize("kind", ["Anthropic", "AnthropicVertex"])
def test_the_sdk_takes_a_token_count(server, kind):
    client = getattr(anthropic, kind)(base_url=server.url, max_retries=0, **CLIENTS[kind])
    assert client.messages.count_tokens(model="m", messages=[]).input_tokens == 1
