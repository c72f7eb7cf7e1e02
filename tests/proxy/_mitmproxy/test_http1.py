"""HTTP/1 through the real layers."""

import re
import socket

import pytest

from sandbox.evidence.events import GapEvent, Request, RequestEnd, Response, ResponseEnd, Stream
from tests.support.servers import WebServer


def get(path, version="1.1", host="api.test"):
    return f"GET {path} HTTP/{version}\r\nHost: {host}\r\n\r\n".encode()


def talk(proxy, data, host="api.test"):
    """Sends it all, closes the sending side, and reads to the end."""
    with proxy.tunnel(f"{host}:80") as sock:
        sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: sock.recv(2**16), b""))


def respond(handler):
    if handler.path == "/hints":
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n")
    if handler.path == "/chunked":
        handler.begin(transfer_encoding="chunked")
        for piece in (b"one ", b"two", b""):
            handler.chunk(piece)
    elif handler.path == "/cut":
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")
        handler.close_connection = True
    else:
        handler.reply(b"[%b%b]" % (handler.path.encode(), handler.body))


@pytest.fixture
def server():
    return WebServer(respond)


@pytest.fixture
def proxy(relay_to, server):
    return relay_to(server)


def test_a_request_and_its_response_are_relayed_and_recorded(proxy):
    reply = talk(proxy, b"POST /a HTTP/1.1\r\nHost: api.test\r\nContent-Length: 2\r\n\r\nhi")
    assert reply.startswith(b"HTTP/1.1 200")
    assert reply.endswith(b"\r\n\r\n[/ahi]")
    request, sent, response, received = proxy.recorded(Request | RequestEnd | Response | ResponseEnd)
    assert (request.method, request.target, response.status) == ("POST", "/a", 200)
    assert (proxy.content(sent.body), proxy.content(received.body)) == (b"hi", b"[/ahi]")


def test_a_pipeline_is_answered_in_order_and_without_interim_responses(proxy):
    reply = talk(proxy, get("/1") + get("/hints") + get("/3"))
    assert re.findall(rb"\[(.*?)\]", reply) == [b"/1", b"/hints", b"/3"]
    assert re.findall(rb"HTTP/1.1 (\d+)", reply) == [b"200"] * 3


def test_an_idle_connection_to_the_server_is_used_again(proxy, server):
    with proxy.httpx() as client:
        assert [client.get(f"https://api.test/{number}").text for number in (1, 2)] == ["[/1]", "[/2]"]
    assert server.connections == 1


def test_a_long_pipeline_of_refusals_is_answered_whole(proxy):
    assert talk(proxy, get("/", host="other.test") * 400, "other.test").count(b"HTTP/1.1 403") == 400


def test_an_http_1_0_client_gets_no_chunks(proxy):
    assert talk(proxy, get("/chunked", "1.0")).endswith(b"\r\n\r\none two")


def test_expect_is_answered_before_the_body_is_sent(proxy, server):
    with proxy.tunnel("api.test:80") as sock, sock.makefile("rb") as replies:
        sock.sendall(b"PUT / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n")
        assert (replies.readline(), replies.readline()) == (b"HTTP/1.1 100 Continue\r\n", b"\r\n")
        sock.sendall(b"hi")
        assert replies.readline().startswith(b"HTTP/1.1 200")
    assert (server.requests[0].body, server.requests[0].headers["expect"]) == (b"hi", None)


@pytest.mark.parametrize(
    ("host", "head", "refusal"),
    [
        ("other.test", b"Host: other.test", "not_allowed"),
        ("api.test", b"Host: other.test", "name_mismatch"),
        ("api.test", b"Host: api.test\r\nUpgrade: websocket", "malformed"),
    ],
)
def test_a_refused_request_reaches_no_server_and_its_body_is_recorded(proxy, server, host, head, refusal):
    reply = talk(proxy, b"POST / HTTP/1.1\r\n%b\r\nContent-Length: 6\r\n\r\nsecret" % head, host)
    (end,) = proxy.recorded(RequestEnd)
    assert reply.startswith(b"HTTP/1.1 403")
    assert (end.refused, proxy.content(end.body), server.connections) == (refusal, b"secret", 0)


def test_a_response_that_the_server_cuts_off_is_recorded_as_such(proxy):
    assert talk(proxy, get("/cut")).endswith(b"half")
    assert [(end.cut_by, proxy.content(end.body)) for end in proxy.recorded(ResponseEnd)] == [
        ("server", b"half")
    ]


def test_what_the_parser_turns_down_is_recorded(proxy, server):
    talk(proxy, broken := b"GET / HTTP/1.1\r\nno colon\r\n\r\n")
    (stream,) = proxy.recorded(Stream | GapEvent)
    assert (stream.refused, proxy.content(stream.sent), server.connections) == ("malformed", broken, 0)
