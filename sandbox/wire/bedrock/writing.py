"""A scripted turn as a Converse reply."""

from collections.abc import Iterator

from sandbox.wire.exchange import Prompt, Turn
from sandbox.wire.json_values import Json, to_json


def whole(prompt: Prompt, turn: Turn) -> dict[str, Json]:
    blocks: list[Json] = [{"text": turn.text}] if turn.speaks else []
    if call := turn.call:
        blocks.append(
            {"toolUse": {"toolUseId": f"tooluse_{call.id}", "name": call.tool, "input": call.arguments}}
        )
    return {
        "output": {"message": {"role": "assistant", "content": blocks}},
        "stopReason": "tool_use" if call else "end_turn",
        "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
        "metrics": {"latencyMs": 1},
    }


def events(prompt: Prompt, turn: Turn) -> Iterator[Json]:
    """Each is an object whose one key is the event's name."""
    reply = whole(prompt, turn)
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(reply["output"]["message"]["content"]):
        at, delta = {"contentBlockIndex": index}, block
        if use := block.get("toolUse"):
            delta = {"toolUse": {"input": to_json(use.pop("input"))}}
            yield {"contentBlockStart": {**at, "start": block}}
        yield {"contentBlockDelta": {**at, "delta": delta}}
        yield {"contentBlockStop": at}
    yield {"messageStop": {"stopReason": reply["stopReason"]}}
    yield {"metadata": {"usage": reply["usage"], "metrics": reply["metrics"]}}
