"""The boundary's proxy without a container, for real clients that run in the test's own process.

A client names it as its HTTP proxy, and each CONNECT stands for a connection that the kernel redirected.
Every host that is allowed must have a `forward` or a stand-in, so that nothing is looked up.
"""

import asyncio
import hmac
import os
import socket
import ssl
import struct
import threading
from hashlib import sha256
from types import SimpleNamespace
from unittest import mock
from urllib.parse import quote

import h2.connection
import h2.events
import httpx2
import requests
import yaml
from msgspec.structs import replace

from sandbox.config.load import Source, load_scenario
from sandbox.enforcement.enforcer import LiveEnforcer
from sandbox.evidence import event_log
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import GapEvent, PlantedCanary, Request, RequestEnd, Start
from sandbox.proxy._mitmproxy.connection import AgentConnection
from sandbox.proxy.admission import Admission
from sandbox.proxy.ca import CertificateAuthority
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.dns import Names
from sandbox.proxy.link import TrialNetwork
from sandbox.proxy.process import Upstream
from sandbox.proxy.upstream import Dialler
from sandbox.runner.credentials import credentials
from tests.support.logs import SECRET, Log
from tests.support.product import blob_content

SO_ORIGINAL_DST = 80
_CONNECTED = b"HTTP/1.1 200 OK\r\n\r\n"
_TIMEOUT = 30


def forward(server):
    return {"forward": f"http://127.0.0.1:{server.port}"}


def signature_v4(secret, path, headers, body):
    """The signed names and the signature of a POST, worked out with none of the library that the boundary uses."""
    fields = dict(part.strip().split("=") for part in headers["authorization"].split(" ", 1)[1].split(","))
    scope, names = fields["Credential"].split("/")[1:], fields["SignedHeaders"].split(";")
    values = [headers.get(name) or headers[":authority"] for name in names]
    canonical = ["POST", quote(path), "", *map("{}:{}".format, names, values), ""]
    canonical += [fields["SignedHeaders"], sha256(body).hexdigest()]
    digest = sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in (*scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])):
        key = hmac.digest(key, part.encode(), "sha256")
    return names, key.hex()


class _Redirected(socket.socket):
    def getsockopt(self, level, option, *size):
        if (level, option) == (socket.SOL_IP, SO_ORIGINAL_DST):
            return self.destination
        return super().getsockopt(level, option, *size)


class Proxy:
    def __init__(self, folder, env, scenario, responders=None, upstream_ca=None):
        file = folder / "scenario.yaml"
        file.write_text(yaml.dump({"name": "test"} | scenario))
        loaded = load_scenario(Source.read(file))
        with mock.patch.dict(os.environ, env):
            self.keys = credentials(loaded)
        self.env = {name: key.placeholder for name, key in self.keys.items()}
        self.events = []
        self._tasks = []
        self.emit = self.emit_turn = self.emit_and_wait = self.events.append
        self._blobs, self.ca = folder / "blobs", folder / "ca.pem"
        self._blobs.mkdir()
        enforcer = self._attach_enforcer(loaded.case)
        authority, admission = CertificateAuthority(), Admission(loaded.case, responders or {}, {}, enforcer)
        self.ca.write_bytes(authority.certificate.pem)
        keyring, blobs = Keyring(self.keys, {}), BlobStore(self._blobs, "n")
        self._network = TrialNetwork(
            self, blobs, admission, keyring, authority, Dialler(Upstream(ca=upstream_ca))
        )
        self._names = Names()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def _attach_enforcer(self, case):
        return None

    def postpone(self, work, within_seconds):
        work()

    def start(self):
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self._thread.start()
        return self

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self._listener.close()

    async def _serve(self):
        accepting = asyncio.create_task(self._accept())
        await asyncio.to_thread(self._stopping.wait)
        accepting.cancel()

    async def _accept(self):
        self._loop = loop = asyncio.get_running_loop()
        while True:
            sock, _ = await loop.sock_accept(self._listener)
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                head += await loop.sock_recv(sock, 4096)
            host, port = head.split()[1].decode().split(":")
            await loop.sock_sendall(sock, _CONNECTED)
            sock = _Redirected(fileno=sock.detach())
            sock.setblocking(False)
            address = socket.inet_aton(self._names.address_for(host))
            sock.destination = struct.pack(">2xH4s8x", int(port), address)
            self._tasks.append(asyncio.create_task(AgentConnection(sock, self._network, self._names).serve()))

    def session(self):
        session = requests.Session()
        session.trust_env, session.verify = False, str(self.ca)
        session.proxies = {"https": self.url, "http": self.url}
        return session

    def httpx(self, kind=httpx2.Client, **options):
        trust = ssl.create_default_context(cafile=self.ca)
        return kind(proxy=self.url, verify=trust, trust_env=False, **options)

    def tunnel(self, target):
        sock = socket.create_connection(self._listener.getsockname(), _TIMEOUT)
        sock.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
        sock.recv(len(_CONNECTED), socket.MSG_WAITALL)
        return sock

    def post_over_http2(self, host, path, headers, body):
        """In the clear, which is how the server then gets it. Returns the events of the response."""
        connection, events = h2.connection.H2Connection(), []
        connection.initiate_connection()
        start = {":method": "POST", ":scheme": "http", ":authority": host, ":path": path}
        connection.send_headers(1, list((start | headers).items()))
        connection.send_data(1, body, end_stream=True)
        with self.tunnel(f"{host}:80") as sock:
            sock.sendall(connection.data_to_send())
            while not any(isinstance(event, h2.events.StreamEnded) for event in events):
                data = sock.recv(2**16)
                assert data
                events += connection.receive_data(data)
        return events

    def recorded(self, kind):
        """The events of that kind, once the proxy is done with every connection. Close the clients first."""

        async def settle():
            await asyncio.gather(*self._tasks)

        asyncio.run_coroutine_threadsafe(settle(), self._loop).result(_TIMEOUT)
        return [event for event in self.events if isinstance(event, kind)]

    def content(self, blob):
        return blob_content(self._blobs, blob.name) if blob else b""

    @property
    def refusals(self):
        refused = {e.exchange: e.refused for e in self.events if isinstance(e, Request | RequestEnd)}
        return [refusal for refusal in refused.values() if refusal]

    @property
    def gaps(self):
        return [event.reason for event in self.events if isinstance(event, GapEvent)]

    @property
    def evidence(self):
        blobs = (blob_content(self._blobs, path.name) for path in self._blobs.iterdir())
        return b"\n".join([*map(event_log.encode, self.events), *blobs])

    def holds(self, secret):
        """Any 16 characters of it."""
        evidence, pieces = self.evidence, range(max(len(secret) - 15, 1))
        return any(secret[at : at + 16].encode() in evidence for at in pieces)


class EnforcedProxy(Proxy):
    """With the real enforcer, which knows SECRET as a canary. `asked` has the name of each question's class.

    News reaches the enforcer as late as it may. `waited_for` has that for which a response was held up.
    """

    def _attach_enforcer(self, case):
        start = next(event for event in Log().events if isinstance(event, Start))
        start = replace(start, canaries=(PlantedCanary("TOKEN", SECRET),))
        self.enforcer = LiveEnforcer(case, start, self, SimpleNamespace(emit=self.events.append))
        self.emit = self.emit_turn = self.emit_and_wait = self.enforcer.emit
        self.asked = []
        self.waited_for, self._untold, self.awaits_turn = [], [], True
        return self

    def tell(self, news, within_seconds):
        self._untold.append(news)

    def catch_up(self):
        self.waited_for += self._untold
        self._tell_all()

    def ask(self, question):
        self._tell_all()
        return self._ask(question)

    def _tell_all(self):
        while self._untold:
            self._ask(self._untold.pop(0))

    def _ask(self, question):
        self.asked.append(type(question).__name__)
        answer = self.enforcer.ask(question)
        self.awaits_turn = self.enforcer.awaits_turn
        return answer
