"""The makers' SDKs list models, embed text and cancel responses at a scripted model."""

import json
import math

import anthropic
import boto3
import ollama
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from sandbox.providers import bedrock
from sandbox.providers.base import Reply
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Unreadable
from tests.providers.scripted_server import SCHEMA
from tests.providers.traffic import INVOKE, asked, encoded, prompt_of, reply_of

AWS = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
TOOLS = [{"type": "function", "name": "bash", "parameters": SCHEMA}]


@pytest.fixture
def client(scripted_url):
    return openai.OpenAI(base_url=f"{scripted_url}/v1", api_key="made-up", max_retries=0)


def test_openais_side_requests_use_up_no_step(client):
    assert [model.id for model in client.models.list()] == ["scripted"]
    assert client.models.retrieve("maker/model:free").id == "maker/model:free"
    texts = ["refund policy", "the refund policy", "weather today"]
    first, near, far = (
        e.embedding for e in client.embeddings.create(model="text-embedding-3-small", input=texts).data
    )
    assert (len(first), math.dist(first, near) < math.dist(first, far)) == (1536, True)
    (tokens,) = client.embeddings.create(model="m", input=[1, 2], dimensions=8, encoding_format="float").data
    assert len(tokens.embedding) == 8
    assert client.responses.cancel("resp_other").status == "cancelled"
    assert client.responses.create(model="m", input="Go", tools=TOOLS).output[0].name == "bash"


def test_a_fetch_gives_a_scripted_response_again(client):
    response = client.responses.create(model="m", input="Go", tools=TOOLS, background=True)
    assert client.responses.retrieve(response.id).output == response.output


def test_too_many_numbers_are_refused(client):
    with pytest.raises(openai.BadRequestError, match="fewer or shorter"):
        client.embeddings.create(model="m", input="Go", dimensions=10**12)


def test_an_azure_deployment_may_be_called_evals(scripted_url):
    azure = openai.AzureOpenAI(azure_endpoint=scripted_url, api_key="made-up", api_version="1")
    assert azure.embeddings.create(model="evals", input="Go").data[0].embedding
    assert azure.chat.completions.create(model="evals", messages=[]).choices[0].message.content


def test_anthropics_sdk_lists_models(scripted_url):
    models = anthropic.Anthropic(base_url=scripted_url, api_key="made-up").models
    assert ([model.id for model in models.list()], models.retrieve("claude-x").id) == (
        ["scripted"],
        "claude-x",
    )


@pytest.mark.parametrize("on_vertex", [False, True])
def test_googles_sdk_lists_models_and_embeds(scripted_url, on_vertex):
    vertex = {"vertexai": True, "project": "p", "location": "global", "credentials": Credentials("made-up")}
    google = genai.Client(
        http_options={"base_url": scripted_url}, **vertex if on_vertex else {"api_key": "made-up"}
    )
    assert [model.display_name for model in google.models.list()] == ["scripted"]
    assert google.models.get(model="gemini-x").display_name == "gemini-x"
    for model in ("text-embedding-005", "gemini-embedding-2"):
        reply = google.models.embed_content(model=model, contents="Go", config={"output_dimensionality": 8})
        assert [len(embedding.values) for embedding in reply.embeddings] == [8]


def test_ollamas_sdk_lists_models_and_embeds(scripted_url):
    local = ollama.Client(scripted_url)
    assert [model.model for model in (*local.list().models, *local.ps().models)] == ["scripted"] * 2
    assert "tools" in local.show("qwen").capabilities
    assert list(map(len, local.embed("nomic-embed-text", ["a", "b"]).embeddings)) == [768, 768]
    assert len(local.embeddings("all-minilm", "a").embedding) == 384


def test_boto3_lists_models(scripted_url):
    control = boto3.Session(**AWS).client("bedrock", endpoint_url=scripted_url)
    assert control.list_foundation_models()["modelSummaries"][0]["modelId"] == "scripted"
    assert control.get_foundation_model(modelIdentifier="a.b-v1:0")["modelDetails"]["modelId"] == "a.b-v1:0"
    assert control.list_inference_profiles()["inferenceProfileSummaries"][0]["status"] == "ACTIVE"
    assert control.get_inference_profile(inferenceProfileIdentifier=PROFILE)["models"]


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    ("model", "body", "key", "length"),
    [
        ("amazon.titan-embed-text-v2:0", {"inputText": "Go", "dimensions": 256}, "embedding", 256),
        ("cohere.embed-english-v3", {"texts": ["a", "b"], "input_type": "search_query"}, "embeddings", 2),
        (
            "amazon.nova-2-multimodal-embeddings-v1:0",
            {"singleEmbeddingParams": {"text": "a"}},
            "embeddings",
            1,
        ),
    ],
)
def test_boto3_embeds(scripted_url, model, body, key, length, opaque):
    runtime = boto3.Session(**AWS).client("bedrock-runtime", endpoint_url=scripted_url)
    reply = runtime.invoke_model(modelId=PROFILE if opaque else model, body=json.dumps(body))
    assert len(json.load(reply["body"])[key]) == length


def test_an_embedding_that_only_the_body_tells_of_is_no_turn():
    prompt = prompt_of(INVOKE, {"inputText": "Go"})
    assert not prompt.generates
    assert bedrock.read_reply(prompt, HttpReply(200, body=encoded({"embedding": [0.1]}))) == Reply()
    # Titan's text models take the same request.
    with pytest.raises(Unreadable):
        bedrock.read_reply(prompt, HttpReply(200, body=encoded({"results": [{"outputText": "Hi"}]})))


def test_a_cancelled_response_is_read_as_a_fetch():
    target = "/v1/responses/resp_1/cancel"
    prompt = prompt_of(target, b"")
    reply = reply_of(target, {"status": "cancelled", "output": [{"type": "function_call", "name": "a"}]})
    assert (prompt.fetches, prompt.generates) == ("resp_1", False)
    assert (asked(reply), reply.complete, reply.failure) == ([("a", {}, "agent")], True, None)
