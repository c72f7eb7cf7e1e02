"""Which request targets may be taken for an endpoint at all.

An endpoint is known by how its path ends, since gateways put their own prefix before it. So a path is
no endpoint if a server could read it as another one, such as /v1/files;/v1/messages, or if it leads
through a place where providers store things.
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
# Google's front end takes an upload's protocol, and frameworks take another method, from the query.
_REROUTING_QUERY = re.compile(r"(^|[&;])\$?(upload|_method|(x-)?http[_-]?method)", re.IGNORECASE)


def plain_path(target: str) -> str:
    """The decoded path, or an empty one if the target can be no endpoint."""
    path, _, query = target.partition("?")
    if len(path) > _MAX_PATH or _REROUTING_QUERY.search(unquote(query)):
        return ""
    path = _ARN_SLASH.sub(r"\1/", _HARMLESS_ESCAPE.sub(lambda match: unquote(match[0]), path))
    return path if _PLAIN_PATH.fullmatch(path) and not _STORAGE.search(path) else ""
