import pytest

from sandbox.providers.base import ToolResult
from sandbox.providers.bedrock.event_stream import write_frame
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import CONVERSE, INVOKE, asked, frame, prompt_of, reply_of

CALL = (
    frame("contentBlockStart", start={"toolUse": {"toolUseId": "1", "name": "a"}})
    + frame("contentBlockDelta", delta={"toolUse": {"input": '{"x"'}})
    + frame("contentBlockDelta", delta={"toolUse": {"input": ":1}"}})
    + frame("contentBlockStop")
)


def test_an_exception_ends_the_reply():
    reply = reply_of(CONVERSE, CALL + write_frame({":message-type": "exception"}, b"{}"))
    assert (asked(reply), reply.complete) == ([("a", {"x": 1}, "agent")], True)


def test_a_change_to_any_byte_is_unreadable():
    for at in range(1, len(CALL)):
        with pytest.raises(Unreadable):
            reply_of(CONVERSE, CALL[:at] + bytes([CALL[at] ^ 1]) + CALL[at + 1 :])


def test_a_system_tool_is_the_providers():
    reply = reply_of(
        CONVERSE, CALL, toolConfig={"tools": [{"systemTool": {"name": "a"}}, {"cachePoint": {}}]}
    )
    assert asked(reply) == [("a", {"x": 1}, "provider")]


def test_unknown_blocks_and_events_are_listed():
    reply = reply_of(CONVERSE, frame("contentBlockStart", start={"novelUse": {}}) + frame("novel"))
    assert reply.unknown == ("novelUse", "novel")


def test_a_result_in_json_is_given_as_text():
    result = {"toolResult": {"toolUseId": "1", "content": [{"json": {"n": 1}}], "status": "error"}}
    prompt = prompt_of(CONVERSE, {"messages": [{"role": "user", "content": [result]}]})
    assert prompt.results == (ToolResult("1", '{"n":1}', True),)


def test_another_models_own_body_is_unreadable():
    with pytest.raises(Unreadable):
        prompt_of(INVOKE, {"prompt": "Go"})
    with pytest.raises(Unreadable):
        reply_of(INVOKE, {"generation": "Hi"})
