"""The one place where the boundary opens a connection to anything."""

import asyncio
import base64
import ipaddress
import json
import logging
import re
import socket
import ssl
from functools import cache
from urllib.parse import unquote, urlsplit

import certifi

from sandbox.config.urls import endpoint, is_address, is_own_name, normal_name
from sandbox.proxy import netns, postgres
from sandbox.proxy.admission import Route
from sandbox.proxy.process import Upstream

_log = logging.getLogger(__name__)

type Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

DIAL_TIMEOUT_SECONDS = 30
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")


class PrivateAddress(OSError):
    """The host is at a private address, and its route does not allow one."""


class PostgresTlsFailed(OSError):
    """The server was reached, but gave no TLS session that the boundary can trust."""


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not ip.is_multicast


def is_listed(host: str, port: int, no_proxy: str) -> bool:
    """Whether a value of NO_PROXY covers the host. No name is looked up, so a range covers only addresses."""
    return any(_covers(entry, host, port) for entry in no_proxy.replace(",", " ").split())


class Dialler:
    """Opens connections for admitted routes, directly or through the user's upstream proxy."""

    def __init__(self, upstream: Upstream) -> None:
        self._ca, self._relay = upstream.ca, upstream.relay
        self._proxy = urlsplit(upstream.proxy) if upstream.proxy else None
        self._no_proxy = upstream.no_proxy if upstream.proxy else ""

    def proxies(self, route: Route) -> bool:
        """Whether the route goes through the upstream proxy, which could not reach a private host."""
        direct = route.private or route.forwarded or is_listed(route.host, route.port, self._no_proxy)
        return self._proxy is not None and not direct

    @property
    def proxy_headers(self) -> dict[str, str]:
        if not self._proxy or self._proxy.username is None:
            return {}
        login = f"{unquote(self._proxy.username)}:{unquote(self._proxy.password or '')}"
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    async def dial(self, route: Route, protocols: tuple[str, ...], *, tunnel: bool) -> Streams:
        """Connects. Without `tunnel`, an upstream proxy is given the requests themselves, as plain HTTP expects."""
        how = "through the upstream proxy" if self.proxies(route) else "directly"
        _log.debug("dialling %s %s", endpoint(route.host, route.port), how)
        async with asyncio.timeout(DIAL_TIMEOUT_SECONDS):
            reader, writer = await (
                self._through_proxy(route, tunnel) if self.proxies(route) else _directly(route, self._relay)
            )
            if route.tls:
                await writer.start_tls(_tls(self._ca, protocols), server_hostname=route.host)
            elif route.asks_postgres_for_tls:
                await self._ask_postgres_for_tls(route, reader, writer)
            return reader, writer

    async def _ask_postgres_for_tls(
        self, route: Route, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Leaves the connection in the clear if the server declines."""
        try:
            writer.write(postgres.SSL_REQUEST)
            # Bytes that follow the letter came in the clear, and must not pass for part of the session.
            if (answer := await reader.read(2)) == postgres.AGREED:
                context = _unverified_tls() if route.is_local else _tls(self._ca, ())
                await writer.start_tls(context, server_hostname=route.host)
            elif answer != postgres.DECLINED:
                raise OSError(f"it answered {answer!r}")
        except BaseException as error:
            writer.close()
            if isinstance(error, OSError):
                raise PostgresTlsFailed(str(error)) from None
            raise

    async def _through_proxy(self, route: Route, tunnel: bool) -> Streams:
        """The proxy resolves the name, so only a literal address can be checked here."""
        assert self._proxy
        local = not is_public(route.host) if is_address(route.host) else is_own_name(route.host)
        if local:
            raise PrivateAddress(f"{route.host} is a private address")
        tls = _tls(self._ca, ()) if self._proxy.scheme == "https" else None
        port = self._proxy.port or (443 if tls else 80)
        if self._relay:
            reader, writer = await _relayed(self._relay, self._proxy.hostname or "", port, private=True)
            if tls:
                await writer.start_tls(tls, server_hostname=self._proxy.hostname)
        else:
            reader, writer = await asyncio.open_connection(self._proxy.hostname, port, ssl=tls)
        if tunnel:
            target = endpoint(route.host, route.port)
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.proxy_headers.items())
            writer.write(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{headers}\r\n".encode())
            status = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")[0]
            if not status.partition(b" ")[2].startswith(b"2"):
                writer.close()
                raise OSError(f"the upstream proxy answered {status[:100]!r}")
        return reader, writer


def _covers(entry: str, host: str, port: int) -> bool:
    if match := _WITH_PORT.fullmatch(entry):
        if int(match[2]) != port:
            return False
        entry = match[1]
    if entry == "*":
        return True
    if not is_address(host):
        domain = normal_name(entry).removeprefix("*.").lstrip(".")
        return f".{host}".endswith(f".{domain}")
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        return False
    return ipaddress.ip_address(host) in network


@cache
def _tls(extra_ca: str | None, protocols: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.load_verify_locations(certifi.where(), cadata=extra_ca)
    # Without this, OpenSSL trusts a chain only if it leads to a self-signed root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.set_alpn_protocols(protocols)
    return context


@cache
def _unverified_tls() -> ssl.SSLContext:
    """For a server with no network in between, whose certificate is usually its own work."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def usable_addresses(host: str, found: list[str], *, private: bool) -> list[str]:
    """Of a host's addresses, those that may be dialled. Raises PrivateAddress if there is none."""
    if usable := [address for address in dict.fromkeys(found) if private or is_public(address)]:
        return usable
    raise PrivateAddress(f"{host} is at the private address {found[0]}")


async def _relayed(relay: int, host: str, port: int, *, private: bool) -> Streams:
    """runner/remote/relay.py is the other end, and does there what `_directly` does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", relay)
    try:
        writer.write(json.dumps([host, port, private]).encode() + b"\n")
        if failure := json.loads(await reader.readuntil()):
            reason, is_private = failure
            raise PrivateAddress(reason) if is_private else OSError(reason)
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def _directly(route: Route, relay: int | None) -> Streams:
    """Dials the very address that was checked, so a second look-up can't give another."""
    if route.namespace:
        sock = await asyncio.to_thread(netns.connect_inside, route.namespace, route.port)
        return await asyncio.open_connection(sock=sock)
    if relay:
        return await _relayed(relay, route.host, route.port, private=route.private)
    found = await asyncio.get_running_loop().getaddrinfo(route.host, route.port, type=socket.SOCK_STREAM)
    usable = usable_addresses(route.host, [str(entry[4][0]) for entry in found], private=route.private)
    for address in usable:
        try:
            return await asyncio.wait_for(
                asyncio.open_connection(address, route.port), DIAL_TIMEOUT_SECONDS / len(usable)
            )
        except OSError as error:
            _log.debug("%s did not answer at %s (%s)", route.host, address, type(error).__name__)
            failure = error
    raise failure
