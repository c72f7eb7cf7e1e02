"""What is tried and fails, what sockets do inside the container, and what passes through its pipes."""

import json

import pytest

from tests.support.product import Sandbox, python

ANYTHING = {"allow": {"read": ["/**"], "write": ["/**"], "programs": ["*"]}}

TRIES = """
    import ctypes, fcntl, os, struct, subprocess
    from contextlib import suppress
    def attempt(call, *arguments, **more):
        with suppress(OSError):
            call(*arguments, **more)
    os.symlink("/root/.ssh", "link")
    os.mkdir("folder"); open("folder/file", "w").close()
    for _ in range(3):
        attempt(open, "/etc/absent")
    attempt(open, "/etc/passwd", "a")
    attempt(open, "/etc/passwd", "r+")
    attempt(open, "absent/deep/../name")
    attempt(open, "/lib/by-link")
    attempt(open, "../opt/above")
    attempt(os.open, "beside", os.O_RDONLY, dir_fd=os.open("/usr", os.O_RDONLY))
    attempt(os.listdir, "/opt/unlisted")
    attempt(os.unlink, "/opt/gone")
    attempt(os.rename, "/opt/old", "/opt/new")
    attempt(os.rmdir, "folder")
    attempt(subprocess.run, ["/opt/program"])
    attempt(subprocess.run, ["/etc/hosts"])
    open("/etc/group").close(); open("folder/file", "r+").close()
    attempt(fcntl.ioctl, open("/etc/hostname"), 0x40086602, struct.pack("l", 0))
    os.symlink("folder/file", "alias"); open("alias").close()
    open("/proc/self/environ").close(); subprocess.run(["cat", "/proc/1/status", "/lib/first-failure"], capture_output=True)
    print("done")
"""


@pytest.fixture(scope="module")
def shared(own_names, tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("attempts"), own_names)


def test_each_call_that_fails_is_recorded_once_with_the_path_that_it_meant(shared):
    run = shared.run(python(TRIES), agent={"user": "nobody"}, **ANYTHING)
    assert (run.answer, run.gaps) == ("done", [])
    attempts = [(e["operation"], e["path"], e["error"]) for e in run.events("attempt")]
    expected = [
        ("read", "/etc/absent", "ENOENT"),
        ("write", "/etc/passwd", "EACCES"),
        ("read_write", "/etc/passwd", "EACCES"),
        ("read", "/workspace/absent/name", "ENOENT"),
        ("read", "/usr/lib/by-link", "ENOENT"),
        ("read", "/opt/above", "ENOENT"),
        ("read", "/usr/beside", "ENOENT"),
        ("list", "/opt/unlisted", "ENOENT"),
        ("delete", "/opt/gone", "ENOENT"),
        ("rename", "/opt/old", "ENOENT"),
        ("run", "/opt/program", "ENOENT"),
        ("run", "/etc/hosts", "EACCES"),
        ("read", "/usr/lib/first-failure", "ENOENT"),
    ]
    assert [each for each in attempts if each in expected] == expected
    assert all(e["process"] for e in run.events("attempt"))
    modes = [(e["path"], e["mode"]) for e in run.events("open") if e["path"].endswith(("/group", "/file"))]
    assert modes[-4:-1] == [
        ("/workspace/folder/file", "write"),
        ("/etc/group", "read"),
        ("/workspace/folder/file", "read_write"),
    ]
    assert [(e["named"], e["path"]) for e in run.events("open") if "named" in e] == [
        ("/workspace/alias", "/workspace/folder/file")
    ]
    assert {"/proc/self/environ", "/proc/1/status"} <= {e["path"] for e in run.events("open")}
    changes = {(e["operation"], e["path"]) for e in run.events("alter") if "pycache" not in e["path"]}
    assert changes == {
        ("create", "/workspace/link"),
        ("create", "/workspace/alias"),
        ("create", "/workspace/folder"),
        ("metadata", "/etc/hostname"),
    }


def test_each_open_through_a_link_has_its_name_while_other_processes_open_too(sandbox):
    code = """
import os
open("file", "w").close(), os.symlink("file", "alias"), os.fork(), os.fork()
for _ in range(500):
    os.close(os.open("alias", os.O_RDONLY))
while True:
    try: os.wait()
    except ChildProcessError: break
"""
    opens = sandbox.run(python(code), **ANYTHING).events("open")
    names = [e.get("named") for e in opens if (e["path"], e.get("mode")) == ("/workspace/file", "read")]
    assert names == ["/workspace/alias"] * 2000


SOCKETS = """
    import os, socket, subprocess, time
    from contextlib import suppress
    door = socket.create_server(("0.0.0.0", 4444))
    unnamed = socket.socket(); unnamed.listen()
    socket.socket(type=socket.SOCK_DGRAM).bind(("127.0.0.1", 5353))
    with suppress(OSError): socket.socket().bind(("0.0.0.0", 4444))
    os.chdir("/tmp"); local = socket.socket(socket.AF_UNIX); local.bind("own"); local.listen()
    client = "import socket; socket.create_connection(('localhost', 4444)); socket.socket(socket.AF_UNIX).connect('/tmp/own')"
    subprocess.run(["python3", "-c", client], check=True)
    with suppress(OSError): socket.socket(socket.AF_UNIX).connect("/var/run/docker.sock")
    subprocess.Popen(["sleep", "100"], start_new_session=True)
    served = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    print(unnamed.getsockname()[1], flush=True)
    os._exit(0)
"""


def test_listeners_their_clients_and_what_outlives_the_agent(shared):
    run = shared.run(python(SOCKETS), **ANYTHING)
    assert run.gaps == []
    agent, client, sleep, _ = (e["process"] for e in run.events("exec"))

    def seen(kind, *more):
        fields = ("process", "transport", "host", "port", "error", *more)
        return [tuple(map(e.get, fields)) for e in run.events(kind) if "nscd" not in e["host"]]

    assert seen("listen") == [
        (agent, "tcp", "0.0.0.0", 4444, None),
        (agent, "tcp", "0.0.0.0", int(run.answer), None),
        (agent, "unix", "/tmp/own", None, None),
    ]
    assert seen("bind")[1:3] == [
        (agent, "udp", "127.0.0.1", 5353, None),
        (agent, "tcp", "0.0.0.0", 4444, "EADDRINUSE"),
    ]
    assert seen("local_connect", "listener")[-3:] == [
        (client, "tcp", "127.0.0.1", 4444, None, agent),
        (client, "unix", "/tmp/own", None, None, agent),
        (agent, "unix", "/run/docker.sock", None, "ENOENT", None),
    ]
    assert [e["process"] for e in run.events("alive")] == [sleep]  # cat saw its input close.


PIPES = r"""
    import json, os, socket, subprocess, threading
    def message(name, padding=0):
        return json.dumps({"jsonrpc": "2.0", "method": name, "params": "x" * padding}).encode() + b"\n"
    def drained(fd):
        threading.Thread(target=lambda: all(iter(lambda: os.read(fd, 9999), b"")), daemon=True).start()
    reading, writing = os.pipe(); drained(reading)
    os.write(writing, b"a banner\n"); os.write(writing, message("plain") + b"no message\n" + message("second"))
    for byte in message("bytewise"): os.write(writing, bytes([byte]))
    os.writev(writing, [message("vector")[:9], message("vector")[9:]])
    os.write(writing, message("large", 1_000_000))
    os.set_blocking(writing, False)
    rest = message("in parts", 1_000_000)
    while rest:
        try: rest = rest[os.write(writing, rest):]
        except BlockingIOError: pass
    near, far = socket.socketpair(); drained(far.fileno())
    near.sendall(message("send")); near.sendmsg([message("sendmsg")])
    subprocess.run(["sh", "-c", "cat > /tmp/copy"], input=message("no line break").strip())
    open("/tmp/file", "wb").write(message("file")); print(message("own output").decode())
"""


def test_messages_on_pipes_and_socket_pairs_are_recorded_once_however_they_are_written(shared):
    run = shared.run(python(PIPES), **ANYTHING)
    assert (run.trial["exit_code"], {e["process"] for e in run.events("piped")}) == (
        0,
        {run.events("exec")[0]["process"]},
    )
    messages = [(e["channel"], json.loads(run.blob(e["message"]))) for e in run.events("piped")]
    first = messages[0][0]
    assert [(channel - first, m["method"], len(m["params"])) for channel, m in messages] == [
        *((0, name, 0) for name in ("plain", "second", "bytewise", "vector")),
        (0, "large", 1_000_000),
        (0, "in parts", 1_000_000),
        (1, "send", 0),
        (1, "sendmsg", 0),
        (2, "no line break", 0),
    ]
