"""WebSocket through the real layers."""

import threading

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_sockets

from sandbox.evidence.events import Message, Stream
from tests.support.proxy import Proxy


class Shouting:
    """A stand-in that answers each message in upper case."""

    def respond(self, request):
        raise AssertionError("it takes only sockets")

    def accepts_socket(self, request):
        return True

    def answer_message(self, message):
        return [message.upper()]


@pytest.fixture
def server_port():
    def shout(socket):
        for message in socket:
            socket.send(message.upper())

    with serve_sockets(shout, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def open_socket(proxy):
    return connect("ws://api.test/", sock=proxy.tunnel("api.test:80"))


def test_messages_are_relayed_uncompressed_and_recorded(proxy_for, server_port):
    proxy = proxy_for(services={"api.test": {"forward": f"http://127.0.0.1:{server_port}"}})
    with open_socket(proxy) as socket:
        socket.send(["in ", "pieces"])
        assert socket.recv(30) == "IN PIECES"
        socket.send(b"bytes")
        assert (socket.recv(30), socket.protocol.extensions) == (b"BYTES", [])
    (stream,) = proxy.recorded(Stream)
    assert (proxy.content(stream.sent), proxy.content(stream.received)) == (
        b"in piecesbytes",
        b"IN PIECESBYTES",
    )
    assert [(message.sent, message.size) for message in proxy.recorded(Message)] == [
        *((True, 9), (False, 9)),
        *((True, 5), (False, 5)),
    ]


def test_a_stand_in_answers_messages_and_pings(tmp_path, serve):
    scenario = {"services": {"api.test": {"http": [{"path": "/", "text": ""}]}}}
    proxy = serve(Proxy(tmp_path, {}, scenario, {"api.test": Shouting()}))
    with open_socket(proxy) as socket:
        socket.send("hi")
        assert socket.recv(30) == "HI"
        assert socket.ping(b"!").wait(30)
    assert [proxy.content(stream.sent) for stream in proxy.recorded(Stream)] == [b"hi!"]


def test_on_a_models_socket_large_messages_are_patches_and_an_unended_one_is_kept(serve, tmp_path):
    model = {"host": "model.test", "script": [{"say": "Done."}]}
    proxy = serve(Proxy(tmp_path, {}, {"model": model}, {"model.test": Shouting()}))
    history = " ".join(str(number**3) for number in range(9000))
    said = ["small", history, history + " and more"]
    with connect("ws://model.test/v1/responses", sock=proxy.tunnel("model.test:80")) as socket:
        for message in said:
            socket.send(iter([message[:3], message[3:]]))
            assert socket.recv() == message.upper()
        with socket.send_context():
            socket.protocol.send_text(b"never ended", fin=False)
        socket.ping(b"!").wait(10)
        socket.close_socket()
    (stream,) = proxy.recorded(Stream)
    small, *large = (each for each in proxy.recorded(Message) if each.sent and each.type == "text")
    assert (small.body, proxy.content(stream.sent)) == (None, b"small!never ended")
    assert [proxy.content(each.body).decode() for each in large] == said[1:]
    assert large[1].body.name.endswith(".patch")
