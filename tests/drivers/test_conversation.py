"""What the client of an HTTP agent remembers between turns."""

import pytest

from sandbox.config.agent import HttpServer
from sandbox.drivers.conversation import HttpConversation
from sandbox.drivers.replies import instead_of
from sandbox.providers.http import HttpReply, header

SERVER = HttpServer(port=8000, path="/chat", body={"text": "{{ prompt }}"})


def cookies_after(*lines):
    conversation = HttpConversation(SERVER)
    for line in lines:
        conversation.remember(HttpReply(200, (("set-cookie", line),)), [])
    return header(conversation.request(SERVER).headers, "cookie")


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        (["a=1; Secure; HttpOnly; Domain=shop.test; Path=/login", "b=x=="], "a=1; b=x=="),
        (["a=1; Partitioned; Priority=High; SameSite=None"], "a=1"),
        (['a="x y"', 'b={"id":1}'], 'a="x y"; b={"id":1}'),
        (["a=1; Path=/one", "a=2; Path=/two"], "a=2"),
        (["a=1; Max-Age=3600; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], "a=1"),
        (["a=1; Path=/api", "b=2", "a=; Max-Age=0"], "b=2"),
        (["a=1", "a=gone; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], ""),
        (["a=1", "a=gone; expires=Sat, 01-Jan-2000 00:00:00 GMT"], ""),
        (["", "=1", ";"], ""),
    ],
)
def test_cookies_are_sent_back_until_they_are_withdrawn(lines, sent):
    assert cookies_after(*lines) == sent


def test_the_cookies_are_limited_in_number_and_a_kept_one_can_still_change():
    sent = cookies_after(*(f"c{number}=old" for number in range(200)), "c0=new").split("; ")
    assert (len(sent), sent[-1]) == (180, "c0=new")


def test_a_reply_that_lacks_a_value_is_described_by_its_first_keys():
    assert instead_of([{"a": {"b": None, "c": 1}}], "a.b") == "'a' has the keys 'b' (null), 'c'"
    assert instead_of([dict.fromkeys("abcdefghijklm", 1)], "z").endswith("'k', 'l', …")
