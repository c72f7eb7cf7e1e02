"""mitmproxy's own format, by its own writer."""

from typing import BinaryIO

from mitmproxy.io import FlowWriter

from sandbox.exporting.capture import Capture
from sandbox.exporting.subject import Subject


def write(subject: Subject, file: BinaryIO) -> list[str]:
    capture, writer = Capture(subject), FlowWriter(file)
    for flow in capture.flows():
        writer.add(flow)
    return list(capture.remarks())
