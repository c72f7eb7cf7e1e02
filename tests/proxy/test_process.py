"""The messages between our own processes."""

import socket
import threading

import pytest

from sandbox.proxy import process


def test_a_message_arrives_whole_when_a_read_returns_early():
    """A timeout makes each read return what is there, as a signal does."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.settimeout(30)
        sender = threading.Thread(target=process.send, args=(theirs, bytes(2**23)), daemon=True)
        sender.start()
        assert process.receive(ours) == (bytes(2**23), [])
        sender.join()


def test_a_peer_that_ends_inside_a_message_is_the_channels_end():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process.send(ours, "a whole message")
        theirs.sendall(theirs.recv(999)[:-5])
        theirs.close()
        with pytest.raises(EOFError):
            process.receive(ours)
