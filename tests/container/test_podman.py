"""Where Podman's API differs from Docker's, against a mock of it. tests/hosts has the real one."""

import json
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

import pytest

from sandbox.container.docker import Engine

OUTPUT = bytes(range(256)) * 2**15
"""Far more than a socket's buffers hold."""
ABOUT = {"Version": "5.4.2", "ApiVersion": "1.41", "Components": [{"Name": "Podman Engine"}]}


class Podman(BaseHTTPRequestHandler):
    """As Podman does, it attaches each stream that isn't turned off, and waits for every reader of the output."""

    timeout = 5
    """For a reader that never reads. The real one waits for ever."""

    def do_GET(self):
        self.reply(ABOUT)

    def do_DELETE(self):
        self.reply({})

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        url = urlsplit(self.path)
        if url.path.endswith("/attach"):
            asked = dict(parse_qsl(url.query))
            streams = {name for name in ("stdin", "stdout", "stderr") if asked.get(name) != "0"}
            self.server.attached.append((streams, self.connection))
            self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
            self.server.exited.wait()
            return
        self.reply({"Id": "boundary", "Mountpoint": "/volume"})
        if url.path.endswith("/start"):
            with suppress(OSError):
                for streams, connection in self.server.attached:
                    if "stdout" in streams:
                        connection.sendall(OUTPUT)
            self.server.exited.set()

    def reply(self, value):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body := json.dumps(value)))
        self.wfile.write(body.encode())


@pytest.fixture
def podman(tmp_path, monkeypatch):
    with socketserver.ThreadingUnixStreamServer(str(tmp_path / "socket"), Podman) as server:
        server.attached, server.exited = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"unix://{server.server_address}")
        yield server
        server.exited.set()
        server.shutdown()


def test_the_boundarys_output_goes_only_where_it_is_read(podman):
    with Engine().containers.boundary("image", ["site"], "run", "/socket") as attached:
        assert len(attached.output.readall()) == len(OUTPUT)
    assert [streams for streams, _ in podman.attached] == [{"stdin"}, {"stdout", "stderr"}]
