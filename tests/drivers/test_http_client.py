"""The client of an HTTP agent, against a server in a network namespace of its own."""

import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from sandbox.drivers.http_client import AgentClient, Received
from sandbox.providers.http import HttpRequest
from sandbox.proxy.process import LOCAL_ADDRESS_6

pytestmark = pytest.mark.usefixtures("engine")

SERVER = """
import fcntl, socket, struct, sys
from sandbox.proxy import redirection
address, farewell = sys.argv[1:]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
if address != "::1":
    redirection._add_route(family, address)
listener = socket.create_server((address, 8080), family=family)
print(flush=True)
if farewell != "none":
    with listener.accept()[0] as idle:
        idle.sendall(farewell.encode())
    print(flush=True)
with listener.accept()[0] as sock:
    sock.recv(9999)
    sock.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nhi")
"""


@pytest.fixture
def start():
    def start(address, farewell="none"):
        command = ["unshare", "--net", sys.executable, "-c", SERVER, address, farewell]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(server.kill)
        assert server.stdout.readline()
        return server, stack.enter_context(closing(AgentClient(server.pid, 8080)))

    with ExitStack() as stack:
        yield start


def answer(client):
    return client.submit(lambda: client.exchange(HttpRequest("GET", "/"), Received())).result().body


@pytest.mark.parametrize("address", ["127.0.0.2", LOCAL_ADDRESS_6])
def test_a_server_is_found_at_any_address_of_the_container(start, address):
    _, client = start(address)
    client.submit(client.accepts).result()
    assert answer(client) == b"hi"


@pytest.mark.parametrize("farewell", ["", "HTTP/1.1 408 Request Timeout\r\n\r\n"], ids=["closed", "408"])
def test_a_server_may_end_the_first_connection_while_the_user_thinks(start, farewell):
    server, client = start("::1", farewell)
    client.submit(client.accepts).result()
    assert server.stdout.readline()
    assert answer(client) == b"hi"
