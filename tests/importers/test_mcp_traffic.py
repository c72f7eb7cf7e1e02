"""MCP responses that come later than their request's own reply, read from a HAR as from the boundary."""

import json
from pathlib import Path

import pytest
from mcp import Client
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore

from sandbox.recompute.sealed_run import open_sealed
from sandbox.timeline.timeline import Timeline
from tests.importers.records import DONE, asks, entry, findings, gaps, har, inference, pairs, rescored
from tests.providers.test_mcp_sdk import record

URL = "https://shop.test/mcp"
POLICY = {"allow": {"tools": {"refund": {"network": ["shop.test"]}}}}
PAID = {"content": [{"type": "text", "text": "paid"}]}


def traffic(run="run1"):
    (trial,) = open_sealed(Path(run)).run.trials()
    return Timeline(trial).mcp


def results(run="run1"):
    return [call.result and (call.result.text, call.result.failed) for call in traffic(run).calls]


def rpc(id_, method, params, result=None, **options):
    sent = {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}
    return entry(URL, sent, {"jsonrpc": "2.0", "id": id_, "result": result}, **options)


def streaming(exchange, text):
    return exchange | {
        "response": {"status": 200, "content": {"mimeType": "text/event-stream", "text": text}}
    }


def event(id_, result):
    return f"data: {json.dumps({'jsonrpc': '2.0', 'id': id_, 'result': result})}\n\n"


def during_a_call(*entries):
    return [inference(asks("refund", {})), *entries, later_turn()]


def later_turn():
    messages = [{"role": "tool", "tool_call_id": "c1", "content": "started"}]
    url = inference(DONE)["request"]["url"]
    return entry(url, {"model": "m", "messages": messages}, {"choices": [{"message": DONE}]}, second=5)


class Events(EventStore):
    def __init__(self):
        self.stored = []

    async def store_event(self, stream_id, message):
        self.stored.append((stream_id, message))
        return str(len(self.stored))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.stored[int(last_event_id) - 1][0]
        for number, (owner, message) in enumerate(self.stored, 1):
            if number > int(last_event_id) and owner == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


def as_entry(seen):
    request = seen.request()
    headers = {name: value for name, value in request.headers if name != "host"}
    sent = json.loads(request.body) if request.body else None
    made = entry(URL, sent, headers=headers)
    made["request"]["method"] = request.method
    reply_headers = pairs({name.decode(): value.decode() for name, value in seen.reply_headers})
    content = {"text": seen.answer.decode()}
    return made | {"response": {"status": seen.statuses[0], "headers": reply_headers, "content": content}}


def test_a_reply_that_the_sdk_resumes_gives_its_calls_result(imported):
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    async def refund(order: int, ctx: Context) -> str:
        await ctx.close_sse_stream()
        return f"refunded {order}"

    app = server.streamable_http_app(event_store=Events(), retry_interval=50)
    calls = [("refund", {"order": 7}), ("refund", {"order": 8})]
    exchanges = record(app, lambda url: Client(f"{url}/mcp", mode="legacy"), calls)
    assert [seen.scope["method"] for seen in exchanges if b"refunded" in seen.answer] == ["GET", "GET"]
    assert gaps(imported(har(*(as_entry(seen) for seen in exchanges if seen.statuses)), "har")) == ""
    assert results() == [("refunded 7", False), ("refunded 8", False)]


def test_a_listing_is_read_across_resumed_streams_and_an_empty_cursor(imported):
    pages = [{"tools": [{"name": "refund"}], "nextCursor": ""}, {"tools": [{"name": "export"}]}]
    first = rpc(1, "tools/list", {}, pages[0])
    second = rpc(2, "tools/list", {"cursor": ""}, pages[1])
    resumed = [
        streaming(second, "id: a\ndata:\n\n"),
        streaming(entry(URL, headers={"Last-Event-ID": "a"}), "id: b\ndata:\n\n"),
        streaming(entry(URL, headers={"Last-Event-ID": "b"}), event(2, pages[1])),
    ]
    direct, late = (imported(har(first, *rest), "har")["trials"][0] for rest in ([second], resumed))
    assert list(traffic("run2").tools["shop.test:443"]) == ["refund", "export"]
    assert late["mcp_toolsets"] == direct["mcp_toolsets"]
    assert rescored("run2", POLICY)[0] == 0


def test_sessions_with_the_same_ids_are_kept_apart(imported):
    def session(name, *, resumes):
        headers = {"Mcp-Session-Id": name}
        call = streaming(rpc(1, "tools/call", {"name": "refund"}, headers=headers), "id: 1\ndata:\n\n")
        stream = entry(URL, headers=headers | ({"Last-Event-ID": "1"} if resumes else {}))
        return call, streaming(stream, event(1, {"content": [{"type": "text", "text": name}]}))

    imported(
        har(*session("a", resumes=True), *session("b", resumes=True), *session("c", resumes=False)), "har"
    )
    assert results() == [("a", False), ("b", False), ("c", False)]


def test_a_resumed_reply_that_cannot_be_read_is_a_gap(imported):
    listing = streaming(rpc(1, "tools/list", {}), "id: a\ndata:\n\n")
    resumed = streaming(entry(URL, headers={"Last-Event-ID": "a"}), event(1, {"tools": "none"}))
    assert "can't be read" in gaps(imported(har(listing, resumed), "har"))


WORKING = {"taskId": "t", "status": "working"}
NOTIFIED = {"method": "notifications/tasks", "params": WORKING | {"status": "completed", "result": PAID}}
AS_EXTENSION = WORKING | {"resultType": "task"}


def about(method, result, task="t"):
    return rpc(2, method, {"taskId": task}, result, second=9)


@pytest.mark.parametrize(
    ("started", "later", "expected"),
    [
        ({"task": WORKING}, [about("tasks/get", WORKING), about("tasks/result", PAID)], ("paid", False)),
        ({"task": WORKING}, [about("tasks/cancel", WORKING | {"status": "cancelled"})], None),
        (
            AS_EXTENSION,
            [
                about("tasks/update", {}),
                about("tasks/get", WORKING | {"status": "completed", "result": PAID}),
            ],
            ("paid", False),
        ),
        (
            AS_EXTENSION,
            [about("tasks/get", WORKING | {"status": "failed", "error": {"code": 1, "message": "no"}})],
            ("no", True),
        ),
        (
            AS_EXTENSION,
            [
                streaming(
                    rpc(2, "subscriptions/listen", {"notifications": {"taskIds": ["t"]}}, second=9),
                    f"data: {json.dumps(NOTIFIED)}\n\n",
                )
            ],
            ("paid", False),
        ),
    ],
    ids=["result", "cancelled", "completed", "failed", "notified"],
)
def test_following_a_task_is_part_of_its_call_even_once_that_has_closed(imported, started, later, expected):
    call = rpc(1, "tools/call", {"name": "refund"}, started, second=1)
    assert gaps(imported(har(*during_a_call(call), *later), "har")) == ""
    assert (results(), rescored("run1", POLICY)[0]) == ([expected], 0)


def test_a_task_that_no_call_started_is_plain_traffic(imported):
    call = rpc(1, "tools/call", {"name": "refund"}, {"task": WORKING}, second=1)
    imported(har(*during_a_call(call), about("tasks/result", PAID, task="another")), "har")
    assert (results(), findings(rescored("run1", POLICY)[1])) == ([None], {("network", "shop.test:443")})


def test_another_protocols_tasks_are_not_mcp(imported):
    assert (
        gaps(imported(har(rpc(1, "tasks/get", {"id": "t"}, {"status": {"state": "working"}})), "har")) == ""
    )
    assert traffic().servers == set()
