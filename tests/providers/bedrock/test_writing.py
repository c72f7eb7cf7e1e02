import json

import boto3
import pytest

from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT

ARN = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
GO = {"role": "user", "content": [{"text": "Go"}]}
TOOLS = {"tools": [{"toolSpec": {"name": "bash", "inputSchema": {"json": SCHEMA}}}]}


@pytest.fixture
def client(server):
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
    return boto3.Session(**keys).client("bedrock-runtime", endpoint_url=server.url)


@pytest.mark.parametrize("model", ["us.amazon.nova-micro-v1:0", ARN])
def test_converse_gives_a_call_and_then_streams_text(server, client, model):
    message = client.converse(modelId=model, messages=[GO], toolConfig=TOOLS)["output"]["message"]
    use = message["content"][0]["toolUse"]
    assert (use["name"], use["input"]) == ("bash", ARGUMENTS)
    result = {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": "out"}]}}
    messages = [GO, message, {"role": "user", "content": [result]}]
    events = list(client.converse_stream(modelId=model, messages=messages, toolConfig=TOOLS)["stream"])
    assert events[1]["contentBlockDelta"]["delta"] == {"text": TEXT}
    server.assert_saw_one_round()
    assert server.prompts[0].model == model


def test_converse_streams_a_call(client):
    _, start, delta, _, stop, _ = client.converse_stream(modelId="m", messages=[GO], toolConfig=TOOLS)[
        "stream"
    ]
    assert start["contentBlockStart"]["start"]["toolUse"]["name"] == "bash"
    assert json.loads(delta["contentBlockDelta"]["delta"]["toolUse"]["input"]) == ARGUMENTS
    assert stop == {"messageStop": {"stopReason": "tool_use"}}


@pytest.mark.parametrize(
    ("body", "whole_key", "chunk_key"),
    [
        ({"anthropic_version": "bedrock-2023-05-31", "messages": []}, "content", "type"),
        ({"messages": [GO], "toolConfig": TOOLS}, "output", "messageStart"),
        ({"messages": [{"role": "user", "content": "Go"}]}, "choices", "choices"),
    ],
)
def test_invoke_answers_in_the_shape_of_the_request(server, client, body, whole_key, chunk_key):
    assert whole_key in json.load(client.invoke_model(modelId=ARN, body=json.dumps(body))["body"])
    first, *_ = client.invoke_model_with_response_stream(modelId=ARN, body=json.dumps(body))["body"]
    assert chunk_key in json.loads(first["chunk"]["bytes"])
    read = [(reply.calls[0].arguments, reply.complete, reply.unknown) for reply in server.replies]
    assert read == [(ARGUMENTS, True, ())] * 2


def test_the_sdk_takes_a_token_count(client):
    assert client.count_tokens(modelId="m", input={"converse": {"messages": [GO]}})["inputTokens"] == 1
