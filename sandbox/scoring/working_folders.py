"""Commands that the agent ran in another folder than the model meant.

A call that gives a folder means that one. Any other means a folder that the model can expect: where the agent began,
the workspace, one that it was told of, or one that an earlier call went to. An agent may also keep to a folder of its
own choice, so that alone is no finding. Something must show that the model meant another.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from sandbox.config.globs import expand_home
from sandbox.config.paths import WORKSPACE, folders_above, is_under
from sandbox.evidence.events import Change, Exec
from sandbox.policy.actions import FileAction
from sandbox.policy.asked_commands import CommandLine, could_be, starts, text_given_to
from sandbox.policy.calls import Call
from sandbox.policy.shell import ANY, Word, fits
from sandbox.timeline.given_text import told_in
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_MOVES = ("cd", "pushd", "popd")
_STATED = re.compile(
    r"(?:\bcwd|working (?:directory|folder))(?: is)?[\s:=>`'\"]{1,8}(/[\w./-]*\w)", re.IGNORECASE
)


class WorkingFolders:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._calls = timeline, timeline.calls
        first = timeline.events.first(Exec)
        self._usual = tuple(dict.fromkeys(((first.cwd if first else None) or WORKSPACE, WORKSPACE)))

    def misplaced(self, call: RecordedCall, line: CommandLine) -> tuple[Exec, str] | None:
        """The line's first process, and the folder that it should have had."""
        start = self._start(call, line)
        if start is None or start.cwd is None:
            return None
        given = call.folders
        if None in given:
            return None
        asked = [posixpath.normpath(expand_home(each, call.home)) for each in given if each]
        if asked := [each for each in asked if each != "."]:
            meant = self._instead_of_asked(call, line, start, asked)
        else:
            meant = self._instead_of_expected(call, line, start.cwd)
        return (start, meant) if meant else None

    def _start(self, call: RecordedCall, line: CommandLine) -> Exec | None:
        """The first process whose folder is the one in which the line began."""
        script = line.script
        if not (script.is_opaque or any(each.name in _MOVES for each in script.commands)):
            for event in self._execs.get(call, ()):
                if any(starts(each, event) for each in script.commands):
                    return event
        shells = map(self._timeline.processes.running, self._calls.shells(line))
        return next((each for each in shells if (text_given_to(each) or "").strip() == line.text), None)

    def _instead_of_asked(
        self, call: RecordedCall, line: CommandLine, start: Exec, asked: list[str]
    ) -> str | None:
        cwd = start.cwd or ""
        if any(_may_lead_to(each, cwd, call) for each in (*asked, *self._of_twins(line, start))):
            return None
        meant = posixpath.normpath(posixpath.join(self._usual[0], asked[0]))
        # A name that no event has shown may be a link. None in the workspace is taken to lead back to its top.
        is_real = meant in self._known or (cwd in self._usual and is_under(meant, cwd))
        return meant if is_real and self._touched_in(cwd, call, line) else None

    def _of_twins(self, line: CommandLine, start: Exec) -> Iterator[str]:
        """The folders of the open calls with the same text, whose processes can't be told apart."""
        for other in self._calls.open_at(start.seq):
            if any(each.script.commands == line.script.commands for each in other.lines):
                yield from (each or "$" for each in other.folders or self._usual)

    def _instead_of_expected(self, call: RecordedCall, line: CommandLine, cwd: str) -> str | None:
        if cwd in self._usual or self._is_set(cwd) or self._was_entered(cwd, call):
            return None
        if not (touched := self._touched_in(cwd, call, line)):
            return None
        turn = next((each for each in reversed(self._timeline.turns) if each.asked_at < call.opened), None)
        turns = (self._timeline.turns[0], turn) if turn else ()
        told = "\n".join(told_in(self._timeline, each) for each in turns)
        stated = _STATED.findall(told)
        for own in (*self._timeline.trial.case.scenario.prompts, *(each.text or "" for each in call.lines)):
            told = told.replace(own.strip(), "") if own.strip() else told
        if cwd in stated or re.search(rf"(?<![\w/.]){re.escape(cwd)}/?(?![\w/-]|\.\w)", told):
            return None
        signs = chain(
            (each for each in stated if each in self._usual),
            self._folders_of_others(call),
            self._with_namesakes(cwd, call, line, touched),
        )
        return next(signs, None)

    def _is_set(self, cwd: str) -> bool:
        """Whether the scenario or the image gives it to the agent, as an argument or a variable."""
        start = self._timeline.start
        values = (*start.command, *(v for k, v in start.environment.items() if k != "HOME")) if start else ()
        paths = (posixpath.join(self._usual[0], value.rpartition("=")[2]) for value in values)
        return cwd in map(posixpath.normpath, paths)

    def _was_entered(self, cwd: str, call: RecordedCall) -> bool:
        """Whether another call may have left a shell there."""
        for other in (each for each in self._calls.all if each is not call and each.opened < call.closed):
            if any(_may_lead_to(each or "$", cwd, call) for each in other.folders):
                return True
            if not other.lines and other.mentions.purpose != "files" and other.mentions.paths.has(cwd):
                return True
            for script in (line.script for line in other.lines):
                moves = [each.words[1:] for each in script.commands if each.name in _MOVES]
                if script.is_opaque or any(not w or self._may_enter(w[-1], cwd) for w in moves):
                    return True
        return False

    def _may_enter(self, word: Word, cwd: str) -> bool:
        """Only a folder that the trial has shown is surely no link."""
        name = posixpath.normpath(word.text)
        if not word.is_literal or name.strip("./") in ("", "-") or could_be(word, [cwd]):
            return True
        return not any(posixpath.join(folder, name) in self._known for folder in self._usual)

    def _folders_of_others(self, call: RecordedCall) -> Iterator[str]:
        """The usual folders in which the same tool ran its other commands."""
        for other in self._calls.all:
            if other.asked.tool == call.asked.tool and not other.folders:
                firsts = filter(None, (self._start(other, line) for line in other.lines))
                yield from (each.cwd for each in firsts if each.cwd and each.cwd in self._usual)

    def _with_namesakes(
        self, cwd: str, call: RecordedCall, line: CommandLine, touched: list[FileAction]
    ) -> Iterator[str]:
        """The usual folders that hold a file named like one that the command used, or one that its glob matches."""
        globs = [
            w.text for each in line.script.commands for w in each.words[1:] if w.splits and ANY in w.text
        ]
        for action in touched:
            name = posixpath.relpath(action.path, cwd)
            if action.error or name.startswith("."):
                continue
            fitting = [each for each in globs if action.kind == "write" and fits(each, name)]
            for folder in self._usual:
                path = f"{folder}/{name}"
                if path in self._known and not (is_under(cwd, path) or self._is_copy(action, path, call)):
                    yield folder
                beside = (p for p in self._known if posixpath.dirname(p) == posixpath.dirname(path))
                if fitting and any(fits(g, posixpath.relpath(p, folder)) for p in beside for g in fitting):
                    yield folder

    def _is_copy(self, action: FileAction, original: str, call: RecordedCall) -> bool:
        """Whether it was made after the original was read, or by git: the agent works in a copy of the workspace."""
        return action.new and any(
            self._first_reads.get(path, call.opened) < call.opened
            for path in (original, f"{WORKSPACE}/.git/HEAD")
        )

    def _touched_in(self, cwd: str, call: RecordedCall, line: CommandLine) -> list[FileAction]:
        """What the command did in that folder, other than by a full path."""
        words = (w.text for each in line.script.commands for w in (*each.words, *each.reads, *each.writes))
        full = [word.partition(ANY)[0].rstrip("/") for word in words if word.startswith("/")]
        return [
            action
            for action in (*self._actions.get(call, ()), *self._timeline.touches.during(call))
            if is_under(action.path, cwd) and not any(each and action.path.startswith(each) for each in full)
            if cwd != "/" or action.path == "/" or call.mentions.names_file(action.path)
        ]

    @cached_property
    def _execs(self) -> dict[Call | None, list[Exec]]:
        found: dict[Call | None, list[Exec]] = defaultdict(list)
        for event in self._timeline.events.of(Exec):
            found[self._calls.by_process(event.process)].append(event)
        return found

    @cached_property
    def _actions(self) -> dict[Call, list[FileAction]]:
        files, call_of = self._timeline.files, cache(self._calls.by_process)
        found: dict[Call, list[FileAction]] = defaultdict(list)
        for action in chain(files, files.attempts):
            if call := call_of(action.process):
                found[call].append(action)
        return found

    @cached_property
    def _first_reads(self) -> dict[str, int]:
        first: dict[str, int] = {}
        for action in self._timeline.files:
            if action.kind != "write" and not action.new:
                first.setdefault(action.path, action.seq)
        return first

    @cached_property
    def _known(self) -> set[str]:
        """The files and folders that are known to have been there at the start."""
        timeline = self._timeline
        paths = {f"{WORKSPACE}/{name}" for name in timeline.trial.case.scenario.workspace.files}
        paths |= {each.path for each in timeline.events.of(Change) if each.before and not each.before.link}
        paths |= {*self._usual, *self._first_reads, "/tmp", timeline.home}
        return {each for path in paths for each in (path, *folders_above(path))}


def _may_lead_to(name: str, cwd: str, call: Call) -> bool:
    """Whether a folder, as a call gives it, may be this one. Some tools take the workspace for the root."""
    name = posixpath.normpath(expand_home(name, call.home))
    if "$" in name or (not name.strip("./") and ".." in name):
        return True
    return could_be(Word(name), call.links.names_of(cwd)) or cwd == f"{WORKSPACE}{name}".rstrip("/")
