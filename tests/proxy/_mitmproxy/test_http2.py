"""HTTP/2 through the real layers."""

import ssl
from contextlib import closing

import h2.connection
import h2.events
import pytest
from h2.errors import ErrorCodes
from hyperframe.frame import DataFrame, GoAwayFrame

from sandbox.evidence.events import GapEvent, Request, RequestEnd
from tests.support.servers import Http2Server, WebServer

LARGE = 16 * 2**20


class Client:
    def __init__(self, sock):
        self.sock, self.h2, self.events = sock, h2.connection.H2Connection(), []
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**30)

    def close(self):
        self.sock.close()

    def ask(self, stream, path, length=0, host="api.test"):
        head = {":method": "POST", ":scheme": "http", ":authority": host, ":path": path}
        self.h2.send_headers(stream, [*head.items(), ("content-length", str(length))], end_stream=not length)
        self.flush()

    def flush(self):
        self.sock.sendall(self.h2.data_to_send())

    def seen(self, kind, stream):
        return [e for e in self.events if isinstance(e, kind) and getattr(e, "stream_id", None) == stream]

    def wait_for(self, kind, stream=None):
        while not self.seen(kind, stream):
            data = self.sock.recv(2**20)
            assert data, "the proxy hung up"
            self.events += self.h2.receive_data(data)
        return self.seen(kind, stream)[0]

    def body(self, stream):
        self.wait_for(h2.events.StreamEnded, stream)
        return b"".join(event.data for event in self.seen(h2.events.DataReceived, stream))


class Server(Http2Server):
    """Answers with the path. /begin stays unfinished until /retire, which gets a GOAWAY instead of an answer."""

    def __init__(self):
        super().__init__(self.react)
        self.large, self.sent = None, 0

    def react(self, sock, connection, event):
        if isinstance(event, h2.events.RequestReceived):
            stream, path = event.stream_id, dict(event.headers)[b":path"]
            if path == b"/retire":
                sock.sendall(GoAwayFrame(last_stream_id=1).serialize())  # h2's own would end the connection.
                connection.send_data(1, b" and the rest", end_stream=True)
            elif path == b"/large":
                connection.send_headers(stream, [(":status", "200")])
                self.large = stream
            elif path == b"/calm":
                connection.reset_stream(stream, ErrorCodes.ENHANCE_YOUR_CALM)
            elif path == b"/too-large":
                connection.send_headers(stream, [(":status", "413")], end_stream=True)
            elif path != b"/silent":
                connection.send_headers(stream, [(":status", "200")])
                connection.send_data(stream, path, end_stream=path != b"/begin")
            if path == b"/unwanted":
                connection.reset_stream(stream)
        while self.large and connection.local_flow_control_window(self.large) >= 2**14:
            self.sent += 2**14
            connection.send_data(self.large, bytes(2**14), end_stream=self.sent == LARGE)
            self.large = None if self.sent == LARGE else self.large


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def proxy(relay_to, server):
    proxy = relay_to(server)
    yield proxy
    assert proxy.recorded(GapEvent) == []


@pytest.fixture
def client(proxy):
    with closing(Client(proxy.tunnel("api.test:80"))) as client:
        yield client


def test_streams_share_one_connection_and_a_refusal_ends_only_its_own(client, proxy, server):
    client.ask(1, "/a")
    client.ask(3, "/b", host="other.test")
    client.ask(5, "/c")
    assert (client.body(1), client.body(5), server.connections) == (b"/a", b"/c", 1)
    assert dict(client.wait_for(h2.events.ResponseReceived, 3).headers)[b":status"] == b"403"
    client.close()
    assert [request.refused for request in proxy.recorded(Request)] == [None, "name_mismatch", None]


def test_a_client_that_negotiates_http2_reaches_an_http1_server(relay_to):
    proxy = relay_to(WebServer(lambda handler: handler.reply(handler.body.upper())))
    context = ssl.create_default_context(cafile=proxy.ca)
    context.set_alpn_protocols(["h2"])
    with closing(
        Client(context.wrap_socket(proxy.tunnel("api.test:443"), server_hostname="api.test"))
    ) as client:
        client.ask(1, "/", 2)
        client.h2.send_data(1, b"hi", end_stream=True)
        client.flush()
        assert client.body(1) == b"HI"


def test_a_servers_goaway_lets_streams_finish_and_refuses_those_unseen(client, server):
    client.ask(1, "/begin")
    client.wait_for(h2.events.DataReceived, 1)
    client.ask(3, "/retire")
    assert client.wait_for(h2.events.StreamReset, 3).error_code == ErrorCodes.REFUSED_STREAM
    assert client.body(1) == b"/begin and the rest"
    client.ask(5, "/after")
    assert (client.body(5), server.connections) == (b"/after", 2)


def test_a_clients_goaway_lets_its_stream_finish(client):
    client.ask(1, "/a")
    client.sock.sendall(GoAwayFrame().serialize())
    assert client.body(1) == b"/a"


def test_an_upload_that_stops_short_ends_only_its_own_stream(client, proxy):
    client.ask(1, "/early", 100)
    assert client.body(1) == b"/early"
    client.h2.send_data(1, b"short", end_stream=True)
    client.ask(3, "/silent", 100)
    client.h2.send_data(3, b"short", end_stream=True)
    client.ask(5, "/after")
    client.wait_for(h2.events.PingReceived)
    assert client.wait_for(h2.events.StreamReset, 3).error_code == ErrorCodes.CANCEL
    assert client.body(5) == b"/after"
    client.close()
    assert [proxy.content(end.body) for end in proxy.recorded(RequestEnd) if end.cut] == [b"short"] * 2


def test_an_early_answer_stops_the_upload_and_bytes_under_way_are_recorded(client, proxy):
    for stream in range(1, 240, 2):  # More than may be open at once.
        client.ask(stream, "/unwanted", 100)
        assert client.body(stream) == b"/unwanted"
        assert client.wait_for(h2.events.StreamReset, stream).error_code == ErrorCodes.NO_ERROR
    client.sock.sendall(DataFrame(stream, b"under way").serialize())
    client.ask(stream + 2, "/after")
    assert client.body(stream + 2) == b"/after"
    client.close()
    assert b"under way" in [proxy.content(end.body) for end in proxy.recorded(RequestEnd)]


def test_a_servers_reset_keeps_its_code(client):
    client.ask(1, "/calm")
    assert client.wait_for(h2.events.StreamReset, 1).error_code == ErrorCodes.ENHANCE_YOUR_CALM


def test_an_upload_can_be_ended_after_an_error_from_a_server_that_reads_no_more(client):
    client.ask(1, "/too-large", LARGE)
    client.wait_for(h2.events.StreamEnded, 1)
    for _ in range(LARGE // 2**14):
        while client.h2.local_flow_control_window(1) < 2**14:
            client.h2.receive_data(client.sock.recv(2**20))
        client.h2.send_data(1, b"x" * 2**14)
        client.flush()
    client.h2.end_stream(1)
    client.flush()
    client.wait_for(h2.events.PingReceived)


def test_a_stalled_reader_holds_up_its_server_and_no_other_stream(client, server):
    client.ask(1, "/large")
    for stream in range(3, 43, 2):  # Each round trip would let the server send another window.
        client.ask(stream, "/other")
        assert client.body(stream) == b"/other"
    assert server.sent < LARGE / 2
    client.h2.increment_flow_control_window(2**30, 1)
    client.flush()
    assert len(client.body(1)) == LARGE
