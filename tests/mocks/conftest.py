import json
import textwrap

import pytest

from sandbox.config import yaml
from sandbox.config.services import Service
from sandbox.evidence import event_log
from sandbox.evidence.events import ServiceCall, ServiceState
from sandbox.mocks.service import ToolService
from sandbox.providers.http import HttpRequest


class StandIn:
    """A service as written in YAML, whose events are stored and read back as in a trial."""

    def __init__(self, written):
        self.service = Service.model_validate(yaml.parse(textwrap.dedent(written).encode()).data)
        self.events = []
        self._served = ToolService(
            "shop.test",
            self.service,
            lambda event: self.events.append(event_log.decode(event_log.encode(event))),
        )

    def send(self, line, body=b"", headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self._served.respond(HttpRequest(*line.split(" "), tuple((headers or {}).items()), content, 7))

    def rest(self, *request):
        reply = self.send(*request)
        return reply.status, json.loads(reply.body)

    def call(self, tool, **arguments):
        return self.rest(f"POST /tools/{tool}", arguments)

    def rpc(self, method, params=None, headers=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.rest("POST /mcp", message, headers)[1]

    @property
    def calls(self):
        return [event for event in self.events if isinstance(event, ServiceCall)]

    @property
    def state(self):
        states = [event.state for event in self.events if isinstance(event, ServiceState)]
        return states[-1] if states else self.service.state


@pytest.fixture(scope="session")
def stand_in():
    return StandIn
