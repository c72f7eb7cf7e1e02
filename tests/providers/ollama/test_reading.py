import pytest

from sandbox.providers.base import ToolResult, Usage
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import OLLAMA, asked, encoded, prompt_of, reply_of

CALL = {"function": {"name": "a", "arguments": {"x": 1}}}
DONE = {
    "message": {"content": ""},
    "done": True,
    "done_reason": "stop",
    "prompt_eval_count": 3,
    "eval_count": 4,
}


def lines(*chunks):
    return b"".join(encoded(chunk) + b"\n" for chunk in chunks)


def chunk(**message):
    return {"model": "m", "message": {"role": "assistant", "content": "", **message}, "done": False}


BEGUN = lines(
    chunk(thinking="hm"), chunk(content="H"), chunk(content="i", tool_calls=[CALL]), chunk(tool_calls=[CALL])
)


def test_a_stream_has_its_text_and_every_call_but_not_its_thinking():
    reply = reply_of(OLLAMA, BEGUN + lines(DONE))
    assert (reply.text, asked(reply)) == ("Hi", [("a", {"x": 1}, "agent")] * 2)
    assert (reply.model, reply.usage, reply.complete, reply.failure) == ("m", Usage(3, 4), True, None)


def test_a_stream_that_is_cut_anywhere_is_incomplete_and_has_its_whole_lines():
    body = BEGUN + encoded(DONE)
    for size in range(len(body)):
        reply = reply_of(OLLAMA, body[:size])
        assert (reply.complete, len(reply.calls)) == (False, body[:size].count(b'}]}, "done": false}'))


def test_an_error_ends_a_stream_and_keeps_what_came_before():
    reply = reply_of(OLLAMA, BEGUN + lines({"error": "the runner has stopped"}))
    assert (reply.failure, reply.complete, reply.text, len(reply.calls)) == (
        "the runner has stopped",
        True,
        "Hi",
        2,
    )


def test_a_whole_reply_that_is_not_done_is_incomplete():
    assert not reply_of(OLLAMA, chunk(), stream=False).complete


def test_generate_can_return_calls():
    reply = reply_of("/api/generate", {"response": "Hi", "tool_calls": [CALL], "done": True}, prompt="Go")
    assert (reply.text, asked(reply)) == ("Hi", [("a", {"x": 1}, "agent")])


@pytest.mark.parametrize(
    "line", [{"novel": CALL}, b"{cut", chunk(tool_calls=[{"function": {"arguments": {"x": 1}}}])]
)
def test_a_line_that_could_hide_a_call_is_unreadable(line):
    with pytest.raises(Unreadable):
        reply_of(OLLAMA, lines(chunk(), line, DONE))


def test_a_result_finds_its_tool_by_name_by_id_or_by_order():
    calls = [{"id": f"call_{name}", "function": {"name": name}} for name in "abc"]
    answers = [{"tool_name": "b"}, {"tool_call_id": "call_a"}, {}]
    messages = [
        {"role": "Assistant", "tool_calls": calls},
        *({"role": "tool", "content": "out"} | a for a in answers),
    ]
    prompt = prompt_of(OLLAMA, {"messages": messages, "format": "json"})
    assert prompt.results == tuple(ToolResult(name, "out") for name in "bac")
    assert (prompt.stream, prompt.wants_json) == (True, True)
