"""Servers on loopback that play the hosts outside the boundary."""

import select
import socket
import socketserver
import ssl
import struct
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h2.config
import h2.connection
import h2.events
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    """The CA of the outside world, with one certificate for every name under .test that tests use."""

    NAMES = ("api.test", "other.test", "model.test", "*.cdn.test")

    def __init__(self, folder):
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=outside")
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, self.NAMES)), critical=False)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        self.certificate, self.key = folder / "outside.pem", folder / "outside.key"
        self.certificate.write_bytes(certificate.public_bytes(pem))
        self.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.key)
        return context


class _Background:
    daemon_threads = True
    request_queue_size = 1024

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        self.shutdown()
        self.server_close()

    @property
    def port(self):
        return self.server_address[1]

    def handle_error(self, request, client_address):
        """The boundary hangs up on purpose in many tests."""


class Resolver(_Background, socketserver.UDPServer):
    """Gives loopback for every name, and remembers what it was asked."""

    def __init__(self, address):
        super().__init__((address, 53), None)
        self.asked = []
        self.addresses = {}

    def finish_request(self, request, client):
        query, sock = request
        end = query.index(0, 12)
        labels, at = [], 12
        while at < end:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        self.asked.append(name := ".".join(labels))
        wants_a = query[end + 1 : end + 3] == b"\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(self.addresses.get(name, "127.0.0.1"))
        sock.sendto(
            query[:2] + struct.pack(">5H", 0x8180, 1, wants_a, 0, 0) + query[12 : end + 5] + record * wants_a,
            client,
        )


@dataclass
class Received:
    method: str
    path: str
    headers: object
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._serve

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        while self.headers.get("transfer-encoding") and (
            chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
        ):
            self.body += chunk
        self.server.requests.append(Received(self.command, self.path, self.headers, self.body))
        self.server.respond(self)

    def reply(self, body=b"ok", status=200, **headers):
        self.begin(status, content_length=len(body), **headers)
        self.wfile.write(body)

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass


class WebServer(_Background, ThreadingHTTPServer):
    def __init__(self, respond=None, tls=None, address=("127.0.0.1", 0)):
        super().__init__(address, _Handler)
        self.respond = respond or (lambda handler: handler.reply())
        self.requests = []
        self.connections = 0
        self._tls = tls

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # HTTPServer's own would look this machine's name up.

    def finish_request(self, request, client_address):
        self.connections += 1
        super().finish_request(
            self._tls.wrap_socket(request, server_side=True) if self._tls else request, client_address
        )


class TcpServer(_Background, socketserver.ThreadingTCPServer):
    """Sends its greeting, then echoes in upper case."""

    def __init__(self, greeting=b"", tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self._greeting, self._tls = greeting, tls
        self.connections = 0

    def finish_request(self, request, client_address):
        self.connections += 1
        sock = self._tls.wrap_socket(request, server_side=True) if self._tls else request
        sock.sendall(self._greeting)
        while data := sock.recv(65536):
            sock.sendall(data.upper())


class Http2Server(_Background, socketserver.ThreadingTCPServer):
    """HTTP/2 in the clear. `react(sock, connection, event)` sees every event."""

    def __init__(self, react):
        super().__init__(("127.0.0.1", 0), None)
        self._react = react
        self.connections = 0

    def finish_request(self, request, client_address):
        self.connections += 1
        connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        connection.initiate_connection()
        while data := request.recv(65536):
            for event in connection.receive_data(data):
                self._react(request, connection, event)
            request.sendall(connection.data_to_send())


def proxy_to(port):
    """For a WebServer that is an HTTP proxy: every tunnel leads to that port on loopback."""

    def respond(handler):
        if handler.command != "CONNECT":
            return handler.reply(b"from the proxy")
        handler.begin()
        with socket.create_connection(("127.0.0.1", port)) as server:
            other = {server: handler.connection, handler.connection: server}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        handler.close_connection = True
        return None

    return respond
