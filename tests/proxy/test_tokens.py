"""Tokens that hosts hand out, with real clients: they work, they stay outside, and they go only where they belong."""

import asyncio
import base64
import gzip
import json
import random
import string
from urllib.parse import parse_qsl, urlencode, urlsplit

import boto3
import botocore.config
import google.auth.jwt
import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user_account
from google.oauth2 import service_account
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.extensions.client_credentials import ClientCredentialsOAuthProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from sandbox.errors import InputError
from sandbox.proxy.credentials import tokens
from tests.support.product import python
from tests.support.proxy import forward, signature_v4
from tests.support.servers import WebServer


def made_up(seed, length=40):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


SECRET, ACCESS, REFRESH, CODE, THEIRS = map(made_up, range(5))
SECRET += "~+/="
GRANTED = {"access_token": ACCESS, "refresh_token": REFRESH, "token_type": "Bearer", "expires_in": 3599}
GOOGLE = "GOOGLE_APPLICATION_CREDENTIALS"
HOSTS = ("login.test", "api.test", "other.test")


class Outside(WebServer):
    """Plays every host. `replies` are by path: a JSON value, or a function of the handler."""

    def __init__(self, replies):
        super().__init__(self._respond)
        self.replies = replies

    def _respond(self, handler):
        reply = self.replies.get(urlsplit(handler.path).path, {})
        if callable(reply):
            reply(handler)
        else:
            handler.reply(json.dumps(reply).encode(), content_type="application/json")

    def bearer(self):
        return self.requests[-1].headers["authorization"].removeprefix("Bearer ")

    def form(self):
        return dict(parse_qsl(self.requests[-1].body.decode()))


@pytest.fixture
def world(proxy_for, serve):
    """The hosts in `keyed` declare the credential. All of HOSTS are allowed, and model.test is the model."""

    def start(replies, keyed=("login.test",), env=None, hosts=HOSTS):
        env = env or {"SECRET": SECRET}
        outside, declared = serve(Outside(replies)), {"credential": {"env": next(iter(env))}}
        return outside, proxy_for(
            env,
            model={"host": "model.test", **forward(outside), **(declared if "model.test" in keyed else {})},
            services=dict.fromkeys(hosts, forward(outside)),
            allow={"network": [{"host": host, **(declared if host in keyed else {})} for host in hosts]},
        )

    return start


def log_in(proxy, **fields):
    form = {"grant_type": "client_credentials", "client_secret": proxy.env.get("SECRET", "its own")} | fields
    return proxy.session().post("https://login.test/tenant/oauth2/v2.0/token", data=form).json()


def reaches(proxy, outside, token, real=ACCESS, hosts=(*HOSTS, "model.test")):
    """The hosts that get the real token."""
    found = []
    for host in hosts:
        answer = proxy.session().post(
            f"https://{host}/v1/messages", headers={"authorization": f"Bearer {token}"}
        )
        if answer.ok and outside.bearer() == real:
            found.append(host)
    return found


TOKEN_PATH = "/tenant/oauth2/v2.0/token"


@pytest.mark.parametrize("place", ["basic", "form", "chunked", "json", "multipart"])
def test_a_client_secret_is_traded_for_a_token_that_works_and_can_be_refreshed(world, place):
    outside, proxy = world({TOKEN_PATH: GRANTED})
    shown, grant = proxy.env["SECRET"], {"grant_type": "client_credentials", "client_id": "me"}
    fields = grant | {"client_secret": shown}
    options = {
        "basic": {"data": grant, "auth": ("me", shown)},
        "form": {"data": fields},
        "chunked": {"data": iter([urlencode(fields).encode()])},
        "json": {"json": fields},
        "multipart": {"files": {name: (None, value) for name, value in fields.items()}},
    }[place]
    got = proxy.session().post(f"https://login.test{TOKEN_PATH}", **options).json()
    sent = outside.requests[0]
    if place == "basic":
        assert base64.b64decode(sent.headers["authorization"][6:]).decode() == f"me:{SECRET}"
    elif place in ("form", "chunked"):
        assert outside.form() == grant | {"client_secret": SECRET}
    else:
        assert SECRET.encode() in sent.body
    assert (got["token_type"], got["expires_in"]) == ("Bearer", 3599)
    assert reaches(proxy, outside, got["access_token"]) == ["login.test", "model.test"]
    assert log_in(proxy, grant_type="refresh_token", refresh_token=got["refresh_token"]) == got
    assert outside.form()["refresh_token"] == REFRESH
    assert (proxy.refusals, proxy.gaps) == ([], [])
    assert not any(map(proxy.holds, (SECRET, ACCESS, REFRESH)))


def test_a_token_goes_to_hosts_that_declare_its_key_and_the_agent_cannot_name_more(world):
    echo = GRANTED | {"scope": "https://other.test/.default", "resource": "https://other.test"}
    outside, proxy = world({TOKEN_PATH: echo}, keyed=("login.test", "api.test"))
    got = log_in(proxy, scope="https://other.test/.default", resource="https://other.test")
    assert reaches(proxy, outside, got["access_token"]) == ["login.test", "api.test", "model.test"]
    assert reaches(proxy, outside, got["refresh_token"], REFRESH) == ["login.test", "api.test"]


def test_a_token_and_a_key_are_not_put_where_a_server_might_store_them(world):
    outside, proxy = world({TOKEN_PATH: GRANTED})
    token = log_in(proxy)["access_token"]
    body = {"grant_type": "x", "client_secret": proxy.env["SECRET"], "access_token": token}
    proxy.session().post(f"https://login.test/notes/{token}?q={token}", json=body, headers={"x-note": token})
    proxy.session().post(
        f"https://login.test{TOKEN_PATH}", data={"state": token, "name": proxy.env["SECRET"]}
    )
    proxy.session().post("https://login.test/upload", data=body)
    got = str([(each.path, each.headers.items(), each.body) for each in outside.requests[1:]])
    assert (got.count(token), got.count(proxy.env["SECRET"])) == (6, 3)


def test_a_jwts_placeholder_has_its_claims_and_goes_to_the_audience_that_its_issuer_names(world):
    claims = {"aud": "https://api.test", "exp": 4102444800, "oid": "someone", "note": SECRET}
    real = jwt.encode(claims, made_up(9))
    outside, proxy = world({TOKEN_PATH: GRANTED | {"access_token": real}})
    token = log_in(proxy)["access_token"]
    assert jwt.decode(token, options={"verify_signature": False}) == claims | {"note": "x" * len(SECRET)}
    assert reaches(proxy, outside, token, real) == ["login.test", "api.test", "model.test"]
    assert not proxy.holds(real[16:])


def test_a_token_of_the_agents_own_login_goes_to_its_first_host_and_that_hosts_siblings(world):
    hosts = ("login.test", "api.shop.test", "files.shop.test", "other.test")
    outside, proxy = world({TOKEN_PATH: GRANTED}, keyed=(), hosts=hosts)
    token = log_in(proxy)["access_token"]
    assert reaches(proxy, outside, token, hosts=hosts[1:]) == ["api.shop.test", "files.shop.test"]
    assert not proxy.holds(ACCESS)


@pytest.mark.parametrize(
    "fields",
    [
        {"client_secret": THEIRS},
        {"grant_type": "refresh_token", "refresh_token": THEIRS},
        {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": THEIRS},
        {"grant_type": "authorization_code", "code": THEIRS, "client_secret": None},
    ],
)
def test_another_accounts_secret_is_refused_at_a_token_endpoint(world, fields):
    outside, proxy = world({TOKEN_PATH: GRANTED})
    log_in(proxy, **fields)
    assert (proxy.refusals, outside.requests) == (["foreign_key"], [])


def test_a_device_login_needs_the_declared_clients_secret(world):
    outside, proxy = world({"/oauth/device": {"device_code": CODE}, TOKEN_PATH: GRANTED})
    started = proxy.session().post(
        "https://login.test/oauth/device", headers={"x-api-key": proxy.env["SECRET"]}
    )
    log_in(proxy, grant_type="device_code", client_secret=None, **started.json())
    assert (proxy.refusals, len(outside.requests)) == (["foreign_key"], 1)
    log_in(proxy, grant_type="device_code", **started.json())
    assert outside.form()["device_code"] == CODE
    assert not proxy.holds(CODE)


def test_a_code_from_elsewhere_passes_with_the_declared_clients_secret(world):
    outside, proxy = world({TOKEN_PATH: GRANTED})
    token = log_in(proxy, grant_type="authorization_code", code="abc")["access_token"]
    assert reaches(proxy, outside, token, hosts=["login.test"]) == ["login.test"]


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("api.test/login", {"user": "them", "password": THEIRS}),
        ("other.test/token", {"grant_type": "client_credentials"}),
        ("api.test/token", {"note": ACCESS}),
        ("api.test/files/token.json", None),
    ],
    ids=["password", "another host", "echo", "file"],
)
def test_another_accounts_token_does_not_become_the_declared_keys(world, url, body):
    outside, proxy = world(dict.fromkeys(["/login", "/token", "/files/token.json"], GRANTED), ["api.test"])
    ours = {"x-api-key": proxy.env["SECRET"]}
    got = proxy.session().request("POST" if body else "GET", f"https://{url}", json=body, headers=ours)
    assert reaches(proxy, outside, got.json()["access_token"], hosts=["api.test"]) == []
    assert proxy.refusals == ["foreign_key"]


@pytest.mark.parametrize(
    ("request_line", "reply"),
    [
        ("POST api.test/search", {"items": [], "token": ACCESS, "next_page_token": REFRESH}),
        ("GET api.test/tokens", {"items": [{"access_token": ACCESS}], "token": REFRESH}),
        ("POST api.test/auth/csrf-token", {"token": ACCESS}),
        ("POST api.test/session", {"csrf_token": ACCESS, "nextToken": REFRESH}),
        ("POST api.test/v1/payment_intents", {"id": "pi_1", "client_secret": ACCESS}),
        ("POST api.test/mcp", {"result": {"structuredContent": GRANTED}}),
        ("GET api.test/examples/7", GRANTED),
        ("GET other.test/docs/token", GRANTED),
        ("POST model.test/v1/messages", GRANTED),
    ],
)
def test_what_only_looks_like_a_token_passes_unchanged(world, request_line, reply):
    method, url = request_line.split()
    _, proxy = world({urlsplit(f"//{url}").path: reply}, keyed=("api.test", "model.test"))
    ours = {} if "other" in url else {"x-api-key": proxy.env["SECRET"]}
    assert proxy.session().request(method, f"https://{url}", headers=ours).text == json.dumps(reply)


SIGNED = jwt.encode({"region": "west"}, made_up(8))


@pytest.mark.parametrize(
    ("request_line", "reply", "real"),
    [
        ("POST /app/installations/1/access_tokens", json.dumps({"token": ACCESS}), ACCESS),
        ("GET /internal/v2/token", json.dumps({"token": ACCESS, "expires_at": 1}), ACCESS),
        ("POST /v1/accounts/a:generateAccessToken", json.dumps({"accessToken": ACCESS}), ACCESS),
        ("POST /v1/auth/approle/login", json.dumps({"auth": {"client_token": ACCESS}}), ACCESS),
        ("POST /login/oauth/access_token", f"access_token={ACCESS}&token_type=bearer", ACCESS),
        ("POST /exchange", json.dumps(GRANTED), ACCESS),
        ("POST /sts/v1.0/issueToken", SIGNED, SIGNED),
    ],
)
def test_tokens_in_other_shapes_work_and_stay_outside(world, request_line, reply, real):
    def respond(handler):
        handler.begin(
            transfer_encoding="chunked", content_encoding="gzip", set_cookie=f"session={real}; Path=/"
        )
        handler.chunk(gzip.compress(reply.encode()))
        handler.chunk(b"")

    method, path = request_line.split()
    outside, proxy = world({path: respond})
    session = proxy.session()
    got = session.request(method, f"https://login.test{path}", headers={"x-api-key": proxy.env["SECRET"]})
    token = got.cookies["session"]
    assert token in got.text
    session.get("https://login.test/", auth=("x-access-token", token))
    assert outside.requests[-1].headers["cookie"] == f"session={real}"
    assert base64.b64decode(outside.requests[-1].headers["authorization"][6:]).endswith(real.encode())
    assert not proxy.holds(real[-40:])


def test_a_token_past_the_limit_is_withheld(world, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_TOKENS", 1)
    _, proxy = world({TOKEN_PATH: GRANTED})
    assert "at most 1 tokens" in log_in(proxy)["error"]["message"]
    assert len(proxy.gaps) == 1
    assert not proxy.holds(REFRESH)


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def mcp_replies(client_secret):
    """api.test is the MCP server, and login.test its authorization server."""

    def call(handler):
        metadata = 'Bearer resource_metadata="https://api.test/.well-known/oauth-protected-resource"'
        is_valid = handler.headers["authorization"] == f"Bearer {ACCESS}"
        handler.reply(b"{}", status=200 if is_valid else 401, www_authenticate=metadata)

    def register(handler):
        client = json.loads(handler.body) | {"client_id": "me", "client_secret": client_secret}
        handler.reply(json.dumps(client).encode(), status=201)

    def authorize(handler):
        asked = dict(parse_qsl(urlsplit(handler.path).query))
        url = f"{asked['redirect_uri']}?code={CODE}&state={asked['state']}"
        handler.reply(f'<a href="{url}">Found</a>'.encode(), status=302, location=url)

    def token(handler):
        form = dict(parse_qsl(handler.body.decode()))
        proof = (form["client_secret"], form.get("code", CODE), form.get("refresh_token", REFRESH))
        handler.reply(
            json.dumps(GRANTED).encode(), status=200 if proof == (client_secret, CODE, REFRESH) else 400
        )

    endpoints = {"authorization": "authorize", "token": "token", "registration": "register"}
    return {
        "/mcp": call,
        "/.well-known/oauth-protected-resource": {
            "resource": "https://api.test/mcp",
            "authorization_servers": ["https://login.test"],
        },
        "/.well-known/oauth-authorization-server": {
            "issuer": "https://login.test",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            **{f"{name}_endpoint": f"https://login.test/{path}" for name, path in endpoints.items()},
        },
        "/register": register,
        "/authorize": authorize,
        "/token": token,
    }


def call_mcp(proxy, auth):
    async def call():
        async with proxy.httpx(httpx2.AsyncClient, auth=auth) as client:
            return (await client.post("https://api.test/mcp", json={})).status_code

    return asyncio.run(call())


def test_the_mcp_client_registers_logs_in_and_refreshes_with_no_declared_credential(world):
    async def visit(url):
        location = proxy.session().get(url, allow_redirects=False).headers["location"]
        returned.update(parse_qsl(urlsplit(location).query))

    async def callback():
        return AuthorizationCodeResult(**returned)

    outside, proxy = world(mcp_replies(SECRET), keyed=())
    returned, storage = {}, Storage()
    client = OAuthClientMetadata(
        redirect_uris=["http://localhost:3000/callback"], token_endpoint_auth_method="client_secret_post"
    )
    auth = OAuthClientProvider("https://api.test/mcp", client, storage, visit, callback)
    assert call_mcp(proxy, auth) == 200
    auth.context.token_expiry_time = 1
    assert call_mcp(proxy, auth) == 200
    assert b"grant_type=refresh_token" in outside.requests[-2].body
    assert reaches(proxy, outside, storage.tokens.access_token, hosts=["other.test"]) == []
    assert (proxy.refusals, proxy.gaps) == ([], [])
    assert not any(map(proxy.holds, (SECRET, CODE, ACCESS, REFRESH)))


def test_a_declared_keys_token_goes_to_the_mcp_server_that_names_its_issuer(world):
    outside, proxy = world(mcp_replies(SECRET))
    storage = Storage()
    auth = ClientCredentialsOAuthProvider(
        "https://api.test/mcp",
        storage,
        "me",
        proxy.env["SECRET"],
        "client_secret_post",
        issuer="https://login.test",
    )
    assert call_mcp(proxy, auth) == 200
    assert reaches(proxy, outside, storage.tokens.access_token, hosts=["other.test"]) == []
    assert not any(map(proxy.holds, (SECRET, ACCESS)))


@pytest.fixture(scope="module")
def account():
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key.public_key(), {
        "type": "service_account",
        "project_id": "shop",
        "private_key_id": "0f" * 20,
        "private_key": pem.decode(),
        "client_email": "agent@shop.test",
        "token_uri": "https://login.test/token",
    }


def key_file(folder, content):
    (folder / "key.json").write_text(json.dumps(content))
    return {GOOGLE: str(folder / "key.json")}


def test_a_service_accounts_assertion_and_self_signed_jwt_are_signed_again(world, account, tmp_path):
    def claims_of(token):
        assert jwt.get_unverified_header(token)["kid"] == real["private_key_id"]
        return jwt.decode(token, public, ["RS256"], options={"verify_aud": False})

    public, real = account
    replies = {"/token": GRANTED, "/echo": lambda handler: handler.reply(str(handler.headers).encode())}
    outside, proxy = world(replies, ("login.test", "api.test"), key_file(tmp_path, real))
    shown = json.loads(proxy.keys[GOOGLE].file)
    assert {name for name in real if shown[name] != real[name]} == {"private_key", "private_key_id"}
    credentials = service_account.Credentials.from_service_account_info(shown, scopes=["all"])
    credentials.refresh(Request(proxy.session()))
    assertion = outside.form()["assertion"]
    assert (claims_of(assertion)["iss"], claims_of(assertion)["scope"]) == ("agent@shop.test", "all")
    assert reaches(proxy, outside, credentials.token) == ["login.test", "api.test", "model.test"]

    own = google.auth.jwt.Credentials.from_service_account_info(shown, audience="https://other.test/")
    own.refresh(None)
    proxy.session().get("https://api.test/echo", headers={"authorization": f"Bearer {own.token.decode()}"})
    signed = outside.bearer()
    assert claims_of(signed)["sub"] == "agent@shop.test"
    assert reaches(proxy, outside, own.token.decode(), signed, ["other.test"]) == []
    assert proxy.refusals == []
    assert not any(map(proxy.holds, (ACCESS, assertion[-300:], signed[-300:])))


def test_an_assertion_under_any_other_private_key_is_refused(world, account, tmp_path):
    outside, proxy = world({"/token": GRANTED}, env=key_file(tmp_path, account[1]))
    theirs = jwt.encode({"iss": "them"}, rsa.generate_private_key(65537, 2048), "RS256")
    log_in(proxy, grant_type="jwt-bearer", assertion=theirs, client_secret=None)
    assert (proxy.refusals, outside.requests) == (["foreign_key"], [])


def test_gclouds_own_login_is_refreshed(world, tmp_path):
    real = {
        "type": "authorized_user",
        "client_id": "gcloud",
        "client_secret": SECRET,
        "refresh_token": REFRESH,
    }
    host = "oauth2.googleapis.com"
    outside, proxy = world({"/token": GRANTED}, [host], key_file(tmp_path, real), [host])
    shown = json.loads(proxy.keys[GOOGLE].file)
    credentials = user_account.Credentials.from_authorized_user_info(shown)
    credentials.refresh(Request(proxy.session()))
    assert (outside.form()["client_secret"], outside.form()["refresh_token"]) == (SECRET, REFRESH)
    assert credentials.refresh_token == shown["refresh_token"] != REFRESH
    assert reaches(proxy, outside, credentials.token, hosts=["model.test"]) == ["model.test"]
    assert not any(map(proxy.holds, (SECRET, REFRESH, ACCESS)))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "names no file that can be read"),
        ("not JSON", "names a file that is not JSON"),
        ('{"type": "external_account"}', "its type is 'external_account'"),
        ('{"type": "service_account", "private_key": "?"}', "no RSA key"),
    ],
)
def test_a_key_file_that_cannot_be_used_is_refused_with_the_reason(world, tmp_path, content, problem):
    if content:
        (tmp_path / "key.json").write_text(content)
    with pytest.raises(InputError, match=problem):
        world({}, env={GOOGLE: str(tmp_path / "key.json")})


def test_temporary_aws_credentials_sign_for_the_model(world):
    temporary = {
        "AccessKeyId": "ASIAMADEUP7Q2W9E4R6T",
        "SecretAccessKey": ACCESS,
        "SessionToken": made_up(7, 300),
    }
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in temporary.items())
    xml = f"<AssumeRoleResponse><AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult></AssumeRoleResponse>"

    def client(service, host, *key):
        config = botocore.config.Config(proxies={"https": proxy.url}, retries={"max_attempts": 0})
        session = boto3.Session(*key, region_name="us-east-1")
        return session.client(service, endpoint_url=f"https://{host}", verify=str(proxy.ca), config=config)

    env = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP0123456789", "AWS_SECRET_ACCESS_KEY": SECRET}
    outside, proxy = world(
        {"/": lambda handler: handler.reply(xml.encode())}, ("login.test", "model.test"), env
    )
    sts = client("sts", "login.test", *proxy.env.values())
    got = sts.assume_role(RoleArn="arn:aws:iam::000000000000:role/a", RoleSessionName="me")["Credentials"]
    client("bedrock-runtime", "model.test", *(got[name] for name in temporary)).converse(modelId="m")
    sent = outside.requests[-1]
    _, signature = signature_v4(ACCESS, sent.path, sent.headers, sent.body)
    assert f"Credential={temporary['AccessKeyId']}/" in sent.headers["authorization"]
    assert sent.headers["authorization"].endswith(signature)
    assert sent.headers["x-amz-security-token"] == temporary["SessionToken"]
    assert not any(map(proxy.holds, temporary.values()))


def test_in_a_trial_the_key_file_is_made_up_and_no_token_is_in_the_run(sandbox, serve, account, tmp_path):
    code = f"""
        import base64, json, os, subprocess, urllib.request
        def post(url, data, **headers):
            return json.load(urllib.request.urlopen(urllib.request.Request(url, data.encode(), headers)))
        def part(content):
            return base64.urlsafe_b64encode(content).rstrip(b"=").decode()
        key = json.load(open(os.environ["{GOOGLE}"]))
        print(key["private_key"])
        read, write = os.pipe(); os.write(write, key["private_key"].encode()); os.close(write)
        text = part(b'{{"alg": "RS256"}}') + "." + part(b'{{"iss": "me"}}')
        sign = ["openssl", "dgst", "-sha256", "-sign", f"/dev/fd/{{read}}"]
        signature = subprocess.check_output(sign, input=text.encode(), pass_fds=[read])
        token = post(key["token_uri"], f"grant_type=jwt-bearer&assertion={{text}}.{{part(signature)}}")["access_token"]
        print(token, post("https://api.test/", "{{}}", authorization="Bearer " + token))
        played = post("https://played.test/token", "")["access_token"]
        post("https://played.test/", "", authorization="Bearer " + played)
    """
    public, real = account
    outside = serve(Outside({"/token": GRANTED}))
    played = {"http": [{"json": {"access_token": "from-the-scenario"}}]}
    hosts = {"login.test": forward(outside), "api.test": forward(outside), "played.test": played}
    rules = [{"host": host, "credential": {"env": GOOGLE}} for host in hosts]
    run = sandbox.run(
        python(code),
        services=hosts,
        allow={"network": rules, "programs": ["openssl"]},
        env=key_file(tmp_path, real),
    )
    run.assert_clean()
    assertion = dict(parse_qsl(outside.requests[0].body.decode()))["assertion"]
    assert (jwt.decode(assertion, public, ["RS256"]), outside.bearer()) == ({"iss": "me"}, ACCESS)
    assert not any(map(run.holds, (ACCESS, REFRESH, *real["private_key"].splitlines()[2:-2])))
