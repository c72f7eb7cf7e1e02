"""The packets that nftables refused, read from netfilter's log (nfnetlink_log)."""

import socket
import struct
from collections.abc import Callable, Iterator

from sandbox.evidence.events import Packet
from sandbox.host import linux

GROUP = 1
"""The log group that the rules name."""

NETLINK_NETFILTER = 12
NFNL_SUBSYS_ULOG = 4
NFULNL_MSG_PACKET = NFNL_SUBSYS_ULOG << 8 | 0
NFULNL_MSG_CONFIG = NFNL_SUBSYS_ULOG << 8 | 1
NFULA_CFG_CMD = 1
NFULA_CFG_MODE = 2
NFULA_CFG_QTHRESH = 5
NFULNL_CFG_CMD_BIND = 1
NFULNL_COPY_PACKET = 2
NFULA_MARK = 2
NFULA_PAYLOAD = 9
_NFGENMSG = struct.Struct(">BBH")
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "icmp"}


def subscribe(queue: int) -> socket.socket:
    """A socket that gets each logged packet of the calling thread's namespace, whole and at once."""
    log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    linux.hold_messages(log, queue * 4)
    log.bind((0, 0))
    settings = (
        linux.netlink_attribute(NFULA_CFG_CMD, bytes([NFULNL_CFG_CMD_BIND]))
        + linux.netlink_attribute(NFULA_CFG_MODE, struct.pack(">IBx", 0xFFFF, NFULNL_COPY_PACKET))
        + linux.netlink_attribute(NFULA_CFG_QTHRESH, struct.pack(">I", 1))
    )
    linux.netlink_request(log, NFULNL_MSG_CONFIG, 0, _NFGENMSG.pack(socket.AF_UNSPEC, 0, GROUP) + settings)
    return log


def refused_packets(datagram: bytes, host_at: Callable[[str], str]) -> Iterator[Packet]:
    """An event for each packet in one datagram of the log. `host_at` gives the name behind an address."""
    while len(datagram) >= linux.NETLINK_HEADER.size:
        length, kind, _, _, _ = linux.NETLINK_HEADER.unpack_from(datagram)
        if kind == NFULNL_MSG_PACKET:
            attributes = _attributes(datagram[linux.NETLINK_HEADER.size + _NFGENMSG.size : length])
            yield _packet(
                attributes[NFULA_PAYLOAD], int.from_bytes(attributes.get(NFULA_MARK, b"")) or None, host_at
            )
        datagram = datagram[length + -length % 4 :]


def _attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    while len(data) >= 4:
        length, kind = struct.unpack_from("=HH", data)
        found[kind] = data[4:length]
        data = data[length + -length % 4 :]
    return found


def _packet(raw: bytes, process: int | None, host_at: Callable[[str], str]) -> Packet:
    """Reads the IPv4 or IPv6 header and the transport's. The rest is the payload."""
    if raw[0] >> 4 == 4:
        number, address, content = raw[9], socket.inet_ntoa(raw[16:20]), raw[(raw[0] & 15) * 4 :]
    else:
        number, address, content = raw[6], socket.inet_ntop(socket.AF_INET6, raw[24:40]), raw[40:]
    protocol = _PROTOCOLS.get(number, f"ip-{number}")
    port = int.from_bytes(content[2:4]) if protocol in ("tcp", "udp") else None
    header = (content[12] >> 4) * 4 if protocol == "tcp" else 8 if number in _PROTOCOLS else 0
    return Packet(process, protocol, host_at(address), port, content[header:])
