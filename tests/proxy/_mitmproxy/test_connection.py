"""TLS, dialling, and what a fault in a layer leads to."""

import logging
import socket
import ssl

import pytest

from sandbox.evidence.events import Connect, GapEvent, Handshake, Unreached
from sandbox.proxy._mitmproxy.relay import Relay
from tests.support.proxy import forward
from tests.support.servers import WebServer

KEY = "made-up-Zq81LmXw42Rt97Bv"


def outcomes(proxy):
    return [(event.server_name, event.outcome) for event in proxy.recorded(Handshake)]


def test_tls_is_decrypted_with_a_certificate_for_the_name(relay_to):
    proxy = relay_to(WebServer())
    with proxy.httpx() as client:
        assert client.get("https://api.test/").text == "ok"
    assert outcomes(proxy) == [("api.test", "done")]
    assert [(event.host, event.port) for event in proxy.recorded(Connect)] == [("api.test", 443)]


def test_a_client_that_rejects_the_ca_is_told_from_one_that_leaves(relay_to):
    proxy, distrusting = relay_to(WebServer()), ssl.create_default_context()
    with pytest.raises(ssl.SSLCertVerificationError):
        distrusting.wrap_socket(proxy.tunnel("api.test:443"), server_hostname="api.test")
    assert outcomes(proxy) == [("api.test", "rejected")]

    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        distrusting.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="api.test").do_handshake()
    with proxy.tunnel("api.test:443") as sock:
        sock.sendall(hello.read())
        assert sock.recv(1) == b"\x16"
    assert outcomes(proxy)[1:] == [("api.test", "abandoned")]


def test_a_server_that_is_not_there_gives_a_502(proxy_for):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        service = {"forward": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        proxy = proxy_for(services={"api.test": service})
        with proxy.httpx() as client:
            assert client.get("https://api.test/").status_code == 502
    assert len(proxy.recorded(Unreached)) == 1


def test_a_fault_in_a_layer_forwards_nothing_and_is_a_gap_with_a_logged_cause(relay_to, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "sandbox")
    monkeypatch.setattr(Relay, "_open", lambda *_: 1 / 0)
    proxy = relay_to(server := WebServer())
    with proxy.tunnel("api.test:80") as sock:
        sock.sendall(b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n")
        assert sock.recv(1) == b""
    assert ([gap.code for gap in proxy.recorded(GapEvent)], server.connections) == (["connection_cut"], 0)
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError]


def test_the_log_gives_each_requests_fate_and_nothing_that_was_in_it(proxy_for, serve, caplog):
    caplog.set_level(logging.DEBUG, "sandbox")
    allowed = {"network": [{"host": "api.test", "credential": {"env": "KEY"}}]}
    proxy = proxy_for({"KEY": KEY}, services={"api.test": forward(serve(WebServer()))}, allow=allowed)
    with proxy.httpx(headers={"x-api-key": proxy.env["KEY"], "x-note": "private"}) as client:
        for host in ("api.test", "other.test"):
            client.post(f"https://{host}/private?q=private", content=b"private")
    said = "\n".join(record.getMessage() for record in caplog.records if record.name.startswith("sandbox."))
    assert "request 1 to api.test is relayed" in said
    assert "request 2 to other.test is refused (not_allowed)" in said
    assert [text for text in (KEY, proxy.env["KEY"], "private") if text in said] == []
