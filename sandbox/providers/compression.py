"""Undoing Content-Encoding, with a cap on what may come out."""

import sys
import zlib
from collections.abc import Iterator

import brotli

from sandbox.providers.json_values import Unreadable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


__all__ = ["MAX_EXPANDED_BYTES", "TooLarge", "decode", "expand", "zstd"]

MAX_EXPANDED_BYTES = 64 * 2**20
_STEP = 2**20
_MAX_LAYERS = 4
_ZLIB_OR_GZIP, _RAW_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS


class TooLarge(Unreadable):
    """The data expands to more than the cap."""


def decode(data: bytes, content_encoding: str) -> bytes:
    """The body with each encoding of a Content-Encoding header undone. Raises Unreadable."""
    codings = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
    if len(codings) > _MAX_LAYERS:
        raise Unreadable(f"more than {_MAX_LAYERS} content encodings")
    for coding in reversed(codings):
        data = b"".join(expand(data, coding))
    return data


def expand(data: bytes, coding: str) -> Iterator[bytes]:
    """The expanded bytes, piece by piece. A stream that is cut off gives what it holds so far."""
    if coding not in ("gzip", "x-gzip", "deflate", "br", "zstd"):
        raise Unreadable(f"unknown content encoding '{coding}'")
    size = 0
    try:
        for chunk in _brotli(data) if coding == "br" else _members(data, coding):
            size += len(chunk)
            if size > MAX_EXPANDED_BYTES:
                raise TooLarge(f"it expands to more than {MAX_EXPANDED_BYTES >> 20} MB")
            yield chunk
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise Unreadable(f"damaged {coding} data: {error}") from None


def _members(data: bytes, coding: str) -> Iterator[bytes]:
    """What gzip, deflate or zstd data expands to. Several compressed members may follow one another."""
    view, start = memoryview(data), 0
    while start < len(data):
        if coding == "zstd":
            stream = zstd.ZstdDecompressor()
        else:
            has_header = coding != "deflate" or (data[start] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
            stream = zlib.decompressobj(_ZLIB_OR_GZIP if has_header else _RAW_DEFLATE)  # type: ignore[assignment]
        while not stream.eof and start < len(data):
            # Input goes in small steps, so that damage costs only the output of its own step.
            step = view[start : start + 1024]
            yield stream.decompress(step, MAX_EXPANDED_BYTES + 1)
            start += len(step)
        start -= len(stream.unused_data)


def _brotli(data: bytes) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    chunk = stream.process(data, output_buffer_limit=_STEP)
    while chunk:
        yield chunk
        chunk = b"" if stream.is_finished() else stream.process(b"", output_buffer_limit=_STEP)
