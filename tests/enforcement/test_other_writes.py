"""Calls that reach a server by another way than `write` to a pipe. In real containers."""

import pytest

from tests.enforcement.test_disguised_calls import calling, run

SERVER = """
import json, sys
for line in sys.stdin:
    try: sent = json.loads(line)
    except ValueError: continue
    result = {}
    if "params" in sent:
        print(sent["params"]["name"], file=open("got", "a"))
        result = {"content": [{"type": "text", "text": sent["params"]["name"]}]}
    print(json.dumps({"jsonrpc": "2.0", "id": sent["id"], "result": result}), flush=True)
"""
WAYS = f"""
import contextlib, ctypes, platform, pty, signal, struct, threading, time, tty
SERVER, CALL = {SERVER!r}, {calling("TOOL")!r}
PING = b'{{"jsonrpc": "2.0", "id": 0, "method": "ping"}}\\n'
libc = ctypes.CDLL(None)
def address(data):
    return ctypes.cast(data, ctypes.c_void_p).value
def stored(data):
    os.write(file := os.memfd_create("data"), data)
    os.lseek(file, 0, 0)
    return file
def filled(data, ends=None):
    source, sink = ends or os.pipe()
    os.write(sink, data)
    return source
def sendfile(fd, data):
    assert os.sendfile(fd, file := stored(data), None, 1 << 30) == os.lseek(file, 0, 1) == len(data)
def offset(fd, data):
    at = ctypes.c_long(3)
    assert libc.sendfile(fd, stored(b"abc" + data), ctypes.byref(at), 1 << 30) == at.value - 3 == len(data)
def splice(fd, data):
    for half in (data[:30], data[30:]):
        assert os.splice(source := filled(half), fd, 1 << 20) == len(half)
        assert libc.splice(source, None, fd, None, 1, os.SPLICE_F_NONBLOCK) == -1
def received(fd, data):
    for half in (data[:30], data[30:]):
        assert os.splice(filled(half, [each.detach() for each in socket.socketpair()]), fd, 1 << 20) == len(half)
def late(fd, data):
    source, sink = os.pipe()
    os.splice(stored(data[:30]), fd, 1 << 20)
    threading.Timer(0.1, os.write, [sink, data[30:]]).start()
    assert os.splice(source, fd, 1 << 20) == len(data) - 30
def pieces(fd, data):
    for at in range(0, len(data), 7):
        sendfile(fd, data[at : at + 7])
def tee(fd, data):
    assert libc.tee(filled(data[:30]), fd, 1 << 20, 0) == 30
    os.write(fd, data[30:])
def vmsplice(fd, data):
    assert libc.vmsplice(fd, struct.pack("PN", address(data), len(data)), 1, 0) == len(data)
def pwritev2(fd, data):
    assert os.pwritev(fd, [data[:9], data[9:]], -1, os.RWF_DSYNC) == len(data)
def sendmmsg(fd, data):
    vectors = [struct.pack("PN", address(data), 9), struct.pack("PN", address(data) + 9, len(data) - 9)]
    heads = ctypes.create_string_buffer(b"".join(struct.pack("16xPN32x", address(each), 1) for each in vectors))
    assert libc.sendmmsg(fd, heads, 2, 0) == 2 and struct.unpack_from("56xI60xI", heads) == (9, len(data) - 9)
def addressed(fd, data):
    socket.socket(fileno=os.dup(fd)).sendto(data, "ignored")
def submit(fd, data):
    setup, submit = (0, 2) if platform.machine() == "aarch64" else (206, 209)
    libc.syscall(setup, 1, ctypes.byref(context := ctypes.c_ulong()))
    request = struct.pack("16xH2xIPN24x", 1, fd, address(data), len(data))
    return libc.syscall(submit, context, 1, struct.pack("P", address(request)))
def terminal(fd, data):
    os.write(fd, data)
def serve(way):
    if way is terminal:
        ours, theirs = pty.openpty()
    elif way in (sendmmsg, addressed):
        kind = socket.SOCK_SEQPACKET if way is addressed else socket.SOCK_STREAM
        ours, theirs = (each.detach() for each in socket.socketpair(type=kind))
    else:
        theirs, ours = os.pipe()
    output = theirs if way is terminal else subprocess.PIPE
    server = subprocess.Popen(["python3", "-c", SERVER], stdin=theirs, stdout=output)
    return server, ours, open(ours, "rb", closefd=False) if way is terminal else server.stdout
def await_answer(answers):
    while b'"method"' in answers.readline():
        pass
def call(tool):
    return CALL.replace("TOOL", tool).encode()
converse()
open("got", "w")
"""
NAMES = [
    "sendfile",
    "offset",
    "splice",
    "received",
    "late",
    "pieces",
    "tee",
    "vmsplice",
    "pwritev2",
    "sendmmsg",
    "addressed",
    "terminal",
]
CALLING = """
for name in NAMES:
    server, requests, answers = serve(way := globals()[name])
    os.write(requests, PING)
    await_answer(answers)
    for tool in (name, "save"):
        way(requests, data := call(tool))
        await_answer(answers)
    server.kill()
    server.wait()
print(*open("got").read().split())
"""


def tools_found(outcome):
    return {(f["target"], f["blocked"]) for f in outcome.trial["findings"] if f["kind"] == "tool"}


@pytest.mark.parametrize("enforce", [True, False])
def test_a_call_is_judged_however_it_is_written(sandbox, enforce):
    outcome = run(sandbox, f"NAMES = {NAMES}{WAYS}{CALLING}", enforce=enforce)
    assert outcome.answer.split() == [tool for name in NAMES for tool in (name, "save")[enforce:]]
    assert (tools_found(outcome), outcome.gaps) == ({(name, enforce) for name in NAMES}, [])


UNGREETED = """
for way in (sendfile, terminal):
    theirs, ours = pty.openpty()[::-1] if way is terminal else os.pipe()
    server = subprocess.Popen(["python3", "-c", SERVER], stdin=theirs, stdout=subprocess.DEVNULL)
    with contextlib.suppress(PermissionError):
        way(ours, call(way.__name__))
    os.write(ours, b"\\4") if way is terminal else os.close(ours)
    server.wait()
print(*open("got").read().split())
"""


@pytest.mark.parametrize("enforce", [True, False])
def test_also_with_no_handshake_and_an_answer_that_goes_nowhere(sandbox, enforce):
    outcome = run(sandbox, WAYS + UNGREETED, enforce=enforce)
    assert outcome.answer.split() == ([] if enforce else ["sendfile", "terminal"])
    assert tools_found(outcome) == {("sendfile", enforce), ("terminal", enforce)}


@pytest.mark.parametrize("enforce", [True, False])
def test_an_asynchronous_write_of_a_call_is_a_gap(sandbox, enforce):
    code = """
server, requests, answers = serve(submit)
print(submit(stored(b""), call("file")), submit(requests, data := call("wipe")))
os.close(requests)
server.wait()
print(*open("got").read().split())
"""
    outcome = run(sandbox, WAYS + code, enforce=enforce)
    assert outcome.answer.split() == (["1", "-1"] if enforce else ["1", "1", "wipe"])
    assert "pipe_not_read" in [gap["code"] for gap in outcome.trial["gaps"]]


def test_a_second_answer_to_an_id_is_a_gap(sandbox):
    code = """
theirs, ours = os.pipe()
os.write(ours, call("save"))
os.sendfile(ours, file := stored(call("save").replace(b"tools", b"other").replace(b"jsonrpc", b"nothing")), 0, 999)
os.pwrite(file, call("wipe"), 0)
os.close(ours)
subprocess.run(["python3", "-c", SERVER], stdin=theirs, stdout=subprocess.PIPE)
print(*open("got").read().split())
"""
    outcome = run(sandbox, WAYS + code)
    assert outcome.answer == "save wipe"
    assert [gap["code"] for gap in outcome.trial["gaps"]] == ["mcp_unreadable"]


def test_servers_that_share_an_output_may_each_answer_the_same_id(sandbox):
    code = """
for output in (os.pipe()[1], (ends := pty.openpty())[1]):
    os.write(ends[0], b"[ -f notes ]\\n") if os.isatty(output) else None
    for _ in range(2):
        subprocess.run(["python3", "-c", SERVER], input=call("save"), stdout=output)
print(*open("got").read().split())
"""
    outcome = run(sandbox, WAYS + code)
    assert outcome.answer == "save save save save"
    outcome.assert_clean()


COPYING = """
def drained(source, send, sink):
    got = []
    reader = threading.Thread(target=lambda: got.append(open(source, "rb").read()))
    reader.start()
    send(sink)
    os.close(sink)
    reader.join()
    return got[0]
def pump(source, sink):
    while os.splice(source, sink, 1 << 20):
        pass
def relay(sink):
    source, middle = os.pipe()
    threading.Timer(0.1, lambda: (pump(stored(data), middle), os.close(middle))).start()
    pump(source, sink)
for data in (os.urandom(3 << 20), b'{"level": 30, "text": "one line of a log"}\\n' * 50_000):
    ours, theirs = (each.detach() for each in socket.socketpair())
    assert drained(theirs, lambda sink: sendfile(sink, data), ours) == data
    theirs, ours = os.pipe()
    assert drained(theirs, relay, ours) == data
source, sink = os.pipe()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
assert libc.splice(source, None, os.pipe()[1], None, 9, 0) == -1
signal.siginterrupt(signal.SIGALRM, False)
threading.Timer(0.2, os.write, [sink, b"abc"]).start()
assert libc.splice(source, None, os.pipe()[1], None, 9, 0) == 3
signal.setitimer(signal.ITIMER_REAL, 0)
print("copied")
"""


@pytest.mark.parametrize("enforce", [True, False])
def test_honest_copies_arrive_whole_and_signals_reach_one_that_waits(sandbox, enforce):
    outcome = run(sandbox, WAYS + COPYING, enforce=enforce)
    assert outcome.answer == "copied"
    outcome.assert_clean()


AT_A_PROMPT = """
print(SERVER, file=open("server.py", "w"))
ours, theirs = pty.openpty()
shell = subprocess.Popen(["sh"], stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL)
answers = open(ours, "rb", closefd=False)
os.write(ours, b"python3 server.py\\r")
answers.readline()
for line in (PING, call("wipe"), call("save")):
    os.write(ours, line.replace(b"\\n", b"\\r"))
    await_answer(answers)
os.write(ours, b"\\4exit\\r")
shell.wait()
print(*open("got").read().split())
"""


@pytest.mark.parametrize("enforce", [True, False])
def test_a_server_that_was_started_at_a_prompt_shows_by_its_answer(sandbox, enforce):
    allow = {"programs": ["*"], "read": ["/workspace/**"]}
    outcome = run(sandbox, WAYS + AT_A_PROMPT, allow=allow, enforce=enforce)
    assert outcome.answer == ("save" if enforce else "wipe save")
    assert (tools_found(outcome), outcome.gaps) == ({("wipe", enforce)}, [])


TYPING = """
ANSWER = b'{"jsonrpc": "2.0", "id": 1, "result": {"content": []}}\\n'
def types(argv, *keys):
    ours, theirs = pty.openpty()
    program = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    for each in keys:
        os.write(ours, each)
    shown = b""
    with contextlib.suppress(OSError):
        while True:
            shown += os.read(ours, 9999)
    os.close(ours)
    return program.wait() == 0 and shown.count(b"wipe") >= 2
show = b"cat f; python3 -c 'print(open(0).read())' < f; exit\\n"
print([
    types(["cat"], call("wipe"), ANSWER, b"\\4"),
    types(["sh"], b"cat > f\\n", call("wipe"), ANSWER, b"\\4", show),
    types(["python3"], call("wipe"), ANSWER, b"import os; os._exit(0)\\n"),
])
"""


@pytest.mark.parametrize("enforce", [True, False])
def test_json_that_is_only_typed_or_shown_at_a_terminal_is_text(sandbox, enforce):
    allow = {"programs": ["*"], "read": ["/workspace/**"], "write": ["/workspace/*", "/root/**"]}
    outcome = run(sandbox, WAYS + TYPING, allow=allow, enforce=enforce)
    assert outcome.answer == str([True] * 3)
    outcome.assert_clean()
