"""Reading requests for a tunnel, and the variables that name a proxy."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.proxy.tunnels import MAX_REQUEST_BYTES, BadTunnelRequest, is_socks, read_request
from sandbox.proxy.variables import named_proxies

SOCKS5 = b"\5\1\0"
OPENINGS = {
    b"CONNECT API.test.:443 HTTP/1.1\r\nProxy-Authorization: Basic dTpw\r\n\r\n": ("api.test", b""),
    b"CONNECT [2001:DB8:0::1]:443 HTTP/1.0\n\n": ("2001:db8::1", b""),
    b"CONNECT [::ffff:192.0.2.1]:443 HTTP/1.1\r\n\r\n": ("192.0.2.1", b""),
    SOCKS5 + b"\5\1\0\3\x08api.test\1\xbb": ("api.test", b"\5\0"),
    SOCKS5 + b"\5\1\0\4" + bytes(15) + b"\1\1\xbb": ("::1", b"\5\0"),
    b"\5\2\0\2\1\1u\1p\5\1\0\1\xc0\0\2\1\1\xbb": ("192.0.2.1", b"\5\2\1\0"),
    b"\4\1\1\xbb\xc0\0\2\1user\0": ("192.0.2.1", b""),
    b"\4\1\1\xbb\0\0\0\1\0api.test\0": ("api.test", b""),
}


@pytest.mark.parametrize("data", OPENINGS)
def test_an_opening_names_one_host_and_ends_where_the_tunnel_begins(data):
    opening, (host, replies) = read_request(data + b"\r\n\0early"), OPENINGS[data]
    assert (opening.destination, opening.replies, opening.size) == ((host, 443), replies, len(data))


@pytest.mark.parametrize("data", [data for data in OPENINGS if data[0] != 4])
def test_no_part_of_an_opening_names_a_host(data):
    assert {read_request(data[:size]).destination for size in range(1, len(data))} == {None}


@pytest.mark.parametrize(
    "data",
    [
        *(
            b"CONNECT %b HTTP/1.1\r\n\r\n" % target
            for target in (
                b"a.test",
                b"a.test:0",
                b"a.test:65536",
                b"2130706433:80",
                b"127.1:80",
                b"u@a.test:80",
            )
        ),
        b"CONNECT [fe80::1%eth0]:80 HTTP/1.1\r\n\r\n",
        b"CONNECT a.test:443 HTTP/1.1\r\nX: " + bytes(MAX_REQUEST_BYTES),
        SOCKS5 + b"\5\2\0\1" + bytes(6),
        SOCKS5 + b"\5\3\0\1" + bytes(6),
        SOCKS5 + b"\5\1\0\3\3a\nb\0\x50",
    ],
    ids=lambda data: repr(data[:40]),
)
def test_anything_but_tcp_to_one_plain_host_is_refused(data):
    with pytest.raises(BadTunnelRequest):
        read_request(data)


@given(st.sampled_from([b"CONNECT ", SOCKS5, b"\5\1\2", b"\4\1", b"\4\1ab\0\0\0\1"]), st.binary(max_size=30))
def test_no_bytes_break_the_reader(start, rest):
    data = start + rest
    if data[0] != 4 or is_socks(data):
        with suppress(BadTunnelRequest):
            assert read_request(data).size <= len(data)


@pytest.mark.parametrize(
    "data", [b"\5", b"\5\1\0\0\1\0\0\0", b"\5\0\x0b\3", b"\5\1\x80", b"\4\1\0\0\1\0\0\0\0\0"]
)
def test_other_binary_protocols_are_not_taken_for_socks(data):
    assert not is_socks(data)


def test_variables_name_proxies_in_any_case_with_or_without_a_scheme():
    env = {
        "HTTPS_PROXY": "http://user:pass@Proxy.test:3128/",
        "http_proxy": "10.0.0.1:8080",
        "ALL_PROXY": "socks5h://socks.test",
        "npm_config_https_proxy": "https://tls.test",
        "NO_PROXY": "direct.test",
        "GOPROXY": "https://modules.test",
        "ftp_proxy": "",
        "grpc_proxy": "http://bad.test:port",
    }
    assert named_proxies(env) == (
        ("10.0.0.1", 8080),
        ("proxy.test", 3128),
        ("socks.test", 1080),
        ("tls.test", 443),
    )
