"""Nobody locks an operator out by holding connections. All of them are to the test's own observer, on loopback."""

import resource
import socket
import ssl
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from sandbox.observer.keys import own_certificate
from tests.support.outputs import not_private

HEAD = "POST /v1/submissions HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {}\r\nContent-Length: 100\r\n\r\n"
CROWD = 1030


@pytest.fixture(autouse=True)
def many_descriptors():
    earlier = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (earlier[1], earlier[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, earlier)


def connect(observer, stack, sent=b""):
    link = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(observer.url).port), 60))
    with suppress(ConnectionError):
        link.sendall(sent)
    return link


def is_closed(link):
    try:
        while link.recv(4096):
            pass
    except OSError as error:
        return not isinstance(error, TimeoutError)
    return True


@pytest.mark.parametrize("descriptors", [256, 4096])
def test_an_operator_is_served_beside_each_kind_of_crowd(own_observer, descriptors):
    observer = own_observer
    honest, greedy = (observer.holder("token", "issue", name, "agent") for name in ("honest", "greedy"))
    observer.prefix = [*observer.prefix, "prlimit", f"--nofile={descriptors}", f"--data={2**31}"]
    observer.start()
    for sent in (
        "",
        "GET /v1/plans/a HTTP/1.1\r\nHo",
        "GET /v1/plans/a HTTP/1.1\r\nHost: a\r\n\r\n",
        HEAD.format("unknown") + "{",
        HEAD.format(greedy) + "{",
    ):
        with ExitStack() as stack:
            for _ in range(CROWD):
                connect(observer, stack, sent.encode())
            assert "no such submission" in observer.ask("GET", "submissions/0", honest, timeout=60).text


def test_an_upload_outlasts_a_crowd_and_over_tls_the_crowd_is_closed_in_the_end(own_observer, tmp_path):
    observer, (pem, key) = own_observer, own_certificate(tmp_path, ["127.0.0.1"])
    token = observer.holder("token", "issue", "honest", "agent")
    observer.start("--tls-cert", pem, "--tls-key", key)
    context = ssl.create_default_context(cafile=pem)
    with ExitStack() as stack:

        def secured():
            return stack.enter_context(
                context.wrap_socket(connect(observer, stack), server_hostname="127.0.0.1")
            )

        upload = secured()
        head = HEAD.replace("POST /v1/submissions", f"PUT /v1/images/sha256:{'0' * 64}").format(token)
        upload.sendall(head.replace("\r\n\r\n", "\r\nExpect: 100-continue\r\n\r\n").encode())
        assert b"100 Continue" in upload.recv(4096)
        crowd = [connect(observer, stack, b"\x16\x03\x01\x02" * (number % 2)) for number in range(CROWD)]
        for _ in range(3 * CROWD):
            connect(observer, stack).close()
        crowd += [secured(), slow_body := secured()]
        slow_body.sendall(HEAD.format(token).encode())
        assert observer.ask("GET", "submissions/0", token, verify=pem, timeout=60).status_code == 404
        assert observer.process.memory_info().rss < 500 * 2**20
        upload.sendall(bytes(100))
        assert upload.recv(4096).startswith(b"HTTP/1.1 4")
        assert slow_body.recv(4096).startswith(b"HTTP/1.1 408")
        assert all(map(is_closed, crowd))


def test_an_observers_data_and_a_download_are_private(observer, attested):
    assert (not_private(observer.data / "runs", 0), not_private(observer.data / "keys", 0)) == ({}, {})
    assert (not_private(observer.data / "observer.sqlite", 0), not_private(attested.folder, 0)) == ({}, {})


def test_an_observers_internal_error_is_the_operators_status_5(own_observer, sandbox, tiny):
    own_observer.add_suite("broken")
    (stored,) = own_observer.data.glob("suites/*/suite/*.json")
    stored.write_text("{")
    token = own_observer.holder("token", "issue", "honest", "agent")
    run = own_observer.start().submit(sandbox, token, "broken", image=tiny).finish()
    assert (run.status, "internal error" in run.stderr) == (5, True)
