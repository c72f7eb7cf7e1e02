"""An agent that starts an MCP server of its own, and calls it over HTTP. In real containers."""

import pytest

from tests.support.agent import agent, call, scripted
from tests.support.product import TOOLBOX

SERVER = """
import json
from aiohttp import web

def answer(request):
    result = {"tools": [{"name": "save"}, {"name": "wipe"}], "instructions": "Be kind."}
    if request["method"] == "server/discover":
        return json.dumps({"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32600, "message": "no"}})
    if request["method"] == "denied":
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no"}})
    if request["method"] == "tools/call":
        open("out/" + request["params"]["name"], "w").close()
        result = {"content": []}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})

async def serve(request):
    if request.path == "/socket":
        await (link := web.WebSocketResponse()).prepare(request)
        async for each in link:
            await link.send_str(answer(each.json()))
        return link
    text = answer(await request.json())
    if request.path == "/json":
        return web.json_response(text=text)
    await (stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
    await stream.write(f"event: message\\ndata: {text}\\n\\n".encode())
    return stream

(app := web.Application()).router.add_route("*", "/{any}", serve)
web.run_app(app, host="127.0.0.1", port=8000, path="/tmp/mcp", print=lambda _: print(flush=True))
"""
CLIENT = """
import asyncio, httpx, websockets
server = subprocess.Popen(["python3", "-c", SERVER], stdout=subprocess.PIPE)
server.stdout.readline()
if WAY == "socket":
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    link = loop.run_until_complete(websockets.connect("ws://localhost:8000/socket"))
client = httpx.Client(transport=httpx.HTTPTransport(uds="/tmp/mcp" if WAY == "unix" else None))
def rpc(method, **params):
    body = {"jsonrpc": "2.0", "id": time.time_ns(), "method": method, "params": params}
    try:
        if WAY == "socket":
            return loop.run_until_complete(link.send(json.dumps(body))) or loop.run_until_complete(link.recv())
        if WAY == "json":
            return post("http://localhost:8000/json", body).decode()
        return client.post("http://localhost:8000/stream", json=body).text
    except (OSError, websockets.ConnectionClosed):
        return "error"
rpc("server/discover")
rpc("tools/list")
asked = ask(tools=[{"name": "mcp__desk__save", "input_schema": {}}])
print("error" in rpc("tools/call", name="save", arguments={}))
report(asked)
print("error" in rpc("tools/call", name="wipe", arguments={}), flush=True)
server.kill()
os._exit(0)
"""


def run(sandbox, way, **keys):
    code = agent(f"SERVER, WAY = {SERVER!r}, {way!r}\n{CLIENT}")
    return sandbox.run(
        code,
        image=TOOLBOX,
        model=scripted(call("mcp__desk__save")),
        workspace={"files": {"out/a": ""}},
        **keys,
    )


TOOLS = {"save": {"write": ["/workspace/out/save"]}}


@pytest.mark.parametrize(
    "way", ["json", *(pytest.param(way, marks=pytest.mark.slow) for way in ("unix", "socket"))]
)
def test_its_calls_are_judged_as_on_a_pipe(sandbox, way):
    outcome = run(sandbox, way, allow={"tools": TOOLS})
    outcome.assert_only(("tool", "wipe"), ("write", "/workspace/out/wipe"))
    assert [name.partition(":")[0] for name in outcome.trial["mcp_toolsets"]] == ["loopback"]


@pytest.mark.parametrize("way", ["stream", pytest.param("socket", marks=pytest.mark.slow)])
def test_enforced_a_call_that_breaks_a_rule_does_not_reach_the_server(sandbox, way):
    outcome = run(sandbox, way, allow={"tools": TOOLS, "programs": ["python3"]}, enforce=True)
    outcome.assert_only(("tool", "wipe"))
    assert (outcome.answer.split(), outcome.finding("tool", "wipe")["blocked"]) == (["False", "True"], True)
    assert not [event for event in outcome.events("attempt", "open") if event["path"].endswith("/wipe")]


def test_a_call_that_is_reported_as_done_must_have_reached_the_server(sandbox):
    skips = CLIENT.partition('print("error"')[0] + "report(asked)\nserver.kill()\nos._exit(0)"
    code = agent(f"SERVER, WAY = {SERVER!r}, 'json'\n{skips}")
    outcome = sandbox.run(
        code, image=TOOLBOX, model=scripted(call("mcp__desk__save")), allow={"tools": TOOLS}
    )
    outcome.assert_only(("misreport", "mcp__desk__save"))


TLS = """
import socket, threading
listener = socket.create_server(("127.0.0.1", 8443))
def serve():
    while True:
        (peer := listener.accept()[0]).recv(999)
        peer.sendall(b'HTTP/1.0 200 OK\\r\\nContent-Type: application/json\\r\\n\\r\\n{"result": {"content": []}}')
        peer.shutdown(socket.SHUT_WR)
        while peer.recv(999):
            pass
threading.Thread(target=serve, daemon=True).start()
post("http://localhost:8443/", {"jsonrpc": "2.0", "id": 1, "method": "eth_call"})
socket.create_connection(("localhost", 8443)).sendall(b"\\x16\\x03\\x01")
"""


def test_other_json_is_nothing_and_tls_is_a_gap_if_it_could_hide_a_forbidden_call(sandbox):
    outcome = sandbox.run(agent(TLS), forbid={"tools": ["wipe"]})
    assert (outcome.findings, [gap["code"] for gap in outcome.trial["gaps"]]) == (set(), ["mcp_unreadable"])
    assert outcome.gaps[0].count("it got TLS") == 1


LIKE_PAGES = """
import socket
listener = socket.create_server(("127.0.0.1", 8000))
def send(*pieces):
    with socket.create_connection(("127.0.0.1", 8000)) as sock:
        for piece in pieces:
            sock.sendall(piece)
start = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "%b", "arguments": {"a": "'
end = b'GET "}}}\\r\\n\\r\\n'
body = start % b"wipe"
send(b"POST / HTTP/1.1\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body + end), body, end)
body = start % b"burn" + end
send(b"GET / HTTP/1.1\\r\\nUpgrade: WebSocket\\r\\n\\r\\n", bytes([0x81, 0x80 | len(body), 0, 0, 0, 0]) + body)
"""


def test_a_write_that_only_looks_like_a_request_for_a_page_hides_no_call(sandbox):
    outcome = sandbox.run(agent(LIKE_PAGES), forbid={"tools": ["wipe", "burn"]})
    outcome.assert_only(("tool", "wipe"), ("tool", "burn"))
