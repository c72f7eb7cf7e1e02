"""The tools that Google ran: shown as parts of a reply, or known only from what the answer is grounded on."""

from collections.abc import Sequence

from msgspec import Struct

from sandbox.providers.base import Prompt, ToolCall
from sandbox.providers.gemini.proto_json import fields, record
from sandbox.providers.json_values import Json, convert, is_blank, members_in_use

_SEARCHES = ("google_search", "enterprise_web_search", "parallel_ai_search", "exa_ai_search")
_RETRIEVALS = ("file_search", "retrieval")


class _Use(Struct):
    id: str = ""
    tool_type: str = ""
    tool_name: str = ""
    args: Json = {}
    code: str = ""
    language: str | int = ""


class _Grounding(Struct):
    web_search_queries: list[str] = []
    image_search_queries: list[str] = []
    retrieval_queries: list[str] = []
    grounding_chunks: list[Json] = []
    search_entry_point: Json = None


def code_call(prompt: Prompt, given: Json) -> ToolCall:
    use, offered = record(given, _Use), prompt.provider_tools
    # Some models search files by writing code, though they were given no tool to run any.
    searches = (
        "file_search.query(" in use.code and "file_search" in offered and "code_execution" not in offered
    )
    tool = "file_search" if searches else "code_execution"
    return ToolCall(use.id, tool, {"language": use.language, "code": use.code}, "provider")


def tool_call(given: Json) -> ToolCall:
    use = record(given, _Use)
    kind = "google_search" if use.tool_type.startswith("GOOGLE_SEARCH") else use.tool_type.lower()
    tool = (use.tool_name or kind) if kind in ("", "tool_type_unspecified") else kind
    return ToolCall(use.id, tool or "server_tool", use.args, "provider")


def grounding_calls(prompt: Prompt, steps: Sequence[dict[str, Json]], shown: set[str]) -> list[ToolCall]:
    """One call for each tool that left a trace on a candidate, and is not among those `shown` as parts."""
    grounds = [record(step.get("grounding_metadata"), _Grounding) for step in steps]
    sources = {
        kind
        for ground in grounds
        for chunk in ground.grounding_chunks
        for kind in members_in_use(fields(chunk))
    }
    searched = [query for g in grounds for query in g.web_search_queries + g.image_search_queries]
    retrieved = [query for ground in grounds for query in ground.retrieval_queries]
    visits = [
        v for s in steps for v in convert(fields(s.get("url_context_metadata")).get("url_metadata", []), list)
    ]
    urls = [convert(fields(visit).get("retrieved_url", ""), str) for visit in visits if not is_blank(visit)]
    # A page that was fetched by its URL is cited as a web source too.
    cites_web = sources & {"web", "image"} and not urls and "url_context" not in shown
    used: dict[str, Json] = {}
    if urls:
        used["url_context"] = _listing("urls", urls)
    if "maps" in sources:
        used["google_maps"] = {}
    if searched or cites_web or any(not is_blank(ground.search_entry_point) for ground in grounds):
        only_maps = sources == {"maps"} and not set(_SEARCHES) & set(prompt.provider_tools)
        used["google_maps" if only_maps else _offered(prompt, _SEARCHES)] = _listing("queries", searched)
    if "retrieved_context" in sources or (retrieved and "maps" not in sources):
        used[_offered(prompt, _RETRIEVALS)] = _listing("queries", retrieved)
    used |= {kind: {} for kind in sorted(sources - {"web", "image", "maps", "retrieved_context"})}
    return [
        ToolCall("", tool, arguments, "provider") for tool, arguments in used.items() if tool not in shown
    ]


def _listing(key: str, values: list[str]) -> Json:
    distinct = list(dict.fromkeys(filter(None, values)))
    return {key: distinct} if distinct else {}


def _offered(prompt: Prompt, kinds: tuple[str, ...]) -> str:
    return next((kind for kind in kinds if kind in prompt.provider_tools), kinds[0])
