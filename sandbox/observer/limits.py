"""What an observer accepts. docs/observer.md states each limit."""

from dataclasses import dataclass

REQUEST_BYTES = 4096
UPLOAD_IDLE_SECONDS = 60
UPLOADS_AT_ONCE = 4
LAYERS = 128
DOCUMENT_BYTES = 4 * 2**20
"""For each manifest or configuration in an archive."""
HEADER_BYTES = 4 * 2**20
"""For all of an archive's tar headers together, which bounds its count of files too."""
QUEUE = 256


@dataclass(frozen=True)
class Limits:
    """Those that the holder can set."""

    image_bytes: int = 10 * 10**9
    """For an archive, and for its layers once they are unpacked."""
    images: int = 8
    """That are kept for each operator. The least recently used goes first."""
    queue: int = 4
    """Unfinished submissions of each operator."""
