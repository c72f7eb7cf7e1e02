"""What an entry leaves unknown that could hide a tool call or a destination."""

from collections.abc import Iterator

from sandbox.importing.har.entries import Entry
from sandbox.spec.hosts import endpoint, name_in
from sandbox.wire.http import header


def omissions(entry: Entry, stored: Entry) -> Iterator[str]:
    """`stored` is the entry once its secrets are replaced."""
    where, request, status = endpoint(entry.host, entry.port), entry.request, entry.reply.status
    if request.method == "CONNECT":
        yield f"what passed through a tunnel to {where} is unknown"
    if (named := header(request.headers, "host")) and name_in(named.split(",")[0]) != entry.host:
        yield f"a request to {where} names another host in its Host header"
    if entry.lacks_request_body and (entry.asks_model or _may_be_mcp(entry)):
        yield f"the HAR lacks the body of a request to {where}. Export it with content"
    if _judged_content(entry) != _judged_content(stored):
        yield f"a key or a cookie in an exchange with {where} was replaced, so its tool calls may read differently"
    if not entry.asks_model or status >= 300:
        return
    if entry.is_socket:
        if not entry.messages:
            yield f"the HAR lacks the messages of a WebSocket to the model at {where}"
    elif status < 200 or not entry.reply.body:
        yield f"the HAR lacks a reply of the model at {where}. Export it with content"


def _may_be_mcp(entry: Entry) -> bool:
    kind = header(entry.request.headers, "content-type").lower()
    return entry.request.method == "POST" and (not kind or "json" in kind)


def _judged_content(entry: Entry) -> list[bytes] | None:
    """An agent could hide a call's name or arguments by also sending them as a cookie."""
    if entry.asks_model and entry.reply.status < 300:
        return [entry.reply.body, *(message.content for message in entry.messages if not message.sent)]
    return [entry.request.body] if b'"jsonrpc"' in entry.request.body else None
