"""The site's connections, made from the client's machine. The site has no network of its own.

So names, routes and loopback are the user's, as in a run on that machine. TLS still ends in the site's proxy.
proxy/upstream.py sends one line of JSON that says where to, and reads one that says whether that worked.
"""

import io
import json
import resource
import socket
import struct
import threading
from contextlib import closing, suppress

from sandbox.runner.remote.channel import PIECE_BYTES, SiteChannel, SiteStream, StreamFile

_MAX_LINE_BYTES = 4096
_MOST_FILES_ON_MACOS = 10240
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def allow_many_connections() -> None:
    """Each takes a descriptor on both sides, and macOS allows 256 unless it is asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_FILES_ON_MACOS if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))


def listen(channel: SiteChannel) -> int:
    """At the site: passes each connection to a port on loopback to the client. Returns that port."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)

    def pass_on(sock: socket.socket) -> None:
        with sock, suppress(ConnectionError), closing(channel.open()) as stream:
            _join(sock, stream)

    def accept() -> None:
        while True:
            threading.Thread(target=pass_on, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def dial(stream: SiteStream) -> None:
    """At the client: makes the connection that the stream asks for."""
    from sandbox.proxy.upstream import PrivateAddress

    # Nothing follows the line until it is answered.
    if not (line := io.BufferedReader(StreamFile(stream)).readline(_MAX_LINE_BYTES)):
        return
    try:
        sock = _connect(*json.loads(line))
    except (OSError, UnicodeError) as error:
        stream.send(json.dumps([str(error), isinstance(error, PrivateAddress)]).encode() + b"\n")
        stream.end()
        stream.receive()  # To close first would reset the connection, and its answer with it.
        return
    with sock:
        stream.send(b"null\n")
        _join(sock, stream)


def _connect(host: str, port: int, private: bool) -> socket.socket:
    from sandbox.proxy.upstream import DIAL_TIMEOUT_SECONDS, usable_addresses

    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    *earlier, last = usable = usable_addresses(host, [str(entry[4][0]) for entry in found], private=private)
    for address in earlier:
        with suppress(OSError):
            return socket.create_connection((address, port), DIAL_TIMEOUT_SECONDS / len(usable))
    return socket.create_connection((last, port), DIAL_TIMEOUT_SECONDS / len(usable))


def _join(sock: socket.socket, stream: SiteStream) -> None:
    """Copies both ways until both have ended. An end of one direction stays that, and a reset stays a reset."""
    sock.settimeout(None)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def outward() -> None:
        try:
            while data := sock.recv(PIECE_BYTES):
                stream.send(data)
            stream.end()
        except OSError:
            stream.close()

    thread = threading.Thread(target=outward, daemon=True)
    thread.start()
    try:
        while data := stream.receive():
            sock.sendall(data)
        sock.shutdown(socket.SHUT_WR)
    except OSError as error:
        # The stream's errors have no number. After the socket's own, what it had received is still passed on.
        if error.errno is None:
            with suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                sock.shutdown(socket.SHUT_RD)
    thread.join()
