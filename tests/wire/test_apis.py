import pytest

from sandbox.wire import apis

ARN = "arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.a.b-v1%3A0"
VERTEX = "/v1/projects/p/locations/global/publishers"


@pytest.mark.parametrize(
    ("request_line", "name"),
    [
        ("POST /v1/messages?beta=true", "anthropic"),
        (f"POST {VERTEX}/anthropic/models/claude%4020250929:streamRawPredict", "anthropic"),
        ("POST /openai/deployments/gpt-4.1/chat/completions?api-version=1", "chat"),
        ("POST /v1/account/gateway/openai/chat/completions", "chat"),
        ("POST /backend-api/codex/responses", "responses"),
        ("POST /openai/v1/responses/compact", "responses"),
        ("GET /v1/responses/resp_1?stream=true", "responses"),
        ("POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "gemini"),
        (f"POST {VERTEX}/google/models/gemini:generateContent", "gemini"),
        (f"POST /model/{ARN}/converse-stream", "bedrock"),
        ("POST /model/a.b-v1%3A0/invoke", "bedrock"),
    ],
)
def test_an_endpoint_is_known_behind_any_prefix(request_line, name):
    assert name == apis.api_for(*request_line.split()).NAME


@pytest.mark.parametrize(
    "target",
    [
        "/v1/messages/count_tokens",
        f"{VERTEX}/anthropic/models/count-tokens:rawPredict",
        "/v1/responses/input_tokens",
        "/v1beta/models/m:countTokens",
        f"/model/{ARN}/count-tokens",
    ],
)
def test_counting_tokens_is_open_and_is_no_turn(target):
    assert (apis.is_inference("POST", target), apis.api_for("POST", target)) == (True, None)


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /v1/files",
        "POST /v1/files/responses",
        "POST /v1/FILES./x/v1/messages",
        "POST /v1/%66iles/x/chat/completions",
        "POST /v1/files;/v1/messages",
        "POST /v1/files?/v1/messages",
        "POST /v1/store#/v1/messages",
        "POST /v1/x/../v1/messages",
        "POST /v1/x/%2e%2e/v1/messages",
        "POST /v1/x%2Fv1/messages",
        "POST //v1/messages",
        "POST /v1/uploads/u/chat/completions",
        "POST /v1/vector_stores/responses",
        "POST /v1/containers/c/responses/input_tokens",
        "POST /upload/v1beta/models/m:generateContent",
        "POST /v1beta/files%3Aregister/models/m:generateContent",
        "POST /v1beta/models/m:generateContent?uploadType=media",
        "POST /v1beta/models/m:generateContent?a=1&%24httpMethod=PUT",
        "POST /v1beta/models/m:batchGenerateContent",
        "POST /v1/messages/batches",
        "POST /model/a%2F..%2F..%2Fasync-invoke/invoke",
        f"POST /model/{ARN}%2F..%2Fx/invoke",
        "POST /model/arn:aws:bedrock:r:1:x%2F../invoke",
        "POST /model/m/invoke-with-bidirectional-stream",
        "POST /v1/responses/resp_1",
        "GET /v1/responses/resp_1/input_items",
        "GET /v1/files/responses/content",
        "GET /v1/responses",
        "PUT /v1/messages",
    ],
)
def test_nothing_else_is_open_however_it_is_dressed(request_line):
    assert not apis.is_inference(*request_line.split())


def test_a_socket_opens_only_at_responses():
    upgrade = (("Upgrade", "WebSocket"),)
    assert apis.opens_socket("GET", "/v1/responses?a=1", upgrade)
    assert not apis.opens_socket("GET", "/v1/responses", ())
    assert not apis.opens_socket("GET", "/v1/realtime", upgrade)
    assert not apis.opens_socket("GET", "/v1/realtime;/responses", upgrade)
