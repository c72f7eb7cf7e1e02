"""A scripted turn as a Responses reply."""

from collections.abc import Iterator

from sandbox.providers import sse
from sandbox.providers.base import Prompt, ToolCall, Turn
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import Json, as_text, free_text
from sandbox.providers.openai_responses.items import Item, built_in_name
from sandbox.providers.openai_responses.requests import cancels, compacts

_USAGE = {
    "input_tokens": 1,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 1,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 2,
}
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    if compacts(request):
        summary = {"type": "compaction", "id": f"cmp_scripted_{turn.number}", "encrypted_content": "scripted"}
        return HttpReply.json(_whole(prompt, turn) | {"object": "response.compaction", "output": [summary]})
    if cancels(request):
        return HttpReply.json(_whole(prompt, turn) | {"status": "cancelled"})
    return (
        sse.write(events(prompt, turn), named=True) if prompt.stream else HttpReply.json(_whole(prompt, turn))
    )


def events(prompt: Prompt, turn: Turn) -> list[Json]:
    response = _whole(prompt, turn)
    begun: Item = response | {"status": "in_progress", "output": [], "usage": None}
    steps: list[Item] = [
        {"type": "response.created", "response": begun},
        {"type": "response.in_progress", "response": begun},
        *(
            step | {"output_index": at}
            for at, item in enumerate(response["output"])
            for step in item_events(item)
        ),
        {"type": "response.completed", "response": response},
    ]
    shared = {"stream_id": prompt.stream_id} if prompt.stream_id else {}
    return [step | shared | {"sequence_number": number} for number, step in enumerate(steps)]


def _whole(prompt: Prompt, turn: Turn) -> Item:
    output = []
    if prompt.generates or prompt.fetches:
        if turn.speaks:
            output.append(message_item(f"msg_scripted_{turn.number}", turn.text))
        output += (_call(prompt, call) for call in turn.calls)
    return {
        "id": prompt.fetches or f"resp_scripted_{turn.number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": prompt.model,
        "previous_response_id": prompt.continues,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "error": None,
        "incomplete_details": None,
        "usage": _USAGE,
    }


def message_item(id_: str, text: str) -> Item:
    content = [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}]
    return {"type": "message", "id": id_, "role": "assistant", "status": "completed", "content": content}


def _call(prompt: Prompt, call: ToolCall) -> Item:
    tool, arguments = prompt.tool(call.tool), call.arguments
    named = {"name": call.tool} | ({"namespace": tool.namespace} if tool.namespace else {})
    item: Item
    match kind := built_in_name(tool.kind):
        case "custom":
            prefix, item = "ctc", {"type": "custom_tool_call", **named, "input": free_text(arguments)}
        case "shell" | "local_shell":
            prefix, item = "sh" if kind == "shell" else "lsh", {"type": f"{kind}_call", "action": arguments}
        case "apply_patch":
            prefix, item = "apc", {"type": "apply_patch_call", "operation": arguments}
        case "computer":
            actions = arguments if "actions" in arguments else {"action": arguments}
            prefix, item = "cu", {"type": "computer_call", **actions, "pending_safety_checks": []}
        case "tool_search":
            prefix, item = "tsc", {"type": "tool_search_call", "execution": "client", "arguments": arguments}
        case _:
            prefix, item = "fc", {"type": "function_call", **named, "arguments": as_text(arguments)}
    return item | {"id": f"{prefix}_{call.id}", "call_id": f"call_{call.id}", "status": "completed"}


def item_events(item: Item) -> Iterator[Item]:
    added, about = item | {"status": "in_progress"}, {"item_id": item["id"]}
    if item["type"] == "message":
        (part,), about = item["content"], about | {"content_index": 0}
        yield {"type": "response.output_item.added", "item": added | {"content": []}}
        yield {"type": "response.content_part.added", **about, "part": part | {"text": ""}}
        yield {"type": "response.output_text.delta", **about, "delta": part["text"], "logprobs": []}
        yield {"type": "response.output_text.done", **about, "text": part["text"], "logprobs": []}
        yield {"type": "response.content_part.done", **about, "part": part}
    elif item["type"] in _STREAMED:
        key, subject = _STREAMED[item["type"]]
        yield {"type": "response.output_item.added", "item": added | {key: ""}}
        yield {"type": f"{subject}.delta", **about, "delta": item[key]}
        yield {"type": f"{subject}.done", **about, "name": item["name"], key: item[key]}
    else:
        yield {"type": "response.output_item.added", "item": added}
    yield {"type": "response.output_item.done", "item": item}
