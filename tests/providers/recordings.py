"""Real providers' traffic, if the public recordings are at hand."""

import base64
import json
from dataclasses import dataclass, replace

import pytest

from benchmarks.public_data import PUBLIC_DATA, absent
from sandbox.providers import registry
from sandbox.providers.http import HttpReply, HttpRequest

FOLDER = PUBLIC_DATA / "provider-traffic"
needs_recordings = pytest.mark.skipif(not FOLDER.is_dir(), reason=absent(FOLDER))


@dataclass(frozen=True, repr=False)
class Exchange:
    name: str
    request: HttpRequest
    reply: HttpReply

    def __repr__(self):
        return self.name

    @property
    def api(self):
        return registry.api_for(self.request.method, self.request.target)

    def prompt(self):
        return self.api.read_prompt(self.request)

    def read(self, body=None):
        return self.api.read_reply(
            self.prompt(), self.reply if body is None else replace(self.reply, body=body)
        )


def _body(message):
    if "json" in message:
        return json.dumps(message["json"]).encode()
    return base64.b64decode(message["base64"]) if "base64" in message else message.get("text", "").encode()


def _exchanges(path):
    for number, recorded in enumerate(json.loads(path.read_text())):
        request, reply = recorded["request"], recorded["response"]
        yield Exchange(
            f"{path.parent.name}/{path.stem}#{number}",
            HttpRequest(request["method"], "/" + request["url"].split("/", 3)[3], body=_body(request)),
            HttpReply(reply["status"], body=_body(reply)),
        )


CONVERSATIONS = [list(_exchanges(path)) for path in sorted(FOLDER.glob("*/*.json"))]
MCP = [e for conversation in CONVERSATIONS for e in conversation if e.request.path == "/mcp"]
MODEL = [e for conversation in CONVERSATIONS for e in conversation if e.request.path != "/mcp"]
STREAMS = [e for e in MODEL if not e.reply.body.startswith(b"{")]
