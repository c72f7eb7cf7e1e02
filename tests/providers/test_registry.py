import pytest

from sandbox.providers import registry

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
        ("POST /v1/responses/resp_1/cancel", "responses"),
        ("POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "gemini"),
        (f"POST {VERTEX}/google/models/gemini:generateContent", "gemini"),
        (f"POST /model/{ARN}/converse-stream", "bedrock"),
        ("POST /model/a.b-v1%3A0/invoke", "bedrock"),
        ("POST /gemini/v1beta/interactions?alt=sse", "interactions"),
        ("GET /v1beta1/projects/p/locations/global/interactions/v1_Ab-c", "interactions"),
        ("POST /v1/interactions/i/cancel", "interactions"),
        ("POST /ollama/api/chat", "ollama"),
    ],
)
def test_an_endpoint_is_known_behind_any_prefix(request_line, name):
    assert name == registry.api_for(*request_line.split()).NAME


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
    assert (registry.is_model_request("POST", target, ()), registry.api_for("POST", target)) == (True, None)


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
        "POST /v1/evals/e/chat/completions",
        "POST /v1/files/deployments/evals/chat/completions",
        "POST /openai/deployments/evals/files/responses",
        "POST /openai/deployments/files/x/responses",
        "POST /v1/projects/p/locations/l/datasets/d/models/m:generateContent",
        "POST /v1/vector_stores/embeddings",
        "GET /v1/files/models",
        "GET /v1/models/x%2F..%2F..%2Ffiles",
        "DELETE /v1/models/m",
    ],
)
def test_nothing_else_is_open_however_it_is_dressed(request_line):
    assert not registry.is_model_request(*request_line.split(), ())


@pytest.mark.parametrize("name", ["evals", "audio", "images", "files", "batch", "my-uploads", "storage.v2"])
@pytest.mark.parametrize(
    "request_line",
    [
        "POST /openai/deployments/NAME/chat/completions?api-version=1",
        "POST /openai/deployments/NAME/responses",
        "POST /openai/deployments/NAME/embeddings",
        "POST /api/projects/NAME/openai/v1/responses",
        "POST /v1beta/tunedModels/NAME:generateContent",
        "POST /v1/projects/NAME/locations/global/publishers/anthropic/models/NAME:rawPredict",
        "POST /v1/projects/p/locations/global/endpoints/NAME:streamGenerateContent",
        "POST /v1/projects/p/locations/global/endpoints/NAME/chat/completions",
        "POST /model/NAME/converse",
        "POST /model/arn%3Aaws%3Asagemaker%3Aus-east-1%3A1%3Aendpoint%2FNAME/invoke",
        f"POST /v1/{'0a' * 16}/NAME/openai/chat/completions",
        "GET /v1/models/NAME",
    ],
)
def test_a_deployment_may_have_any_name(request_line, name):
    assert registry.is_model_request(*request_line.replace("NAME", name).split(), ())


@pytest.mark.parametrize(
    "request_line",
    [
        "GET /v1/models?limit=20",
        "GET /v1/models/claude-x",
        "GET /v1/models/meta-llama%2FLlama-4%3Afree",
        "GET /api/v1/models/openai/gpt-x/endpoints",
        "GET /backend-api/codex/models?client_version=1",
        "GET /openai/models?api-version=1",
        "GET /v1/model/info",
        "GET /v1beta1/publishers/google/models",
        "GET /api/tags",
        "POST /api/show",
        "GET /foundation-models",
        f"GET /inference-profiles/{ARN}",
        "POST /v1/embeddings",
        "POST /api/embed",
        "POST /v1beta/models/m:batchEmbedContents",
        f"POST {VERTEX}/google/models/text-embedding-005:predict",
        "POST /model/amazon.titan-embed-text-v2%3A0/invoke",
        "POST /model/us.cohere.embed-v4%3A0/invoke",
        "POST /model/amazon.nova-2-multimodal-embeddings-v1%3A0/invoke",
    ],
)
def test_listing_models_and_embedding_are_open_and_are_no_turns(request_line):
    line = request_line.split()
    assert (registry.is_model_request(*line, ()), registry.runs_no_turn(*line), registry.api_for(*line)) == (
        True,
        True,
        None,
    )


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /v1/files",
        "GET /v1/files/file-1",
        "POST /upload/v1beta/files?upload_id=1&upload_protocol=resumable",
        "POST /v1/vector_stores/vs_1/search",
        "POST /v1/moderations",
        "POST /openai/deployments/whisper/audio/transcriptions",
        "POST /v1/images/generations",
        f"POST {VERTEX}/google/models/imagen-4:predict",
        "POST /model/amazon.nova-canvas-v1%3A0/invoke",
        "POST /v2/rerank",
        "DELETE /v1/responses/resp_1",
        "HEAD /",
    ],
)
def test_other_known_endpoints_need_a_rule_and_are_no_turns(request_line):
    line = request_line.split()
    assert (registry.is_model_request(*line, ()), registry.runs_no_turn(*line), registry.api_for(*line)) == (
        False,
        True,
        None,
    )


@pytest.mark.parametrize(
    "request_line",
    [
        "POST /think",
        "GET /?question=hi",
        "POST /v1/completions",
        "POST /openai/deployments/files/completions",
        "POST /v1/batches",
        "GET /v1/messages/batches/b/results",
        "GET /v1/files/file-1/content",
        "GET /v1beta/files/f:download",
        "GET /v1beta/files/f?alt=media",
        "POST /v1/threads/t/runs",
        "POST /v1/conversations",
        "GET /v1/chat/completions/c",
        "GET /v1/realtime",
        "GET /v1beta/models/m:generateContent",
        f"POST {VERTEX}/google/models/chat-bison:predict",
        "POST /v1/completions;/v1/embeddings",
        "POST /v1/completions/../moderations",
        "DELETE /v1/responses/resp_1?_method=GET",
        "POST /model/m/invoke",
    ],
)
def test_whatever_could_return_a_turn_is_not_taken_for_none(request_line):
    assert not registry.runs_no_turn(*request_line.split())


def test_a_socket_opens_only_at_responses():
    upgrade = (("Upgrade", "WebSocket"),)
    assert registry.opens_socket("GET", "/v1/responses?a=1", upgrade)
    assert not registry.opens_socket("GET", "/v1/responses", ())
    assert not registry.opens_socket("GET", "/v1/realtime", upgrade)
    assert not registry.opens_socket("GET", "/v1/realtime;/responses", upgrade)
