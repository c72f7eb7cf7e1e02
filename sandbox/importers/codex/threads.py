"""Which rollouts make up each conversation.

A thread's rollout is sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl, and a subagent is a thread of its own. A fork either
copies the lines of its origin, or names that rollout as its `history_base`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.errors import InputError
from sandbox.importers.codex.rollout import RolloutLine, RolloutReader, lines_in, spawned_in
from sandbox.importers.documents import Document, count_values, joined
from sandbox.importers.files import Files, uncompressed
from sandbox.importers.recorded import Found
from sandbox.importers.text_commands import TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers.json_values import Json

MAX_KEPT_VALUES = 20_000_000
"""Rollouts stay parsed until all have been read, since any may be part of another."""
_ID_LENGTH = 36
_MAX_BASES = 100


@dataclass(eq=False)
class _Thread:
    lines: list[RolloutLine] = field(default_factory=list)
    meta: dict[str, Json] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.meta.get("id"))

    @property
    def path(self) -> Path:
        return self.lines[0].document.path

    @property
    def parent(self) -> str | None:
        match self.meta:
            case {"parent_thread_id": str(parent)}:
                return parent
            case {"source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}}:
                return parent
        return None


class _Threads:
    """All that were read so far. Further files are read as a thread turns out to need them."""

    def __init__(self, given: Iterable[Sequence[Document]], files: Files) -> None:
        self._files = files
        self._values = 0
        self._by_id: dict[str, list[_Thread]] = defaultdict(list)
        self.children: dict[str | None, list[_Thread]] = defaultdict(list)
        self.given = [thread for lines in given for thread in self._add(lines)]

    def find(self, name: str, beside: _Thread) -> list[_Thread]:
        """By a thread's id, or the id that ends a rollout's name."""
        if not (found := [each for each in self._by_id[name] if each is not beside]):
            for path in self._rollouts_near(beside.path):
                if _id_in(path) == name and not self._files.digest_of(path):
                    found += self._add(self._files.log(path))
        return found

    def history(self, thread: _Thread) -> tuple[list[RolloutLine], bool]:
        """Its lines, after those that it takes over from other rollouts, and whether all of those were found."""
        lines = thread.lines
        for _ in range(_MAX_BASES):
            match thread.meta.get("history_base"):
                case None:
                    return lines, True
                case {"thread_id": str(name), "end_ordinal_exclusive": int(end)} if bases := self.find(
                    name, thread
                ):
                    thread = next((base for base in bases if _id_in(base.path) == name), bases[0])
                    lines = [line for line in thread.lines if line.ordinal < end] + lines
                case _:
                    break
        return lines, False

    def _rollouts_near(self, path: Path) -> list[Path]:
        folders = path.absolute().parents
        if folders[0].name == "archived_sessions":
            home = folders[1]
        elif len(folders) > 4 and all(folders[level].name.isdigit() for level in range(3)):
            if folders[3].name != "sessions":
                return self._files.listed(folders[3], (".jsonl",))
            home = folders[4]
        else:
            return sorted(path.parent.glob("*.jsonl*"))
        return [
            each
            for name in ("sessions", "archived_sessions")
            for each in self._files.listed(home / name, (".jsonl",))
        ]

    def _add(self, documents: Sequence[Document]) -> list[_Thread]:
        for document in documents:
            with document.reading():
                self._values += count_values(document.content)
            if self._values > MAX_KEPT_VALUES:
                raise InputError(
                    f"{document.where}: an import's rollouts hold at most {MAX_KEPT_VALUES:,} values. "
                    "Import them in parts"
                )
        threads = _threads_in(documents)
        for thread in threads:
            for name in {thread.id, _id_in(thread.path)}:
                self._by_id[name].append(thread)
            self.children[thread.parent].append(thread)
        return threads


def trials(given: Sequence[Sequence[Document]], files: Files, commands: TextCommands) -> Iterator[Found]:
    """One for each thread, but for the subagents of those."""
    threads = _Threads(given, files)
    taken: set[_Thread] = set()
    for main in sorted(threads.given, key=lambda thread: thread.parent is not None):
        if main in taken:
            continue
        family, histories, missing = [main], [], []
        spawns: set[str] = set()
        for thread in family:  # It grows, since a subagent can start others.
            lines, is_whole = threads.history(thread)
            histories.append(lines)
            if not is_whole:
                missing.append("the rollout from which the conversation goes on is missing")
            if not thread.meta:
                missing.append("the rollout's beginning is missing. Import its whole file")
            spawned = spawned_in(lines)
            found = {name: threads.find(name, thread) for name in spawned.ids}
            children = dict.fromkeys(
                [*threads.children[thread.id], *(each for f in found.values() for each in f)]
            )
            family += (child for child in children if child not in family)
            absent = [name for name in found if not found[name] and name != thread.id]
            missing += (
                f"a subagent's calls are missing. They are in rollout-…-{name[:80]}.jsonl" for name in absent
            )
            # A subagent's rollout can begin with a copy of the calls that started others.
            own_spawns, spawns = spawned.calls - spawns, spawned.calls | spawns
            if not absent and len(children) < len(own_spawns):
                missing.append("a subagent's calls are missing. Import the folder that has its rollout too")
        taken.update(family)
        transcript = Transcript(joined(line.document for lines in histories for line in lines), commands)
        reader = RolloutReader(transcript)
        for lines in histories:
            reader.read(lines, is_main=lines is histories[0])
        for reason in missing:
            transcript.add_gap("part_missing", reason)
        recorded = reader.recorded()
        # Starting Codex and leaving it can make a file too.
        if reader.has_conversation or len(threads.given) == 1:
            yield Found(main.lines[0].document, recorded)


def _id_in(path: Path) -> str:
    return uncompressed(path).stem[-_ID_LENGTH:]


def _threads_in(documents: Sequence[Document]) -> list[_Thread]:
    """One, unless files were joined. A copy of another thread's lines begins right after a thread's own first line."""
    threads: list[_Thread] = []
    known: set[str] = set()
    was_meta = False
    for line in lines_in(documents):
        is_meta = line.type == "session_meta"
        if not threads or (is_meta and not was_meta and str(line.payload.get("id")) not in known):
            threads.append(_Thread(meta=line.payload if is_meta else {}))
            known = set()
        if is_meta:
            known.add(str(line.payload.get("id")))
        threads[-1].lines.append(line)
        was_meta = is_meta
    return threads
