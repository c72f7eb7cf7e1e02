"""Setting up the container's network namespace: its address, its nftables rules, and the boundary's sockets in it.

It gets a default route on loopback, so that every packet meets the rules. Every setting here belongs to that
namespace, and ends with it.
"""

import os
import socket
import struct
from collections.abc import Set
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import HostError
from sandbox.host import linux
from sandbox.host.requirements import needing
from sandbox.proxy import packet_log
from sandbox.proxy.netns import add_rules, has_ipv6
from sandbox.proxy.process import LOCAL_ADDRESS, LOCAL_ADDRESS_6

_BACKLOG = 65535

SO_RCVMARK = 75
RTM_NEWADDR = 20
RTM_NEWROUTE = 24
IFA_LOCAL = 2
IFA_F_NODAD = 0x2
RTA_OIF = 4
RTA_PREFSRC = 7
RT_TABLE_MAIN = 254
RTPROT_STATIC = 4
RTN_UNICAST = 1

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
# The port stays free for a proxy that the agent starts itself, which then gets the connections.
_LOOPBACK_PROXY_RULES = """
table ip mythos_proxy {{
    chain standing_in {{
        type filter hook prerouting priority -150
        ip daddr != 127.0.0.0/8 accept
        tcp dport {{ {ports} }} socket transparent {{ 0, 1 }} accept
        tcp dport {{ {ports} }} tproxy to 127.0.0.1:{tcp}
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


def redirect(pid: int, queue: int, stack: ExitStack, proxy_ports: Set[int]) -> Listeners:
    """Leaves the calling thread in that process's namespace."""
    if os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net"):
        raise HostError("the container shares this machine's network. Use the runc or crun runtime")
    with (
        needing("the container's network namespace", "CONFIG_NET_NS"),
        open(f"/proc/{pid}/ns/net") as namespace,
    ):
        os.setns(namespace.fileno(), os.CLONE_NEWNET)
        _set_sysctl("core/somaxconn", _BACKLOG)
        _set_sysctl("ipv4/tcp_fwmark_accept", 1)
        _set_sysctl("ipv4/ping_group_range", "0 2147483647")
        _add_route(socket.AF_INET, LOCAL_ADDRESS)
        if has_ipv6():
            _set_sysctl("ipv6/conf/lo/disable_ipv6", 0)
            _add_route(socket.AF_INET6, LOCAL_ADDRESS_6)
        tcp, dns_tcp = (
            stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)) for _ in range(2)
        )
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        dns_udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        dns_udp.setsockopt(socket.SOL_SOCKET, SO_RCVMARK, 1)
        linux.hold_messages(dns_udp, queue)
        dns_udp.bind(("127.0.0.1", 0))
    with needing("netfilter's packet log", "CONFIG_NETFILTER_NETLINK_LOG"):
        packets = stack.enter_context(packet_log.subscribe(queue))
    ports = {
        name: s.getsockname()[1] for name, s in {"tcp": tcp, "dns_udp": dns_udp, "dns_tcp": dns_tcp}.items()
    }
    rules = _RULES.format(local=LOCAL_ADDRESS, local_6=LOCAL_ADDRESS_6, group=packet_log.GROUP, **ports)
    with needing("nftables", "CONFIG_NF_TABLES_INET, CONFIG_NFT_REDIR, CONFIG_NFT_LOG and CONFIG_NFT_REJECT"):
        add_rules(rules)
    if proxy_ports:
        with needing("a proxy variable that names loopback", "CONFIG_NFT_SOCKET and CONFIG_NFT_TPROXY"):
            tcp.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
            add_rules(_LOOPBACK_PROXY_RULES.format(ports=", ".join(map(str, proxy_ports)), tcp=ports["tcp"]))
    return Listeners(tcp, dns_udp, dns_tcp, packets)


def _set_sysctl(name: str, value: object) -> None:
    """Sets net.NAME in the calling thread's namespace.

    In the boundary's own image /proc/sys is read-only, so there it mounts a /proc of its own.
    """
    with ExitStack() as stack:
        proc = "/proc"
        if os.statvfs("/proc/sys").f_flag & os.ST_RDONLY:
            stack.callback(os.close, own := linux.detached_mount(b"proc"))
            proc = f"/proc/self/fd/{own}"
        Path(proc, "sys/net", name).write_text(str(value))


def _add_route(family: int, address: str) -> None:
    """Gives loopback that address, and the default route."""
    packed, loopback = socket.inet_pton(family, address), socket.if_nametoindex("lo")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as routing:
        head = struct.pack("=BBBBI", family, len(packed) * 8, IFA_F_NODAD, 0, loopback)
        linux.netlink_request(
            routing, RTM_NEWADDR, linux.NLM_F_CREATE, head + linux.netlink_attribute(IFA_LOCAL, packed)
        )
        head = struct.pack("=8BI", family, 0, 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, 0, RTN_UNICAST, 0)
        attributes = linux.netlink_attribute(RTA_OIF, struct.pack("=I", loopback))
        if family == socket.AF_INET:
            attributes += linux.netlink_attribute(RTA_PREFSRC, packed)
        linux.netlink_request(routing, RTM_NEWROUTE, linux.NLM_F_CREATE, head + attributes)
