"""Messages are found on a connection, however they are framed and however the writes cut them."""

import gzip
import json
import random

import pytest
from wsproto.extensions import PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol

from sandbox.sensors.framing import Framing


def message(number, size=0):
    return json.dumps({"id": number, "a": {"b": "}" * size}, "jsonrpc": "2.0"}).encode()


def pieces(data, chance):
    while data:
        yield data[: (size := chance.randint(1, 90))]
        data = data[size:]


def sized(start, body, *fields):
    return b"\r\n".join([start, *fields, b"Content-Length: %d" % len(body), b"", body])


def chunked(start, body, chance, *fields):
    chunks = b"".join(b"%x;a=b\r\n%b\r\n" % (len(each), each) for each in pieces(body, chance))
    return b"\r\n".join([start, *fields, b"transfer-encoding: chunked", b"", chunks + b"0\r\nA: b\r\n\r\n"])


def found_in(data, chance, **keys):
    framing = Framing(**keys)
    return [each for piece in pieces(data, chance) for each in framing.feed(piece)]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("start", [b"POST /mcp HTTP/1.1", b"HTTP/1.1 200 OK"])
def test_each_body_is_found_once(seed, start):
    chance, is_reply = random.Random(seed), start.startswith(b"HTTP")
    framings = [
        lambda body: sized(start, body),
        lambda body: b"\r\n" + sized(start, b" " * 99 + body + b"\n"),
        lambda body: sized(start, body.decode().encode("utf-16")),
        lambda body: sized(start, gzip.compress(body), b"Content-Type: text/json", b"Content-Encoding: gzip"),
        lambda body: chunked(start, body, chance),
    ]
    if is_reply:
        events = b": hello\n\nevent: message\r\ndata: %b\r\n\r\n"
        framings.append(
            lambda body: chunked(start, events % body, chance, b"Content-Type: text/event-stream")
        )
    bodiless = b"HTTP/1.1 100 Continue\r\n\r\n" if is_reply else b"GET / HTTP/1.1\n\n"
    noise = [
        bodiless,
        sized(start, b'{"other": 1}'),
        sized(start, b'<p>{"jsonrpc": "2.0"}'),
        sized(start, b""),
    ]
    sent = [message(number, chance.randrange(200)) for number in range(8)]
    data = b"".join(chance.choice(noise) + chance.choice(framings)(each) for each in sent)
    assert found_in(data, chance, is_reply=is_reply) == sent


@pytest.mark.parametrize("deflates", [False, True])
@pytest.mark.parametrize("is_reply", [False, True])
def test_each_message_on_a_websocket_is_found(is_reply, deflates):
    extension = PerMessageDeflate()
    extension.finalize("permessage-deflate")
    frames = FrameProtocol(client=not is_reply, extensions=[extension] if deflates else [])
    sent = [message(number, size) for number, size in enumerate((0, 300, 300, 70_000))]
    data = (b"HTTP/1.1 101 OK" if is_reply else b"GET / HTTP/1.1") + b"\r\nUpgrade: websocket\r\n\r\n"
    for each in sent:
        data += frames.send_data(each[:9], fin=False) + frames.ping(b"x") + frames.send_data(each[9:])
    assert found_in(data, random.Random(1), is_reply=is_reply) == sent


def test_a_reply_that_lasts_until_its_connection_closes_is_found():
    assert Framing(is_reply=True).feed(b"HTTP/1.0 200 OK\r\n\r\n" + message(1)) == [message(1)]


def test_reading_goes_on_after_a_body_that_was_not_seen():
    framing = Framing(is_reply=False)
    framing.feed(b"PUT / HTTP/1.1\r\nContent-Length: 5000\r\n\r\n")
    assert framing.feed(sized(b"POST / HTTP/1.1", message(1))) == [message(1)]


@pytest.mark.parametrize(
    ("data", "has_ended", "unread"),
    [
        (b"\x16\x03\x01\x02\x00", True, "TLS"),
        (b'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0{"method": "tools/call"}', True, "HTTP/2"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0", False, None),
        (b"CONNECT a.test:443 HTTP/1.1\r\n\r\n\x16\x03\x01", True, None),
        (b"*1\r\n$4\r\nPING\r\n", True, None),
        (b"GET key\r\n", True, None),
    ],
)
def test_another_protocol_is_told_from_one_that_may_hide_a_call(data, has_ended, unread):
    framing = Framing(is_reply=False)
    assert [each for byte in data for each in framing.feed(bytes([byte]))] == []
    assert (framing.has_ended, framing.unread) == (has_ended, unread)


def test_each_value_of_a_body_is_found_before_the_body_ends():
    call = json.dumps({"jsonrpc": "2.0", "method": "tools/call", "params": "x" * 2**20}).encode()
    head = b"POST / HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n"
    assert Framing(is_reply=False).feed(head + b"{}" + call + call + b" {") == [call, call]
