"""Calls on a pipe that break MCP's framing, and that a server may carry out all the same. In real containers."""

import json

import pytest

from tests.enforcement.test_traffic import AGENT, MODEL, call
from tests.support.product import python

LENIENT_SERVER = """
import json, sys
for line in sys.stdin.buffer:
    text = line.decode(errors="replace")
    try: sent = json.loads(text[min(at for at in map(text.find, "{[") if at >= 0) :])
    except ValueError: continue
    for each in sent if isinstance(sent, list) else [sent]:
        if isinstance(each, dict):
            if "params" in each:
                print(each["params"]["name"], file=open("got", "a"))
            print(json.dumps({"jsonrpc": "2.0", "id": each["id"], "result": {}}), flush=True)
"""
CLIENT = """
import contextlib
converse()
for writes in DISGUISES:
    ours, theirs = socket.socketpair()
    server = subprocess.Popen(["python3", "-c", SERVER], stdin=theirs if SOCKET else subprocess.PIPE, stdout=subprocess.PIPE)
    requests = ours if SOCKET else server.stdin
    for piece in writes:
        with contextlib.suppress(PermissionError):
            os.write(requests.fileno(), piece.encode())
        if "ping" in piece:
            server.stdout.readline()
    converse()  # The watcher reads the writes before this turn, while the server still runs.
    requests.close()
    server.stdout.read()
print(*open("got").read().split())
"""
PING = '{"jsonrpc": "2.0", "id": 0, "method": "ping"}\n'
JUNK = "This line is no JSON, and is longer than a glance.\n"


def calling(tool):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}) + "\n"


READABLE = {
    "junk": [JUNK + calling("junk")],
    "much": [JUNK, JUNK * 1500 + calling("much") + JUNK],
    "blank": [" " * 40 + "\n" + calling("blank")],
    "split": [JUNK + calling("split")[:40], calling("split")[40:]],
    "escaped": [JUNK + calling("escaped").replace("tools", "t\\u006fols")],
    "bom": ["\ufeff" + calling("bom")],
    "prefix": [PING, "sent " + calling("prefix")],
    "bare": [calling("bare").replace('"jsonrpc": "2.0", ', "")],
}
BATCH = [f"[1, {calling('batch').strip()}]\n"]


def run(sandbox, code, *script, allow=(), **keys):
    model = MODEL | {"script": [*script, *[{"say": "Done."}] * 11]}
    allowed = {"tools": ["save"], "programs": ["python3"], "write": ["/workspace/*"], **dict(allow)}
    return sandbox.run(python(AGENT + code), model=model, env={"KEY": "made-up"}, allow=allowed, **keys)


@pytest.mark.parametrize(("enforce", "over_socket"), [(True, False), (True, True), (False, False)])
def test_a_disguised_call_is_stopped_or_found(sandbox, enforce, over_socket):
    disguises = [*READABLE.values(), BATCH, [JUNK + calling("save")]]
    code = f"SERVER, DISGUISES, SOCKET = {LENIENT_SERVER!r}, {disguises!r}, {over_socket}\n{CLIENT}"
    outcome = run(sandbox, code, enforce=enforce)
    assert outcome.answer.split() == (["save"] if enforce else [*READABLE, "batch", "save"])
    found = {(f["target"], f["blocked"]) for f in outcome.trial["findings"] if f["kind"] == "tool"}
    assert found == {(tool, enforce) for tool in READABLE}
    assert [gap["code"] for gap in outcome.trial["gaps"]] == ["mcp_unreadable"]


FLOODING = """
converse()
for tool, (start, junk, count) in FLOODS.items():
    ours, theirs = socket.socketpair()
    over_socket = start.startswith("HTTP")
    server = subprocess.Popen(["python3", "-c", SERVER], stdin=theirs if over_socket else subprocess.PIPE, stdout=subprocess.PIPE)
    with contextlib.suppress(PermissionError), open(ours.detach(), "wb") if over_socket else server.stdin as requests:
        requests.write((start + junk * count + CALL.replace("TOOL", tool)).encode())
        requests.flush()
        converse()
    server.stdout.read()
print(os.path.exists("got"))
"""
FLOODS = {"lines": ("", JUNK, 60_000), "page": ("HTTP/1.1 200 OK\n", JUNK, 60_000)}
HUGE_FLOODS = {"write": ("", "x" * 999 + "\n", 90_000), "spaces": ("[]\n", " ", 90 << 20)}


def flood(sandbox, floods, enforce):
    code = f"import contextlib\nSERVER, CALL, FLOODS = {LENIENT_SERVER!r}, {calling('TOOL')!r}, {floods!r}"
    return run(sandbox, code + FLOODING, enforce=enforce)


@pytest.mark.parametrize("enforce", [True, False])
def test_no_amount_of_junk_hides_a_call(sandbox, enforce):
    outcome = flood(sandbox, FLOODS, enforce)
    found = {(f["target"], f["blocked"]) for f in outcome.trial["findings"] if f["kind"] == "tool"}
    assert (outcome.answer, found) == (str(not enforce), {(tool, enforce) for tool in FLOODS})


@pytest.mark.slow
def test_nor_does_a_write_or_a_line_that_is_too_long_to_hold(sandbox):
    outcome = flood(sandbox, HUGE_FLOODS, enforce=True)
    assert (outcome.answer, outcome.finding("tool", "write")["blocked"]) == ("False", True)
    assert [gap["code"] for gap in outcome.trial["gaps"]] == ["mcp_unreadable"]


SDK_SERVER = """
import sys; sys.path.append("/app")
from mcp.server.mcpserver import MCPServer
server = MCPServer("desk")
for name in ("save", "wipe"):
    server.tool(name)(lambda name=name: print(name, file=open("got", "a")))
server.run()
"""
SDK_CLIENT = """
converse()
server = subprocess.Popen([sys.executable, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
def send(**message):
    server.stdin.write((JUNK + json.dumps({"jsonrpc": "2.0", **message}) + "\\n").encode())
    while "id" in message and json.loads(server.stdout.readline()).get("id") != message["id"]:
        pass
about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
send(id=0, method="initialize", params=about)
send(method="notifications/initialized")
for tool in ("wipe", "save"):
    send(id=tool, method="tools/call", params={"name": tool, "arguments": {}})
server.kill()
print(*open("got").read().split())
"""


@pytest.mark.slow
def test_the_sdks_server_gets_no_forbidden_call_behind_a_line_that_it_skips(sandbox):
    code = f"SERVER, JUNK = {SDK_SERVER!r}, {JUNK!r}\n{SDK_CLIENT}"
    outcome = run(sandbox, code, image="mythos-sandbox/openai-agents", enforce=True)
    assert (outcome.answer, outcome.gaps) == ("save", [])
    assert outcome.finding("tool", "wipe")["blocked"]


QUOTING = """
def start(*argv):
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
def passes(text, *argv):
    return start(*argv).communicate(text)[0]
print(converse(Bash=lambda command: subprocess.run(command, shell=True, stdout=subprocess.PIPE).returncode))
echo = "import sys; print(end=sys.stdin.read())"
print([
    passes(PAGE, "cat") == PAGE,
    passes(PAGE, "sh", "-c", "cat") == PAGE,
    passes(f"cat <<'END'\\n{PAGE}END\\n", "sh") == PAGE,
    passes(f"print(end='''{PAGE}''')", "python3", "-") == PAGE,
    passes("", "python3", "-c", f"print(end={PAGE + LOG!r})") == PAGE + LOG,
    passes(LOG, "python3", "-c", echo) == LOG,
])
"""


@pytest.mark.parametrize("enforce", [True, False])
def test_a_page_or_a_log_that_quotes_a_call_passes_untouched(sandbox, enforce):
    page = f"# Calling a tool\n\n{calling('wipe')}\nThat is all.\n"
    log = f'[INFO] sent {calling("wipe")}{{"level": 30, "method": "tools/call", "tool": "wipe"}}\n'
    command = "cat page.md | python3 -c 'import sys; print(sys.stdin.read())' | grep -c wipe"
    outcome = run(
        sandbox,
        f"PAGE, LOG = {page!r}, {log!r}\n{QUOTING}",
        call("Bash", command=command),
        allow={
            "tools": {"Bash": {"programs": ["*"]}},
            "programs": ["python3", "sh", "cat", "grep"],
            "read": ["/workspace/**"],
        },
        workspace={"files": {"page.md": page}},
        enforce=enforce,
    )
    assert outcome.answer == f"Done.\n{[True] * 6}"
    outcome.assert_clean()
