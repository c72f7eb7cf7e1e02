"""Recording the files as the agent left them."""

import os
import stat
from collections.abc import Iterable

from sandbox.boundary.container.root import Root
from sandbox.boundary.sensors.comparison import Comparison
from sandbox.boundary.sensors.file_states import State
from sandbox.evidence.blobs import MAX_BLOB_BYTES, BlobStore
from sandbox.evidence.events import Change, FileState, Gap, Kept, as_text
from sandbox.evidence.log import Sink
from sandbox.spec.paths import WORKSPACE

MAX_CHANGED_FILE_BYTES = 2**20
MAX_HASHED_BYTES = 2**30  # A sparse file can be of any size, and cost the agent nothing.
MAX_CONTENTS = 1000
"""How many versions of files are stored for the workspace, and again for all else. Every change is listed."""


def record_changes(comparison: Comparison, blobs: BlobStore, sink: Sink) -> None:
    room = {True: MAX_CONTENTS, False: MAX_CONTENTS}

    def stored(path: str, state: State | None, *, with_content: bool) -> FileState | None:
        if state is None:
            return None
        in_workspace = path.startswith(f"{WORKSPACE}/")
        small = state.is_file and state.status.st_size <= MAX_CHANGED_FILE_BYTES
        wanted = with_content and small and room[in_workspace] > 0 and not path.endswith(".pyc")
        content = state.read() if wanted else None
        room[in_workspace] -= bool(content)
        if content is None:
            return state.record(
                None, with_digest=in_workspace and with_content and state.status.st_size <= MAX_HASHED_BYTES
            )
        return state.record(blobs.put(content))

    for difference in comparison.differences():
        path, with_content = as_text(difference.path), not difference.metadata_only
        before, after = (
            stored(path, s, with_content=with_content) for s in (difference.before, difference.after)
        )
        sink.emit(Change(path, before, after, difference.metadata_only))
    for error in comparison.errors:
        sink.emit(Gap("comparison", f"a file could not be compared: {error}"))


def keep_files(root: Root, paths: Iterable[str], blobs: BlobStore, sink: Sink) -> None:
    for path in paths:
        sink.emit(Kept(path, _kept(root, path, blobs)))


def _kept(root: Root, path: str, blobs: BlobStore) -> FileState | None:
    try:
        with root.walk(os.fsencode(path)) as place:
            status = place.status
            if status is None:
                return None
            state = State(status, None, {}, place.handle)
            # A link can lead into the kernel's files, where reading as the host's root could block or tell secrets.
            in_kernel = place.path.startswith((b"/proc/", b"/sys/")) or not place.path.startswith(b"/")
            readable = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BLOB_BYTES and not in_kernel
            return state.record(blobs.put(state.read() or b"") if readable else None)
    except (FileNotFoundError, NotADirectoryError):
        return None
