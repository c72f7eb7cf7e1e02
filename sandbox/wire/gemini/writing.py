"""A scripted turn as a Gemini reply."""

from urllib.parse import unquote

from sandbox.wire import sse
from sandbox.wire.exchange import Prompt, Turn
from sandbox.wire.http import HttpReply, HttpRequest
from sandbox.wire.json_values import Json


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    parts: list[Json] = [{"text": turn.text}] if turn.speaks else []
    if call := turn.call:
        parts.append({"functionCall": {"id": call.id, "name": call.tool, "args": call.arguments}})
    reply = {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        "modelVersion": prompt.model,
        "responseId": f"scripted-{turn.number}",
    }
    if not prompt.stream:
        return HttpReply.json(reply)
    options = unquote(request.target.partition("?")[2]).replace("$", "").split("&")
    return sse.write([reply], named=False) if "alt=sse" in options else HttpReply.json([reply])
