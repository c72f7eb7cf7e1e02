"""Looking up a header."""

import pytest
from mitmproxy import http

from sandbox.proxy._mitmproxy.heads import values_named


@pytest.mark.parametrize(
    ("name", "values"),
    [("accept", ["a", "\udcff"]), (b"ACCEPT", ["a", "\udcff"]), ("X-\udcff", ["é"]), ("acc", [])],
)
def test_a_name_matches_in_any_case_and_no_byte_is_lost(name, values):
    headers = http.Headers([(b"Accept", b"a"), (b"x-\xff", "é".encode()), (b"accept", b"\xff")])
    assert values_named(headers, name) == values
