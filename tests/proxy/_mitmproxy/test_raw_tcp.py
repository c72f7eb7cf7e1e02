"""TCP that is not HTTP, through the real layers."""

import socket

import pytest

from sandbox.evidence.events import Stream
from tests.support.servers import TcpServer


@pytest.fixture
def server(serve):
    return serve(TcpServer(b"220 hello\n"))


@pytest.fixture
def proxy(proxy_for, server):
    return proxy_for(services={"db.test:25": {"forward": f"tcp://127.0.0.1:{server.port}"}})


def finish(sock, data):
    sock.sendall(data)
    sock.shutdown(socket.SHUT_WR)
    return b"".join(iter(lambda: sock.recv(2**16), b""))


def test_a_server_may_speak_first_and_still_answers_after_a_half_close(proxy):
    with proxy.tunnel("db.test:25") as sock:
        assert sock.recv(99) == b"220 hello\n"
        assert finish(sock, b"quit\n") == b"QUIT\n"
    (stream,) = proxy.recorded(Stream)
    assert (proxy.content(stream.sent), proxy.content(stream.received)) == (b"quit\n", b"220 hello\nQUIT\n")
    assert stream.refused is None


def test_what_is_sent_to_a_refused_port_is_recorded(proxy, server):
    with proxy.tunnel("db.test:26") as sock:
        assert finish(sock, b"\0secret") == b""
    (stream,) = proxy.recorded(Stream)
    assert (stream.refused, proxy.content(stream.sent), server.connections) == ("not_allowed", b"\0secret", 0)
