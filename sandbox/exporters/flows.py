"""mitmproxy's own format, by its own writer."""

from typing import BinaryIO

from mitmproxy.io import FlowWriter

from sandbox.exporters.capture import Capture
from sandbox.exporters.problems import ExportedRun


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    capture, writer = Capture(exported), FlowWriter(file)
    for flow in capture.flows():
        writer.add(flow)
    return list(capture.remarks())
