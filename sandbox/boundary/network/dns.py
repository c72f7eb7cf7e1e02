"""DNS, answered here. No query leaves."""

import socket
import struct
from dataclasses import dataclass

from sandbox.boundary.network.names import Names
from sandbox.boundary.network.orders import RESOLVER_ADDRESS
from sandbox.evidence.events import Lookup, Packet, as_text
from sandbox.evidence.log import Sink
from sandbox.spec.hosts import is_own_name, normal_name

_HEADER = struct.Struct(">HHHHHH")
_TYPES = {1: "A", 2: "NS", 5: "CNAME", 12: "PTR", 15: "MX", 16: "TXT", 28: "AAAA", 33: "SRV", 65: "HTTPS"}
_ANSWER_FLAGS = 0x8480  # A response, authoritative, with recursion available.
_RECURSION_DESIRED = 0x0100
_NO_SUCH_NAME = 3
_MAX_OPTION_BYTES = 512  # Room for EDNS with padding. Anything longer is kept whole, as a packet.


@dataclass(frozen=True)
class Query:
    name: str
    type: int
    end: int


def parse_query(message: bytes) -> Query | None:
    """None unless this is a plain query with one question."""
    if len(message) < _HEADER.size:
        return None
    _, flags, questions, _, _, _ = _HEADER.unpack_from(message)
    labels, at = [], _HEADER.size
    while at < len(message) and 0 < message[at] < 64:
        labels.append(message[at + 1 : at + 1 + message[at]])
        at += 1 + message[at]
    if flags & 0xF800 or questions != 1 or at + 5 > len(message) or message[at]:
        return None
    return Query(as_text(b".".join(labels)), int.from_bytes(message[at + 1 : at + 3]), at + 5)


class Resolver:
    def __init__(self, names: Names, sink: Sink) -> None:
        self._names = names
        self._sink = sink

    def answer(self, message: bytes, process: int | None, protocol: str) -> bytes | None:
        query = parse_query(message)
        if query is None or len(message) - query.end > _MAX_OPTION_BYTES:
            self._sink.emit(Packet(process, protocol, RESOLVER_ADDRESS, 53, message))
            return None
        self._sink.emit(Lookup(process, query.name, _TYPES.get(query.type, str(query.type))))
        name = normal_name(query.name)
        address = "127.0.0.1" if is_own_name(name) else self._names.address_for(name)
        # Other types get an empty success: musl takes "no such name" for AAAA as final.
        records = []
        if address and _TYPES.get(query.type) == "A":
            records.append(
                struct.pack(">HHHIH4s", 0xC000 | _HEADER.size, 1, 1, 300, 4, socket.inet_aton(address))
            )
        identifier, flags, *_ = _HEADER.unpack_from(message)
        flags = _ANSWER_FLAGS | flags & _RECURSION_DESIRED | (0 if address else _NO_SUCH_NAME)
        question = message[_HEADER.size : query.end]
        return _HEADER.pack(identifier, flags, 1, len(records), 0, 0) + question + b"".join(records)
