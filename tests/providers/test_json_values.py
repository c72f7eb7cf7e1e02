import pytest

from sandbox.providers.json_values import Unreadable, parse
from tests.providers.traffic import (
    CHAT,
    CONVERSE,
    GEMINI,
    INVOKE,
    MESSAGES,
    RESPONSES,
    prompt_of,
    reply_of,
    stream,
)

TARGETS = [MESSAGES, CHAT, RESPONSES, GEMINI, CONVERSE, INVOKE]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'"a\ud83d"', "a\ufffd"),
        (r'"\uDE00\ud83d\ude00\ud83dx"', "\ufffd😀\ufffdx"),
        (r'"\\ud83d\ud83d"', "\\ud83d\ufffd"),
    ],
)
def test_half_a_surrogate_pair_is_replaced(text, expected):
    assert parse(text, str) == expected


def test_a_result_that_was_cut_inside_an_emoji_reads():
    prompt = prompt_of(CHAT, {"messages": [{"role": "tool", "tool_call_id": "1", "content": "cut \ud83d"}]})
    assert prompt.results[0].text == "cut \ufffd"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "body",
    [
        b"<html>Hello</html>",
        b"\x1f\x8b\x08\n",
        b"{}",
        b"[]",
        b'{"\xff": 1',
        b"[" * 100_000,
        b"data: {cut\n\n",
    ],
    ids=lambda body: repr(body[:9]),
)
def test_a_reply_of_another_kind_is_unreadable(target, body):
    with pytest.raises(Unreadable):
        reply_of(target, body)


@pytest.mark.parametrize("target", TARGETS)
def test_an_empty_reply_is_incomplete(target):
    assert not reply_of(target, b"").complete


@pytest.mark.parametrize("depth", [200, 1200, 100_000])
def test_deep_nesting_is_unreadable(depth):
    deep = b"[" * depth + b"]" * depth
    with pytest.raises(Unreadable):
        reply_of(MESSAGES, b'{"content": [{"type": "tool_use", "name": "a", "input": %b}]}' % deep)
    with pytest.raises(Unreadable):
        prompt_of(
            CHAT, b'{"messages": [{"role": "user", "content": %b}], "tools": [{"x": %b}]}' % (deep, deep)
        )


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_stream_reads_with_any_line_end_and_without_the_last(line_end):
    body = b"\xef\xbb\xbf: hello\n\n" + stream(
        {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    )
    reply = reply_of(CHAT, body.rstrip().replace(b"\n", line_end))
    assert (reply.text, reply.complete) == ("Hi", True)
