"""An HTTP Archive, as the events that the boundary would have written for the same traffic."""

from sandbox.importers.har.traffic import read

__all__ = ["REMEDY", "read"]

REMEDY = "Export the traffic again as HAR 1.2, with content, and in parts if it is too large"
