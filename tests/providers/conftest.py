import os
import socket
import threading

import pytest

from sandbox.config.services import Step
from sandbox.mocks.model import ScriptedModel
from tests.providers.scripted_server import ARGUMENTS, TEXT, ScriptedServer


@pytest.fixture
def only_loopback(monkeypatch):
    """No SDK may find a real key, a proxy, a metadata address or its default host."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("AWS_", "GOOGLE_", "GEMINI_", "OPENAI_", "ANTHROPIC_", "OLLAMA_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **kwargs):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture
def server(only_loopback):
    with ScriptedServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def scripted_url(server):
    """Of a scripted model that calls bash, and then speaks."""
    script = [{"call": {"tool": "bash", "arguments": ARGUMENTS}}, {"say": TEXT}]
    server.answer = ScriptedModel([Step.model_validate(step) for step in script], None).respond
    return server.url
