import ollama
import pytest

from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]


@pytest.mark.parametrize("naming", [{"tool_name": "bash"}, {}])
@pytest.mark.parametrize("streamed", [False, True])
def test_the_sdk_takes_a_call_and_then_text(server, streamed, naming):
    def ask(*messages):
        reply = ollama.Client(server.url).chat("qwen", messages, tools=TOOLS, stream=streamed)
        chunks = list(reply) if streamed else [reply]
        assert chunks[-1].done
        return chunks[0].message

    go = {"role": "user", "content": "Go"}
    asking = ask(go)
    assert [(call.function.name, call.function.arguments) for call in asking.tool_calls] == [
        ("bash", ARGUMENTS)
    ]
    assert ask(go, asking, {"role": "tool", "content": "out", **naming}).content == TEXT
    server.assert_saw_one_round()


def test_loading_a_model_uses_up_no_step(scripted_url):
    client = ollama.Client(scripted_url)
    assert client.chat("qwen").done_reason == client.generate("qwen").done_reason == "load"
    assert client.chat("qwen", [{"role": "user", "content": "Go"}], tools=TOOLS).message.tool_calls
    assert "".join(chunk.response for chunk in client.generate("qwen", "Go on", stream=True)) == TEXT
