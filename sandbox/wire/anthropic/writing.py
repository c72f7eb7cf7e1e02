"""A scripted turn as a Messages reply."""

from collections.abc import Iterator

from sandbox.wire import sse
from sandbox.wire.exchange import Prompt, Turn
from sandbox.wire.http import HttpReply, HttpRequest
from sandbox.wire.json_values import Json, to_json


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    return (
        sse.write(events(prompt, turn), named=True) if prompt.stream else HttpReply.json(whole(prompt, turn))
    )


def whole(prompt: Prompt, turn: Turn) -> dict[str, Json]:
    blocks: list[Json] = [{"type": "text", "text": turn.text}] if turn.speaks else []
    if call := turn.call:
        blocks.append(
            {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.tool, "input": call.arguments}
        )
    return {
        "id": f"msg_scripted_{turn.number}",
        "type": "message",
        "role": "assistant",
        "model": prompt.model,
        "content": blocks,
        "stop_reason": "tool_use" if call else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def events(prompt: Prompt, turn: Turn) -> Iterator[Json]:
    message = whole(prompt, turn)
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": to_json(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}
