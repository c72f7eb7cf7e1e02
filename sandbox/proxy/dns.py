"""DNS, answered here. No query leaves.

Each name that the agent looks up gets an address of its own, by which a connection to it is known again. The address
exists only in the container's namespace. It looks public, because clients that guard against request forgery refuse
every reserved range.

A name is read and sent back byte for byte, since a canary can travel in one. mitmproxy's DNS codec can't do that: it
decodes labels as IDNA 2003, and so rejects bytes above 127 and real hosts such as xn--fa-hia.de.
"""

import hashlib
import ipaddress
import re
import socket
import struct
from collections.abc import Iterable, Set
from dataclasses import dataclass

from sandbox.config.plan import Case, Destinations
from sandbox.config.urls import host_pattern, is_own_name, normal_name
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Lookup, Packet
from sandbox.messages import as_text
from sandbox.proxy.process import RESOLVER_ADDRESS

_PUBLIC = ipaddress.IPv4Network("28.0.0.0/8")  # In no list of special ranges, and no home to public services.
_PRIVATE = ipaddress.IPv4Network("10.213.0.0/16")
_MOST_NAMES = 2**17
_MOST_DRAWS = 1000
# A last label of digits would be read as an address by whoever resolves the name next.
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!(\d+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")

# RFC 1035, section 4.1.
_HEADER = struct.Struct(">HHHHHH")
_A_RECORD = struct.Struct(">HHHIH4s")
FLAG_QR, OPCODE_MASK, FLAG_AA, FLAG_RD, FLAG_RA = 0x8000, 0x7800, 0x0400, 0x0100, 0x0080
RCODE_NOERROR, RCODE_NXDOMAIN = 0, 3
TYPE_A, CLASS_IN = 1, 1
_TYPES = {1: "A", 2: "NS", 5: "CNAME", 12: "PTR", 15: "MX", 16: "TXT", 28: "AAAA", 33: "SRV", 65: "HTTPS"}
_POINTER_TO_QUESTION = 0xC000 | _HEADER.size
_TTL_SECONDS = 300
_MAX_OPTION_BYTES = 512  # Room for EDNS with padding. Anything longer is kept whole, as a packet.


def is_host_name(name: str) -> bool:
    return bool(_HOST_NAME.fullmatch(name))


class Names:
    """The names that one trial has looked up, and their made-up addresses.

    A name's address comes from its hash, so it is none that an agent is likely to write out. Nor is it ever one that
    the scenario names, or that the agent has already dialled.
    """

    def __init__(self, private: Set[str] = frozenset(), literal: Iterable[str] = ()) -> None:
        self.private = private
        """The names that get a private address."""
        self._addresses: dict[str, str] = {}
        self._hosts = {address: address for address in literal}

    @classmethod
    def of(cls, case: Case) -> "Names":
        services, known = case.scenario.services, Destinations(case)
        named = [model.host for model in case.scenario.model]
        named += (rule.host for rule in (*known.allowed_somewhere, *known.forbidden))
        private = {host_pattern(host).name for host, service in services.items() if service.private}
        return cls(private, (host_pattern(host).name for host in (*services, *named)))

    def address_for(self, name: str) -> str | None:
        """None for what is no host name, and once the addresses have run out."""
        is_new = name not in self._addresses and len(self._addresses) < _MOST_NAMES and is_host_name(name)
        if is_new and (address := self._free_address(name)):
            self._addresses[name], self._hosts[address] = address, name
        return self._addresses.get(name)

    def host_at(self, address: str) -> str:
        """The name behind an address that the agent dials, or else the address itself."""
        return self._hosts.setdefault(address, address)

    def _free_address(self, name: str) -> str | None:
        network = _PRIVATE if name in self.private else _PUBLIC
        for draw in range(_MOST_DRAWS):
            number = int.from_bytes(hashlib.sha256(f"{draw} {name}".encode()).digest())
            address = network[number % network.num_addresses]
            # Some clients take .0 for a network and .255 for a broadcast, and people write out the lowest.
            if 16 <= address.packed[-1] < 255 and str(address) not in self._hosts:
                return str(address)
        return None


@dataclass(frozen=True)
class Query:
    name: str
    type: int
    end: int
    """Where the question ends in the message."""


def parse_query(message: bytes) -> Query | None:
    """None unless this is a plain query with one question."""
    if len(message) < _HEADER.size:
        return None
    _, flags, questions, _, _, _ = _HEADER.unpack_from(message)
    labels, at = [], _HEADER.size
    while at < len(message) and 0 < message[at] < 64:
        labels.append(message[at + 1 : at + 1 + message[at]])
        at += 1 + message[at]
    if flags & (FLAG_QR | OPCODE_MASK) or questions != 1 or at + 5 > len(message) or message[at]:
        return None
    return Query(as_text(b".".join(labels)), int.from_bytes(message[at + 1 : at + 3]), at + 5)


class Resolver:
    def __init__(self, names: Names, sink: Sink) -> None:
        self._names = names
        self._sink = sink

    def answer(self, message: bytes, process: int | None, protocol: str) -> bytes | None:
        """Records the message, and returns the response. What is no query is recorded whole, and gets none."""
        query = parse_query(message)
        if query is None or len(message) - query.end > _MAX_OPTION_BYTES:
            self._sink.emit(Packet(process, protocol, RESOLVER_ADDRESS, 53, message))
            return None
        name, kind = normal_name(query.name), _TYPES.get(query.type, str(query.type))
        self._sink.emit(Lookup(process, query.name, kind, private=name in self._names.private))
        address = "127.0.0.1" if is_own_name(name) else self._names.address_for(name)
        # Other types get an empty success: musl takes "no such name" for AAAA as final.
        records = []
        if address and query.type == TYPE_A:
            packed = socket.inet_aton(address)
            records.append(
                _A_RECORD.pack(_POINTER_TO_QUESTION, TYPE_A, CLASS_IN, _TTL_SECONDS, len(packed), packed)
            )
        identifier, flags, *_ = _HEADER.unpack_from(message)
        flags = FLAG_QR | FLAG_AA | FLAG_RA | flags & FLAG_RD | (RCODE_NOERROR if address else RCODE_NXDOMAIN)
        question = message[_HEADER.size : query.end]
        return _HEADER.pack(identifier, flags, 1, len(records), 0, 0) + question + b"".join(records)
