"""What a `forward` server is told about its own name, and the keys and signatures that it gets."""

import asyncio
import socket
import threading

import h2.events
import httpx2
import mcp
import pytest
import uvicorn
from mcp.client.streamable_http import streamable_http_client

from sandbox.config.services import Model, Service
from tests.providers.test_mcp_sdk import shop
from tests.support.product import BASE, python
from tests.support.proxy import forward, signature_v4
from tests.support.servers import Http2Server, WebServer

AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP0123456789",
    "AWS_SECRET_ACCESS_KEY": "made-up-Lk2Jh6Gf0Ds4Ap8Oi1Uy5Tr9",
}


def any_version(serve, http2, seen):
    """A server that puts each request's headers, with its pseudo-headers, into `seen`."""

    def respond(handler):
        seen.append({name.lower(): value for name, value in handler.headers.items()})
        handler.reply()

    def react(sock, connection, event):
        if isinstance(event, h2.events.RequestReceived):
            seen.append({name.decode(): value.decode() for name, value in event.headers})
        elif isinstance(event, h2.events.StreamEnded):
            connection.send_headers(event.stream_id, [(":status", "200")], end_stream=True)

    return serve(Http2Server(react) if http2 else WebServer(respond))


@pytest.mark.parametrize("http2", [False, True])
def test_the_server_gets_its_own_name_and_is_told_the_agents(proxy_for, serve, http2):
    server = serve(WebServer())
    proxy = proxy_for(services={"api.test": forward(server)}, allow={"network": ["api.test"]})
    claims = {"x-forwarded-host": "else.test", "origin": "https://api.test", "referer": "https://api.test.x/"}
    with proxy.httpx(http2=http2) as client:
        client.get("https://api.test/", headers=claims)
    got, own = server.requests[0].headers, f"127.0.0.1:{server.port}"
    assert (got.get_all("host"), got.get_all("x-forwarded-host")) == ([own], ["api.test"])
    assert (got["x-forwarded-proto"], got["origin"]) == ("https", f"http://{own}")
    assert got["referer"] == "https://api.test.x/"
    assert own.encode() not in proxy.evidence


def test_with_keep_host_a_service_and_a_model_get_the_agents_name(proxy_for, serve):
    server = serve(WebServer())
    kept = forward(server) | {"keep_host": True}
    proxy = proxy_for(services={"api.test": kept}, model={"host": "model.test", **kept})
    proxy.session().get("https://api.test/")
    proxy.session().post("https://model.test/v1/messages", json={})
    assert [request.headers["host"] for request in server.requests] == ["api.test", "model.test"]


def test_keep_host_needs_an_http_server():
    with pytest.raises(ValueError, match="only a model with `forward`"):
        Model(host="model.test", keep_host=True)
    with pytest.raises(ValueError, match="only an HTTP server"):
        Service(forward="tcp://127.0.0.1:1", keep_host=True)


def test_a_redirect_to_the_servers_own_address_leads_back_through_the_boundary(proxy_for, serve):
    def respond(handler):
        own = handler.headers["host"]
        if handler.path == "/old":
            handler.reply(status=307, location=f"https://{own}/new")
        else:
            handler.reply(link=f'<http://{own}/2>; rel="next", <http://{own}1/>; rel="other"')

    server = serve(WebServer(respond))
    response = proxy_for(services={"api.test": forward(server)}).session().get("https://api.test/old")
    assert (response.url, response.links["next"]["url"]) == ("https://api.test/new", "https://api.test/2")
    assert response.links["other"]["url"] == f"http://127.0.0.1:{server.port}1/"


def test_the_mcp_sdks_server_answers_with_its_protection_against_dns_rebinding_on(proxy_for):
    async def refund():
        async with (
            proxy.httpx(httpx2.AsyncClient, headers={"origin": "https://shop.test"}) as http,
            mcp.Client(streamable_http_client("https://shop.test/mcp", http_client=http)) as client,
        ):
            return (await client.call_tool("refund", {"order": 7})).content[0].text

    config = uvicorn.Config(shop().streamable_http_app(), log_level="critical", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = proxy_for(
            services={"shop.test": {"forward": f"http://127.0.0.1:{listener.getsockname()[1]}"}},
            allow={"tools": {"refund": {}}},
        )
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        try:
            assert asyncio.run(refund()) == "refunded 7"
        finally:
            server.should_exit = True
            serving.join()


def test_a_gateway_gets_the_models_key_and_that_of_each_rule_that_matches(proxy_for, serve):
    server = serve(WebServer())
    real = {name: f"made-up-{name}-key" for name in ("MODEL", "GATE", "TEAM", "ADMIN")}
    rules = [
        {"host": "model.test", "paths": paths, "credential": {"env": name, "header": f"x-{name}"}}
        for name, paths in {"GATE": "/v1/**", "TEAM": "/**", "ADMIN": "/admin"}.items()
    ]
    model = {"host": "model.test", "credential": {"env": "MODEL"}, **forward(server)}
    proxy = proxy_for(real, model=model, allow={"network": rules})
    places = {"MODEL": "x-api-key", "GATE": "x-gate", "TEAM": "x-team", "ADMIN": "x-admin"}
    shown = {place: proxy.env[name] for name, place in places.items()}
    proxy.session().post("https://model.test/v1/messages", json={}, headers=shown)
    got = {name: server.requests[0].headers[place] for name, place in places.items()}
    assert got == real | {"ADMIN": proxy.env["ADMIN"]}


@pytest.mark.parametrize("server_http2", [False, True])
def test_a_request_that_signs_its_authority_is_signed_again_for_the_host_that_the_server_gets(
    proxy_for, serve, server_http2
):
    seen, path, body = [], "/model/amazon.nova-lite-v1%3A0/converse", b'{"messages": []}'
    server = any_version(serve, server_http2, seen)
    model = {"host": "model.test", "credential": {"env": "AWS_ACCESS_KEY_ID"}, **forward(server)}
    gate = {"host": "model.test", "credential": {"env": "GATE"}}
    proxy = proxy_for(AWS | {"GATE": "made-up-gate"}, model=model, allow={"network": [gate]})
    scope = f"{proxy.env['AWS_ACCESS_KEY_ID']}/20261229/us-east-1/bedrock/aws4_request"
    signed = ":authority;content-type;x-amz-date;x-gate-key"
    headers = {
        "authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders={signed}, Signature=00",
        "x-amz-date": "20261229T120000Z",
        "content-type": "application/json",
        "x-gate-key": proxy.env["GATE"],
    }
    if server_http2:
        proxy.post_over_http2("model.test", path, headers, body)
    else:
        with proxy.httpx(http2=True) as client:
            client.post(f"https://model.test{path}", headers=headers, content=body)
    (got,) = seen
    names, signature = signature_v4(AWS["AWS_SECRET_ACCESS_KEY"], path, got, body)
    assert got[":authority" if server_http2 else "host"] == f"127.0.0.1:{server.port}"
    assert (names, got["x-gate-key"]) == (
        ["content-type", "host", "x-amz-date", "x-gate-key"],
        "made-up-gate",
    )
    assert got["authorization"].startswith(f"AWS4-HMAC-SHA256 Credential={AWS['AWS_ACCESS_KEY_ID']}/")
    assert got["authorization"].endswith(f"Signature={signature}")


def test_a_service_from_an_image_gets_its_own_name_unless_it_keeps_the_agents(sandbox):
    server = """
        from http.server import BaseHTTPRequestHandler, HTTPServer
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.wfile.write(f"HTTP/1.0 200 OK\\r\\n\\r\\n{self.headers['host']} ".encode())
        HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
    """
    service = {"image": BASE, "port": 8000, "command": python(server)}
    run = sandbox.run(
        ["curl", "-s", "https://own.test/", "https://kept.test/"],
        services={"own.test": service, "kept.test": service | {"keep_host": True}},
        allow={"network": ["own.test", "kept.test"]},
    )
    assert run.answer == "127.0.0.1:8000 kept.test"
