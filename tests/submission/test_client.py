"""The operator's client, against a server that only answers as an observer would."""

import json
from contextlib import contextmanager

import pytest

from sandbox.errors import HostError
from sandbox.submission.client import ObserverClient, follow
from sandbox.submission.protocol import Refusal
from tests.support.servers import WebServer

SEALED = 200, {"state": "sealed", "problem": None, "steps": [], "after": 0}


@contextmanager
def answering(*answers):
    left = list(answers)

    def respond(handler):
        status, body = left.pop(0)
        handler.reply(json.dumps(body).encode(), status)

    server = WebServer(respond).start()
    try:
        yield ObserverClient(f"http://127.0.0.1:{server.port}")
    finally:
        server.stop()
    assert left == []


def test_following_outlasts_an_observer_that_is_out_of_order_for_a_moment():
    with answering((503, {"error": "the observer is out of order"}), SEALED) as client:
        follow(client, "1", lambda totals_only: None)


@pytest.mark.parametrize(("status", "error"), [(499, Refusal), (520, HostError)])
def test_a_gateways_own_status_is_an_error_that_keeps_its_reason(status, error):
    with answering((status, {"error": "no route"})) as client, pytest.raises(error, match="no route"):
        client.status("1", 0)
