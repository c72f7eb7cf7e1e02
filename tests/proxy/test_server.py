"""A failure to record is never taken for the end of a stream."""

import asyncio
import errno
import socket
from unittest import mock

import pytest

from sandbox.proxy.dns import Names
from sandbox.proxy.server import ProxyServer


def test_a_full_disk_during_a_lookup_over_tcp_is_not_swallowed():
    server = ProxyServer([mock.Mock() for _ in range(4)], mock.Mock(), Names())
    server._resolver.answer = mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    ours, agents = socket.socketpair()
    with agents:
        agents.sendall(b"\0\1q")
    ours.setblocking(False)
    with pytest.raises(OSError, match="No space left"):
        asyncio.run(server._answer_stream(ours))
