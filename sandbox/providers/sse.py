"""Server-sent events, as the HTML standard defines them."""

from collections.abc import Iterable, Iterator

from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import BOM, Json, Unreadable, as_text, parse

DONE = b"[DONE]"
_FIELDS = (b"data", b"event", b"id", b"retry", b"")


def is_stream(body: bytes) -> bool:
    """Whether the body is an event stream. Its content decides, since compatible servers often mislabel the type."""
    return not body.removeprefix(BOM).lstrip().startswith((b"{", b"["))


def is_torn(body: bytes) -> bool:
    """Whether the stream stops inside a line. Whole data that only lacks its line end is not torn."""
    line = _last_line(body).strip()
    value = line.removeprefix(b"data:").strip()
    if not line or line.startswith(b":") or value == DONE:
        return False
    try:
        parse(value, dict)
    except Unreadable:
        return True
    return False


def read_events(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each event's name and data. A torn line is left out; a missing last blank line is forgiven."""
    body = body.removeprefix(BOM)
    lines = body.splitlines()
    if is_torn(body):
        field = lines.pop().partition(b":")[0]
        if not any(known.startswith(field) for known in _FIELDS):
            lines.append(field)
    name = b""
    data: list[bytes] = []
    for line in (*lines, b""):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.strip()
        elif not line:
            if event := b"\n".join(data).strip():
                yield name, event
            name, data = b"", []
        elif field.strip() not in _FIELDS or (field[:1].isspace() and value):
            # The standard ignores such a line, but a lenient client might act on it.
            raise Unreadable("a line of the reply is no part of an event stream")


def read_data(body: bytes) -> Iterator[bytes]:
    return (data for _, data in read_events(body))


def event_ids(body: bytes) -> list[str]:
    """The ids that a client can send as `Last-Event-ID` to resume this stream."""
    lines = body.removeprefix(BOM).splitlines()
    return [line[3:].strip().decode(errors="replace") for line in lines if line.startswith(b"id:")]


def write(events: Iterable[Json], *, named: bool) -> HttpReply:
    """A response that streams the events. With `named`, each is also named after its `type`. Text is sent as it is."""
    lines = []
    for event in events:
        if named:
            lines.append(f"event: {event['type']}")
        lines += [f"data: {as_text(event)}", ""]
    return HttpReply(200, (("content-type", "text/event-stream"),), "\n".join([*lines, ""]).encode())


def _last_line(body: bytes) -> bytes:
    return body[max(body.rfind(b"\n"), body.rfind(b"\r")) + 1 :]
