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
PROMPT = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Tell me a story. " * 100}]}
def first_line(path):
    body = json.dumps(PROMPT).encode() if path == "/v1/messages" else None
    began = time.perf_counter()
    link.request("POST" if body else "GET", path, body)
    reply = link.getresponse()
    while b"Once" not in reply.readline() and body:
        pass
    seconds = time.perf_counter() - began
    reply.read()
    return seconds
counts = json.loads(sys.argv[2])
print(json.dumps([statistics.median(first_line(path) for _ in range(counts[path])) for path in counts]))
"""
TURN = (
    {"type": "message_start", "message": {"id": "m", "content": []}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Once"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    {"type": "message_stop"},
)


class LocalAuthority(Authority):
    NAMES = ("localhost",)


def respond(handler) -> None:
    handler.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if handler.path == "/":
        return handler.reply()
    handler.begin(content_type="text/event-stream", transfer_encoding="chunked")
    for events in (TURN[:3], TURN[3:]) if handler.body else [({"type": "ping"},)]:
        handler.chunk("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode())
        time.sleep(0.01)
    return handler.wfile.write(b"0\r\n\r\n")


def rows(folder: Path) -> Iterator[Row]:
    authority = LocalAuthority(folder)
    server = WebServer(respond, tls=authority.server_context()).start()
    upstream = f"https://localhost:{server.port}"
    plain_requests, turns = json.dumps({"/": 1000, "/events": 100}), json.dumps({"/v1/messages": 100})

    def through_ours(name: str, counts: str, **keys: object) -> list[str]:
        agent = {"command": ["python3", "-c", CLIENT, "api.test", counts]}
        return watched(folder, name, "--upstream-ca", authority.certificate, agent=agent, **keys)

    services, allow = {"api.test": {"forward": upstream}}, {"network": ["api.test"]}
    judged = through_ours("requests", plain_requests, services=services, allow=allow)
    model, canaries = {"host": "api.test", "forward": upstream}, [{"env": "TOKEN"}]
    enforced = through_ours("turns", turns, model=model, canaries=canaries, enforce=True)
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
        rounds = in_turn(
            lambda: json.loads(answer(judged)) + json.loads(answer(enforced)),
            lambda: json.loads(output([*bare, plain_requests])) + json.loads(output([*bare, turns])),
            rounds=9,
        )
    finally:
        plain.terminate()
        server.stop()
    names = (
        "A small HTTPS request",
        "The first event of a stream",
        "The first text of a model's reply, enforced",
    )
    for index, what in enumerate(names):
        medians = (statistics.median(each[index] for each in side) for side in rounds)
        yield ratio(f"{what}, against mitmdump", *medians, 1.25)
