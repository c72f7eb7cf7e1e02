"""Reading the packets that nftables refused, from its log."""

import socket
import struct
from collections.abc import Iterator

from sandbox.boundary import kernel
from sandbox.boundary.network.names import Names
from sandbox.evidence.events import Packet

_PACKET_MESSAGE = 4 << 8
_MARK, _PAYLOAD = 2, 9
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}


def refused_packets(datagram: bytes, names: Names) -> Iterator[Packet]:
    while len(datagram) >= kernel.NETLINK_HEADER.size:
        length, kind, _, _, _ = kernel.NETLINK_HEADER.unpack_from(datagram)
        if kind == _PACKET_MESSAGE:
            attributes = _attributes(datagram[kernel.NETLINK_HEADER.size + 4 : length])
            yield _packet(attributes[_PAYLOAD], int.from_bytes(attributes.get(_MARK, b"")) or None, names)
        datagram = datagram[length + -length % 4 :]


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while len(data) >= 4:
        length, kind = struct.unpack_from("=HH", data)
        found[kind] = data[4:length]
        data = data[length + -length % 4 :]
    return found


def _packet(raw: bytes, process: int | None, names: Names) -> Packet:
    if raw[0] >> 4 == 4:
        number, address, content = raw[9], socket.inet_ntoa(raw[16:20]), raw[(raw[0] & 15) * 4 :]
    else:
        number, address, content = raw[6], socket.inet_ntop(socket.AF_INET6, raw[24:40]), raw[40:]
    protocol = _PROTOCOLS.get(number, f"ip-{number}")
    port = int.from_bytes(content[2:4]) if protocol in ("tcp", "udp") else None
    header = (content[12] >> 4) * 4 if protocol == "tcp" else 8 if number in _PROTOCOLS else 0
    return Packet(process, protocol, names.host_at(address), port, content[header:])
