"""Real PostgreSQL and Redis servers on loopback, and a way for real clients to reach them through the proxy."""

import glob
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.evidence import events as e
from tests.support.logs import Log
from tests.support.product import wait_for
from tests.support.servers import _Background

PASSWORD = "hunter2-correct-horse"


def program(name):
    folders = [os.environ["PATH"], *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)]
    return shutil.which(name, path=":".join(folders))


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


@contextmanager
def _running(command, is_ready, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            wait_for(lambda: subprocess.run(is_ready, capture_output=True).returncode == 0)
            yield
        finally:
            server.terminate()


@contextmanager
def postgres_server():
    """Gives its port and its certificate. Its user `shop` has the PASSWORD.

    It offers TLS, which the database `template1` requires. The database `template0` wants a client's certificate.
    """
    port, user = str(_free_port()), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o777)
        (folder / "password").write_text(PASSWORD)
        for command in (
            [program("initdb"), "-N", "-D", "data", "-U", "shop", "-E", "UTF8", "--locale=C", "--pwfile=password"],
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=db.test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "data/server.key", "-out", "data/server.crt"],
        ):  # fmt: skip
            subprocess.run(command, check=True, capture_output=True, cwd=folder, **user)
        (folder / "data/pg_hba.conf").write_text(
            "host postgres all all scram-sha-256\nhostssl template1 all all scram-sha-256\nhostssl template0 all all cert\n"
        )
        serve = [program("postgres"), "-D", "data", "-F", "-l", "-h", "127.0.0.1", "-p", port, "-k", ""]
        serve += ["-c", "ssl_ca_file=server.crt"]
        with _running(serve, [program("pg_isready"), "-h", "127.0.0.1", "-p", port], cwd=folder, **user):
            yield int(port), (folder / "data/server.crt").read_text()


@contextmanager
def redis_server():
    port = str(_free_port())
    serve = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--requirepass", PASSWORD]
    with _running(serve, ["redis-cli", "-h", "127.0.0.1", "-p", port, "ping"]):
        yield int(port)


class Door(_Background, socketserver.ThreadingTCPServer):
    """A port on loopback that leads through the proxy to one host, for clients that know no proxies."""

    def __init__(self, proxy, target):
        super().__init__(("127.0.0.1", 0), None)
        self._proxy, self._target = proxy, target

    def finish_request(self, client, _):
        with self._proxy.tunnel(self._target) as tunnel:
            back = threading.Thread(target=_pump, args=(tunnel, client))
            back.start()
            _pump(client, tunnel)
            back.join()


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def log_of(proxy, **scenario):
    """A finished trial with all that the proxy recorded. Close the clients first."""
    log = Log(**scenario).add(*proxy.recorded(e.Event))
    for event in log.events:
        for blob in (getattr(event, name) for name in event.__struct_fields__):
            if isinstance(blob, e.Blob):
                log.blobs[blob.name] = proxy.content(blob)
    return log.finish("Done.")


def resp(*commands):
    """Each command's words, as redis-py sends them."""
    from redis.connection import Connection

    return b"".join(b"".join(Connection().pack_command(*words)) for words in commands)


def message(kind, body=b""):
    """One of PostgreSQL's."""
    return kind + (len(body) + 4).to_bytes(4) + body


LOGIN = message(b"", b"\0\3\0\0user\0shop\0\0")


def queries(*texts):
    return LOGIN + b"".join(message(b"Q", text.encode() + b"\0") for text in texts)
