"""Telling protocols apart by their first bytes."""

import pytest

from sandbox.proxy._mitmproxy.sniffing import protocol_of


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
