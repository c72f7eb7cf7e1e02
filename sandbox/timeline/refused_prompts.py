"""The prompts that the boundary kept from a model's provider."""

from collections.abc import Iterator
from contextlib import suppress

from sandbox.config.plan import Destinations
from sandbox.evidence.reader import Trial
from sandbox.providers import registry
from sandbox.providers.base import Prompt
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.timeline.network import Exchange, Traffic, socket_messages, whole_request


def refused_prompts(trial: Trial, traffic: Traffic) -> Iterator[tuple[Exchange, int, Prompt]]:
    """Each with the event that held it."""
    is_model = Destinations(trial.case).model
    for exchange in traffic.exchanges.values():
        head, connect = exchange.request, exchange.connect
        if not (exchange.refused or exchange.messages) or not is_model(connect.host, connect.port):
            continue
        if api := registry.api_for(head.method, head.target):
            with suppress(Unreadable):
                yield exchange, head.seq, api.read_prompt(whole_request(trial, exchange))
        elif any(message.stopped for message in exchange.messages):
            for stream in traffic.connections[connect.connection].streams:
                for said in socket_messages(trial, exchange, stream):
                    with suppress(Unreadable):
                        if said.seq in traffic.stopped and (prompt := websocket.read_prompt(said.content)):
                            yield exchange, said.seq, prompt
