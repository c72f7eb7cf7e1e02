"""Which lines make up each session.

A session is in ID.jsonl. Each of its subagents is in ID/subagents/agent-AGENT.jsonl, or in earlier releases in
agent-AGENT.jsonl beside it, or among the session's own lines. A fork copies the lines of its origin, and leaves the
subagents' files where they are.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from sandbox.importers.claude_code.lines import SessionReader, subagent_in
from sandbox.importers.documents import Document, joined, lines_of, value_of
from sandbox.importers.files import Files, uncompressed
from sandbox.importers.recorded import Found
from sandbox.importers.text_commands import TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers.json_values import Json, as_record

_SUFFIXES = (".jsonl",)


class _Head(Struct, rename="camel"):
    session_id: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None


@dataclass(eq=False)
class _Part:
    """What one file holds of one session, or of one of its subagents."""

    lines: list[Document] = field(default_factory=list)
    session_ids: set[str] = field(default_factory=set)
    agents: set[str] = field(default_factory=set)
    """The subagents whose lines it has."""
    started: set[str] = field(default_factory=set)
    """The subagents that it says were started."""
    is_main: bool = False
    uuids: set[str] = field(default_factory=set)
    follows: str | None = None
    """The line that its first one goes on from."""


class _Parts:
    """All that were read so far. Further files are read as a session turns out to need them."""

    def __init__(self, given: Iterable[Sequence[Document]], files: Files) -> None:
        self._files = files
        self._of_session: dict[str, list[_Part]] = defaultdict(list)
        self._of_agent: dict[str, _Part] = {}
        self._searched: set[Path] = set()
        self.given = [part for lines in given for part in self._add(lines)]

    def whole(self, main: _Part) -> list[_Part]:
        path = uncompressed(main.lines[0].path)
        if main.is_main:
            for name in sorted({path.stem, *main.session_ids}):
                if name.replace("-", "").isalnum():
                    self._read(self._files.listed(path.parent / name / "subagents", _SUFFIXES))
            if path.parent not in self._searched:
                self._searched.add(path.parent)
                self._read(sorted(path.parent.glob("agent-*.jsonl")))
        own = (part for name in sorted(main.session_ids) for part in self._of_session[name] if main.is_main)
        parts = list(dict.fromkeys([main, *own]))
        for part in parts:  # It grows, since a subagent can start others.
            for agent in sorted(part.started):
                if agent not in self._of_agent and agent.replace("-", "").replace("_", "").isalnum():
                    self._read(sorted(path.parent.glob(f"*/subagents/agent-{agent[:100]}.jsonl")))
                if (found := self._of_agent.get(agent)) and found not in parts:
                    parts.append(found)
        return parts

    def _read(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not self._files.digest_of(path) and path.is_file():
                self._add(self._files.log(path))

    def _add(self, lines: Sequence[Document]) -> list[_Part]:
        parts = _parts_in(lines)
        for part in parts:
            if not part.is_main:
                self._of_agent |= dict.fromkeys(part.agents, part)
                for name in part.session_ids:
                    self._of_session[name].append(part)
        return parts


def trials(given: Sequence[Sequence[Document]], files: Files, commands: TextCommands) -> Iterator[Found]:
    """One for each session, and for each subagent whose session is not there."""
    parts = _Parts(given, files)
    taken: set[_Part] = set()
    uuids = {uuid for part in parts.given for uuid in part.uuids}
    for main in sorted(parts.given, key=lambda part: not part.is_main):
        if main in taken:
            continue
        taken.update(whole := parts.whole(main))
        lines = [line for part in whole for line in part.lines]
        transcript = Transcript(joined(lines), commands)
        reader = SessionReader(transcript, is_subagent=not main.is_main)
        for line in lines:
            with line.reading():
                reader.read(line)
        if main.is_main and main.follows and main.follows not in uuids and not transcript.is_empty:
            reason = "the session's beginning is missing. Import its whole file, or the folder that has it"
            transcript.add_gap("part_missing", reason)
        with lines[0].reading():
            recorded = reader.recorded()
        # Starting Claude Code and leaving it makes a file too.
        if reader.has_conversation or len(parts.given) == 1:
            yield Found(lines[0], recorded)


def _parts_in(lines: Sequence[Document]) -> list[_Part]:
    """One, unless files were joined. A session that was resumed can go on under another id."""
    heads = [(line, *_head_of(line)) for line in lines_of(lines)]
    session_of: dict[str | None, str] = {}
    continued: dict[str, str] = {}
    for _, head, _ in heads:
        if head.session_id and head.uuid:
            continued.setdefault(head.session_id, session_of.get(head.parent_uuid, head.session_id))
            session_of[head.uuid] = continued[head.session_id]
    parts: dict[tuple[str, str | None], _Part] = defaultdict(_Part)
    session, agent = next(iter(continued), ""), None
    for line, head, started in heads:
        session = continued.get(head.session_id or "", session)
        if head.uuid:
            agent = head.agent_id if session and head.is_sidechain else None
        part = parts[session, agent]
        part.lines.append(line)
        if head.uuid:
            part.follows = part.follows if part.uuids else head.parent_uuid
            part.uuids.add(head.uuid)
        part.session_ids.update(filter(None, [session, head.session_id]))
        part.started.update(filter(None, [started]))
        part.agents.update(filter(None, [head.agent_id]))
        part.is_main = part.is_main or bool(head.uuid and not head.is_sidechain)
    for part in parts.values():
        part.is_main = part.is_main or not (part.agents or continued)
    return list(parts.values())


def _head_of(line: Document) -> tuple[_Head, str | None]:
    """With the subagent that the line says was started."""
    if line.is_damaged:
        return _Head(), None
    with line.reading():
        fields: Json = value_of(line.content)
        head = as_record(fields, _Head)
    if isinstance(printed := fields.get("session_id"), str):
        head.session_id = head.session_id or printed
    return head, subagent_in(fields).agent_id
