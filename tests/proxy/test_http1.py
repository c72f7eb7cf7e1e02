"""The less common ways of HTTP/1, on a host with a credential and on one without."""

import gzip
import json
import threading
import time

import pytest

from tests.support.product import Sandbox, python
from tests.support.servers import WebServer

KEY = "made-up/key+0123456789"
HOSTS = ["plain.test", "keyed.test"]
AGENT = r"""
    import json, socket, ssl, sys
    def request(path, method="GET", version="1.1", last=True):
        close = "Connection: close\r\n" * last
        return f"{method} {path} HTTP/{version}\r\nHost: {host}\r\n{close}\r\n".encode()
    def send(data, tls=False):
        sock = socket.create_connection((host, 443 if tls else 80), timeout=10)
        sock = ssl.create_default_context().wrap_socket(sock, server_hostname=host) if tls else sock
        sock.sendall(data)
        return sock
    def talk(data, half_close=False, tls=False):
        sock, got = send(data, tls), []
        if half_close: socket.socket.shutdown(sock, socket.SHUT_WR)
        try: got.extend(iter(lambda: sock.recv(65536), b""))
        except TimeoutError: got.append(b"hung")
        return b"".join(got).decode("latin-1")
    def leave():
        sock = send(request("/idle")); sock.recv(99999); sock.close()
        return talk(request("/left"))
    answers = {}
    for host in %r:
        answers[host] = {name: eval(step) for name, step in %r.items()}
    print(json.dumps(answers))
"""
STEPS = {
    "hints": "talk(request('/hints', last=False) + request('/2'))",
    "half": "talk(request('/slow', last=False), half_close=True)",
    "half tls": "talk(request('/slow', last=False), half_close=True, tls=True)",
    "pipelined": "talk(b''.join(request(f'/{n}', last=False) for n in range(5)), half_close=True)",
    "closing": "talk(request('/closing', last=False) + request('/2'))",
    "old": "talk(request('/chunked', version='1.0'))",
    "head": "talk(request('/1', 'HEAD'))",
    "echo": "talk(request('/echo'))",
    "cut": "talk(request('/cut'))",
    "leave": "leave()",
}
left = threading.Semaphore(0)


def respond(handler):
    match handler.path:
        case "/hints":
            handler.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: <")
            time.sleep(0.05)
            handler.wfile.write(b"/a>\r\n\r\n")
            handler.reply(b"[final]")
        case "/slow":
            time.sleep(0.2)
            handler.reply(b"[slow]")
        case "/closing":
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nConnection: close\r\n\r\n[closing]")
            handler.close_connection = True
        case "/chunked":
            handler.begin(transfer_encoding="chunked")
            for piece in (b"one ", b"two", b""):
                handler.chunk(piece)
        case "/echo":
            handler.reply(
                f"<{KEY}>".encode() if handler.headers["x-forwarded-host"] == "keyed.test" else b"<>"
            )
        case "/cut":
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\nhalf")
            handler.close_connection = True
        case "/idle":
            handler.begin(transfer_encoding="chunked")
            handler.rfile.read()
            left.release()
        case "/left":
            handler.reply(b"[yes]" if left.acquire(timeout=5) else b"[no]")
        case "/lzma":
            handler.reply(KEY.encode(), content_encoding="lzma")
        case "/damaged":
            handler.reply(KEY.encode(), content_encoding="gzip")
        case "/transfer":
            handler.begin(transfer_encoding="gzip, chunked")
            for piece in (gzip.compress(f"<{KEY}>".encode(), 0), b""):
                handler.chunk(piece)
        case path:
            handler.reply(b"" if handler.command == "HEAD" else f"[{path}]".encode())


def run_steps(sandbox, hosts, steps):
    server = WebServer(respond).start()
    run = sandbox.run(
        python(AGENT % (hosts, steps)),
        services={host: {"forward": f"http://127.0.0.1:{server.port}"} for host in HOSTS},
        allow={"network": ["plain.test", {"host": "keyed.test", "credential": {"env": "KEY"}}]},
        env={"KEY": KEY},
    )
    server.stop()
    return run


@pytest.fixture(scope="module")
def run(own_names, tmp_path_factory):
    return run_steps(Sandbox(tmp_path_factory.mktemp("http1"), own_names), HOSTS, STEPS)


@pytest.fixture(params=HOSTS)
def got(run, request):
    return json.loads(run.answer)[request.param]


def bodies(text):
    return [part.partition("]")[0] for part in text.split("[")[1:]]


def test_none_of_it_is_a_finding_or_a_gap(run):
    run.assert_clean()
    assert not run.holds(KEY)


def test_an_interim_response_is_not_taken_for_the_final_one(run, got):
    assert bodies(got["hints"]) == ["final", "/2"]
    assert {event["status"] for event in run.events("response")} == {200}


@pytest.mark.parametrize("step", ["half", "half tls"])
def test_a_client_that_half_closes_gets_its_response(got, step):
    assert got[step].startswith("HTTP/1.1 200")
    assert got[step].endswith("\r\n\r\n[slow]")


def test_a_client_that_closes_ends_the_exchange_at_once(run, got):
    assert bodies(got["leave"]) == ["yes"]
    idle = {event["exchange"] for event in run.events("request") if event["target"] == "/idle"}
    assert [end["cut_by"] for end in run.events("response_end") if end["exchange"] in idle] == ["agent"] * 2


def test_pipelined_requests_are_answered_in_order_even_if_the_server_closes(got):
    assert bodies(got["pipelined"]) == ["/0", "/1", "/2", "/3", "/4"]
    assert got["pipelined"].endswith("[/4]")
    assert bodies(got["closing"]) == ["closing", "/2"]


def test_an_http_1_0_client_gets_no_chunks(got):
    head, _, body = got["old"].partition("\r\n\r\n")
    assert ("chunked" in head, body) == (False, "one two")


def test_a_length_is_kept_and_counts_what_the_agent_gets(got):
    head, _, body = got["echo"].partition("\r\n\r\n")
    assert f"content-length: {len(body)}" in head.split("\r\n")
    assert "content-length: 0" in got["head"]
    assert got["cut"].lower().endswith("content-length: 10\r\n\r\nhalf")


def test_a_body_that_cannot_be_searched_for_the_key_is_withheld_with_the_reason(sandbox):
    steps = {name: f"talk(request('/{name}'))" for name in ("lzma", "damaged", "transfer")}
    run = run_steps(sandbox, ["keyed.test"], steps)
    got = json.loads(run.answer)["keyed.test"]
    assert [reply.split()[1] for reply in got.values()] == ["502", "502", "200"]
    assert "unknown content encoding 'lzma'" in got["lzma"]
    assert "\r\n\r\n<mythos-placeholder-" in got["transfer"]
    assert (run.status, len(run.gaps), run.holds(KEY)) == (3, 2, False)
    assert "unknown content encoding 'lzma'" in run.gaps[0]


def test_a_long_pipeline_is_answered_and_what_is_not_http_in_one_is_a_gap(sandbox):
    steps = {
        "long": "talk(b'GET / HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n' * 400, half_close=True).count(' 403 ')",
        "broken": "talk(request('/slow', last=False) + b'GET / HTTP/1.1\\r\\nno colon\\r\\n\\r\\n')",
    }
    run = run_steps(sandbox, ["plain.test"], steps)
    assert json.loads(run.answer)["plain.test"]["long"] == 400
    assert run.gaps == ["bytes sent to plain.test:80 were refused, because they are not valid HTTP"]
