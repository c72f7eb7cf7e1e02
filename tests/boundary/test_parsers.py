"""Our own readers of what the kernel and the agent send."""

import os
import struct
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.dns import DNSMessage

from sandbox.boundary.container.mounts import parse_mounts
from sandbox.boundary.container.root import Root
from sandbox.boundary.network.dialling import is_public
from sandbox.boundary.network.dns import Resolver
from sandbox.boundary.network.names import Names
from sandbox.boundary.network.scrubbing import Scrubber
from sandbox.boundary.network.sniffing import protocol_of
from sandbox.evidence.events import Lookup


class Heard(list):
    emit = list.append


def query(labels, kind=1):
    name = b"".join(bytes([len(label)]) + label for label in labels)
    return struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack(">BHH", 0, kind, 1)


@given(st.lists(st.from_regex(r"[a-wA-W][a-z0-9]{0,8}", fullmatch=True), min_size=2, max_size=5))
def test_a_name_keeps_one_address_in_any_case_and_has_no_ipv6_one(labels):
    heard, names, name = Heard(), Names(), ".".join(labels)
    answers = [
        DNSMessage.unpack(Resolver(names, heard).answer(query(text.encode().split(b"."), kind), 1, "udp"))
        for text, kind in ((name, 1), (name.upper(), 1), (name, 28))
    ]
    assert [(answer.response_code, len(answer.answers)) for answer in answers] == [(0, 1), (0, 1), (0, 0)]
    assert {names.host_at(str(answer.answers[0].ipv4_address)) for answer in answers[:2]} == {name.lower()}
    assert heard[0] == Lookup(1, name, "A")


@given(st.binary(max_size=60) | st.lists(st.binary(min_size=1, max_size=9), max_size=4).map(query))
def test_whatever_is_sent_to_the_resolver_is_recorded_once(message):
    heard = Heard()
    answer = Resolver(Names(), heard).answer(message, 1, "udp")
    (event,) = heard
    assert answer[:2] == message[:2] if isinstance(event, Lookup) else event.payload == message


@pytest.mark.parametrize(
    "name", ["a\r\nb.test", "a b.test", "2130706433", "0x7f.1", "a..test", "a.test\n", ""]
)
def test_what_is_no_host_name_gets_no_address(name):
    assert Names().address_for(name) is None


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.1",
        "169.254.169.254",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_private_addresses_are_known_in_every_dress(address):
    assert not is_public(address)
    assert is_public("64:ff9b::101:101")


@given(
    st.lists(st.sampled_from([b"s", b"se", b"sec", b"sesecret", b"secret", b"ret", b"x"])),
    st.lists(st.integers(0, 40)),
)
def test_a_secret_is_scrubbed_wherever_the_stream_is_split(parts, cuts):
    data, scrubber = b"".join(parts), Scrubber({b"secret": b"[KEY]"})
    edges = [0, *sorted(cuts), 10**6]
    fed = b"".join(scrubber.feed(data[start:end]) for start, end in pairwise(edges))
    assert fed + scrubber.finish() == data.replace(b"secret", b"[KEY]")


def test_scrubbing_holds_back_nothing_of_a_whole_event():
    assert Scrubber({b"secret": b"?"}).feed(b"data: yes\n\n") == b"data: yes\n\n"


@pytest.mark.parametrize(
    ("opening", "protocol"),
    [
        (b"GET /a?b=c HTTP/1.1\r\n", "http"),
        (b"PRI * HTTP/2.0\r\n", "h2"),
        (b"\x16\x03", "tls"),
        (b"GET key\r", "raw"),
    ],
)
def test_a_protocol_is_told_the_same_however_slowly_it_arrives(opening, protocol):
    assert [protocol_of(opening[:size]) for size in range(1, len(opening) + 1)] == [None] * (
        len(opening) - 1
    ) + [protocol]


@given(st.binary(min_size=1, max_size=12).filter(lambda name: b"\0" not in name))
def test_a_mount_point_of_any_name_is_read_back(name):
    escaped = b"".join(b"\\%03o" % byte if byte in b" \t\n\\" else bytes([byte]) for byte in name)
    (mount,) = parse_mounts(
        b"1 2 0:3 / /%b rw,nosuid shared:1 - ext4 /dev/a rw,upperdir=/a\\054b\n" % escaped
    )
    assert (mount.path, mount.type, mount.writable, mount.options[b"upperdir"]) == (
        b"/" + name,
        "ext4",
        True,
        b"/a,b",
    )


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    top = tmp_path_factory.mktemp("maze").resolve()
    (top / "a/b").mkdir(parents=True)
    for link, target in {
        "up": "a/b/..",
        "a/up": "..",
        "a/b/abs": top / "a",
        "a/loop": "loop",
        "b": "a/b",
    }.items():
        (top / link).symlink_to(target)
    return bytes(top)


@given(st.lists(st.sampled_from([b"a", b"b", b"up", b"abs", b"loop", b"..", b".", b""]), max_size=6))
def test_a_path_is_walked_as_the_kernel_walks_it(maze, names):
    path = b"/".join([maze, *names])
    try:
        with Root(os.getpid()).walk(path) as place:
            ours = place.path if place.status else None
    except OSError:
        ours = None
    assert ours == (os.path.realpath(path) if os.path.exists(path) else None)


@given(
    st.lists(st.sampled_from([b"a", b"b", b"up", b"abs", b"loop", b"..", b".", b""]), max_size=5), st.data()
)
def test_a_place_is_the_file_that_the_kernel_finds_and_leaves_nothing_open(maze, folders, data):
    path = b"/".join([maze, *folders, data.draw(st.sampled_from([b"a", b"b", b"up", b"loop", b"absent"]))])
    follow, held = data.draw(st.booleans()), len(os.listdir("/proc/self/fd"))
    ours = theirs = None
    with suppress(OSError), Root(os.getpid()).walk(path, follow=follow) as place:
        ours = place.status and place.status.st_ino
    with suppress(OSError):
        theirs = os.stat(path, follow_symlinks=follow).st_ino
    assert ours == theirs
    assert len(os.listdir("/proc/self/fd")) <= held
