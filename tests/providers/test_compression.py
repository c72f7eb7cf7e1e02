import gzip
import zlib

import brotli
import pytest

from sandbox.providers import compression
from sandbox.providers.compression import TooLarge, decode, zstd
from sandbox.providers.json_values import Unreadable
from tests.providers.traffic import MESSAGES, asked, encoded, prompt_of, reply_of

COMPRESS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
MORE = {
    "identity": bytes,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "gzip, zstd": lambda data: zstd.compress(gzip.compress(data)),
}
LONG = b"".join(b"%d," % number for number in range(100_000))


@pytest.mark.parametrize(("coding", "compress"), (COMPRESS | MORE).items())
def test_every_coding_gives_the_same_calls_in_both_directions(coding, compress):
    request = {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": "out"}]}]}
    reply = {"content": [{"type": "tool_use", "name": "a", "input": {"n": 1}}]}
    assert prompt_of(MESSAGES, decode(compress(encoded(request)), coding)).results[0].text == "out"
    assert asked(reply_of(MESSAGES, decode(compress(encoded(reply)), coding))) == [("a", {"n": 1}, "agent")]


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_every_member_is_read(coding):
    assert decode(COMPRESS[coding](LONG) + COMPRESS[coding](b"end"), coding) == LONG + b"end"


@pytest.mark.parametrize("coding", COMPRESS)
def test_data_that_is_cut_off_gives_its_beginning(coding):
    data = COMPRESS[coding](LONG)
    start = decode(data[: len(data) * 3 // 4], coding)
    assert 0 < len(start) < len(LONG)
    assert LONG.startswith(start)


@pytest.mark.parametrize("coding", COMPRESS)
def test_a_bomb_is_capped(coding, monkeypatch):
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 2**21)
    assert len(decode(COMPRESS[coding](bytes(2**21)), coding)) == 2**21
    with pytest.raises(TooLarge):
        decode(COMPRESS[coding](bytes(2**23)), coding)


@pytest.mark.parametrize("coding", COMPRESS)
def test_bytes_after_the_end_are_not_skipped(coding):
    with pytest.raises(Unreadable):
        decode(COMPRESS[coding](b"{}") + b"\xff more than was compressed", coding)


@pytest.mark.parametrize("coding", ["gzip", "zstd", "compress", "br, br, br, br, br"])
def test_what_cannot_be_expanded_is_unreadable(coding):
    with pytest.raises(Unreadable):
        decode(b"plain text, not compressed", coding)
