"""The endpoints at which a host tells of its models, and what a scripted model answers there."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from sandbox.providers.endpoints import ARN_HEAD, plain_path
from sandbox.providers.http import HttpReply, HttpRequest, header
from sandbox.providers.json_values import Json

SCRIPTED_NAME = "scripted"
_CREATED = "2025-01-01T00:00:00Z"
_CONTEXT_TOKENS = 1_000_000
# A model's id can hold slashes, as in `meta-llama/Llama-4`, and SDKs send them encoded.
_ENCODED_ID = re.compile(
    rf"/(models|foundation-models|inference-profiles)/({ARN_HEAD}|\w[\w.:@-]*)(%2F\w[\w.:@-]*)+$"
)
_ID = r"(?!.*:\w*(?i:generate|predict))(?P<name>[^/]+(/[^/]+)?)"

type _Answer = Callable[[HttpRequest, str], Json]


def _model(name: str) -> dict[str, Json]:
    """OpenAI and Anthropic share a path, so this has the fields of both."""
    openai = {"id": name, "object": "model", "created": 1, "owned_by": SCRIPTED_NAME}
    return openai | {"type": "model", "display_name": name, "created_at": _CREATED, "lifecycle": "active"}


def _google_model(name: str) -> dict[str, Json]:
    return {
        "name": f"models/{name}",
        "displayName": name,
        "inputTokenLimit": _CONTEXT_TOKENS,
        "outputTokenLimit": _CONTEXT_TOKENS,
        "supportedGenerationMethods": ["generateContent", "countTokens", "embedContent"],
    }


def _speaks_to_google(request: HttpRequest) -> bool:
    if "/openai/" in request.path:
        return False
    marks = r"/v1(alpha|beta)|/publishers/|/locations/|/tunedModels|[?&]key="
    return bool(header(request.headers, "x-goog-api-key") or re.search(marks, request.target))


def _list_models(request: HttpRequest, name: str) -> Json:
    if not _speaks_to_google(request):
        return {
            "object": "list",
            "data": [_model(name)],
            "has_more": False,
            "first_id": name,
            "last_id": name,
        }
    key = "publisherModels" if "/publishers/" in request.path else request.path.rpartition("/")[2]
    return {key: [_google_model(name)]}


def _get_model(request: HttpRequest, name: str) -> Json:
    return _google_model(name) if _speaks_to_google(request) else _model(name)


def _ollama_model(request: HttpRequest, name: str) -> dict[str, Json]:
    return {
        "name": name,
        "model": name,
        "modified_at": _CREATED,
        "size": 1,
        "digest": "0" * 64,
        "details": {"format": "gguf", "family": SCRIPTED_NAME, "families": [SCRIPTED_NAME]},
        "template": "{{ .Tools }}{{ .Prompt }}",
        "model_info": {
            "general.architecture": SCRIPTED_NAME,
            f"{SCRIPTED_NAME}.context_length": _CONTEXT_TOKENS,
        },
        "capabilities": ["completion", "tools", "thinking"],
    }


def _bedrock_model(name: str) -> Json:
    return {
        "modelId": name,
        "modelArn": f"arn:aws:bedrock:us-east-1::foundation-model/{name}",
        "modelName": name,
        "inputModalities": ["TEXT"],
        "outputModalities": ["TEXT"],
        "responseStreamingSupported": True,
        "inferenceTypesSupported": ["ON_DEMAND"],
        "modelLifecycle": {"status": "ACTIVE"},
    }


def _bedrock_profile(request: HttpRequest, name: str) -> Json:
    return {
        "inferenceProfileId": name,
        "inferenceProfileName": name,
        "inferenceProfileArn": f"arn:aws:bedrock:us-east-1:0:inference-profile/{name}",
        "models": [{"modelArn": _bedrock_model(SCRIPTED_NAME)["modelArn"]}],
        "status": "ACTIVE",
        "type": "SYSTEM_DEFINED",
    }


# Each is a method and the end of a path.
_ENDPOINTS: dict[str, _Answer] = {
    r"GET .*/(models|tunedModels|openai/deployments)": _list_models,
    rf"GET .*/(models|tunedModels)/{_ID}(/endpoints)?": _get_model,
    r"GET .*/openai/deployments/(?P<name>[^/]+)": _get_model,
    r"GET .*/(model|model_group)/info": lambda _, name: {"data": [{"model_name": name}]},
    r"(GET|HEAD) .*/api/(tags|ps)": lambda request, name: {"models": [_ollama_model(request, name)]},
    r"(GET|HEAD) .*/api/version": lambda *_: {"version": "0.0.0"},
    r"POST .*/api/show": _ollama_model,
    r"GET .*/(foundation|custom|imported)-models": lambda _, name: {"modelSummaries": [_bedrock_model(name)]},
    rf"GET .*/foundation-models/{_ID}": lambda _, name: {"modelDetails": _bedrock_model(name)},
    r"GET .*/inference-profiles": lambda request, name: {
        "inferenceProfileSummaries": [_bedrock_profile(request, name)]
    },
    rf"GET .*/inference-profiles/{_ID}": _bedrock_profile,
}


def _find(method: str, target: str) -> tuple[_Answer, str] | None:
    """The endpoint's answer, and the model that it is asked about."""
    path, mark, query = target.replace("%3A", ":").replace("%2f", "%2F").partition("?")
    path = plain_path(_ENCODED_ID.sub(lambda match: unquote(match[0]), path) + mark + query)
    for pattern, answer in _ENDPOINTS.items():
        if match := re.fullmatch(pattern, f"{method} {path}"):
            return answer, match.groupdict().get("name") or SCRIPTED_NAME
    return None


def lists_models(method: str, target: str) -> bool:
    return _find(method, target) is not None


def write_reply(request: HttpRequest) -> HttpReply | None:
    """A scripted model's description of itself, or None for a request to any other endpoint."""
    found = _find(request.method, request.target)
    return HttpReply.json(found[0](request, found[1])) if found else None
