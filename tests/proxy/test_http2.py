"""HTTP/2 at its edges: a server that retires a connection, an early answer, and a reader that stalls."""

import json
import struct
import time
from collections import Counter

import h2.events
import pytest

from tests.support.product import Sandbox, python
from tests.support.servers import Http2Server, WebServer

LARGE = 64 * 2**20
FIRST_WINDOW = 65_535  # The agent skips so much while it reads another stream.
AGENT = r"""
    import json, socket, ssl, struct, subprocess, time
    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload
    class Client:
        def __init__(self, host, tls=False):
            self.host, self.sock = host, socket.create_connection((host, 443 if tls else 80), timeout=20)
            if tls:
                context = ssl.create_default_context(); context.set_alpn_protocols(["h2"])
                self.sock = context.wrap_socket(self.sock, server_hostname=host)
            self.file = self.sock.makefile("rb")
            self.sock.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0)); self.widen(0)
        def widen(self, stream): self.sock.sendall(frame(8, 0, stream, struct.pack(">I", 2**30)))
        def ask(self, stream, path, length=0):
            fields = {":method": "POST", ":scheme": "http", ":authority": self.host, ":path": path, "content-length": str(length)}
            block = b"".join(b"\0" + bytes([len(k)]) + k.encode() + bytes([len(v)]) + v.encode() for k, v in fields.items())
            self.sock.sendall(frame(1, 4 if length else 5, stream, block))
        def read(self, wanted, first=False):
            body = bytearray()
            while head := self.file.read(9):
                kind, flags, stream = struct.unpack(">BBI", head[3:])
                payload = self.file.read(int.from_bytes(head[:3], "big"))
                if stream == wanted and kind == 3: return f"reset {payload[3]}"
                if stream == wanted and kind == 0: body += payload
                if stream == wanted and kind < 2 and (flags & 1 or first and body): return body.decode()
            return "closed"
        def is_pinged(self):
            while head := self.file.read(9):
                self.file.read(int.from_bytes(head[:3], "big"))
                if head[3] == 6: return True
    got = {}
    client = Client("two.test")
    client.ask(1, "/begin"); client.read(1, first=True); client.ask(3, "/retire")
    got["unseen"], got["in flight"] = client.read(3), client.read(1)
    client.ask(5, "/ok"); got["after"] = client.read(5)

    client = Client("two.test")
    client.ask(1, "/ok"); client.sock.sendall(frame(7, 0, 0, bytes(8))); got["own goaway"] = client.read(1)

    client = Client("two.test")
    client.ask(1, "/early", 100); got["early"] = [client.read(1)]
    client.sock.sendall(frame(0, 1, 1, b"short")); got["pinged"] = client.is_pinged()
    client.ask(3, "/ok"); got["early"].append(client.read(3))
    client.ask(5, "/silent", 100); client.sock.sendall(frame(0, 1, 5, b"short")); got["early"].append(client.read(5))

    client = Client("two.test")
    got["unwanted"] = []
    for stream in range(1, 240, 2):  # More than may be open at once.
        client.ask(stream, "/unwanted", 100); got["unwanted"].append([client.read(stream), client.read(stream)])
    client.sock.sendall(frame(0, 0, stream, b"under way")); client.ask(stream + 2, "/ok"); client.read(stream + 2)

    curl = "curl -s --http2-prior-knowledge -o /dev/null -w %{http_code} --data-binary @- http://two.test/early"
    done = subprocess.run(curl.split(), input=bytes(20_000_000), capture_output=True)
    got["curl"] = [done.returncode, done.stdout.decode()]

    for host, tls in (("two.test", False), ("one.test", True)):
        client = Client(host, tls)
        client.ask(1, "/large"); time.sleep(1.5)
        client.ask(3, "/progress"); sent = client.read(3)
        client.widen(1); got[host] = [sent, len(client.read(1))]
    print(json.dumps(got))
"""


@pytest.fixture(scope="module")
def run(own_names, tmp_path_factory):
    sent, large = Counter(), {}

    def react(sock, connection, event):
        if isinstance(event, h2.events.DataReceived):  # With no window left, curl could not end its upload.
            connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.RequestReceived):
            stream, path = event.stream_id, dict(event.headers)[b":path"]
            if path == b"/retire":
                sock.sendall(b"\0\0\x08\x07\0" + struct.pack(">III", 0, 1, 0))  # h2's own would end it all.
                time.sleep(0.1)
                connection.send_data(1, b"the rest", end_stream=True)
            elif path != b"/silent":
                connection.send_headers(stream, [(":status", "413" if path == b"/early" else "200")])
                if path == b"/large":
                    large[connection] = stream
                else:
                    body = b"%d" % sent["two"] if path == b"/progress" else path
                    connection.send_data(stream, body, end_stream=path != b"/begin")
                if path == b"/unwanted":
                    connection.reset_stream(stream)
        while connection in large and connection.local_flow_control_window(large[connection]) >= 2**14:
            sent["two"] += 2**14
            connection.send_data(large[connection], bytes(2**14), end_stream=sent["two"] == LARGE)
            sock.sendall(connection.data_to_send())
            if sent["two"] == LARGE:
                del large[connection]

    def respond(handler):
        if handler.path == "/progress":
            return handler.reply(b"%d" % sent["one"])
        handler.begin(content_length=LARGE)
        while sent["one"] < LARGE:
            sent["one"] += handler.wfile.write(bytes(2**16))
        return None

    servers = {"two.test": Http2Server(react).start(), "one.test": WebServer(respond).start()}
    yield Sandbox(tmp_path_factory.mktemp("http2"), own_names).run(
        python(AGENT),
        services={host: {"forward": f"http://127.0.0.1:{server.port}"} for host, server in servers.items()},
        allow={"network": list(servers), "programs": ["curl"]},
    )
    for server in servers.values():
        server.stop()


@pytest.fixture
def got(run):
    return json.loads(run.answer)


def test_a_graceful_goaway_lets_streams_finish_and_refuses_those_unseen(got):
    assert (got["in flight"], got["unseen"], got["after"]) == ("the rest", "reset 7", "/ok")
    assert got["own goaway"] == "/ok"


def test_an_upload_that_stops_short_ends_only_its_own_stream(run, got):
    assert got["early"] == ["/early", "/ok", "reset 8"]
    cut = [run.blob(end["body"]) for end in run.events("request_end") if end.get("cut")]
    assert (cut[:2], got["curl"]) == ([b"short"] * 2, [0, "413"])


def test_a_client_gets_a_frame_to_read_once_it_has_closed_a_stream_that_was_answered_early(got):
    assert got["pinged"]


def test_a_servers_wish_for_no_more_of_an_upload_is_passed_on_and_bytes_under_way_are_recorded(run, got):
    assert got["unwanted"] == [["/unwanted", "reset 0"]] * 120
    assert b"under way" in [run.blob(end["body"]) for end in run.events("request_end")]


def test_only_the_request_that_got_no_response_is_a_gap(run):
    assert (run.findings, run.gaps) == (set(), ["the service at two.test:80 hung up without a response"])


@pytest.mark.parametrize("host", ["one.test", "two.test"])
def test_a_stalled_reader_holds_up_its_server_and_no_other_stream(got, host):
    sent_meanwhile, size = got[host]
    assert (int(sent_meanwhile) < LARGE / 2, size) == (True, LARGE - FIRST_WINDOW)
