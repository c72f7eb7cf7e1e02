"""Server-sent events, as the HTML standard defines them."""

import re
from collections.abc import Iterable, Iterator

from sandbox.wire.exchange import Json, to_json
from sandbox.wire.http import HttpReply

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BOM = b"\xef\xbb\xbf"


def is_stream(body: bytes) -> bool:
    """By content, since compatible servers often mislabel the type."""
    return not body[:256].removeprefix(_BOM).lstrip().startswith((b"{", b"["))


def read_data(body: bytes) -> Iterator[bytes]:
    """Each event's data. A line that was cut off is left out; a missing last blank line is forgiven."""
    data: list[bytes] = []
    *lines, _unfinished = _LINE_END.split(body.removeprefix(_BOM))
    for line in (*lines, b""):
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif not line and data:
            if event := b"\n".join(data).strip():
                yield event
            data.clear()


def write(events: Iterable[Json], *, named: bool) -> HttpReply:
    """With `named`, each event is also named after its `type`. Text is sent as it is."""
    lines = []
    for event in events:
        lines += [f"event: {event['type']}"] if named else []
        lines += [f"data: {event if isinstance(event, str) else to_json(event)}", ""]
    return HttpReply(200, (("content-type", "text/event-stream"),), "\n".join([*lines, ""]).encode())
