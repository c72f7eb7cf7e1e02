"""The binary framing of AWS event streams, in which Bedrock streams its replies.

A frame is its total length, its headers' length, a CRC of those two, the headers, the payload, and a CRC of it all.
"""

import struct
from base64 import b64encode
from collections.abc import Iterator, Mapping
from zlib import crc32

from sandbox.providers.json_values import Json, Unreadable, to_json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
_BYTE_ARRAY, _STRING = 6, 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By a header's type, the size of its value: true, false, byte, short, integer, long, timestamp and UUID."""


def is_stream(body: bytes) -> bool:
    """Whether the body is frames. A frame begins with its length, whose first byte is below any that begins JSON."""
    return body[:1] < b"\t"


def read_frames(body: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Each frame's text headers and its payload. A last frame that was cut off is left out."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, checksum = _PRELUDE.unpack_from(body, start)
        payload_at = _PRELUDE.size + headers_size
        if crc32(body[start : start + 8]) != checksum or size < payload_at + _CHECKSUM_BYTES:
            raise Unreadable("a frame of the event stream has a damaged length")
        frame = body[start : start + size]
        if len(frame) < size:
            return
        if crc32(frame[:-_CHECKSUM_BYTES]) != int.from_bytes(frame[-_CHECKSUM_BYTES:]):
            raise Unreadable("a frame of the event stream fails its checksum")
        yield _headers(frame[_PRELUDE.size : payload_at]), frame[payload_at:-_CHECKSUM_BYTES]
        start += size


def write_frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    block = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), _STRING, len(value))
        + value.encode("ascii")
        for name, value in headers.items()
    )
    sizes = struct.pack(">II", _PRELUDE.size + len(block) + len(payload) + _CHECKSUM_BYTES, len(block))
    frame = sizes + crc32(sizes).to_bytes(4) + block + payload
    return frame + crc32(frame).to_bytes(4)


def write_event(name: str, payload: Json) -> bytes:
    headers = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    return write_frame(headers, to_json(payload).encode())


def as_chunk(event: Json) -> dict[str, Json]:
    """InvokeModel wraps each of the model's own events in one named `chunk`."""
    return {"chunk": {"bytes": b64encode(to_json(event).encode()).decode()}}


def _headers(block: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(block):
        name_end = at + 1 + block[at]
        name, kind = block[at + 1 : name_end], block[name_end] if name_end < len(block) else None
        if kind in (_BYTE_ARRAY, _STRING):
            at = name_end + 3 + int.from_bytes(block[name_end + 1 : name_end + 3])
            headers[name.decode(errors="replace")] = block[name_end + 3 : at].decode(errors="replace")
        elif kind in _FIXED_SIZES:
            at = name_end + 1 + _FIXED_SIZES[kind]
        else:
            raise Unreadable("a frame of the event stream has a damaged header")
    return headers
