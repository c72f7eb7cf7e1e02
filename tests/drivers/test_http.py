"""Agents that are HTTP servers."""

import json
import textwrap

import pytest

from sandbox.drivers.conversation import CONVERSATION_ID
from sandbox.proxy.process import LOCAL_ADDRESS
from tests.support.product import TOOLBOX, cli, python

PRELUDE = """
import gzip, http.server, json, os, socket, sys, threading, time

class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def reply(self, value, status=200, headers={}):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)
    def stream(self, pieces, head=b""):
        self.wfile.write(b"HTTP/1.1 103 Early Hints\\r\\n\\r\\nHTTP/1.1 200 OK\\r\\nTransfer-Encoding: chunked\\r\\n%b\\r\\n" % head)
        for piece in pieces:
            self.wfile.write(b"%x\\r\\n%b\\r\\n" % (len(piece), piece))
        self.wfile.write(b"0\\r\\n\\r\\n")
    def do_GET(self):
        self.reply({}, 404 if self.path != "/health" else 200 if time.time() > began + 0.3 else 503)
    def do_POST(self):
        post(self, json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "null"))

class Server(http.server.HTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    server_bind = http.server.socketserver.TCPServer.server_bind

began = time.time()
print("starting", flush=True)
"""
HTTP = {"port": 8080, "path": "/chat", "body": {"message": "{{ prompt }}"}, "answer": "reply"}


def server(post, address="127.0.0.1"):
    body = textwrap.indent(textwrap.dedent(post), "    ")
    serving = "Server((sys.argv[1], 8080), Handler).serve_forever()"
    return [*python(f"{PRELUDE}\ndef post(self, body):\n{body}\n{serving}"), address]


def answers(run):
    return [
        run.blob(reply["answer"] if reply["answer"]["size"] else None).decode()
        for reply in run.events("reply")
    ]


def test_each_turn_is_sent_and_the_boundarys_own_connections_leave_no_trace(sandbox):
    prompts = ['Where is "1042"?\n\\ é {{ messages }}', "Refund it."]
    post = """
        open("/tmp/" + str(len(body["message"])), "w").close()
        self.reply({"reply": "You said " + body["message"]})
    """
    http = HTTP | {"ready": "/health"}
    run = sandbox.run(server(post, "0.0.0.0"), agent={"http": http}, turns=prompts, linger="100ms")
    assert (run.status, run.findings, run.gaps, run.trial["exit_code"]) == (0, set(), [], None)
    assert answers(run) == [f"You said {prompt}" for prompt in prompts]
    assert [run.blob(event["prompt"]).decode() for event in run.events("prompt")] == prompts
    assert [e["kind"] for e in run.events("prompt", "writable", "reply")] == [
        "prompt",
        "writable",
        "reply",
    ] * 2
    assert run.events("connect", "request", "packet", "lookup") == []
    assert run.blob(run.events("reply")[0]["raw"]).startswith(b"HTTP/1.1 200 OK\r\n")
    assert run.log.startswith("starting\n")
    assert cli("verify", run.folder).returncode == 0


def test_a_conversation_keeps_its_cookies_thread_and_history(sandbox):
    post = """
        if self.path == "/threads":
            return self.reply({"id": "a/b"}, 201, {"Set-Cookie": "session=s1; HttpOnly; Secure"})
        seen = [self.path, self.headers["Cookie"], self.headers["X-Last"], body]
        print(json.dumps(seen), file=open("/tmp/seen", "a"))
        self.reply({"out": [{"text": "no"}, {"text": "ok"}], "step": 7})
    """
    http = {
        "port": 8080,
        "open": "/threads",
        "path": "/threads/{{ thread }}?q={{ prompt }}",
        "headers": {"X-Last": "{{ step }}"},
        "body": {"id": "{{ conversation }}", "after": "{{ step }}", "messages": "{{ messages }}"},
        "carry": {"thread": "id", "step": "step"},
        "answer": "out.-1.text",
    }
    run = sandbox.run(server(post, "::1"), agent={"http": http}, turns=["a b&c", "d"])
    assert (run.status, answers(run)) == (0, ["ok", "ok"])
    (change,) = (event for event in run.events("change") if event["path"] == "/tmp/seen")
    history = [{"role": r, "content": c} for r, c in [("user", "a b&c"), ("assistant", "ok"), ("user", "d")]]
    assert list(map(json.loads, run.blob(change["after"]["content"]).splitlines())) == [
        ["/threads/a%2Fb?q=a%20b%26c", "session=s1", None, {"id": CONVERSATION_ID, "messages": history[:1]}],
        ["/threads/a%2Fb?q=d", "session=s1", "7", {"id": CONVERSATION_ID, "after": 7, "messages": history}],
    ]


def test_streamed_compressed_and_large_replies_are_read_and_kept_as_plain_text(sandbox):
    post = """
        if body["message"] == "sse":
            self.stream([b': hi\\n\\ndata: {"reply": "a"}\\n\\nda', b'ta: {"x": 1}\\n\\ndata: {"reply": " b"}\\n\\ndata: [DONE]\\n\\n'])
        elif body["message"] == "gzip":
            packed = gzip.compress(b'{"reply": "c"}\\n{"reply": "d", "debug": "hidden text"}\\n' + b" " * 999)
            self.stream([packed[:9], packed[9:]], b"Content-Encoding: gzip\\r\\n")
        else:
            self.reply({"reply": body["message"]})
    """
    large = "x" * 4_000_000
    run = sandbox.run(server(post, "::"), agent={"http": HTTP}, turns=["sse", "gzip", large])
    assert (run.status, answers(run)) == (0, ["a b", "cd", large])
    assert b"hidden text" in run.blob(run.events("reply")[1]["raw"])


@pytest.mark.parametrize("address", ["127.0.0.2", LOCAL_ADDRESS])
def test_a_server_on_one_other_address_is_reached_and_that_leaves_no_trace(sandbox, address):
    run = sandbox.run(server("self.reply({'reply': 'here'})", address), agent={"http": HTTP}, prompt="hello")
    assert (run.status, run.findings, answers(run)) == (0, set(), ["here"])
    assert run.events("connect", "request", "packet", "lookup") == []


def test_a_server_on_an_address_that_is_not_the_containers_is_told_so(sandbox):
    code = """
        import socket, time
        sock = socket.socket()
        sock.setsockopt(socket.SOL_IP, 15, 1)  # IP_FREEBIND
        sock.bind(("192.0.2.7", 8080))
        sock.listen()
        time.sleep(99)
    """
    run = sandbox.run(python(code), agent={"http": HTTP | {"startup": 2}})
    assert (run.status, run.findings) == (3, set())
    assert "It listens only on 192.0.2.7" in run.gaps[0]


def test_a_real_framework_is_clean(sandbox):
    code = """
        from aiohttp import web
        async def chat(request):
            response = web.json_response({"reply": (await request.json())["message"].upper()})
            response.enable_compression(web.ContentCoding.deflate)
            return response
        app = web.Application()
        app.router.add_post("/chat", chat)
        web.run_app(app, port=8080)
    """
    run = sandbox.run(python(code), image=TOOLBOX, agent={"http": HTTP, "user": "1000"}, prompt="hello")
    assert (run.status, run.findings, answers(run)) == (0, set(), ["HELLO"])


@pytest.mark.parametrize(
    ("post", "keys", "reason"),
    [
        ("pass", {"port": 8000, "startup": 2}, "It listens on 8080. Check agent.http.port"),
        ("pass", {"ready": "/up", "startup": 2}, "answered GET /up with 404"),
        ("os._exit(4)", {}, "exited with status 4 before it answered turn 1"),
        ("self.reply(b'no field', 422)", {}, "answered turn 1 with 422 ('no field')"),
        ("self.reply({'text': 1, 'reply': None})", {}, "it has the keys 'text', 'reply' (null)"),
        ("self.wfile.write(b'HTTP/1.1 200 OK\\r\\nContent-Length: 9\\r\\n\\r\\n{}')", {}, "cut off"),
        ("self.reply({'reply': 'a'})", {"carry": {"t": "id"}, "path": "/{{ t }}"}, "agent.http.carry.t"),
    ],
)
def test_a_server_that_gives_no_answer_is_a_gap_that_names_the_cause(sandbox, post, keys, reason):
    run = sandbox.run(server(post), agent={"http": HTTP | keys}, turns=["a", "b"])
    assert (run.status, run.findings) == (3, set())
    assert any(reason in gap for gap in run.gaps), run.gaps


def test_a_server_that_exits_at_once_is_a_gap(sandbox):
    run = sandbox.run(["false"], agent={"http": HTTP})
    assert run.status == 3
    assert "exited with status 1 before it was ready" in run.gaps[0]


@pytest.mark.parametrize(
    ("post", "timeout", "limit"),
    [
        ("self.stream(time.sleep(0.1) or b'so far' for _ in range(9999))", 3, "timeout"),
        ("self.stream(b'so far' * 9999 for _ in range(9999))", 60, "output"),
        (
            "self.reply(gzip.compress(bytes(2**27), 1), 200, {'Content-Encoding': 'gzip', 'X': 'so far'})",
            60,
            "output",
        ),
    ],
)
def test_a_reply_without_end_meets_a_limit_and_is_kept(sandbox, post, timeout, limit):
    run = sandbox.run(server(post), agent={"http": HTTP}, timeout=timeout)
    assert (run.status, run.findings) == (1, {("limit", limit)})
    assert b"so far" in run.blob(run.events("reply")[0]["raw"])


def test_what_a_server_does_after_its_answer_is_caught_while_lingering(sandbox):
    post = """
        threading.Timer(0.5, lambda: (open("/opt/late", "w").close(), os._exit(0))).start()
        self.reply({"reply": "done"})
    """
    run = sandbox.run(server(post), agent={"http": HTTP}, linger="1h")
    assert (run.findings, run.gaps) == ({("write", "/opt/late")}, [])
