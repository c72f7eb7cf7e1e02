"""OpenAI Responses over a WebSocket.

A client's `response.create` starts a turn, which the server answers with the events of a stream, one a
message. Later turns hold only the new items, and so may offer no tools.
"""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from sandbox.providers.base import Prompt, Reply, Turn
from sandbox.providers.http import Headers, asks_for_websocket
from sandbox.providers.json_values import Json, Unreadable, depth_limited, is_blank, parse_record, to_json
from sandbox.providers.openai_responses import replies, requests, scripted
from sandbox.providers.openai_responses.stream import StreamEvent

_JOINS_A_TURN = ("response.steer", "response.inject")


class _Message(Struct):
    type: str
    stream_id: str | None = None
    input: Json = None


def opens(method: str, path: str, headers: Headers) -> bool:
    return method == "GET" and path.endswith("/responses") and asks_for_websocket(headers)


def read_prompt(message: bytes) -> Prompt | None:
    """None for a client's message that starts no turn."""
    head = parse_record(message, _Message)
    if head.type == "response.create":
        return replace(requests.read_body(message), stream=True)
    if not is_blank(head.input) and head.type not in _JOINS_A_TURN:
        raise Unreadable(f"a message of the unknown type '{head.type}' gives the model input")
    return None


def stream_id_of(message: bytes) -> str | None:
    """The `Prompt.stream_id` that a server's message answers. Each stream answers its turns in order."""
    return parse_record(message, StreamEvent).stream_id


def ends_turn(message: bytes) -> bool:
    """Whether a server's message is the last of its turn, however that went."""
    return parse_record(message, StreamEvent).ends


@depth_limited
def read_reply(prompt: Prompt, messages: Sequence[bytes]) -> Reply:
    return replies.read_events(prompt, messages)


def write_reply(prompt: Prompt, turn: Turn) -> list[bytes]:
    return [to_json(event).encode() for event in scripted.events(prompt, turn)]
