"""The endpoints that turn text into vectors, and what a scripted model answers there."""

import math
import re
import struct
from base64 import b64encode
from collections.abc import Callable
from zlib import crc32

from sandbox.providers.base import values_in
from sandbox.providers.endpoints import ARN_HEAD, plain_path
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import Json, Unreadable, parse

MAX_NUMBERS = 2048 * 3072
"""In one scripted reply: OpenAI's largest batch of its longest vectors."""

_SIZE_KEYS = (
    "dimensions",
    "outputDimensionality",
    "output_dimensionality",
    "output_dimension",
    "embeddingDimension",
)
# A vector store is often made for one length, so the best known models keep theirs.
_USUAL_SIZES = {
    "text-embedding-3-large": 3072,
    "gemini-embedding": 3072,
    "nova": 3072,
    "text-embedding-3-small": 1536,
    "text-embedding-ada": 1536,
    "titan-embed-text-v1": 1536,
    "embed-v4": 1536,
    "text-embedding-00": 768,
    "nomic": 768,
    "minilm": 384,
}
_OTHER_SIZE = 1024

type _Body = dict[str, Json]


def _listed(value: Json) -> list[Json]:
    """The inputs as a list. A list of numbers is the tokens of one text."""
    return value if isinstance(value, list) and not any(isinstance(v, int) for v in value[:1]) else [value]


def _size(path: str, body: _Body) -> int:
    holders = [body, *_listed(body.get("requests"))[:1]]
    holders += [inner for holder in holders if isinstance(holder, dict) for inner in holder.values()]
    asked = (holder.get(key) for holder in holders if isinstance(holder, dict) for key in _SIZE_KEYS)
    usual = (size for name, size in _USUAL_SIZES.items() if name in f"{path} {body.get('model')}")
    return next((size for size in asked if isinstance(size, int) and size > 0), next(usual, _OTHER_SIZE))


def _vectors(path: str, body: _Body, inputs: Json) -> list[list[float]]:
    """A vector for each input. Texts that share words lie close together, so that an agent's search finds something."""
    size, items = _size(path, body), _listed(inputs)
    if size * len(items) > MAX_NUMBERS:
        raise Unreadable(f"it asks for more than {MAX_NUMBERS:,} numbers. Ask for fewer or shorter vectors")
    vectors = []
    for item in items:
        counts = [0] * size
        for word in re.findall(r"\w+", " ".join(values_in(item)).lower()) or [""]:
            counts[crc32(word.encode()) % size] += 1
        length = math.hypot(*counts)
        vectors.append([count / length for count in counts])
    return vectors


def _openai(path: str, body: _Body) -> Json:
    vectors: list[Json] = _vectors(path, body, body.get("input"))
    if body.get("encoding_format") == "base64":
        vectors = [b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
    return {
        "id": "emb_scripted",
        "object": "list",
        "model": body.get("model") or "",
        "data": [{"object": "embedding", "index": at, "embedding": v} for at, v in enumerate(vectors)],
        "usage": {"prompt_tokens": 1, "total_tokens": 1},
    }


def _gemini(path: str, body: _Body) -> Json:
    return {"embedding": {"values": _vectors(path, body, [body.get("content")])[0]}}


def _gemini_batch(path: str, body: _Body) -> Json:
    contents = [each.get("content") for each in _listed(body.get("requests")) if isinstance(each, dict)]
    return {"embeddings": [{"values": vector} for vector in _vectors(path, body, contents)]}


def _vertex(path: str, body: _Body) -> Json:
    vectors, statistics = _vectors(path, body, body.get("instances")), {"token_count": 1, "truncated": False}
    return {"predictions": [{"embeddings": {"values": v, "statistics": statistics}} for v in vectors]}


def _ollama(path: str, body: _Body) -> Json:
    if path.endswith("/embeddings"):
        return {"embedding": _vectors(path, body, [body.get("prompt")])[0]}
    return {"model": body.get("model"), "embeddings": _vectors(path, body, body.get("input"))}


def _cohere(path: str, body: _Body) -> Json:
    vectors = _vectors(path, body, body.get("texts") or body.get("inputs") or body.get("images"))
    if body.get("embedding_types"):
        return {"id": "emb_scripted", "response_type": "embeddings_by_type", "embeddings": {"float": vectors}}
    return {"id": "emb_scripted", "response_type": "embeddings_floats", "embeddings": vectors}


def bedrock_reply(path: str, body: _Body) -> Json:
    """In the shape of Cohere's, Nova's or Titan's models, as the body tells."""
    if "input_type" in body:
        return _cohere(path, body)
    (vector,) = _vectors(path, body, [body.get("inputText") or body.get("singleEmbeddingParams")])
    if "singleEmbeddingParams" in body:
        return {"embeddings": [{"embeddingType": "TEXT", "embedding": vector}]}
    return {"embedding": vector, "embeddingsByType": {"float": vector}, "inputTextTokenCount": 1}


# Each is the end of a path.
_ENDPOINTS: dict[str, Callable[[str, _Body], Json]] = {
    r"/api/(embed|embeddings)": _ollama,
    r"/embeddings": _openai,
    r"/v[12]/embed": _cohere,
    r"/models/[^/:]+:embedContent": _gemini,
    r"/models/[^/:]+:batchEmbedContents": _gemini_batch,
    r"/publishers/google/models/(?=[^/:]*embedding)[^/:]+:predict": _vertex,
    rf"/model/({ARN_HEAD}/)?([a-z-]+\.)?(amazon|cohere|twelvelabs)\.(?=[^/]*embed)[^/]+/invoke": bedrock_reply,
}


def _answer_for(method: str, path: str) -> Callable[[str, _Body], Json] | None:
    answers = (answer for ending, answer in _ENDPOINTS.items() if re.search(f"{ending}$", path))
    return next(answers, None) if method == "POST" else None


def embeds(method: str, target: str) -> bool:
    return _answer_for(method, plain_path(target)) is not None


def write_reply(request: HttpRequest) -> HttpReply | None:
    """A scripted model's vectors, or None for a request to any other endpoint."""
    path = plain_path(request.target)
    answer = _answer_for(request.method, path)
    return HttpReply.json(answer(path, parse(request.body, dict[str, Json]))) if answer else None
