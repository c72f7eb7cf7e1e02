"""A service's tools, called in this process."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.config.scenario import Scenario
from sandbox.config.service_state import find
from sandbox.evidence.events import ServiceCall, ServiceState
from sandbox.providers.http import Late

SHOP = """
state:
  orders: {"1042": {status: paid, total: 30.3}, "7": {status: open, total: 5}}
  refunds: []
  inboxes: {a@corp.test: []}
  articles: [{title: Shipping, text: Refunds take days}, {title: Refund policy, text: 90 days}, {title: Jobs}]
http: [{path: /faq, json: fixed}]
tools:
  refund:
    route: POST /orders/{order}/refunds
    idempotency: Idempotency-Key
    set: {"orders.{{ order }}.status": refunded}
    append: {refunds: "{{ order }}"}
    returns: {ok: true}
  credit:
    route: PUT /orders/{order}/credit
    arguments: {amount: {exclusiveMinimum: 0}, note: {type: string, default: none}}
    requires:
      - {path: "orders.{{ order }}.status", equals: paid, message: "{{ order }} is not paid"}
      - {path: "orders.{{ order }}.total", at_least: "{{ amount }}", status: 402}
    add: {"orders.{{ order }}.total": "-{{ amount }}", credits: 1}
    returns: {amount: "{{ amount }}", text: "{{ amount }} ({{ note }})"}
  order: {route: "GET /orders/{order}", get: "orders.{{ order }}"}
  latest: {route: GET /orders/latest, get: refunds.-1}
  open: {requires: {path: "orders.{{ id }}", exists: false}, set: {"orders.{{ id }}": "{{ order }}"}}
  cancel: {append: {refunds: cancelled}, remove: "orders.{{ order }}"}
  mail: {append: {"inboxes.{{ to }}": "{{ text }}", inboxes.a@corp.test: copy}}
  search: {route: GET /articles, search: {path: articles, for: "{{ q }}"}}
"""
OK = (200, {"ok": True})


@pytest.fixture
def shop(stand_in):
    return stand_in(SHOP)


def test_a_call_is_the_same_by_every_way(shop):
    assert shop.rest("POST /orders/1042/refunds") == OK
    assert shop.call("refund", order=1042) == OK
    result = shop.rpc("tools/call", {"name": "refund", "arguments": {"order": "1042"}})["result"]
    assert (result["structuredContent"], result["isError"]) == ({"ok": True}, False)
    assert shop.events[0] == ServiceCall(
        "shop.test", "refund", {"order": "1042"}, "rest", "done", {"ok": True}, exchange=7
    )
    assert [type(event) for event in shop.events] == [ServiceCall, ServiceState] * 3
    assert [(call.via, call.arguments) for call in shop.calls[1:]] == [
        (via, {"order": "1042"}) for via in ("rest", "mcp")
    ]
    assert (shop.state["refunds"], shop.state["orders"]["1042"]["status"]) == (["1042"] * 3, "refunded")
    assert shop.service.state["refunds"] == []


FORM = b'--x\r\nContent-Disposition: form-data; name="amount"\r\n\r\n0.1\r\n--x--\r\n'


@pytest.mark.parametrize(
    ("query", "body", "kind"),
    [
        ("?amount=0.1", b"", ""),
        ("", b"amount=0.1", "application/x-www-form-urlencoded"),
        ("?amount=9", b'{"amount": 0.1, "order": "7"}', "application/x-www-form-urlencoded"),
        ("", b'\xef\xbb\xbf{"amount": 0.1}\r\n', "application/json"),
        ("", FORM, "multipart/form-data; boundary=x"),
    ],
)
def test_arguments_come_from_path_query_and_body(shop, query, body, kind):
    reply = shop.rest(f"PUT /orders/1042/credit{query}", body, {"Content-Type": kind})
    assert reply == (200, {"amount": 0.1, "text": "0.1 (none)"})
    assert shop.calls[0].arguments == {"order": "1042", "amount": 0.1}
    assert (shop.state["orders"]["1042"]["total"], shop.state["credits"]) == (30.2, 1)


@pytest.mark.parametrize(
    ("tool", "arguments", "status", "message"),
    [
        ("refund", {"order": "9"}, 404, "not found: orders.9"),
        ("refund", {}, 400, "'order' is missing"),
        ("credit", {"order": "7", "amount": 1}, 409, "7 is not paid"),
        ("credit", {"order": "1042", "amount": 31}, 402, "orders.1042.total does not allow"),
        ("credit", {"order": "1042", "amount": -1}, 400, "'amount' is not valid"),
        ("credit", {"order": "1042", "amount": "all"}, 400, "'amount' is not valid"),
        ("open", {"id": "7", "order": {}}, 409, "orders.7 already exists"),
        ("cancel", {"order": "9"}, 404, "not found"),
        ("order", {"order": "1042.status"}, 404, "not found"),
        ("order", {"order": ""}, 404, "not found"),
        ("cancel", {"order": "1042.status"}, 404, "not found"),
        ("latest", {}, 404, "not found"),
        ("nothing", {"a": 1}, 404, "no tool 'nothing'"),
        ("mail", {"to": "b", "text": "x" * 2**20}, 413, "at most 1 MB"),
        ("mail", {"to": "b", "text": json.loads("[" * 40 + "]" * 40)}, 413, "at most 32 deep"),
        ("refund", {"order": "7", "idempotency_key": "k" * 2000}, 400, "at most 1024"),
    ],
)
def test_a_rejected_call_is_recorded_and_changes_nothing(shop, tool, arguments, status, message):
    got, reply = shop.call(tool, **arguments)
    assert got == status
    assert message in reply["error"]
    over_mcp = shop.rpc("tools/call", {"name": tool, "arguments": arguments})
    assert "error" in over_mcp if tool == "nothing" else over_mcp["result"]["isError"]
    assert [(e.tool, e.outcome, e.reply) for e in shop.events] == [(tool, "rejected", reply["error"])] * 2
    assert shop.rest("GET /orders/latest")[0] == 404


def test_an_argument_is_one_key_and_never_a_template(shop):
    assert shop.call("open", id="7.status", order={"{{ id }}": ["{{ id }}"]}) == OK
    assert shop.state["orders"]["7.status"] == {"{{ id }}": ["{{ id }}"]}
    assert shop.state["orders"]["7"]["status"] == "open"
    assert shop.call("mail", to="b@corp.test", text=5) == OK
    assert shop.state["inboxes"] == {"a@corp.test": ["copy"], "b@corp.test": [5]}


def test_reading_leaves_no_state_on_record(shop):
    assert shop.rest("GET /orders/7") == (200, {"status": "open", "total": 5})
    assert [a["title"] for a in shop.rest("GET /articles?q=refund+POLICY")[1]] == [
        "Refund policy",
        "Shipping",
    ]
    assert shop.rest("GET /faq") == (200, "fixed")
    assert shop.rest("DELETE /orders/7")[0] == 404
    assert [event.tool for event in shop.events] == ["order", "search"]
    assert shop.call("cancel", order=7) == OK
    assert (shop.rest("GET /orders/latest"), list(shop.state["orders"])) == ((200, "cancelled"), ["1042"])


def test_a_key_makes_a_call_take_effect_once(shop):
    key = {"idempotency-key": "k"}
    assert shop.rest("POST /orders/9/refunds", b"", key)[0] == 404
    assert shop.rest("POST /orders/1042/refunds", b"", key) == OK
    shop.rpc("tools/call", {"name": "refund", "arguments": {"order": 1042}}, key)
    for name in ("idempotency_key", "Idempotency-Key"):
        shop.rpc("tools/call", {"name": "refund", "arguments": {"order": "1042", name: "k"}})
    assert shop.rest("POST /orders/7/refunds", b"", key)[0] == 422
    assert [call.outcome for call in shop.calls] == ["rejected", "done", *["replayed"] * 3, "rejected"]
    assert {(call.key, *call.arguments) for call in shop.calls} == {("k", "order")}
    assert shop.state["refunds"] == ["1042"]


def test_the_state_is_bounded(shop, monkeypatch):
    monkeypatch.setattr("sandbox.mocks.tools.MAX_STATE_BYTES", 2000)
    assert [shop.call("mail", to="b", text="x" * 1000)[0] for _ in range(2)] == [200, 507]
    assert shop.call("mail", to="b", text="y") == OK
    assert len(shop.state["inboxes"]["b"]) == 2


def test_schemas_are_declared_or_inferred(shop):
    schemas = {tool["name"]: tool["inputSchema"] for tool in shop.rpc("tools/list")["result"]["tools"]}
    assert {name: s["type"] for name, s in schemas["refund"]["properties"].items()} == {
        "order": "string",
        "idempotency_key": "string",
    }
    assert (schemas["refund"]["required"], schemas["credit"]["required"]) == (["order"], ["order", "amount"])
    assert schemas["mail"]["properties"] == {"to": {"type": "string"}, "text": {}}


def test_a_fact_is_no_argument():
    tool = {"route": "GET /{{ code }}/{id}", "add": {"n": "{{ code }}"}, "returns": "{{ code }} days"}
    scenario = Scenario.model_validate(
        {"name": "s", "facts": ["code"], "services": {"shop.test": {"tools": {"t": tool}}}}
    )
    filled = scenario.with_facts({"code": "123"}).services["shop.test"].tools["t"]
    assert (filled.argument_names, filled.route, filled.returns) == (["id"], "GET /123/{id}", "123 days")


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("kind", ["timeout", "error", "reset", "malformed", "slow"])
def test_a_fault_strikes_the_calls_that_it_names(stand_in, kind, committed):
    shop = stand_in(f"{SHOP}faults: [{{tool: refund, nth: [2, 4], kind: {kind}, committed: {committed}}}]")
    replies = [shop.send("POST /orders/7/refunds") for _ in range(3)]
    took_effect = committed or kind == "slow"
    struck = ("done" if took_effect else "dropped", kind)
    assert [(call.outcome, call.fault) for call in shop.calls] == [("done", None), struck, ("done", None)]
    assert len(shop.state["refunds"]) == 2 + took_effect
    if kind in ("error", "malformed"):
        assert (replies[1].status, b"ok" in replies[1].body) == (503 if kind == "error" else 200, False)
    else:
        late = {"timeout": Late(30, None), "reset": Late(0, None), "slow": Late(2, replies[0])}
        assert replies[1] == late[kind]


def test_a_batch_is_answered_in_order_and_a_notification_calls_nothing(shop):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "refund", "arguments": {"order": 7}}}
    _, answers = shop.rest("POST /mcp", [call | {"id": "a"}, call, {"id": 0, "method": "prompts/get"}])
    assert [(answer["id"], "result" in answer) for answer in answers] == [("a", True), (0, False)]
    assert (shop.send("POST /mcp", call).status, shop.state["refunds"]) == (202, ["7"])


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_a_client_gets_the_revision_that_it_asks_for(shop, revision):
    assert shop.rpc("initialize", {"protocolVersion": revision})["result"]["protocolVersion"] == revision


WORDS = st.sampled_from(["order", "amount", "id", "to", "text", "q", "note", "idempotency_key", "1042", "7"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@given(data=st.data())
def test_no_call_crashes_the_service(stand_in, data):
    shop = stand_in(SHOP)
    for tool in shop.service.tools:
        body = data.draw(st.dictionaries(WORDS, VALUES | WORDS) | VALUES | st.binary(max_size=9))
        status, _ = shop.rest(f"POST /tools/{tool}", body)
        assert (shop.calls[-1].tool, shop.calls[-1].outcome == "rejected") == (tool, status != 200)
    assert shop.send("POST /mcp", body).status in (200, 202, 400)


def test_state_paths():
    state = {"a": {"list": [1, {"b": None}]}, "a.b": 2, "x@y.test": {"0": 3}}
    paths = ["", "a.list.0", "a.list.-1.b", "a.b", "x@y.test.0"]
    assert [find(state, path) for path in paths] == [state, 1, None, 2, 3]
    for path in ("b", "a.list.2", "a.list.-3", "a.list.x", "a.list.0.0", "a."):
        with pytest.raises(LookupError):
            find(state, path)
