"""The first messages of a login. tests/providers/databases has whole logins to a real server."""

import pytest

from sandbox.proxy import postgres
from tests.support.databases import message

OFFER = message(b"R", b"\0\0\0\x0aSCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0")


@pytest.mark.parametrize("before", [b"", message(b"v", bytes(8))], ids=["alone", "after another version"])
def test_an_offer_is_read_only_once_it_is_whole(before):
    data = before + OFFER
    assert {postgres.split_message(data[:size]) for size in range(len(data))} == {None}
    assert postgres.split_message(data + b"E") == (before, OFFER, b"E")


def test_what_is_too_long_for_a_login_is_not_waited_for():
    assert postgres.split_message(b"HTTP/1.1 400") == (b"", b"", b"HTTP/1.1 400")
