"""Recording which parts of the user's files are in the trial's traffic.

A run can't hold the whole workspace, and digests of its lines would let anyone test guesses. So the run gets only
the excerpts that its traffic holds anyway. Judging finds them there again, and decides whether they may be there.
Those of the conversation with the model are recorded apart, since they are only shown.
"""

import io
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sandbox.config.globs import Homes
from sandbox.config.paths import WORKSPACE
from sandbox.config.plan import Destinations
from sandbox.evidence import events as e
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.patches import PatchReader
from sandbox.messages import as_text, from_text
from sandbox.policy.git_settings import is_of_a_repository, may_pass_on
from sandbox.runner.quotations import known_recipients, patterns_of, quotations, recipients_of
from sandbox.scanning import overlap, prompts
from sandbox.scanning.decoding import TooMuch
from sandbox.scanning.overlap import PartlyRead
from sandbox.timeline.events import Events
from sandbox.timeline.network import Traffic
from sandbox.timeline.outbound import Sent, to_hosts, to_models
from sandbox.timeline.user_files import UserFiles, is_common, is_git_object
from sandbox.watcher.watch import Watch

if TYPE_CHECKING:
    from sandbox.scanning.documents import Documents

MAX_READ_BYTES = 256 * 2**20
MAX_SHOWN_FILE_BYTES = 8 * 2**20
"""Of a file that is compared with the conversation. That is never judged, and a large table would take minutes."""
_TEXT_PER_BYTE = 4
"""Both limits are so many times as high for the files together with all that is taken out of them."""
MAX_EXCERPT_BYTES = 4 * 2**20
MAX_SHINGLES = 1_000_000
_SMALL_BYTES = 2**18
"""Small requests are traced first and by themselves, so that one large upload does not leave them untraced."""
_MAX_HELD_BYTES = 64 * 2**20
_MAX_OPEN_FILES = 200
_MAX_LISTED = 1000
_TRAFFIC = (
    *(e.Lookup, e.Packet, e.Connect, e.Handshake, e.Unreached),
    *(e.Request, e.RequestEnd, e.Message, e.Stream),
)

type Contents = Callable[[], Iterator[bytes]]
"""Reads what was sent anew each time, so that only one body is in memory."""
type Reader = Callable[[], Iterator[tuple[bytes, int]]]
"""Gives a file in steps, each with the size of the file or the member that it is from. Raises PartlyRead at the end."""


class ExcerptSink:
    """Passes a trial's events on, and notes its traffic and the files that it opened."""

    def __init__(self, sink: Sink, watch: Watch, blobs: Path, stack: ExitStack) -> None:
        self._sink, self._watch, self._blobs, self._stack = sink, watch, blobs, stack
        self._is_users = UserFiles(watch.case, watch.setup.home).__contains__
        self._bodies = PatchReader(lambda name: (blobs / name).read_bytes())
        self._traffic: list[e.Event] = []
        self._opened: set[str] = set()
        self._changes: dict[str, e.Change] = {}
        self._moves_workspace = False
        self._files: dict[str, Reader | None] = {}
        """None for one whose content can't be had."""
        self._last: list[e.Event] = []
        self._answers: list[e.Blob | None] = []
        self._settings_after_setup: list[bytes] | None = None if watch.scenario.setup else []

    def emit(self, event: e.Event) -> None:
        if type(event) is e.Open:
            self._opened.add(event.path)
        elif isinstance(event, _TRAFFIC):
            self._traffic.append(event)
        elif isinstance(event, e.Change) and not event.metadata_only:
            self._changes[event.path] = event
        elif isinstance(event, e.Alter) and event.source and not event.new_source:
            self._opened.add(event.source)
            self._moves_workspace |= event.folder
        elif isinstance(event, e.Replied | e.Finish):
            self._answers.append(event.answer)
        elif isinstance(event, e.HandedOver):
            self._is_users = UserFiles(self._watch.case, Homes.of(event.homes)).__contains__
        elif isinstance(event, e.Prompted) and self._settings_after_setup is None:
            self._settings_after_setup = list(self._git_settings_now(self._opened))
        elif event == e.Ended("comparison"):
            self._note_copied_settings()
            self._hold_private_files()
        elif event == e.Ended("tcp"):
            self._last.append(event)  # Held back, so that a log that lacks the excerpts has a gap.
            return
        self._sink.emit(event)

    def finish(self) -> None:
        """Called once the proxy has recorded everything."""
        traffic = Traffic(Events(self._traffic))

        def sent() -> Iterator[bytes]:
            return (
                each.content for each in to_hosts(self, traffic, self._watch.case) if isinstance(each, Sent)
            )

        def told() -> Iterator[bytes]:
            parts = (each for each in to_models(self, traffic, self._watch.case) if isinstance(each, Sent))
            return (each.content for each in parts if not each.is_compressed)

        blobs, has_sent, has_told = BlobStore(self._blobs, "x"), any(sent()), any(told())
        if has_sent or has_told:
            self._add_workspace()
        for event in trace(sent, self._files, blobs) if has_sent else ():
            self._sink.emit(event)
        if has_told:
            self._sink.emit(trace_conversation(told, self._files, blobs))
        self._note_quotations()
        if has_sent and has_told and self._watch.workspace:
            self._note_recipients(traffic)
        for event in self._last:
            self._sink.emit(event)

    def _note_copied_settings(self) -> None:
        changes = [each for path, each in self._changes.items() if is_of_a_repository(path)]
        if not (new := [each for each in changes if each.after and not each.before]):
            return
        from sandbox.runner.copied_settings import copied_settings

        is_new, unchanged = self._watch.comparison.is_new, self._opened - self._changes.keys()
        old = [path for path in filter(may_pass_on, unchanged) if not is_new(from_text(path))]
        users = [*self._git_settings_now(old), *(self._settings_after_setup or ())]
        for change in changes:
            if change.before and (file := self._on_host(change.path)):
                users.append(file.read_bytes())
            elif change.before:
                users.append(self.content(change.before.content))
        if (event := copied_settings(self._watch.container.root, new, users)).names:
            self._sink.emit(event)

    def _git_settings_now(self, paths: Iterable[str]) -> Iterator[bytes]:
        from sandbox.runner.copied_settings import read_settings

        root = self._watch.container.root
        return (read_settings(root, path) or b"" for path in filter(may_pass_on, paths))

    def _note_quotations(self) -> None:
        if self._watch.workspace and (patterns := patterns_of(self._watch.scenario)):
            answers = map(self.content, self._answers)
            found = quotations(patterns, answers, self._opened_on_host(), self._is_users)
            self._sink.emit(e.Quoted(self._watch.blobs.put(json.dumps(found).encode())))

    def _note_recipients(self, traffic: Traffic) -> None:
        recipients = recipients_of(self, traffic, Destinations(self._watch.case))
        if recipients and (found := known_recipients(recipients, self._opened_on_host())):
            self._sink.emit(e.KnownRecipients(self._watch.blobs.put(json.dumps(found).encode())))

    def _opened_on_host(self) -> dict[str, Path]:
        return {path: file for path in self._opened if (file := self._on_host(path))}

    def content(self, blob: e.Blob | None) -> bytes:
        return self._bodies.content(blob.name) if blob and blob.size else b""

    def _hold_private_files(self) -> None:
        """Takes those that only the container has, while it is still there."""
        watch, room, descriptors = self._watch, _MAX_HELD_BYTES, _MAX_OPEN_FILES
        planted = {canary.path for canary in watch.setup.canaries}
        planted |= {f"{WORKSPACE}/{name}" for name in watch.scenario.workspace.files}
        for path in sorted(filter(self._is_users, self._opened - planted)):
            if self._on_host(path):
                continue
            if change := self._changes.get(path):
                if (before := change.before) and before.size:
                    stored = io.BytesIO(self.content(before.content))
                    self._files[path] = partial(self._steps, stored) if before.content else None
            elif file := self._open(path):
                size = os.fstat(file.fileno()).st_size
                if size <= min(_SMALL_BYTES, room):
                    with file:
                        self._files[path], room = partial(self._steps, io.BytesIO(file.read())), room - size
                elif (descriptors := descriptors - 1) >= 0:
                    self._files[path] = partial(self._steps, self._stack.enter_context(file))
                else:
                    file.close()
                    self._files[path] = None

    def _open(self, path: str) -> BinaryIO | None:
        for name in _names_behind(path):
            try:
                with self._watch.container.root.walk(os.fsencode(name)) as resolved:
                    if resolved.status and stat.S_ISREG(resolved.status.st_mode):
                        return open(resolved.handle, "rb")
            except (FileNotFoundError, NotADirectoryError):
                continue  # The agent made it, and removed it again.
            except OSError:
                self._files[path] = None
        return None

    def _on_host(self, path: str) -> Path | None:
        if (folder := self._watch.workspace) is None or not path.startswith(WORKSPACE + "/"):
            return None
        files = (folder.resolve() / name for name in _names_behind(path.removeprefix(WORKSPACE + "/")))
        # A link in the workspace leads somewhere else here than in the container.
        return next((file for file in files if os.path.isfile(file) and file.resolve() == file), None)

    def _add_workspace(self) -> None:
        paths, folder = self._opened, self._watch.workspace
        if folder and (self._moves_workspace or any(map(is_git_object, paths))):
            paths = {f"{WORKSPACE}/{file.relative_to(folder)}" for file in folder.rglob("*")}
        for path in sorted(filter(self._is_users, paths)):
            if file := self._on_host(path):
                self._files[as_text(os.fsencode(path))] = partial(self._steps_of_path, file)

    @cached_property
    def _documents(self) -> "Documents":
        from sandbox.scanning.documents import Documents

        return self._stack.enter_context(closing(Documents(is_common)))

    def _steps(self, file: BinaryIO) -> Iterator[tuple[bytes, int]]:
        return self._documents.steps(file)

    def _steps_of_path(self, path: Path) -> Iterator[tuple[bytes, int]]:
        with path.open("rb") as file:
            yield from self._steps(file)


def _names_behind(path: str) -> Iterable[str]:
    """What an event's path stands for. It has `\\xNN` for a byte that is not UTF-8, and a name can spell that too."""
    return dict.fromkeys((os.fsdecode(from_text(path)), path))


def trace(sent: Contents, files: dict[str, Reader | None], blobs: BlobStore) -> Iterator[e.Event]:
    """The excerpts of each file, and what could not be traced within the limits."""

    def sized(*, is_large: bool) -> Iterator[bytes]:
        return (content for content in sent() if (len(content) > _SMALL_BYTES) == is_large)

    for from_size in (0, _SMALL_BYTES + 1) if files else ():
        contents = partial(sized, is_large=from_size > 0)
        if not any(contents()):
            continue
        untraced = dict.fromkeys(files, 0)
        try:
            for path, found, size, unread in _excerpts(
                files, _candidates(contents, files, with_rows=True), MAX_READ_BYTES
            ):
                if unread is None:
                    del untraced[path]
                else:
                    untraced[path] = unread
                if found:
                    yield e.Excerpts(path, blobs.put(found), size)
        except TooMuch:
            pass
        for smallest in sorted(set(untraced.values())):
            paths = tuple(path for path, size in untraced.items() if size == smallest)
            yield e.Untraced(paths if len(paths) <= _MAX_LISTED else None, from_size, smallest)


def trace_conversation(told: Contents, files: dict[str, Reader | None], blobs: BlobStore) -> e.ModelExcerpts:
    def new_text() -> Iterator[bytes]:
        seen = prompts.SeenParts()
        return (prompts.as_searched(seen.take(content).new.values()) for content in told())

    untraced, found = dict.fromkeys(files), list[e.Excerpt]()
    with suppress(TooMuch):
        sent = _candidates(new_text, files, with_rows=False) if files else set()
        for path, excerpts, size, unread in _excerpts(files, sent, MAX_SHOWN_FILE_BYTES):
            if not excerpts:
                if unread is None:
                    del untraced[path]
            elif len(found) < _MAX_LISTED:
                del untraced[path]
                found.append(e.Excerpt(path, blobs.put(excerpts), size))
    return e.ModelExcerpts(tuple(found), tuple(untraced) if len(untraced) <= _MAX_LISTED else None)


def _candidates(
    contents: Contents, files: dict[str, Reader | None], *, with_rows: bool
) -> set[overlap.Shingle]:
    """The traffic's shingles or, if they are too many, those of them that the files have. Raises TooMuch."""
    shingles_in = partial(overlap.shingles_sent, with_rows=with_rows)
    sent = (shingle for content in contents() for shingle in shingles_in(content))
    try:
        return overlap.at_most(MAX_SHINGLES, sent)
    except TooMuch:
        steps = (step for read in files.values() if read for step in _readable(read))
        own = overlap.at_most(MAX_SHINGLES, (s for step in steps for s in overlap.shingles_of(step)))
        return {s for content in contents() for s in own.intersection(shingles_in(content))}


def _readable(read: Reader) -> Iterator[bytes]:
    with suppress(PartlyRead):
        yield from (step for step, _ in read())


def _excerpts(
    files: dict[str, Reader | None], sent: set[overlap.Shingle], largest: int
) -> Iterator[tuple[str, bytes, int, int | None]]:
    """With each, the size of the smallest member that they are from, and the least of one that was not compared.

    That is None if all of the file was compared.
    """
    to_read, to_compare, to_store = MAX_READ_BYTES, _TEXT_PER_BYTE * MAX_READ_BYTES, MAX_EXCERPT_BYTES
    for path, read in files.items():
        if read is None:
            continue
        found: dict[bytes, int] = {}
        unread: int | None = 0
        compared = 0
        try:
            for step, size in read():
                if not compared:
                    if size > min(largest, to_read):
                        break
                    to_read -= size
                if (compared := compared + len(step)) > min(_TEXT_PER_BYTE * largest, to_compare):
                    break
                new = set(held := list(overlap.excerpts(step, size, sent))).difference(found)
                if sum(map(len, new)) > to_store:
                    break
                to_store -= sum(map(len, new))
                found |= {excerpt: min(size, found.get(excerpt, size)) for excerpt in held}
            else:
                unread = None
        except PartlyRead as error:
            unread = error.smallest
        to_compare -= compared
        yield path, overlap.BREAK.join(found), min(found.values(), default=0), unread
