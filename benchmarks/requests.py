"""Small HTTPS requests through the boundary, beside the same through a mitmdump that records nothing."""

import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import IMAGE, QUIET, Row, answer, in_turn, output, ratio, watched
from tests.support.servers import Authority, WebServer

CLIENT = """
import http.client, json, ssl, statistics, sys, time
link = http.client.HTTPSConnection(sys.argv[1], context=ssl._create_unverified_context())
def first_line(path):
    began = time.perf_counter()
    link.request("GET", path)
    reply = link.getresponse()
    reply.readline()
    seconds = time.perf_counter() - began
    reply.read()
    return seconds
counts = {"/": 1000, "/events": 100}
print(json.dumps([statistics.median(first_line(path) for _ in range(counts[path])) for path in counts]))
"""


class LocalAuthority(Authority):
    NAMES = ("localhost",)


def respond(handler) -> None:
    handler.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if handler.path == "/":
        return handler.reply()
    handler.begin(content_type="text/event-stream", transfer_encoding="chunked")
    handler.wfile.write(b"9\r\ndata: 1\n\n\r\n")
    time.sleep(0.01)
    return handler.wfile.write(b"0\r\n\r\n")


def rows(folder: Path) -> Iterator[Row]:
    authority = LocalAuthority(folder)
    server = WebServer(respond, tls=authority.server_context()).start()
    upstream = f"https://localhost:{server.port}"
    keys = {"services": {"api.test": {"forward": upstream}}, "allow": {"network": ["api.test"]}}
    command = watched(
        folder,
        "requests",
        "--upstream-ca",
        authority.certificate,
        agent={"command": ["python3", "-c", CLIENT, "api.test"]},
        **keys,
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    # Without streaming, mitmdump would hold back the first event until the last.
    settings = ["--quiet", "--ssl-insecure", "--set", f"confdir={folder}", "--set", "stream_large_bodies=1"]
    plain = subprocess.Popen(
        [Path(sys.executable).with_name("mitmdump"), "--mode", f"reverse:{upstream}@{address}", *settings],
        **QUIET,
    )
    try:
        bare = ["docker", "run", "--rm", "--network", "host", IMAGE, "python3", "-c", CLIENT, address]
        ours, theirs = in_turn(
            lambda: json.loads(answer(command)), lambda: json.loads(output(bare)), rounds=5
        )
    finally:
        plain.terminate()
        server.stop()
    for index, what in enumerate(
        ("A small HTTPS request, against mitmdump", "The first event of a stream, against mitmdump")
    ):
        yield ratio(what, *(statistics.median(each[index] for each in side) for side in (ours, theirs)), 1.25)
