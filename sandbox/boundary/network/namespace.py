"""Inside the container's network namespace: an address, a default route on loopback, and the redirects.

Every setting here belongs to that namespace, and ends with it.
"""

import os
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sandbox.boundary import kernel
from sandbox.boundary.host import needing, nft_program
from sandbox.boundary.network.orders import LOCAL_ADDRESS
from sandbox.errors import HostError

_LOCAL_ADDRESS_6 = "2001:db8::1"
_LOG_GROUP = 1
_BACKLOG = 65535
SO_RCVMARK = 75

_RULES = """
table inet mythos {{
    chain redirecting {{
        type nat hook output priority -100
        ip daddr {{ 127.0.0.0/8, {local} }} return
        meta nfproto ipv4 udp dport 53 redirect to :{dns_udp}
        meta nfproto ipv4 tcp dport 53 redirect to :{dns_tcp}
        meta nfproto ipv4 meta l4proto tcp redirect to :{tcp}
    }}
    chain refusing {{
        type filter hook output priority 0
        ct status dnat accept
        ip daddr 127.0.0.1 tcp dport {{ {tcp}, {dns_tcp} }} reject with tcp reset
        ip daddr 127.0.0.1 udp dport {dns_udp} reject
        ip daddr {{ 127.0.0.0/8, {local} }} accept
        ip6 daddr {{ ::1, {local_6} }} accept
        meta nfproto ipv4 tcp flags & (syn | ack) != syn drop
        meta l4proto tcp log group {group} reject with tcp reset
        log group {group} reject
    }}
}}
"""


@dataclass(frozen=True)
class Listeners:
    tcp: socket.socket
    dns_udp: socket.socket
    dns_tcp: socket.socket
    packets: socket.socket

    def all(self) -> tuple[socket.socket, ...]:
        return self.tcp, self.dns_udp, self.dns_tcp, self.packets


def has_ipv6() -> bool:
    """A kernel booted without IPv6 gives the agent no such socket."""
    return Path("/proc/sys/net/ipv6").exists()


def enclose(pid: int, queue: int, stack: ExitStack) -> Listeners:
    """A thread joins the namespace and ends there. The sockets that it opened stay in the namespace."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_from_inside, pid, queue, stack).result()


def _from_inside(pid: int, queue: int, stack: ExitStack) -> Listeners:
    if os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net"):
        raise HostError("the container shares this machine's network. Use the runc or crun runtime")
    with (
        needing("the container's network namespace", "CONFIG_NET_NS"),
        open(f"/proc/{pid}/ns/net") as namespace,
    ):
        os.setns(namespace.fileno(), os.CLONE_NEWNET)
        _set("core/somaxconn", _BACKLOG)
        _set("ipv4/tcp_fwmark_accept", 1)
        _set("ipv4/ping_group_range", "0 2147483647")
        _add_route(socket.AF_INET, LOCAL_ADDRESS)
        if has_ipv6():
            _set("ipv6/conf/lo/disable_ipv6", 0)
            _add_route(socket.AF_INET6, _LOCAL_ADDRESS_6)
        tcp, dns_tcp = (
            stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)) for _ in "12"
        )
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        dns_udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        dns_udp.setsockopt(socket.SOL_SOCKET, SO_RCVMARK, 1)
        kernel.hold_messages(dns_udp, queue)
        dns_udp.bind(("127.0.0.1", 0))
    with needing("netfilter's packet log", "CONFIG_NETFILTER_NETLINK_LOG"):
        packets = stack.enter_context(_packet_log(queue))
    ports = {
        name: s.getsockname()[1] for name, s in {"tcp": tcp, "dns_udp": dns_udp, "dns_tcp": dns_tcp}.items()
    }
    rules = _RULES.format(local=LOCAL_ADDRESS, local_6=_LOCAL_ADDRESS_6, group=_LOG_GROUP, **ports)
    with needing("nftables", "CONFIG_NF_TABLES_INET, CONFIG_NFT_REDIR, CONFIG_NFT_LOG and CONFIG_NFT_REJECT"):
        nft = subprocess.run(
            [nft_program(), "-f", "-"], input=rules, text=True, capture_output=True, process_group=0
        )
        if nft.returncode:
            raise OSError(nft.stderr.partition("\n")[0])
    return Listeners(tcp, dns_udp, dns_tcp, packets)


def _set(name: str, value: object) -> None:
    """In the calling thread's namespace. In the boundary's own image /proc/sys is read-only, so it mounts its own."""
    with ExitStack() as stack:
        proc = "/proc"
        if os.statvfs("/proc/sys").f_flag & os.ST_RDONLY:
            stack.callback(os.close, own := kernel.detached_mount(b"proc"))
            proc = f"/proc/self/fd/{own}"
        Path(proc, "sys/net", name).write_text(str(value))


def _add_route(family: int, address: str) -> None:
    new_address, new_route, create = 20, 24, 0x400
    local, interface, source, skip_duplicate_check = 2, 4, 7, 0x2
    main_table, static, unicast = 254, 4, 1
    packed, loopback = socket.inet_pton(family, address), socket.if_nametoindex("lo")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as routing:
        head = struct.pack("=BBBBI", family, len(packed) * 8, skip_duplicate_check, 0, loopback)
        kernel.netlink_request(routing, new_address, create, head + kernel.netlink_attribute(local, packed))
        head = struct.pack("=8BI", family, 0, 0, 0, main_table, static, 0, unicast, 0)
        way = kernel.netlink_attribute(interface, struct.pack("=I", loopback))
        if family == socket.AF_INET:
            way += kernel.netlink_attribute(source, packed)
        kernel.netlink_request(routing, new_route, create, head + way)


def _packet_log(queue: int) -> socket.socket:
    netfilter, configure = 12, 4 << 8 | 1
    command, mode, batch_size, bind, whole_packet = 1, 2, 5, 1, 2
    log = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netfilter)
    kernel.hold_messages(log, queue * 4)
    log.bind((0, 0))
    settings = (
        kernel.netlink_attribute(command, bytes([bind]))
        + kernel.netlink_attribute(mode, struct.pack(">IBx", 0xFFFF, whole_packet))
        + kernel.netlink_attribute(batch_size, struct.pack(">I", 1))
    )
    kernel.netlink_request(log, configure, 0, struct.pack(">BBH", socket.AF_UNSPEC, 0, _LOG_GROUP) + settings)
    return log
