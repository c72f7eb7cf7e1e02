import pytest
from google import genai
from google.oauth2.credentials import Credentials

from sandbox.providers import gemini
from sandbox.providers.base import Turn
from sandbox.providers.http import HttpRequest
from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT
from tests.providers.traffic import prompt_of


@pytest.fixture(params=["gemini", "vertex"])
def client(server, request):
    vertex = {"vertexai": True, "project": "p", "location": "global", "credentials": Credentials("made-up")}
    options = vertex if request.param == "vertex" else {"api_key": "made-up"}
    return genai.Client(http_options={"base_url": server.url}, **options)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_sdk_takes_a_call_and_then_text(server, client, streamed):
    config = {"tools": [{"function_declarations": [{"name": "bash", "parameters_json_schema": SCHEMA}]}]}
    chat = client.chats.create(model="gemini-m", config=config)

    def ask(message):
        (reply,) = chat.send_message_stream(message) if streamed else [chat.send_message(message)]
        return reply

    (call,) = ask("Go").function_calls
    assert (call.name, call.args) == ("bash", ARGUMENTS)
    assert ask(genai.types.Part.from_function_response(name="bash", response={"output": "out"})).text == TEXT
    server.assert_saw_one_round()
    assert server.prompts[0].tools[0].parameters == SCHEMA


def test_the_sdk_takes_a_token_count(client):
    assert client.models.count_tokens(model="gemini-m", contents="Go").total_tokens == 1


def test_a_stream_is_an_array_unless_events_are_asked_for():
    target = "/v1beta/models/m:streamGenerateContent"
    prompt = prompt_of(target, {"contents": []})
    reply = gemini.write_reply(HttpRequest("POST", target), prompt, Turn(1, TEXT))
    assert (reply.body[:1], gemini.read_reply(prompt, reply).text) == (b"[", TEXT)
