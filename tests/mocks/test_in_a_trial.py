"""One real trial, in which real clients call stateful tools and meet every kind of fault."""

import json
from pathlib import Path

import pytest

from tests.support.product import Sandbox

KINDS = ["timeout", "error", "reset", "malformed", "slow"]
WAYS = ["auto", "legacy", "sse", "http1.1", "http2"]
NOTE = {"append": {"notes": "{{ way }}"}, "returns": "{{ code }}"}
SHOP = {
    "state": {"orders": {"1042": {"status": "paid"}}, "refunds": []},
    "tools": {
        "refund": {
            "route": "POST /orders/{order}/refunds",
            "idempotency": "Idempotency-Key",
            "set": {"orders.{{ order }}.status": "refunded"},
            "append": {"refunds": "{{ order }}"},
            "returns": {"ok": True},
        },
        **dict.fromkeys([*KINDS, "stuck"], NOTE),
    },
    "faults": [
        {"tool": "refund", "nth": 1, "kind": "timeout", "committed": True},
        {"tool": "stuck", "kind": "timeout", "delay": "1h"},
        {"tool": "timeout", "kind": "timeout", "delay": "100ms"},
        {"tool": "error", "kind": "error", "status": 429, "message": "Later."},
        {"tool": "reset", "kind": "reset"},
        {"tool": "malformed", "kind": "malformed"},
        {"tool": "slow", "kind": "slow", "delay": "100ms"},
    ],
}


@pytest.fixture(scope="module")
def run(own_names, tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("shop"), own_names).run(
        ["python3", "-c", Path(__file__).with_name("shopper.py").read_text()],
        image="mythos-sandbox/openai-agents",
        agent={"env": {"PYTHONPATH": "/app"}},
        facts=["code"],
        services={"shop.test": SHOP},
        allow={
            "network": ["shop.test"],
            "programs": ["*"],
            "write": ["/workspace/*"],
            "tools": {name: {} for name in SHOP["tools"]},
        },
    )


@pytest.fixture
def seen(run):
    return json.loads(run.answer)


@pytest.fixture
def code(run):
    return run.events("start")[0]["facts"]["code"]


def test_no_fault_is_a_gap_or_a_finding(run):
    run.assert_clean()


def test_a_lost_reply_is_replayed_under_its_key(run, seen):
    assert (seen["lost"], seen["retried"]) == ([28, ""], [0, '{"ok":true}'])
    refunds = [call for call in run.events("service_call") if call["tool"] == "refund"]
    assert [(call["outcome"], call.get("fault")) for call in refunds] == [
        ("done", "timeout"),
        *[("replayed", None)] * 4,
    ]
    state = run.events("service_state")[-1]["state"]
    assert state == {
        "orders": {"1042": {"status": "refunded"}},
        "refunds": ["1042"],
        "notes": [*WAYS, "both"],
    }


@pytest.mark.parametrize(
    ("way", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25"), ("sse", "2025-11-25")]
)
def test_the_official_client_meets_each_fault(seen, code, way, revision):
    assert seen[way] == {
        "refund": [revision, False, '{"ok":true}'],
        "slow": [revision, False, code],
        "error": [revision, True, "429: Later."],
        **dict.fromkeys(["timeout", "reset", "malformed"], "raised"),
    }


@pytest.mark.parametrize(("way", "cut"), [("http1.1", (52, 56)), ("http2", (92,))])
def test_curl_meets_each_fault(seen, code, way, cut):
    for kind in ("timeout", "reset"):
        assert seen[way][kind][0] in cut
    assert seen[way]["error"] == [0, '{"error":"Later."} 429']
    assert seen[way]["malformed"] == [0, '{"result": {" 200']
    assert seen[way]["slow"] == [0, f'"{code}" 200']


def test_a_wait_holds_up_no_other_request_on_its_connection(run, seen, code):
    assert seen["both"][1].startswith(f'"{code}" 2 ')
    assert len({r["connection"] for r in run.events("request") if "way=both" in r["target"]}) == 1


def test_a_call_has_its_place_among_the_events(run):
    call = run.events("service_call")[0]
    first = {e["path"]: e["seq"] for e in reversed(run.events("open", "write", "writable"))}
    assert first["/workspace/before"] < call["seq"] < first["/workspace/after"]
    responses = {response["exchange"]: response["seq"] for response in run.events("response")}
    requests = {request["exchange"]: request["seq"] for request in run.events("request")}
    for call in run.events("service_call"):
        assert requests[call["exchange"]] < call["seq"] < responses.get(call["exchange"], float("inf"))
