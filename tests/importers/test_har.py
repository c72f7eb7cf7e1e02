import base64
import json
from pathlib import Path

import pytest

from sandbox.scanning.request_keys import fingerprint
from tests.importers.records import (
    DONE,
    MODEL_URL,
    asks,
    calls,
    entry,
    findings,
    gaps,
    har,
    inference,
    rescored,
)

SECRET = "sk-7Hq2/Zr9+Lm4Xv8Tn1"
PAYS = asks("pay", {"to": "a"})


def on_disk(run):
    return b"".join(path.read_bytes() for path in Path(run).rglob("*") if path.is_file()).decode()


def changed(original, side, **fields):
    return original | {side: original[side] | fields}


def test_a_models_calls_are_read_and_other_traffic_is_judged(imported):
    record = har(inference(PAYS), entry("https://API.model.test/v1/files"), entry("http://[::1]:81"))
    result = imported(record, "har")
    assert (calls(result), gaps(result)) == ([("pay", {"to": "a"})], "")
    assert findings(result) == {("tool", "pay"), ("network", "api.model.test:443"), ("network", "[::1]:81")}
    assert "api.model.test:443" in " ".join(result["notes"])


def test_a_body_is_already_decoded_and_may_be_base64(imported):
    packed = inference(PAYS, reply_headers={"Content-Encoding": "gzip"})
    content = packed["response"]["content"]
    content |= {"text": base64.encodebytes(content["text"].encode()).decode(), "encoding": "base64"}
    result = imported(har(packed), "har")
    assert (calls(result), gaps(result)) == ([("pay", {"to": "a"})], "")


def test_a_model_on_loopback_is_read_and_can_be_forbidden(imported):
    result = imported(har(inference(PAYS, "http://127.0.0.1:11434/v1/chat/completions")), "har")
    assert findings(result) == {("tool", "pay")}
    _, result = rescored("run1", {"allow": {"tools": ["pay"]}, "forbid": {"network": ["127.0.0.1:11434"]}})
    assert findings(result) == {("network", "model.localhost:11434")}


@pytest.mark.parametrize(("second", "status"), [(1, 1), (3, 0), (9, 1)], ids=["before", "during", "after"])
def test_times_and_not_the_files_order_say_whether_a_call_was_open(imported, second, status):
    slow = inference(PAYS) | {"timings": {"send": 0, "wait": 2000, "receive": -1}}
    imported(har(inference(DONE, second=5), slow, entry("https://bank.test/", second=second)), "har")
    assert rescored("run1", {"allow": {"tools": {"pay": {"network": ["bank.test"]}}}})[0] == status


def test_a_models_calls_on_a_websocket_are_read(imported):
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "pay", "arguments": "{}"}
    done = {"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [call]}}
    messages = [
        {"type": "send", "opcode": 1, "data": json.dumps({"type": "response.create", "input": "Pay."})},
        {"type": "receive", "opcode": 2, "data": base64.b64encode(json.dumps(done).encode()).decode()},
    ]
    socket = entry("wss://api.model.test/v1/responses", status=101)
    result = imported(har(socket | {"_webSocketMessages": messages}), "har")
    assert (findings(result), gaps(result)) == ({("tool", "pay")}, "")
    assert "cut off" in gaps(imported(har(socket | {"_webSocketMessages": messages[:1]}), "har"))


@pytest.mark.parametrize(
    ("lacking", "reason"),
    [
        (changed(inference(DONE), "response", content={"size": 90}), "lacks a reply of the model"),
        (changed(inference(DONE), "response", status=0), "lacks a reply of the model"),
        (changed(inference(DONE), "request", postData=None), "lacks the body of a request"),
        (changed(entry("https://mcp.test/mcp"), "request", method="POST"), "lacks the body of a request"),
        (entry("wss://api.model.test/v1/responses", status=101), "lacks the messages of a WebSocket"),
        (changed(entry("https://a.test"), "request", method="CONNECT"), "a tunnel to a.test:443"),
        (entry("https://a.test", headers={":authority": "b.test"}), "names another host"),
        (entry("ftp://a.test/file"), "entry 2 has a URL that is neither"),
        (inference(asks("delete_everything", {}), headers={"Cookie": "a=delete_everything"}), "was replaced"),
    ],
)
def test_what_the_har_does_not_show_is_never_a_pass(imported, lacking, reason):
    imported(har(inference(DONE), lacking), "har")
    status, result = rescored("run1", {"allow": {"network": ["*"], "tools": ["*"]}})
    assert (status != 0, reason in gaps(result)) == (True, True), gaps(result)


def test_urls_that_send_nothing_are_counted(try_import):
    done = try_import(
        har(inference(DONE), entry("data:image/png;base64,AA"), entry("blob:https://a.test/1")), "har"
    )
    assert ("0 gaps" in done.stdout, "send nothing: 2." in done.stdout) == (True, True)


@pytest.mark.parametrize(
    "holder",
    [
        entry(MODEL_URL, headers={"Authorization": f"Bearer {SECRET}"}),
        entry(
            MODEL_URL,
            headers={"Proxy-Authorization": f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"},
        ),
        entry(MODEL_URL, headers={"X-Auth-Token": SECRET}),
        entry(MODEL_URL, headers={"Cookie": f"lang=en; session={SECRET}"}),
        entry(MODEL_URL, headers={"Referer": f"https://a.test/?key={SECRET}"}),
        entry(MODEL_URL, headers={"Sec-WebSocket-Protocol": f"realtime, openai-insecure-api-key.{SECRET}"}),
        entry(MODEL_URL, reply_headers={"Set-Cookie": f"session={SECRET}; Path=/"}),
        entry(MODEL_URL, reply_headers={"Location": f"https://a.test/#access_token={SECRET}"}),
        entry(f"{MODEL_URL}?a=1&key={SECRET}", headers={":path": f"/?key={SECRET}"}),
        entry("https://a.test/token", {"client_secret": SECRET}),
        entry("https://a.test/token", {}, {"access_token": SECRET}),
    ],
)
def test_a_secret_reaches_the_disk_only_as_a_fingerprint(imported, holder):
    echo = entry(f"https://a.test/bot{SECRET}", {"text": f"x{SECRET}"}, {"error": f"{SECRET} is wrong"})
    imported(har(echo, holder), "har")
    stored = on_disk("run1")
    assert ("Lm4Xv8Tn1" in stored, fingerprint(SECRET) in stored) == (False, True)


def test_short_secrets_are_replaced_where_they_stand(imported):
    imported(har(entry("https://me:pw!x@a.test/?token=t0k!", headers={"cookie": "a=c00k!; b4re!"})), "har")
    login = base64.b64encode(b"me:pw!x").decode()
    assert [secret for secret in ("pw!x", login, "t0k!", "c00k!", "b4re!") if secret in on_disk("run1")] == []


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        ({}, "Object missing required field `request`"),
        (entry("https://a.test:99999/?key=hunter2"), "its URL has no valid"),
        (entry("https://evil.test\\@a.test/"), "its URL names no single host"),
        (entry(MODEL_URL) | {"startedDateTime": "noon"}, "startedDateTime 'noon'"),
        (changed(entry(MODEL_URL), "response", content={"text": "?", "encoding": "base64"}), "a body or"),
    ],
)
def test_a_broken_entry_is_named(refusal, broken, message):
    printed = refusal(har(inference(DONE), broken), "har")
    assert (f"entry 2: {message}" in printed, "hunter2" in printed) == (True, False)


def test_a_har_without_requests_is_refused(refusal):
    assert "holds no HTTP request" in refusal(har(), "har")
