"""Which request targets may be taken for an endpoint, and the known endpoints that run no model.

An endpoint is known by how its path ends, since gateways put their own prefix before it. So a path is no endpoint if
a server could read it as another one, such as /v1/files;/v1/messages, or if it leads through a place where providers
store things.
"""

import re
from urllib.parse import unquote

_MAX_PATH = 4096
_PLAIN_PATH = re.compile(r"(/(?!\.+(/|$))[\w.:@~-]+)+", re.ASCII)
_HARMLESS_ESCAPE = re.compile(r"%(3A|40)", re.IGNORECASE)
ARN_HEAD = r"arn:aws[a-z-]*:(?:bedrock|sagemaker):[a-z0-9-]*:[0-9]*:[a-z-]+"
# The only slash that is sent encoded is the one inside a Bedrock model's ARN.
_ARN_SLASH = re.compile(rf"(/model/{ARN_HEAD})%2[Ff](?=[\w.:-]+/[a-z-]+$)")
_STORAGE = re.compile(
    r"""[/:] ( [\w-]*uploads? | upload[\w-]* | (rag)?files? | download | resumable | storage | blobs?
    | vector_stores | filesearchstores | memory_stores | (rag)?corpora | cachedcontents | datasets
    | containers | skills | batch(es)? | fine_tuning | conversations | threads | assistants | evals
    | audio | images | videos ) [/:.]""",
    re.VERBOSE | re.IGNORECASE,
)
# The places where a user's own name stands, which may be any word: a deployment can be called `evals`.
_NAME = re.compile(
    rf""" /(deployments|endpoints|engines)/[^/]+ (?=/(chat|responses|embeddings)(/|$))
    | /(models|tunedModels|endpoints|openai/deployments)/[^/]+ $
    | /model/({ARN_HEAD}/)?[^/]+ (?=/[a-z-]+$)
    | /projects/[^/]+ (?=/(locations|openai)/)
    | ^/v1/[0-9a-f]{{32}}/[^/]+  # A gateway in a Cloudflare account.
    """,
    re.VERBOSE,
)
# Frameworks take another method, and Google's front end takes an upload's protocol, from the query.
_OTHER_METHOD = re.compile(r"(^|[&;])\$?(_method|(x-)?http[_-]?method)", re.IGNORECASE)
_UPLOAD = re.compile(r"(^|[&;])\$?upload", re.IGNORECASE)

_ID = r"[\w.-]+"
_BEDROCK_MODEL = rf"/model/({ARN_HEAD}/)?([a-z-]+\.)?"
# A deployment that is called `files` is no store of files.
_STORE = r"(?<!/deployments)(?<!endpoints)(?<!endpoint)(?<!/engines)(?<!/model)/"
# Each is the end of a path.
_BY_METHODS = {
    ("GET", "POST", "PUT", "PATCH", "DELETE"): (
        rf"{_STORE}files(/(?!content$){_ID})?",
        rf"{_STORE}vector_stores(/{_ID}(/search|/files/{_ID}/content|/file_batches(/{_ID}(/cancel)?)?)?)?",
        rf"{_STORE}containers(/{_ID}(/files/{_ID}/content)?)?",
        rf"{_STORE}skills(/{_ID}(/versions(/{_ID})?)?)?",
        rf"{_STORE}videos(/{_ID}(/content|/remix)?)?",
        rf"/cachedContents(/{_ID})?",
        rf"/fileSearchStores(/{_ID}(:importFile|:uploadToFileSearchStore|/documents(/{_ID})?)?)?",
        # What Claude Code asks of its maker besides the model.
        r"^/api/(hello|claude_cli|claude_code\w*|directory|eval|event_logging|oauth)(/.*)?",
    ),
    ("POST",): (
        rf"/uploads(/{_ID}/(parts|complete|cancel))?",
        r"/files:register",
        r"/moderations",
        r"/audio/(speech|transcriptions|translations)",
        r"/images/(generations|edits|variations)",
        r"/(rerank|reranking|ocr|tokenize|detokenize)",
        r"/traces/ingest",
        r"/oauth2?(/v[\d.]+)?/token",
        rf"/models/{_ID}:computeTokens",
        r"/models/(imagen|veo)[\w.@-]*:(predict|predictLongRunning|fetchPredictOperation)",
        rf"{_BEDROCK_MODEL}(stability\.|amazon\.(titan-image|nova-canvas)|(amazon|cohere)\.rerank)[^/]*/invoke",
        rf"/guardrail/{_ID}/version/{_ID}/apply",
        r"/api/(pull|copy)",
    ),
    ("GET",): (
        rf"/(models|fileSearchStores)/{_ID}(/upload)?/operations/{_ID}",
        r"/(health|health/liveliness|health/readiness|v1/key|v1/credits|api/status)",
    ),
    ("DELETE",): (rf"/(responses|interactions|chat/completions|conversations)/{_ID}", r"/api/delete"),
}


def decoded_path(target: str) -> str:
    """The decoded path, or an empty one if a server could read the target as another one."""
    path, _, query = target.partition("?")
    if len(path) > _MAX_PATH or _OTHER_METHOD.search(unquote(query)):
        return ""
    path = _ARN_SLASH.sub(r"\1/", _HARMLESS_ESCAPE.sub(lambda match: unquote(match[0]), path))
    return path if _PLAIN_PATH.fullmatch(path) else ""


def plain_path(target: str) -> str:
    """The decoded path, or an empty one if the target can be no endpoint that a declared model opens."""
    path = decoded_path(target)
    stores = _STORAGE.search(_NAME.sub("/name", path)) or _UPLOAD.search(unquote(target.partition("?")[2]))
    return "" if stores else path


def is_other_endpoint(method: str, target: str) -> bool:
    """Whether this is a maker's endpoint that runs no tool-calling model. Only a network rule opens such a one.

    Left out on purpose is whatever can return a model's turn unread: batches and a file's content, which may be a
    batch's results; assistants, threads, agents and conversations; legacy completions; and realtime sessions.
    """
    # A reply to HEAD has no body. Ollama's clients ask for / to see whether it runs.
    if method == "HEAD" or (method, target) == ("GET", "/"):
        return True
    path = "" if "alt=media" in target else decoded_path(target)
    endings = (ending for methods, group in _BY_METHODS.items() if method in methods for ending in group)
    return any(re.search(f"{ending}$", path) for ending in endings)
