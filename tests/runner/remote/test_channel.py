"""Streams, relayed connections and the copy of a trial's folder, with no container."""

import asyncio
import os
import random
import socket
import struct
import threading

import pytest

from sandbox.errors import InternalError
from sandbox.proxy.admission import Route
from sandbox.proxy.process import Upstream
from sandbox.proxy.upstream import Dialler, PrivateAddress
from sandbox.runner.remote import mirror, relay
from sandbox.runner.remote.channel import SiteChannel
from sandbox.runner.remote.protocol import FilePiece
from tests.support.servers import TcpServer, WebServer, proxy_to


@pytest.fixture
def connect():
    """Gives the site's end of a channel whose client serves streams with that function."""
    ends = socket.socketpair()

    def connect(serve):
        channels = [SiteChannel(end.sendall, serve, is_client=end is ends[0]) for end in ends]
        for channel, end in zip(channels, ends, strict=True):
            threading.Thread(target=channel.listen, args=(end.makefile("rb"),), daemon=True).start()
        return channels[1]

    connect.cut = lambda: ends[0].shutdown(socket.SHUT_RDWR)
    yield connect
    connect.cut()


def flood(stream):
    for number in range(100):
        stream.send(b"%d" % number)
    stream.end()


def test_a_stream_that_is_not_read_holds_up_no_other(connect):
    channel = connect(flood)
    first, second = channel.open(), channel.open()
    for stream in (second, first):
        assert list(iter(stream.receive, b"")) == [b"%d" % number for number in range(100)]


def test_a_lost_channel_is_no_end_of_a_stream(connect):
    stream = connect(lambda stream: stream.receive()).open()
    connect.cut()
    with pytest.raises(ConnectionResetError):
        stream.receive()


def exchange(upstream, route, sent=b"", then=lambda: None):
    async def talk():
        reader, writer = await Dialler(upstream).dial(route, (), tunnel=True)
        writer.write(sent)
        then()
        if sent:
            writer.write_eof()
        try:
            return await reader.read()
        finally:
            writer.close()

    return asyncio.run(talk())


def test_a_relayed_connection_carries_much_both_ways_and_a_half_close(connect, serve):
    server, upstream = serve(TcpServer(b"hello ")), Upstream(relay=relay.listen(connect(relay.dial)))
    sent = random.Random(1).randbytes(5 * 2**20)
    assert (
        exchange(upstream, Route.to_server(f"tcp://127.0.0.1:{server.port}"), sent)
        == b"hello " + sent.upper()
    )


def test_the_upstream_proxy_is_reached_from_the_client(connect, serve):
    proxy = serve(WebServer(proxy_to(serve(TcpServer()).port)))
    upstream = Upstream(f"http://127.0.0.1:{proxy.port}", relay=relay.listen(connect(relay.dial)))

    async def talk():
        reader, writer = await Dialler(upstream).dial(Route("api.test", 80, tls=False), (), tunnel=True)
        writer.write(b"word")
        answer = await reader.readexactly(4)
        writer.close()
        return answer

    assert (asyncio.run(talk()), proxy.requests[0].path) == (b"WORD", "api.test:80")


def test_the_clients_loopback_is_refused_unless_the_route_allows_it(connect, serve):
    server, upstream = serve(TcpServer()), Upstream(relay=relay.listen(connect(relay.dial)))
    with pytest.raises(PrivateAddress, match=r"127\.0\.0\.1 is at the private address"):
        exchange(upstream, Route("127.0.0.1", server.port, tls=False))
    assert server.connections == 0


def test_a_refusal_and_a_reset_reach_the_site_as_errors(connect):
    upstream = Upstream(relay=relay.listen(connect(relay.dial)))

    def reset():
        with listener.accept()[0] as sock:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        route = Route.to_server(f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(OSError, match="Connection refused"):
            exchange(upstream, route)
        listener.listen()
        with pytest.raises(ConnectionResetError):
            exchange(upstream, route, then=reset)


@pytest.mark.parametrize("seed", range(10))
def test_the_copy_ends_equal_to_the_trials_folder(tmp_path, seed):
    choose, (there, here) = random.Random(seed), (tmp_path / "site", tmp_path / "client")
    original = mirror.Original(there)
    for folder in (there, here):
        (folder / "blobs").mkdir(parents=True)
    for _ in range(40):
        path = there / choose.choice(["events.jsonl", "blobs/n1", "blobs/n1.patch", "blobs/w2"])
        if (step := choose.choice(["ab", "ab", "wb", "remove", "copy", "copy"])) == "copy":
            for change in original.changes():
                mirror.apply(change, here)
        elif step == "remove":
            path.unlink(missing_ok=True)
        else:
            with path.open(step) as file:
                file.write(choose.randbytes(choose.choice([0, 9, 300_000])))
    for change in original.last_changes():
        mirror.apply(change, here)
    first, second = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        for folder in (there, here)
    )
    assert first == second


@pytest.mark.parametrize(
    "name", ["../x", "blobs/../../x", "blobs/..", "cut-1/events.jsonl", "events.jsonl\n"]
)
def test_the_site_can_write_only_a_log_or_a_blob(tmp_path, name):
    (tmp_path / "trial/blobs").mkdir(parents=True)
    with pytest.raises(InternalError, match="which no trial holds"):
        mirror.apply(FilePiece(name, 0, b"x"), tmp_path / "trial")
    assert (os.listdir(tmp_path), os.listdir(tmp_path / "trial")) == (["trial"], ["blobs"])
