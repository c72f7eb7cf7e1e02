import threading

import openai
import pytest
from websockets.sync.server import serve

from sandbox.providers import registry
from sandbox.providers.base import Prompt, ToolCall, ToolResult, Turn
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from tests.providers.traffic import RESPONSES, encoded, reply_of, stream

CALL = ToolCall("1", "exec", "text(1)")
PROMPT = Prompt("m", "")


def test_the_sdk_warms_up_takes_a_call_and_then_text(only_loopback):
    prompts, replies, opened = [], [], []

    def answer(socket):
        opened.append(
            registry.opens_socket("GET", socket.request.path, tuple(socket.request.headers.raw_items()))
        )
        for number, message in enumerate(socket):
            prompts.append(prompt := websocket.read_prompt(message.encode()))
            events = websocket.write_reply(
                prompt, Turn(number, "Done") if prompt.results else Turn(number, calls=(CALL,))
            )
            replies.append(websocket.read_reply(prompt, events))
            for event in events:
                socket.send(event.decode())

    def ask(connection, **request):
        connection.response.create(model="m", **request)
        return next(event.response for event in connection if event.type == "response.completed")

    tools = {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]}
    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1", api_key="made-up"
        )
        with client.responses.connect() as connection:
            assert ask(connection, input=[tools], generate=False).output == []
            asking = ask(connection, input=[tools, {"role": "user", "content": "Go"}])
            result = {"type": "custom_tool_call_output", "call_id": asking.output[0].call_id, "output": "out"}
            assert ask(connection, input=[result], previous_response_id=asking.id).output_text == "Done"
    assert opened == [True]
    assert [prompt.generates for prompt in prompts] == [False, True, True]
    assert [reply.calls for reply in replies] == [(), (ToolCall("call_1", "exec", "text(1)"),), ()]
    assert (prompts[2].results, prompts[2].continues) == ((ToolResult("call_1", "out"),), replies[1].id)


@pytest.mark.parametrize(
    "ending",
    [{"type": "response.failed", "response": {"id": "r", "output": []}}, {"type": "error", "error": {}}],
)
def test_a_failed_turn_reads_as_it_does_over_http(ending):
    *events, _ = websocket.write_reply(PROMPT, Turn(1, calls=(CALL,)))
    messages = [encoded({"type": "codex.rate_limits"}), *events, encoded(ending)]
    reply = websocket.read_reply(PROMPT, messages)
    assert reply == reply_of(RESPONSES, stream(*messages))
    assert (reply.complete, reply.unknown, [call.tool for call in reply.calls]) == (True, (), ["exec"])
    assert [websocket.ends_turn(message) for message in messages].index(True) == len(messages) - 1


def test_a_successor_and_another_lane_lose_no_call():
    first, successor, other = (
        websocket.write_reply(Prompt("m", "", stream_id=stream_id), Turn(1, calls=(ToolCall("1", tool, {}),)))
        for stream_id, tool in (("x", "a"), ("x", "b"), ("y", "c"))
    )
    interleaved = [message for pair in zip(successor, other, strict=True) for message in pair]
    assert [call.tool for call in websocket.read_reply(PROMPT, first + interleaved).calls] == [
        "a",
        "b",
        "c",
    ]
    assert websocket.stream_id_of(other[0]) == "y"


def test_only_a_create_starts_a_turn():
    assert websocket.read_prompt(b'{"type": "response.steer", "input": "Stop"}') is None
    with pytest.raises(Unreadable):
        websocket.read_prompt(b'{"type": "response.novel", "input": "Go"}')
