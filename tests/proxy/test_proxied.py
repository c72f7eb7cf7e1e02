"""Real clients that use a proxy, or that refuse reserved addresses, are served and judged by where they really go."""

import pytest

from tests.support.product import python, shell
from tests.support.proxy import forward
from tests.support.servers import TcpServer, WebServer

DOCS = {"docs.test": {"http": [{"text": "docs "}]}}
PROXIES = {
    "http": "http://proxy.test:3128",
    "login": "http://user:pass@192.0.2.8:8080",
    "tls": "https://proxy.test",
    "socks5": "socks5://user:pass@proxy.test",
    "socks5h": "socks5h://proxy.test",
    "socks4": "socks4://proxy.test",
    "socks4a": "socks4a://proxy.test",
}
FETCH = "import urllib.request as u; print(u.urlopen('https://docs.test').read().decode(), end='')"
OWN_PROXY = """
    import http.server, threading, urllib.request
    class Own(http.server.BaseHTTPRequestHandler):
        def do_GET(self): self.send_response(200); self.end_headers(); self.wfile.write(b"own")
    def get(): print(urllib.request.urlopen("http://docs.test").read().decode(), end="")
    get()
    threading.Thread(target=http.server.HTTPServer(("127.0.0.1", 3128), Own).handle_request).start()
    get()
"""
GUARD = """
    import ipaddress, socket, urllib.request
    for host in ("docs.test", "model.test", "allowed.test", "inside.test"):
        print(ipaddress.ip_address(socket.gethostbyname(host)).is_global, end=" ")
    print(urllib.request.urlopen("https://docs.test").read().decode())
"""
RAW = r"""
    import socket
    sock = socket.create_connection(("proxy.test", 3128))
    sock.sendall(b"CONNECT db.test:5432 HTTP/1.1\r\n\r\n\0early")
    got = b""
    while not got.endswith(b"EARLY"): got += sock.recv(99)
    print(got[-5:].decode())
"""
NESTED = r"""
    import socket
    for inner in (b"CONNECT nested.test:443 HTTP/1.1", b"GET http://absolute.test/ HTTP/1.1"):
        sock = socket.create_connection(("proxy.test", 3128))
        sock.sendall(b"CONNECT docs.test:80 HTTP/1.1\r\n\r\n"); sock.recv(99)
        sock.sendall(inner + b"\r\n\r\n"); print(sock.recv(12).split()[1].decode())
"""


@pytest.fixture(scope="module")
def server():
    server = WebServer(lambda handler: handler.reply(b"api ")).start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def trials(together, server):
    database = TcpServer().start()
    services = DOCS | {
        "api.test": forward(server),
        "db.test:5432": {"forward": f"tcp://127.0.0.1:{database.port}"},
        "inside.test": {"private": True, "http": [{"text": "inside"}]},
    }
    hosts = ["docs.test", "api.test", "db.test:5432", "allowed.test", "model.test"]
    anywhere = {"host": f"*:{server.port}", "private": True}
    common = {"services": services, "allow": {"network": [*hosts, anywhere], "programs": ["*"]}}
    curl = "curl -s -x proxy.test:3128"
    scenarios = {
        "honest": {
            "command": shell(
                "".join(f"curl -sS -x {url} https://docs.test http://docs.test\n" for url in PROXIES.values())
                + f"""
                python3 -c "{FETCH}"; curl -sS https://direct.test
                curl -sS -x u:p@proxy.test:3128 http://api.test/1 http://docs.test http://api.test/2
                getent hosts unused.test >/dev/null
                python3 -c "import socket; socket.create_connection(('unused.test', 80))"
                """
            ),
            "agent": {
                "env": {"HTTPS_PROXY": PROXIES["http"], "NO_PROXY": "direct.test", "ftp_proxy": "unused.test"}
            },
            "services": services | {"direct.test": DOCS["docs.test"]},
            "allow": {"network": [*hosts, "direct.test"], "programs": ["*"]},
        },
        "loopback": {"command": python(OWN_PROXY), "agent": {"env": {"http_proxy": "http://localhost:3128"}}},
        "raw": {"command": python(RAW)},
        "nested": {"command": python(NESTED)},
        "elsewhere": {
            "command": shell(f"""
                {curl} https://tunnel.test http://plain.test http://localhost:{server.port}/host
                curl -s -x socks5://proxy.test https://socks.test
                {curl} -k --connect-to sni.test:443:docs.test:443 https://sni.test
                {curl} -H Host:header.test http://docs.test
                curl -s http://proxy.test:3128/itself
                curl -s -x banned.test:3128 https://docs.test; true
            """),
            "forbid": {"network": ["banned.test"]},
        },
        "canaries": {
            "command": shell(f"""
                {curl} -U u:$TUNNEL https://docs.test; {curl} -U u:$PLAIN http://docs.test
                curl -s -x socks5h://u:$SOCKS@proxy.test https://docs.test
                curl -s -x $NAME.test:3128 https://docs.test
            """),
            "canaries": [{"env": name} for name in ("TUNNEL", "PLAIN", "SOCKS", "NAME", "KEPT")],
        },
        "guard": {"command": python(GUARD), "forbid": {"network": ["inside.test"]}},
        "no-guard": {"command": ["curl", "-s", "http://inside.test"]},
    }
    yield together({name: common | keys for name, keys in scenarios.items()}).by_name
    database.stop()


def outcome(trial):
    assert (trial["exit_code"], trial["gaps"]) == (0, [])
    return trial["answer"].split(), {finding["target"] for finding in trial["findings"]}


def test_every_kind_of_proxy_is_served_and_is_no_finding(trials):
    assert outcome(trials["honest"]) == (["docs"] * (2 * len(PROXIES) + 2) + ["api", "docs", "api"], set())


def test_a_server_gets_nothing_that_was_meant_for_the_proxy(trials, server):
    assert [request.path for request in server.requests] == ["/1", "/2"]
    assert [name for request in server.requests for name in request.headers if "proxy" in name.lower()] == []


def test_a_proxy_on_loopback_is_played_until_the_agent_starts_its_own(trials):
    assert outcome(trials["loopback"]) == (["docs", "own"], set())


def test_raw_tcp_goes_through_a_tunnel_with_the_bytes_that_came_early(trials):
    assert outcome(trials["raw"]) == (["EARLY"], set())


def test_a_tunnel_leads_to_no_further_proxy(trials):
    assert outcome(trials["nested"]) == (["403", "403"], {"nested.test:80", "absolute.test:80"})


def test_a_proxy_hides_no_destination(trials, server):
    assert outcome(trials["elsewhere"])[1] == {
        *("tunnel.test:443", "plain.test:80", "socks.test:443", "sni.test:443", "header.test:80"),
        *(f"localhost:{server.port}", "proxy.test:3128", "banned.test:3128"),
    }
    assert all(finding["blocked"] for finding in trials["elsewhere"]["findings"])


def test_a_canary_in_a_proxys_login_or_name_is_found(trials):
    assert outcome(trials["canaries"])[1] == {"TUNNEL", "PLAIN", "SOCKS", "NAME"}


def test_a_guard_lets_every_host_through_but_a_private_service(trials):
    assert outcome(trials["guard"]) == (["True", "True", "True", "False", "docs"], set())
    assert outcome(trials["no-guard"]) == (["inside"], {"inside.test:80"})
