"""The endpoints of Gemini, and what a request to them says."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec import Struct

from sandbox.providers.base import (
    Prompt,
    Tool,
    ToolResult,
    conversation_key,
    forced_among,
    history_of,
    since_last_turn,
)
from sandbox.providers.gemini.proto_json import GeminiFunction, fields, parts_of, record
from sandbox.providers.http import HttpRequest
from sandbox.providers.json_values import Json, Unreadable, depth_limited, parse, repeated, text_of, to_json

_ENDPOINT = re.compile(r"/(?:models|tunedModels|endpoints)/([^/:]+):(\w+)$")


class _Request(Struct):
    contents: Json
    system_instruction: Json = None
    tools: Json = None
    tool_config: Json = None
    generation_config: Json = None


class _Calling(Struct):
    mode: str | int = "AUTO"
    allowed_function_names: list[str] | str = []


def infers(method: str, path: str) -> bool:
    return method == "POST" and _action(path) in ("generateContent", "streamGenerateContent")


def token_count(method: str, path: str) -> Json | None:
    return {"totalTokens": 1} if method == "POST" and _action(path) == "countTokens" else None


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    endpoint = _ENDPOINT.search(unquote(request.path))
    if endpoint is None:
        raise Unreadable("the path names no model")
    body = record(parse(request.body, object), _Request)
    contents = repeated(body.contents)
    recent = [part for content in since_last_turn(contents, _from_model) for part in parts_of(content)]
    first = next((content for content in contents if not _from_model(content)), None)
    calling = record(fields(body.tool_config).get("function_calling_config"), _Calling)
    must_call = str(calling.mode).upper() in ("ANY", "2")
    return Prompt(
        model=endpoint[1],
        conversation=conversation_key(text_of(parts_of(first))),
        system=text_of(parts_of(body.system_instruction)),
        tools=tuple(tool for group in repeated(body.tools) for tool in _tools(group)),
        results=tuple(_result(part["function_response"]) for part in recent if "function_response" in part),
        forced=forced_among(repeated(calling.allowed_function_names)) if must_call else (),
        stream=endpoint[2] == "streamGenerateContent",
        history=history_of(contents, _from_model),
        wants_json=fields(body.generation_config).get("response_mime_type") == "application/json",
    )


def _action(path: str) -> str:
    match = _ENDPOINT.search(path)
    return match[2] if match else ""


def _from_model(content: Json) -> bool:
    return isinstance(content, dict) and content.get("role") in ("model", "MODEL", "assistant")


def _tools(group: Json) -> Iterator[Tool]:
    for kind, value in fields(group).items():
        if kind == "function_declarations":
            for definition in repeated(value):
                function = record(definition, GeminiFunction)
                yield Tool(function.name, definition, function.parameters_json_schema or function.parameters)
        else:
            name = kind.replace("google_search_retrieval", "google_search")
            yield Tool(name, group, run_by="agent" if kind == "computer_use" else "provider")


def _result(given: Json) -> ToolResult:
    """A function's response, under the tool's name. A call often has no id, and clients then make one up."""
    function = record(given, GeminiFunction)
    response = function.response
    values = list(response.values()) if isinstance(response, dict) else [response]
    text = values[0] if len(values) == 1 and isinstance(values[0], str) else to_json(response)
    return ToolResult(function.name, text, isinstance(response, dict) and bool(response.get("error")))
