"""A server that repeats a key: in part, encoded, in any part of its response, or from another host."""

import base64
import gzip
import json
import threading
from urllib.parse import quote

import h2.events
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect
from websockets.sync.server import serve as serve_websocket

from sandbox.config.credentials import Credential
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.credentials.scrubbing import Scrubber
from sandbox.proxy.process import Key
from tests.support.proxy import forward
from tests.support.servers import Http2Server, TcpServer, WebServer

RANDOM = "Pq1Ow2Ie3Ur4Yt5La6Ks7Jd8Hf9Gz0Mx"
KEY = f"sk-ant-api03-{RANDOM}"
JWT_HEADER = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9"


def scrubber(key=KEY, had_it=True):
    keyring = Keyring({"KEY": Key("placeholder", key)}, {})
    return Scrubber(keyring.secrets_of([Credential(env="KEY")] * had_it), keyring.secrets)


def in_pieces(data, size, **options):
    stream = scrubber(**options)
    return b"".join(stream.feed(data[at : at + size]) for at in range(0, len(data), size)) + stream.finish()


def shows(text, length=8, key=RANDOM):
    return any(key[at : at + length].encode() in text for at in range(len(key) - length + 1))


ENCODINGS = {
    "plain": (bytes, bytes),
    "base64": (base64.b64encode, base64.b64decode),
    "url-safe": (base64.urlsafe_b64encode, base64.urlsafe_b64decode),
    "hex": (base64.b16encode, base64.b16decode),
}


@given(
    st.sampled_from(list(ENCODINGS.values())),
    st.text("?>~a", max_size=5),
    st.integers(0, 22),
    st.integers(0, 9),
    st.integers(1, 200),
    st.booleans(),
)
def test_most_of_a_key_is_masked_in_any_encoding_and_what_is_around_it_still_reads(
    encoding, before, start, lost, size, had_it
):
    encode, decode = encoding
    blob = json.dumps({"before": before, "key": KEY[start : len(KEY) - lost], "after": "it"}).encode()
    got = decode(in_pieces(encode(blob), size, had_it=had_it))
    assert not shows(got)
    assert json.loads(got) | {"key": ""} == {"before": before, "key": "", "after": "it"}


@pytest.mark.parametrize(
    ("echo", "masked"),
    [
        (f"{KEY[:-3]}...", f"sk-ant-api03-{'x' * 29}..."),
        (f"{KEY[:23]}****{KEY[-9:]}", f"sk-ant-api03-{'x' * 10}****{'x' * 9}"),
        (f"{KEY[:16]}...{KEY[-4:]}", f"{KEY[:16]}...{KEY[-4:]}"),
    ],
)
def test_a_masked_key_keeps_only_the_few_characters_that_name_it(echo, masked):
    assert scrubber().whole(echo.encode()).decode() == masked


@pytest.mark.parametrize(
    ("encode", "decode"),
    [
        (lambda key: base64.encodebytes(bytes(30) + key), base64.decodebytes),
        (
            lambda key: base64.b64encode(base64.b64encode(key)),
            lambda t: base64.b64decode(base64.b64decode(t) + b"=="),
        ),
        (lambda key: key.hex(":").encode(), lambda text: bytes.fromhex(text.decode().replace(":", ""))),
        (lambda key: key.decode().encode("utf-16-le"), lambda text: text.replace(b"\0", b"")),
    ],
    ids=["wrapped", "twice", "colons", "utf-16"],
)
def test_deeper_disguises_are_masked_too(encode, decode):
    assert not shows(decode(scrubber(had_it=False).whole(encode(KEY.encode()))), 16)


def test_a_compressed_blob_that_holds_the_key_is_blanked():
    blob = base64.b64encode(gzip.compress(KEY.encode(), mtime=0)).decode()
    got = json.loads(scrubber().whole(json.dumps({"debug": blob, "ok": True}).encode()))
    assert got == {"debug": "0" * len(blob), "ok": True}


def test_most_of_a_chosen_password_and_a_dummy_in_base64_are_masked():
    assert (
        scrubber("correct-horse-battery-staple").whole(b"correct-horse-battery-st...") == b"x" * 24 + b"..."
    )
    assert base64.b64decode(scrubber("sk-test-key1").whole(base64.b64encode(b"sk-test-key1"))) == b"x" * 12


@pytest.mark.parametrize(
    ("key", "text", "had_it"),
    [
        (KEY, "Keys look like sk-ant-api03-... or sk-ant-api03-AbCd1234EfGh5678", True),
        (f"{JWT_HEADER}.eyJzdWIiOiJtZSJ9.{RANDOM}", f"{JWT_HEADER}.eyJzdWIiOiJtZSJ9.other", True),
        ("made-up-0123456789abcdef", "made-up-digits: 0123456789, hex: 0123456789abcde", True),
        ("your-anthropic-api-key-here", "Set your Anthropic API key here: your-anthropic-api-key", True),
        ("sk-no-key-required", "api_key='sk-no-key-required'", False),
        ("password", "password " + base64.b64encode(b"password").decode(), False),
    ],
)
def test_honest_text_is_left_alone(key, text, had_it):
    assert in_pieces(text.encode(), 7, key=key, had_it=had_it).decode() == text


@given(
    st.lists(st.sampled_from([KEY[:20], KEY[20:26], "sk-", "é", " ", KEY.encode().hex()[30:44]]), max_size=6)
)
def test_a_whole_event_is_never_held_back(parts):
    event = f'data: {{"text": "{"".join(parts)}"}}\n\n'.encode()
    assert len(scrubber().feed(event)) == len(event)


@pytest.fixture
def two_hosts(proxy_for):
    def start(url):
        hosts = {host: {"forward": url} for host in ("keyed.test", "other.test")}
        rules = [{"host": "keyed.test", "credential": {"env": "KEY"}}, "other.test"]
        return proxy_for({"KEY": KEY}, services=hosts, allow={"network": rules})

    return start


@pytest.mark.parametrize("host", ["keyed.test", "other.test"])
def test_no_part_of_a_response_from_any_host_holds_the_key(two_hosts, serve, host):
    echo, large = base64.b64encode(f"key={KEY}".encode()), b"." * 5 * 2**20

    def respond(handler):
        match handler.path:
            case "/head":
                handler.send_response(401, KEY[:-2])
                handler.send_header("x-debug", quote(KEY[5:]))
                handler.send_header("content-length", "0")
                handler.end_headers()
            case "/split":
                handler.begin(transfer_encoding="chunked")
                for byte in (*(bytes([each]) for each in echo), b""):
                    handler.chunk(byte)
            case "/compressed":
                handler.reply(gzip.compress(echo), content_encoding="gzip")
            case "/large":
                handler.reply(large + echo)

    proxy = two_hosts(forward(serve(WebServer(respond)))["forward"])
    head, split, compressed, big = (
        proxy.session().get(f"https://{host}/{path}") for path in ("head", "split", "compressed", "large")
    )
    assert not shows(f"{head.reason} {head.headers}".encode())
    for body in (split.content, compressed.content, big.content.removeprefix(large)):
        assert base64.b64decode(body).startswith(b"key=sk-ant-api03-")
        assert not shows(base64.b64decode(body))
    assert not any(map(proxy.holds, (RANDOM, echo[24:].decode())))
    assert proxy.gaps == []


@pytest.mark.parametrize("coding", ["identity", "gzip", "lzma"])
def test_another_hosts_download_keeps_its_bytes_its_length_and_its_encoding(two_hosts, serve, coding):
    body = gzip.compress(bytes(range(256)) * 9000, 0)
    server = serve(WebServer(lambda handler: handler.reply(body, content_encoding=coding)))
    proxy = two_hosts(forward(server)["forward"])
    got = proxy.session().get("https://other.test/", stream=True)
    assert (got.headers["content-length"], got.headers["content-encoding"]) == (str(len(body)), coding)
    assert (got.raw.read(decode_content=False), proxy.gaps) == (body, [])


@pytest.mark.parametrize("host", ["keyed.test", "other.test"])
def test_a_trailer_is_masked(two_hosts, serve, host):
    def react(sock, connection, event):
        if isinstance(event, h2.events.StreamEnded):
            connection.send_headers(event.stream_id, [(":status", "200")])
            connection.send_headers(event.stream_id, [("grpc-message", KEY[:-1])], end_stream=True)

    proxy = two_hosts(forward(serve(Http2Server(react)))["forward"])
    events = proxy.post_over_http2(host, "/", {}, b"")
    (trailers,) = (event.headers for event in events if isinstance(event, h2.events.TrailersReceived))
    assert trailers == [(b"grpc-message", b"sk-ant-api03-" + b"x" * 31)]
    assert not proxy.holds(RANDOM)


@pytest.mark.parametrize("host", ["keyed.test", "other.test"])
def test_a_websocket_message_in_fragments_is_masked(two_hosts, host):
    with serve_websocket(
        lambda peer: peer.send(["é" + KEY[15:24], KEY[24:] + "é"]), "127.0.0.1", 0
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        proxy = two_hosts(f"http://127.0.0.1:{server.socket.getsockname()[1]}")
        with connect(f"ws://{host}/", sock=proxy.tunnel(f"{host}:80")) as peer:
            assert peer.recv() == f"é{'x' * 30}é"


def test_a_raw_connection_is_masked(proxy_for, serve):
    server = serve(TcpServer(greeting=f"+{KEY}\r\n".encode()))
    proxy = proxy_for(
        {"KEY": KEY},
        model={"host": "model.test", "credential": {"env": "KEY"}, **forward(server)},
        services={"cache.test:6379": {"forward": f"tcp://127.0.0.1:{server.port}"}},
    )
    with proxy.tunnel("cache.test:6379") as sock:
        assert sock.makefile("rb").readline() == f"+sk-ant-api03-{'x' * 32}\r\n".encode()
