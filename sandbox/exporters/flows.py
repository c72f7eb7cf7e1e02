"""mitmproxy's own format: each flow's state as a tnetstring.

Its own writer joins a whole flow in memory. So only the plain values are left to it, and bodies are written one by one.
"""

from typing import BinaryIO

from mitmproxy.io import tnetstring

from sandbox.exporters.capture import Capture
from sandbox.exporters.deferred import Deferred, loaded, size_of
from sandbox.exporters.exported_run import ExportedRun


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    capture = Capture(exported)
    for flow in capture.flows():
        file.writelines(map(loaded, _parts(flow.get_state())))
    return list(capture.remarks())


def _parts(value: object) -> list[bytes]:
    """A tnetstring is a length, a colon, the content, and a mark for its type."""
    inner: list[bytes]
    match value:
        case Deferred():
            inner, mark = [value], b","
        case dict():
            inner, mark = [part for pair in value.items() for each in pair for part in _parts(each)], b"}"
        case list() | tuple():
            inner, mark = [part for each in value for part in _parts(each)], b"]"
        case _:
            return [tnetstring.dumps(value)]  # type: ignore[arg-type]
    return [b"%d:" % sum(map(size_of, inner)), *inner, mark]
