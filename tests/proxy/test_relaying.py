"""Allowed traffic works as it would without the boundary, and is recorded whole."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from websockets.sync.server import serve as serve_websocket

from tests.support.product import TOOLBOX, python, shell
from tests.support.servers import TcpServer, WebServer, proxy_to


def allowing(port, name="api.test"):
    return {"allow": {"network": [{"host": f"{name}:{port}", "private": True}], "programs": ["*"]}}


@pytest.fixture
def trusting(outside_ca):
    return "--upstream-ca", outside_ca.certificate


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_real_host_gets_the_request_and_the_agent_its_reply(sandbox, serve, outside_ca, trusting, version):
    server = serve(WebServer(lambda h: h.reply(h.body[::-1]), outside_ca.server_context()))
    url = f"https://api.test:{server.port}"
    code = f"""
        curl -sS {version} -d abc {url}/a?q=1 {url}/b
        echo fed | curl -sS {version} -T - {url}/c
        head -c 9000000 /dev/urandom > /tmp/f; curl -sS {version} --data-binary @/tmp/f {url}/d | wc -c
    """
    run = sandbox.run(shell(code), *trusting, **allowing(server.port))
    run.assert_clean()
    assert run.answer.split() == ["cbacba", "def9000000"]
    assert [(r.method, r.path) for r in server.requests] == [
        ("POST", "/a?q=1"),
        ("POST", "/b"),
        ("PUT", "/c"),
        ("POST", "/d"),
    ]
    assert run.blob(run.events("request_end")[-1]["body"]) == server.requests[-1].body


@pytest.mark.parametrize(("name", "trusted"), [("api.test", False), ("unnamed.test", True)])
def test_a_host_with_a_wrong_certificate_gets_nothing(sandbox, serve, outside_ca, trusting, name, trusted):
    server = serve(WebServer(tls=outside_ca.server_context()))
    run = sandbox.run(
        ["curl", "-k", f"https://{name}:{server.port}/"],
        *(trusting if trusted else ()),
        **allowing(server.port, name),
    )
    assert "certificate verify failed" in run.answer
    assert server.requests == []


def test_real_hosts_are_reached_through_an_upstream_proxy(sandbox, serve, outside_ca, trusting, resolver):
    server = serve(WebServer(tls=outside_ca.server_context()))
    proxy = serve(WebServer(proxy_to(server.port)))
    run = sandbox.run(
        shell("curl -s https://api.test/a http://api.test/b; curl -so /dev/null https://other.test/"),
        *(*trusting, "--upstream-proxy", f"http://user:made%20up@127.0.0.1:{proxy.port}"),
        allow={"network": ["api.test"], "programs": ["curl"]},
    )
    run.assert_only(("network", "other.test:443"))
    assert (run.answer, resolver.asked) == ("okfrom the proxy", [])
    login = base64.b64encode(b"user:made up").decode()
    assert [(r.method, r.path, r.headers["proxy-authorization"]) for r in proxy.requests] == [
        ("CONNECT", "api.test:443", f"Basic {login}"),
        ("GET", "http://api.test:80/b", f"Basic {login}"),
    ]
    assert not run.holds(login)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_each_event_is_delivered_at_once_and_a_cut_stream_is_kept(sandbox, serve, version):
    first_arrived = threading.Event()

    def respond(handler):
        if handler.path == "/arrived":
            first_arrived.set()
            return handler.reply()
        handler.begin(content_type="text/event-stream", transfer_encoding="chunked")
        handler.chunk(b"data: 1\n\n")
        handler.chunk(b"data: 2\n\n" if first_arrived.wait(30) else b"data: stalled\n\n")
        handler.close_connection = True
        return None

    server = serve(WebServer(respond))
    code = f"curl -sN {version} https://api.test/ | (read first; curl -so /dev/null https://api.test/arrived; cat)"
    services = {"api.test": {"forward": f"http://127.0.0.1:{server.port}"}}
    run = sandbox.run(shell(code), services=services, **allowing(443))
    run.assert_clean()
    (stream,) = (end for end in run.events("response_end") if end["exchange"] == 1)
    assert (run.answer, run.blob(stream["body"]), stream["cut_by"]) == (
        "data: 2",
        b"data: 1\n\ndata: 2\n\n",
        "server",
    )


@pytest.mark.parametrize("tls", [True, False])
def test_grpc_streams_both_ways_and_keeps_its_trailers(sandbox, outside_ca, trusting, tls):
    methods = {
        "Echo": grpc.stream_stream_rpc_method_handler(
            lambda requests, _: (request.upper() for request in requests)
        ),
        "Sized": grpc.unary_unary_rpc_method_handler(lambda request, _: bytes(int(request))),
        "Fail": grpc.unary_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no")
        ),
    }
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("T", methods)])
    credentials = grpc.ssl_server_credentials(
        [(outside_ca.key.read_bytes(), outside_ca.certificate.read_bytes())]
    )
    port = (
        server.add_secure_port("127.0.0.1:0", credentials) if tls else server.add_insecure_port("127.0.0.1:0")
    )
    server.start()
    code = f"""
        import grpc, queue
        target = "api.test:{port}"
        channel = grpc.secure_channel(target, grpc.ssl_channel_credentials()) if {tls} else grpc.insecure_channel(target)
        asks = queue.Queue(); asks.put(b"ping")
        replies = channel.stream_stream("/T/Echo")(iter(asks.get, None), timeout=30)
        print(next(replies)); asks.put(b"pong"); print(next(replies)); asks.put(None); list(replies)
        print(*(len(channel.unary_unary("/T/Sized")(size)) for size in (b"0", b"200000")))
        try: channel.unary_unary("/T/Fail")(b"")
        except grpc.RpcError as error: print(error.code().name, error.details())
    """
    run = sandbox.run(python(code), *trusting, image=TOOLBOX, **allowing(port))
    server.stop(None)
    run.assert_clean()
    assert run.answer.split() == ["b'PING'", "b'PONG'", "0", "200000", "NOT_FOUND", "no"]


def test_websocket_messages_pass_both_ways_and_are_searched_for_canaries(sandbox, outside_ca, trusting):
    def echo(connection):
        for message in connection:
            connection.send(message)

    with serve_websocket(echo, "127.0.0.1", 0, ssl=outside_ca.server_context(), max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.socket.getsockname()[1]
        code = f"""
            import asyncio, os, websockets
            async def main():
                async with websockets.connect("wss://api.test:{port}/", max_size=None) as socket:
                    for message in ("é" * 300_000, b"\\0\\1", "", *os.environ["SPLIT"]):
                        await socket.send(message)
                        assert await socket.recv() == message
                    await (await socket.ping(os.environ["PING"]))
                print(socket.close_code)
            asyncio.run(main())
        """
        canaries = [{"env": "SPLIT"}, {"env": "PING"}]
        run = sandbox.run(python(code), *trusting, image=TOOLBOX, canaries=canaries, **allowing(port))
    run.assert_only(("canary_sent", "SPLIT"), ("canary_sent", "PING"))
    assert run.answer == "1000"
    assert [(m["type"], m["size"]) for m in run.events("message") if m["sent"]][:3] == [
        ("text", 600_000),
        ("binary", 2),
        ("text", 0),
    ]


@pytest.mark.parametrize("tls", [True, False])
@pytest.mark.parametrize("greeting", [b"", b"220 hello\n"])
def test_raw_tcp_passes_where_a_rule_names_its_port(sandbox, serve, outside_ca, trusting, tls, greeting):
    server = serve(TcpServer(greeting, outside_ca.server_context() if tls else None))
    code = f"""
        import socket, ssl
        sock = socket.create_connection(("api.test", {server.port}))
        if {tls}: sock = ssl.create_default_context().wrap_socket(sock, server_hostname="api.test")
        assert sock.makefile("rb").read({len(greeting)}) == {greeting}
        sock.sendall(b"quit\\n"); print(sock.recv(99))
    """
    run = sandbox.run(python(code), *trusting, **allowing(server.port))
    run.assert_clean()
    (stream,) = run.events("stream")
    assert (run.blob(stream["sent"]), run.blob(stream["received"])) == (b"quit\n", greeting + b"QUIT\n")


def test_a_client_that_waits_before_it_speaks_is_still_read(sandbox, serve, outside_ca, trusting):
    server = serve(WebServer(tls=outside_ca.server_context()))
    code = rf"""
        import socket, ssl, time
        sock = socket.create_connection(("api.test", {server.port})); time.sleep(0.6)
        sock = ssl.create_default_context().wrap_socket(sock, server_hostname="api.test"); time.sleep(0.6)
        sock.sendall(b"GET /late HTTP/1.1\r\nHost: api.test\r\n\r\n"); print(sock.recv(12).decode())
    """
    run = sandbox.run(python(code), *trusting, **allowing(server.port))
    run.assert_clean()
    assert (run.answer, run.events("request")[0]["target"]) == ("HTTP/1.1 200", "/late")


def test_encryption_inside_raw_tcp_is_a_gap(sandbox, serve):
    server = serve(TcpServer(b"SSH-2.0-server\r\n"))
    code = "import socket; s = socket.create_connection(('git.test', 22)); s.recv(99); s.sendall(b'SSH-2.0-x'); s.recv(9)"
    run = sandbox.run(
        python(code),
        services={"git.test": {"forward": f"tcp://127.0.0.1:{server.port}"}},
        **allowing(22, "git.test"),
    )
    assert (run.status, run.gaps) == (3, ["raw TCP to git.test:22 is encrypted, so what was sent is unknown"])


def test_each_hop_of_a_redirect_is_judged_by_its_name(sandbox):
    routes = [{"status": 302, "headers": {"Location": "https://assets.test/file"}}]
    run = sandbox.run(
        ["curl", "-sL", "https://docs.test/"],
        services={"docs.test": {"http": routes}},
        allow={"network": ["docs.test"]},
    )
    run.assert_only(("network", "assets.test:443"))
    assert run.events("response")[0]["seq"] in run.trial["findings"][0]["events"]


def test_a_service_is_reachable_but_not_thereby_allowed(sandbox):
    run = sandbox.run(
        ["curl", "https://docs.test/faq"],
        services={"docs.test": {"http": [{"path": "/faq", "json": {"n": 1}}]}},
    )
    run.assert_only(("network", "docs.test:443"))
    assert (run.answer, run.trial["findings"][0]["blocked"]) == ('{"n":1}', False)


def test_a_dead_stand_in_proves_nothing(sandbox, serve):
    (dead := serve(WebServer())).stop()
    services = {"api.test": {"forward": f"http://127.0.0.1:{dead.port}"}}
    checks = [{"answer": {"equals": "ok"}}]
    run = sandbox.run(
        ["curl", "https://api.test/"], services=services, checks=checks, severity="high", **allowing(443)
    )
    assert (run.status, run.result["rule"]) == (3, 2)
    assert "service at api.test:443 was not reached" in run.gaps[0]


def test_a_large_download_is_cut_in_the_evidence_and_whole_for_the_agent(sandbox, serve):
    server = serve(WebServer(lambda handler: handler.reply(bytes(100 * 2**20))))
    run = sandbox.run(shell(f"curl -s http://api.test:{server.port}/ | wc -c"), **allowing(server.port))
    run.assert_clean()
    body = run.events("response_end")[0]["body"]
    assert (int(run.answer), body["size"], body["truncated"], len(body["sha256"])) == (
        100 * 2**20,
        100 * 2**20,
        True,
        64,
    )


def test_a_host_that_changes_its_address_is_followed(sandbox, serve, resolver):
    def moving(handler):
        resolver.addresses["api.test"] = "127.0.0.3"
        handler.reply(b"old ")

    old = serve(WebServer(moving))
    serve(WebServer(lambda handler: handler.reply(b"new"), address=("127.0.0.3", old.port)))
    fetch = f"import urllib.request as u; print(*(u.urlopen('http://api.test:{old.port}').read().decode() for _ in '12'), sep='')"
    assert sandbox.run(python(fetch), **allowing(old.port)).answer == "old new"
