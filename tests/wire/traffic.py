"""Made-up exchanges, in few words."""

import json

from sandbox.wire import apis
from sandbox.wire.http import HttpReply, HttpRequest

MESSAGES = "/v1/messages"
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
GEMINI = "/v1beta/models/m:generateContent"
CONVERSE = "/model/m/converse"
INVOKE = "/model/m/invoke"
EMPTY_REQUEST = {"messages": [], "contents": []}


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def stream(*events):
    return b"".join(b"data: " + encoded(event) + b"\n\n" for event in events)


def prompt_of(target, body):
    return apis.api_for("POST", target).read_prompt(HttpRequest("POST", target, body=encoded(body)))


def reply_of(target, body, **request):
    prompt = prompt_of(target, EMPTY_REQUEST | request)
    return apis.api_for("POST", target).read_reply(prompt, HttpReply(200, body=encoded(body)))


def asked(reply):
    return [(call.tool, call.arguments, call.run_by) for call in reply.calls]
