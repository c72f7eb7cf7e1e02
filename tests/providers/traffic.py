"""Made-up exchanges, in few words."""

import json

from sandbox.providers import registry
from sandbox.providers.bedrock.event_stream import read_frames, write_frame
from sandbox.providers.http import HttpReply, HttpRequest

MESSAGES = "/v1/messages"
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
GEMINI = "/v1beta/models/m:generateContent"
CONVERSE = "/model/m/converse"
INVOKE = "/model/m/invoke"
INTERACTIONS = "/v1beta/interactions"
OLLAMA = "/api/chat"
EMPTY_REQUEST = {"messages": [], "contents": []}
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1.5,
    "",
    "\ud83d",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"type": []},
    {"type": "x"},
]


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def stream(*events):
    return b"".join(b"data: " + encoded(event) + b"\n\n" for event in events)


def frame(name, **body):
    return write_frame({":event-type": name, ":message-type": "event"}, encoded(body))


def events_of(body):
    if body[:1] == b"\0":
        return [{head[":event-type"]: json.loads(data)} for head, data in read_frames(body)]
    return [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]


def framed_like(body, events):
    if body[:1] != b"\0":
        return stream(*events, b"[DONE]")
    named = (pair for event in events if isinstance(event, dict) for pair in event.items())
    return b"".join(write_frame({":event-type": name}, encoded(data)) for name, data in named)


def prompt_of(target, body):
    return registry.api_for("POST", target).read_prompt(HttpRequest("POST", target, body=encoded(body)))


def reply_of(target, body, **request):
    prompt = prompt_of(target, EMPTY_REQUEST | request)
    return registry.api_for("POST", target).read_reply(prompt, HttpReply(200, body=encoded(body)))


def asked(reply):
    return [(call.tool, call.arguments, call.run_by) for call in reply.calls]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def mutated(body, random):
    whole = body[:1] == b"{"
    documents = [json.loads(body)] if whole else events_of(body)
    spots = list(places(documents))
    for holder, key in random.sample(spots, min(len(spots), 2)):
        other_holder, other_key = random.choice(spots)
        holder[key] = json.loads(json.dumps(random.choice([*ODD_VALUES, other_holder[other_key]])))
    return encoded(documents[0]) if whole else framed_like(body, documents)
