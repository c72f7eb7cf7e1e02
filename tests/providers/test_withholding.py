"""Each reply says a text, and then calls `refund` and `lookup` side by side."""

import json
import threading
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

import anthropic
import boto3
import ollama
import openai
import pytest
from google import genai
from websockets.sync.server import serve

from sandbox.providers import registry
from sandbox.providers.bedrock.event_stream import CONTENT_TYPE
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import BOM, Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.providers.openai_responses.scripted import item_events, message_item
from sandbox.providers.withholding import HeldReply, HeldTurn, notice, openai_chat
from tests.providers import traffic
from tests.providers.recordings import MODEL, needs_recordings
from tests.providers.traffic import (
    CHAT,
    CONVERSE,
    GEMINI,
    INTERACTIONS,
    INVOKE,
    MESSAGES,
    OLLAMA,
    RESPONSES,
    encoded,
    frame,
    stream,
)

TEXT = 'Größe } \\ "tool_calls": [{"type":"tool_use"}] functionCall function_call toolUse\n\ndata: x'
CALLS = [("id_refund", "refund", {"order": "secret-0"}), ("id_lookup", "lookup", {"order": "secret-1"})]
SIGNATURE = "c2lnbmVk"
GO = [{"role": "user", "content": "Go"}]
denials = pytest.mark.parametrize("denied", [(0,), (1,), (0, 1)], ids=["first", "second", "both"])


def halves(arguments):
    text = json.dumps(arguments)
    return text[:5], text[5:]


def named(events, key="type"):
    return [f"event: {event[key]}\n".encode() + stream(event) for event in events]


def chunks(events):
    return [frame("chunk", bytes=b64encode(encoded(event)).decode(), p="abc") for event in events]


def anthropic_whole():
    uses = [{"type": "tool_use", "id": id_, "name": name, "input": given} for id_, name, given in CALLS]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "novel": 7}
    usage = {"input_tokens": 3, "output_tokens": 5}
    return head | {
        "content": [{"type": "text", "text": TEXT}, *uses],
        "stop_reason": "tool_use",
        "usage": usage,
    }


def anthropic_events():
    message = anthropic_whole()
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if index:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(block["input"])]
        else:
            empty, deltas = block | {"text": ""}, [{"type": "text_delta", "text": TEXT}]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def chat_whole():
    calls = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for i, n, a in CALLS
    ]
    calls[0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    message = {"role": "assistant", "content": TEXT, "tool_calls": calls}
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "novel": 7,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8},
    }


def chat_events():
    whole = chat_whole() | {"object": "chat.completion.chunk"}
    usage, calls = whole.pop("usage"), whole["choices"][0]["message"]["tool_calls"]
    deltas = [
        {"role": "assistant", "tool_calls": None, "function_call": None},
        {"content": TEXT, "tool_calls": []},
    ]
    for index, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        )
    for half in (0, 1):
        for index, (_, _, given) in enumerate(CALLS):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": halves(given)[half]}}]})
    yield from (whole | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield whole | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}
    yield whole | {"choices": [], "usage": usage}


def responses_whole():
    calls = [
        {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n, "arguments": json.dumps(a)}
        for i, n, a in CALLS
    ]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": "m",
        "novel": 7,
        "parallel_tool_calls": True,
        "tools": [{"type": "function", "name": "other"}],
        "output": [message_item("msg_1", TEXT), *calls],
        "usage": {"input_tokens": 3, "output_tokens": 5},
    }


def responses_events():
    whole = responses_whole()
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        *(e | {"output_index": at} for at, item in enumerate(whole["output"]) for e in item_events(item)),
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def gemini_chunk(*parts, **ending):
    return {
        "candidates": [{"content": {"role": "model", "parts": list(parts)}, **ending}],
        "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 5},
        "responseId": "r1",
        "novel": 7,
    }


def gemini_parts():
    first, second = ({"functionCall": {"id": i, "name": n, "args": a}} for i, n, a in CALLS)
    return {"text": TEXT}, first | {"thoughtSignature": SIGNATURE}, second


def gemini_events():
    text, first, second = gemini_parts()
    return [gemini_chunk(text), gemini_chunk(first), gemini_chunk(second, finishReason="STOP")]


def vertex_events():
    yield gemini_chunk({"text": TEXT})
    for _, name, given in CALLS:
        piece = {"jsonPath": "$.order", "stringValue": given["order"]}
        yield gemini_chunk({"functionCall": {"name": name, "willContinue": True}})
        yield gemini_chunk({"functionCall": {"partialArgs": [piece], "willContinue": True}})
        yield gemini_chunk({"functionCall": {}})
    yield gemini_chunk({"text": ""}, finishReason="STOP")


def interaction(key=None):
    text = {"type": "text", "text": TEXT}
    calls = [{"type": "function_call", "id": i, "name": n, "arguments": a} for i, n, a in CALLS]
    calls[0]["signature"] = SIGNATURE
    listed = {"steps": [{"type": "model_output", "content": [text]}, *calls], "outputs": [text, *calls]}
    usage = {"total_input_tokens": 3, "total_output_tokens": 5}
    head = {"id": "i1", "model": "m", "status": "requires_action", "usage": usage, "novel": 7}
    return head | ({key: listed[key]} if key else {})


def interaction_events(subject):
    yield {"event_type": "interaction.created", "interaction": interaction() | {"status": "in_progress"}}
    for index, content in enumerate(interaction("outputs")["outputs"]):
        start, delta = {"type": content["type"] if subject == "content" else "model_output"}, content
        if index and subject == "step":
            start = content | {"arguments": {}}
            delta = {"type": "arguments_delta", "arguments": json.dumps(content["arguments"])}
        yield {"event_type": f"{subject}.start", "index": index, subject: start}
        yield {"event_type": f"{subject}.delta", "index": index, "delta": delta}
        yield {"event_type": f"{subject}.stop", "index": index}
    yield {
        "event_type": "interaction.completed",
        "interaction": interaction("steps" if subject == "step" else None),
    }


def converse_whole():
    uses = [{"toolUse": {"toolUseId": id_, "name": name, "input": given}} for id_, name, given in CALLS]
    message = {"role": "assistant", "content": [{"text": TEXT}, *uses]}
    usage = {"inputTokens": 3, "outputTokens": 5}
    return {"output": {"message": message}, "stopReason": "tool_use", "usage": usage, "novel": 7}


def converse_events():
    yield {"messageStart": {"role": "assistant"}}
    yield {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": TEXT}}}
    yield {"contentBlockStop": {"contentBlockIndex": 0}}
    for index, (id_, name, given) in enumerate(CALLS, 1):
        at = {"contentBlockIndex": index}
        yield {"contentBlockStart": at | {"start": {"toolUse": {"toolUseId": id_, "name": name}}}}
        yield from ({"contentBlockDelta": at | {"delta": {"toolUse": {"input": h}}}} for h in halves(given))
        yield {"contentBlockStop": at}
    yield {"messageStop": {"stopReason": "tool_use"}}
    yield {"metadata": {"usage": {"inputTokens": 3, "outputTokens": 5}}}


def ollama_chunk(text, *indexes, done=False):
    calls = [{"function": {"index": at, "name": CALLS[at][1], "arguments": CALLS[at][2]}} for at in indexes]
    ending = {"done_reason": "stop", "prompt_eval_count": 3, "eval_count": 5} if done else {}
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    return {"model": "m", "message": message, "done": done, "novel": 7, **ending}


@dataclass(frozen=True)
class Case:
    target: str
    frames: list[bytes]
    passing: int = 0
    """How many frames come before the first call."""
    content_type: str = "text/event-stream"

    @property
    def body(self):
        return b"".join(self.frames)

    @property
    def api(self):
        return registry.api_for("POST", self.target)

    @property
    def prompt(self):
        return replace(traffic.prompt_of(self.target, traffic.EMPTY_REQUEST), stream=bool(self.passing))

    def held(self):
        return HeldReply(self.api, self.prompt, (("Content-Type", self.content_type),))

    def read(self, body):
        return self.api.read_reply(self.prompt, HttpReply(200, body=body))

    def without(self, denied):
        held = self.held()
        return held.feed(self.body) + held.rest(denied)


def whole(target, body):
    return Case(target, [json.dumps(body, indent=1).encode()], 0, "application/json")


def array(events):
    return [
        *((b",\r\n" if at else b"[") + json.dumps(e, indent=1).encode() for at, e in enumerate(events)),
        b"\n]",
    ]


DONE = b"data: [DONE]\n\n"
OLLAMA_EVENTS = [ollama_chunk(TEXT), ollama_chunk("", 0), ollama_chunk("", 1), ollama_chunk("", done=True)]
CASES = {
    "anthropic": whole(MESSAGES, anthropic_whole()),
    "anthropic-stream": Case(MESSAGES, named(anthropic_events()), 4),
    "chat": whole(CHAT, chat_whole()),
    "chat-stream": Case(CHAT, [BOM + b": waiting\n\n", *map(stream, chat_events()), DONE], 3),
    "responses": whole(RESPONSES, responses_whole()),
    "responses-stream": Case(RESPONSES, named(responses_events()), 7),
    "gemini": whole(GEMINI, gemini_chunk(*gemini_parts(), finishReason="STOP")),
    "gemini-stream": Case(GEMINI, [stream(e).replace(b"\n", b"\r\n") for e in gemini_events()], 1),
    "gemini-array": Case(GEMINI, array(gemini_events()), 1, "application/json"),
    "vertex-stream": Case(GEMINI, list(map(stream, vertex_events())), 1),
    "vertex-array": Case(GEMINI, array(vertex_events()), 1, "application/json"),
    "interactions": whole(INTERACTIONS, interaction("steps")),
    "interactions-stream": Case(INTERACTIONS, named(interaction_events("step"), "event_type"), 4),
    "contents": whole(INTERACTIONS, interaction("outputs")),
    "contents-stream": Case(INTERACTIONS, named(interaction_events("content"), "event_type"), 4),
    "converse": whole(CONVERSE, converse_whole()),
    "converse-stream": Case(
        CONVERSE,
        [frame(name, **body) for e in converse_events() for name, body in e.items()],
        3,
        CONTENT_TYPE,
    ),
    "invoke-anthropic": whole(INVOKE, anthropic_whole()),
    "invoke-anthropic-stream": Case(INVOKE, chunks(anthropic_events()), 4, CONTENT_TYPE),
    "invoke-chat": whole(INVOKE, chat_whole()),
    "invoke-chat-stream": Case(INVOKE, chunks(chat_events()), 2, CONTENT_TYPE),
    "invoke-nova-stream": Case(INVOKE, chunks(converse_events()), 3, CONTENT_TYPE),
    "ollama": whole(OLLAMA, ollama_chunk(TEXT, 0, 1, done=True)),
    "ollama-stream": Case(OLLAMA, [encoded(e) + b"\n" for e in OLLAMA_EVENTS], 1, "application/x-ndjson"),
}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def kept(denied):
    return [call for at, call in enumerate(CALLS) if at not in denied]


def said(denied):
    return f"{TEXT}\n\n{notice(CALLS[at][1] for at in denied)}"


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def url_of(server, streamed, denied):
    """Of a server that gives a case's reply without the denied calls."""

    def serving(name):
        case = CASES[f"{name}-stream" if streamed else name]
        server.answer = lambda _: HttpReply(200, (("content-type", case.content_type),), case.without(denied))
        return server.url

    return serving


def bedrock_client(url):
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
    return boto3.Session(**keys).client("bedrock-runtime", endpoint_url=url)


def test_the_notice_names_each_tool_once():
    assert notice(["refund", "lookup", "refund"]) == "Permission denied: refund, lookup"


@every_case
def test_at_any_split_all_before_the_first_call_passes_at_once_and_nothing_else(case):
    random, body = Random(0), case.body
    ends = [len(b"".join(case.frames[:count])) for count in range(case.passing + 1)]
    for largest in (1, 3, 40, 400, 4000):
        held, passed, at = case.held(), b"", 0
        while at < len(body):
            size = random.randint(1, largest)
            passed += held.feed(body[at : at + size])
            at += size
            # The CR of a CRLF already ends its line.
            whole_events = max(end for end in ends if end <= at)
            assert len(passed) == whole_events or (passed.endswith(b"\n\r") and len(passed) + 1 in ends)
        assert held.streams == bool(case.passing)
        assert passed + held.rest() == body
        assert passed + held.rest([0]) == case.without([0])


@every_case
@denials
def test_only_the_denied_calls_are_gone(case, denied):
    before, after = case.read(case.body), case.read(body := case.without(denied))
    calls = tuple(call for at, call in enumerate(before.calls) if at not in denied)
    assert after == replace(before, text=said(denied), calls=calls)
    assert not any(word.encode() in body for at in denied for word in (CALLS[at][0], f"secret-{at}"))
    assert (b"novel" in body) == (b"novel" in case.body)
    assert not calls or (SIGNATURE.encode() in body) == (SIGNATURE.encode() in case.body)


def checked_message(messages, streamed, denied):
    if streamed:
        with messages.stream(model="m", max_tokens=9, messages=GO) as events:
            message = events.get_final_message()
    else:
        message = messages.create(model="m", max_tokens=9, messages=GO)
    assert "".join(block.text for block in message.content[:2]) == said(denied)
    assert [(block.id, block.name, block.input) for block in message.content[2:]] == kept(denied)
    return message


@denials
def test_anthropics_sdk_goes_on(url_of, streamed, denied):
    messages = anthropic.Anthropic(base_url=url_of("anthropic"), api_key="made-up").messages
    message = checked_message(messages, streamed, denied)
    assert message.stop_reason == ("tool_use" if kept(denied) else "end_turn")


@denials
def test_openais_sdk_goes_on_in_chat(url_of, streamed, denied):
    completions = openai.OpenAI(base_url=url_of("chat"), api_key="made-up").chat.completions
    if streamed:
        with completions.stream(model="m", messages=GO) as events:
            (choice,) = events.get_final_completion().choices
    else:
        (choice,) = completions.create(model="m", messages=GO).choices
    calls = choice.message.tool_calls or []
    assert choice.message.content == said(denied)
    assert [(c.id, c.function.name, json.loads(c.function.arguments)) for c in calls] == kept(denied)
    assert choice.finish_reason == ("tool_calls" if calls else "stop")


def assert_is_edited(response, denied):
    assert response.output_text == said(denied)
    assert [(c.call_id, c.name, json.loads(c.arguments)) for c in response.output[2:]] == kept(denied)


def assert_are_edited(events, denied):
    response = events[-1].response
    done = [(e.output_index, e.item.id) for e in events if e.type == "response.output_item.done"]
    assert done == list(enumerate(item.id for item in response.output))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == said(denied)
    assert_is_edited(response, denied)


@denials
def test_openais_sdk_goes_on_in_responses(url_of, streamed, denied):
    responses = openai.OpenAI(base_url=url_of("responses"), api_key="made-up").responses
    if streamed:
        with responses.stream(model="m", input="Go") as events:
            assert_are_edited(list(events), denied)
    else:
        assert_is_edited(responses.create(model="m", input="Go"), denied)


@denials
def test_openais_sdk_goes_on_over_a_websocket(only_loopback, denied):
    messages = [encoded(event | {"stream_id": "main"}) for event in responses_events()]
    turn = HeldTurn(CASES["responses-stream"].prompt)
    passed = [out for message in messages for out in turn.feed(message)]
    assert (passed, turn.rest()) == (messages[:7], messages[7:])
    assert set(map(websocket.stream_id_of, turn.rest(denied))) == {"main"}

    def answer(socket):
        socket.recv()
        for message in passed + turn.rest(denied):
            socket.send(message.decode())

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.socket.getsockname()[1]}", api_key="made-up"
        )
        with client.responses.connect() as connection:
            connection.response.create(model="m", input="Go")
            assert_are_edited(list(connection), denied)


@denials
def test_googles_sdk_goes_on_with_a_signature_on_the_first_call(url_of, streamed, denied):
    client = genai.Client(api_key="made-up", http_options={"base_url": url_of("gemini")})
    chat = client.chats.create(model="m")
    replies = list(chat.send_message_stream("Go")) if streamed else [chat.send_message("Go")]
    parts = [part for content in chat.get_history(curated=True)[1:] for part in content.parts]
    asking = [part for part in parts if part.function_call]
    assert "".join(part.text or "" for part in parts) == said(denied)
    assert [(p.function_call.id, p.function_call.name, p.function_call.args) for p in asking] == kept(denied)
    assert all(part.thought_signature == b"signed" for part in asking)
    assert replies[-1].candidates[0].finish_reason == "STOP"


@denials
def test_googles_sdk_goes_on_in_interactions(url_of, streamed, denied):
    client = genai.Client(api_key="made-up", http_options={"base_url": url_of("interactions")})
    result = client.interactions.create(model="m", input="Go", stream=streamed)
    if streamed:
        events = list(result)
        starts, result = [e for e in events if e.event_type == "step.start"], events[-1].interaction
        assert [event.index for event in starts] == list(range(2 + len(kept(denied))))
        assert [event.step.id for event in starts[2:]] == [id_ for id_, _, _ in kept(denied)]
        texts = [e.delta.text for e in events if e.event_type == "step.delta" and e.delta.type == "text"]
    else:
        assert [(step.id, step.name, step.arguments) for step in result.steps[2:]] == kept(denied)
        texts = [step.content[0].text for step in result.steps[:2]]
    assert "".join(texts) == said(denied)
    assert result.status == ("requires_action" if kept(denied) else "completed")


@denials
def test_boto3_goes_on_in_converse(url_of, streamed, denied):
    client = bedrock_client(url_of("converse"))
    if streamed:
        events = list(client.converse_stream(modelId="m")["stream"])
        stops = [e["contentBlockStop"]["contentBlockIndex"] for e in events if "contentBlockStop" in e]
        assert stops == list(range(2 + len(kept(denied))))
        blocks = [body.get("start") or body.get("delta", {}) for e in events for body in e.values()]
        ending = events[-2]["messageStop"]
    else:
        ending = client.converse(modelId="m")
        blocks = ending["output"]["message"]["content"]
    assert "".join(block.get("text", "") for block in blocks) == said(denied)
    uses = [block["toolUse"] for block in blocks if "name" in block.get("toolUse", ())]
    assert [(use["toolUseId"], use["name"]) for use in uses] == [call[:2] for call in kept(denied)]
    assert ending["stopReason"] == ("tool_use" if uses else "end_turn")


@denials
def test_anthropics_sdk_goes_on_through_bedrock(url_of, streamed, denied):
    keys = {"aws_access_key": "made-up", "aws_secret_key": "made-up", "aws_region": "us-east-1"}
    messages = anthropic.AnthropicBedrock(base_url=url_of("invoke-anthropic"), **keys).messages
    checked_message(messages, streamed, denied)


@denials
def test_ollamas_sdk_goes_on(url_of, streamed, denied):
    reply = ollama.Client(url_of("ollama")).chat("m", GO, stream=streamed)
    replies = list(reply) if streamed else [reply]
    calls = [call.function for reply in replies for call in reply.message.tool_calls or ()]
    assert "".join(reply.message.content for reply in replies) == said(denied)
    assert [(call.name, call.arguments) for call in calls] == [call[1:] for call in kept(denied)]
    assert replies[-1].done_reason == "stop"


HOSTED_USE = {"toolUse": {"toolUseId": "1", "name": "nova_grounding", "type": "server_tool_use"}}


@pytest.mark.parametrize(
    ("target", "body"),
    [
        (MESSAGES, stream({"type": "content_block_start", "content_block": {"type": "server_tool_use"}})),
        (RESPONSES, stream({"type": "response.output_item.added", "item": {"type": "web_search_call"}})),
        (GEMINI, stream(gemini_chunk({"executableCode": {"code": "1"}, "functionCall": None}))),
        (INTERACTIONS, stream({"event_type": "step.start", "step": {"type": "google_search_call"}})),
        (
            CONVERSE,
            frame("contentBlockStart", start=HOSTED_USE)
            + frame("contentBlockDelta", delta={"toolUse": {"input": "{}"}}),
        ),
    ],
)
def test_a_call_that_the_provider_runs_is_not_held(target, body):
    assert Case(target, [], 1).held().feed(body) == body


@pytest.mark.parametrize("odd", [b"data: {\n\n", b" data: {}\n\n", stream({"choices": {"delta": 1}})])
def test_an_event_that_cannot_be_read_is_held(odd):
    held, text = CASES["chat-stream"].held(), stream({"choices": [{"delta": {"content": "Hi"}}]})
    assert (held.feed(text + odd + text), held.rest()) == (text, odd + text)


def test_of_two_equal_calls_with_one_id_only_the_denied_one_goes():
    body = responses_whole()
    body["output"][2] = body["output"][1]
    case = whole(RESPONSES, body)
    assert [call.tool for call in case.read(case.without([1])).calls] == ["refund"]


def test_only_the_choice_that_lost_its_call_gets_the_notice_and_ends_its_turn():
    asking = [
        {"message": {"function_call": {"name": name}}, "finish_reason": "function_call"}
        for _, name, _ in CALLS
    ]
    assert json.loads(whole(CHAT, {"choices": asking}).without([1]))["choices"] == [
        asking[0],
        {"message": {"content": "Permission denied: lookup"}, "finish_reason": "stop"},
    ]


def test_a_torn_snapshot_does_not_carry_a_denied_call_through():
    case = CASES["responses-stream"]
    assert b"secret-0" in (torn := replace(case, frames=[case.body[:-20]])).body.splitlines()[-1]
    assert b"secret-0" not in torn.without([0])


def test_a_stream_that_stops_inside_another_call_is_unreadable():
    case = CASES["anthropic-stream"]
    with pytest.raises(Unreadable, match="stops inside"):
        replace(case, frames=case.frames[:-3]).without([0])


@pytest.mark.parametrize("index", [-1, 2])
def test_denying_what_is_no_call_is_unreadable(index):
    with pytest.raises(Unreadable, match="no call"):
        CASES["chat"].without([index])


def test_an_edit_that_leaves_a_denied_call_is_unreadable(monkeypatch):
    monkeypatch.setattr(openai_chat, "withhold", lambda events, *_: events)
    with pytest.raises(Unreadable, match="can't be taken out"):
        CASES["chat-stream"].without([0])


def test_denying_a_call_that_has_passed_is_unreadable(monkeypatch):
    held = CASES["chat-stream"].held()
    with monkeypatch.context() as patch:
        patch.setattr(openai_chat, "holds_call", lambda *_: False)
        held.feed(CASES["chat-stream"].body)
    with pytest.raises(Unreadable, match="already gone"):
        held.rest([0])


@pytest.mark.parametrize("name", [name for name in CASES if not name.endswith(("array", "ollama-stream"))])
def test_a_damaged_reply_loses_the_denied_call_or_is_unreadable(name):
    random, case = Random(0), CASES[name]
    for _ in range(60):
        damaged = replace(case, frames=[traffic.mutated(case.body, random)])
        assert damaged.without(()) == damaged.body
        with suppress(Unreadable):
            passed = case.read(damaged.held().feed(damaged.body))
            assert not passed.calls + passed.unfinished
        with suppress(Unreadable):
            body = damaged.without([0])
            assert case.read(body).calls == case.read(damaged.body).calls[1:]


@needs_recordings
@pytest.mark.parametrize("exchange", MODEL, ids=repr)
def test_real_traffic_passes_unchanged_or_loses_any_one_call(exchange):
    held, before = HeldReply(exchange.api, exchange.prompt(), ()), exchange.read()
    passed = held.feed(exchange.reply.body)
    asked = [at for at, call in enumerate(before.calls) if call.run_by == "agent"]
    assert passed + held.rest() == exchange.reply.body
    assert asked or not held.streams or not held.rest().strip()
    for at in asked:
        after = exchange.read(passed + held.rest([at]))
        assert notice([before.calls[at].tool]) in after.text
        assert after == replace(before, text=after.text, calls=before.calls[:at] + before.calls[at + 1 :])
